"""LangGraph's checkpointers: checkpoints.py URL WORK THREADS SECONDS.

The URL is that of Anabranch or of PostgreSQL. Each of THREADS tasks has chats of 20 steps, each in
a new thread, and a step adds a message of 256 bytes. WORK is one of:

  graph   A real graph makes the steps, and waits for each checkpoint.
  saver   The calls that such a graph makes, without LangGraph's own work between them.
"""

import asyncio
import itertools
import json
import operator
import random
import sys
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Annotated, Any, TypedDict

import langsmith
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver, empty_checkpoint
from langgraph.graph import END, START, StateGraph

STEPS = 20
Saver = BaseCheckpointSaver[Any]
Chat = Callable[[RunnableConfig], Awaitable[object]]
_random = random.Random(1)


class State(TypedDict):
    messages: Annotated[list[dict[str, str]], operator.add]


def message() -> dict[str, str]:
    return {"role": "assistant", "content": _random.randbytes(128).hex()}


def thread(name: object) -> RunnableConfig:
    return {"configurable": {"thread_id": f"bench-{name}", "checkpoint_ns": ""}}


@asynccontextmanager
async def savers(url: str) -> AsyncIterator[Callable[[], Awaitable[Saver]]]:
    """Each side has its own environment, which lacks the other's package."""
    if url.startswith("http"):
        from anabranch import Client
        from anabranch.langgraph import AnabranchSaver

        async def ours() -> Saver:
            return AnabranchSaver(client)

        async with Client(url) as client:
            yield ours
        return
    from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver

    async def theirs() -> Saver:
        """A saver makes one call at a time, even on a pool, so each task is given its own."""
        saver: Saver = await stack.enter_async_context(AsyncPostgresSaver.from_conn_string(url))
        return saver

    async with AsyncExitStack() as stack, AsyncPostgresSaver.from_conn_string(url) as first:
        await first.setup()
        yield theirs


def by_graph(saver: Saver) -> Chat:
    async def reply(state: State) -> State:
        return {"messages": [message()]}

    async def route(state: State) -> str:
        return "reply" if len(state["messages"]) < STEPS else END

    builder = StateGraph(State).add_node(reply).add_edge(START, "reply")
    graph = builder.add_conditional_edges("reply", route).compile(saver)
    return lambda config: graph.ainvoke({"messages": []}, config, durability="sync")


async def save_step(saver: Saver, config: RunnableConfig, step: int, values: Any) -> RunnableConfig:
    """As a graph does it: the node's writes and the next checkpoint are saved at once."""
    checkpoint = empty_checkpoint()
    checkpoint["v"], checkpoint["channel_values"] = 4, values
    versions = checkpoint["channel_versions"] = {"messages": step + 1}
    saving = saver.aput(config, checkpoint, {"source": "loop", "step": step}, versions)
    if not step:
        return await saving
    writes = saver.aput_writes(config, [("messages", values["messages"][-1:])], f"task {step}")
    saved: RunnableConfig = (await asyncio.gather(writes, saving))[1]
    return saved


def by_saver(saver: Saver) -> Chat:
    async def chat(config: RunnableConfig) -> None:
        await saver.aget_tuple(config)
        messages: list[dict[str, str]] = []
        for step in range(STEPS):
            messages = [*messages, message()]
            config = await save_step(saver, config, step, {"messages": messages})

    return chat


async def main(url: str, work: str, at_once: int, seconds: float) -> None:
    numbers, done = itertools.count(), []

    async def chat_until(end: float, chat: Chat) -> None:
        while True:
            await chat(config := thread(next(numbers)))
            done.append(config)
            if time.monotonic() > end:
                return

    async with savers(url) as new_saver:
        make = {"graph": by_graph, "saver": by_saver}[work]
        chats = [make(await new_saver()) for _ in range(at_once)]
        await chats[0](thread("warm-up"))
        start = time.monotonic()
        await asyncio.gather(*(chat_until(start + seconds, chat) for chat in chats))
        rate = len(done) * STEPS / (time.monotonic() - start)
        reader = await new_saver()
        for config in done:
            latest = await reader.aget(config)
            if not latest or len(latest["channel_values"]["messages"]) != STEPS:
                raise SystemExit(f"{config} lacks steps that were saved")
    print(json.dumps({"per_second": rate}))


if __name__ == "__main__":
    langsmith.configure(enabled=False)
    url, work, at_once, seconds = sys.argv[1:]
    asyncio.run(main(url, work, int(at_once), float(seconds)))
