"""A LangGraph graph as a durable job. See docs/adapters/langgraph.md.

With a topic, it asks for a story, approves it, and prints what the graph streams. With none, it is
only a worker.
"""

import asyncio
import json
import sys
from collections.abc import AsyncIterator
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessageChunk, BaseMessage, ToolCallChunk, ToolMessage
from langchain_core.outputs import ChatGenerationChunk, ChatResult
from langchain_core.tools import tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import interrupt

from anabranch import Client, Job, WorkerPool
from anabranch.langgraph import AnabranchSaver, run_graph


async def pause(before: str) -> None:
    """Stands for the time that a model takes over a word, or a tool over a call."""
    await asyncio.sleep(0.1)


class StandIn(BaseChatModel):
    """Calls the tool unless that has answered, and then streams `reply`. Put a real model here."""

    reply: str

    @property
    def _llm_type(self) -> str:
        return "stand-in"

    def _generate(self, *args: Any, **kwargs: Any) -> ChatResult:
        raise NotImplementedError("this model only streams")

    async def _astream(
        self, messages: list[BaseMessage], *args: Any, **kwargs: Any
    ) -> AsyncIterator[ChatGenerationChunk]:
        print("calling", self.name, len(messages), file=sys.stderr, flush=True)
        id = f"message {len(messages)}"
        if not any(isinstance(message, ToolMessage) for message in messages):
            arguments = json.dumps({"topic": messages[0].text})
            calls = [ToolCallChunk(name="look_up", args=arguments, id="1", index=0)]
            chunk = AIMessageChunk(content="", id=id, tool_call_chunks=calls)
            yield ChatGenerationChunk(message=chunk)
            return
        for word in self.reply.split():
            await pause(word)
            yield ChatGenerationChunk(message=AIMessageChunk(content=f"{word} ", id=id))


@tool
async def look_up(topic: str) -> str:
    """Searches the archive."""
    print("calling look_up", file=sys.stderr, flush=True)
    await pause("archive")
    return f"Three days of rain came before {topic}"


async def reporter(state: MessagesState) -> MessagesState:
    model = StandIn(name="reporter", reply="The archive blames the rain")
    return {"messages": [await model.ainvoke(state["messages"])]}


def editor(state: MessagesState) -> dict[str, Any]:
    return {"messages": [interrupt(f"Print this? {state['messages'][-1].text}")]}


async def writer(state: MessagesState) -> MessagesState:
    model = StandIn(name="writer", reply="Rain bursts river banks")
    return {"messages": [await model.ainvoke(state["messages"])]}


research = StateGraph(MessagesState).add_node(reporter).add_node(ToolNode([look_up]))
research.add_edge(START, "reporter").add_conditional_edges("reporter", tools_condition)
research.add_edge("tools", "reporter")

newsroom = StateGraph(MessagesState).add_node("research", research.compile())
newsroom.add_sequence([editor, writer]).add_edge(START, "research").add_edge("research", "editor")

client = Client()
graph = newsroom.compile(checkpointer=AnabranchSaver(client))


async def write_story(job: Job) -> str:
    input = {"messages": [{"role": "user", "content": job.payload()}]}
    state = await run_graph(job, graph, input, {"configurable": {"thread_id": job.origin}})
    return str(state["messages"][-1].text).strip()


async def main(*topics: str) -> None:
    # A short lease has another worker take over soon after this one is killed.
    queue = client.queue("stories", lease=2)
    async with client, WorkerPool(queue, write_story) as pool:
        for topic in topics:
            job = await queue.enqueue(topic)
            async for item in job.stream.follow():
                match item.data and item.data.value:
                    case {"type": "messages", "node": node, "data": {"content": text}} if text:
                        print(*item.path, f"{node}:", text)
                    case {"type": "interrupt", "id": id, "data": question}:
                        print(question)
                        await job.signal("resume", {id: "Yes"})
            print(await job.result())
        if not topics:
            await pool.wait()


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
