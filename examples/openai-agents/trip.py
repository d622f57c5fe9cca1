"""Agents of the OpenAI Agents SDK as a durable job. See docs/adapters/openai-agents.md.

With a question, it asks that and prints the answer as it comes. With none, it is only a worker.
"""

import asyncio
import json
import sys
import uuid
from collections.abc import AsyncIterator
from typing import Any

from agents import Agent, Model, ModelResponse, function_tool, set_tracing_disabled
from agents.testing import ScriptedModel, assistant_message, function_call
from pydantic import BaseModel

from anabranch import Client, Job, WorkerPool
from anabranch.openai_agents import AnabranchSession, run

set_tracing_disabled(True)


async def pause(before: str) -> None:
    """Stands for the time that a model takes over a word, or a tool over a call."""
    await asyncio.sleep(0.1)


class StandIn(Model):
    """Streams the first reply that the conversation does not hold yet. Put a real model here."""

    def __init__(self, name: str, *replies: list[Any]) -> None:
        self._name, self._replies = name, replies

    async def get_response(self, *args: Any, **kwargs: Any) -> ModelResponse:
        raise NotImplementedError("this model only streams")

    async def stream_response(self, *args: Any, **kwargs: Any) -> AsyncIterator[Any]:
        history = args[1]
        asked = max(at for at, item in enumerate(history) if item.get("role") == "user")
        said = {item.get("id") for item in history[asked:]}
        turn, reply = next(each for each in enumerate(self._replies) if each[1][0].id not in said)
        print("calling", self._name, turn + 1, file=sys.stderr, flush=True)
        async for event in ScriptedModel([reply]).stream_response(*args, **kwargs):
            if event.type != "response.output_text.delta":
                yield event
                continue
            for at, word in enumerate(event.delta.split(" ")):
                await pause(word)
                yield event.model_copy(update={"delta": f" {word}" if at else word})


@function_tool
async def weather(city: str) -> str:
    print("calling weather", file=sys.stderr, flush=True)
    await pause("weather")
    return f"Rain in {city}"


class Plan(BaseModel):
    city: str
    advice: str


guide = Agent(
    "Guide",
    model=StandIn(
        "guide",
        [function_call("weather", {"city": "Porto"}, call_id="porto")],
        [assistant_message("Porto is wet but has museums")],
    ),
    tools=[weather],
)
planner = Agent(
    "Planner",
    model=StandIn(
        "planner",
        [
            function_call("weather", {"city": "Lisbon"}, call_id="lisbon"),
            function_call("ask_guide", {"input": "How is Porto?"}, call_id="guide"),
        ],
        [assistant_message(json.dumps({"city": "Porto", "advice": "Take an umbrella"}))],
    ),
    tools=[weather, guide.as_tool("ask_guide", "Asks a local guide")],
    output_type=Plan,
)
desk = Agent(
    "Desk",
    model=StandIn(
        "desk",
        [
            assistant_message("One moment", item_id="wait"),
            function_call("transfer_to_planner", {}, call_id="go"),
        ],
    ),
    handoffs=[planner],
)

client = Client()


async def answer(job: Job) -> Plan:
    chat, question = job.payload()
    result = await run(job, desk, question, session=AnabranchSession(client, chat))
    return result.final_output_as(Plan)


async def main(*questions: str) -> None:
    # A short lease has another worker take over soon after this one is killed.
    queue = client.queue("trips", lease=2)
    async with client, WorkerPool(queue, answer) as pool:
        for question in questions:
            job = await queue.enqueue([f"chat-{uuid.uuid4()}", question])
            async for item in job.stream.follow():
                if item.data:
                    print(*item.path, item.data.value)
            print(await job.result())
        if not questions:
            await pool.wait()


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
