"""A Temporal workflow whose output is one tree of streams. See docs/adapters/temporal.md.

With a question, it asks that and prints the answer as it comes. With none, it is only a worker.
"""

import asyncio
import os
import sys
from datetime import timedelta

import temporalio.client
from temporalio import activity, workflow
from temporalio.worker import Worker

from anabranch import Client
from anabranch.temporal import AnabranchPlugin, WorkflowStream, activity_producer, stream_of


async def pause(before: str) -> None:
    """Stands for the time that a model takes over a word."""
    await asyncio.sleep(0.1)


@activity.defn
async def call_model(prompt: str) -> str:
    """Stands in for a language model: it streams its prompt back. Put a real one here."""
    print("calling", prompt, file=sys.stderr, flush=True)
    output = await activity_producer()
    for word in prompt.split():
        activity.heartbeat()
        await pause(word)
        await output.send(word)
    return prompt


async def ask(prompt: str) -> str:
    return await workflow.execute_activity(
        call_model,
        prompt,
        start_to_close_timeout=timedelta(minutes=5),
        heartbeat_timeout=timedelta(seconds=3),
    )


@workflow.defn
class Notes:
    @workflow.run
    async def run(self, angle: str) -> str:
        async with WorkflowStream():
            return await ask(f"{angle} says so")


@workflow.defn
class Report:
    @workflow.run
    async def run(self, question: str) -> str:
        async with WorkflowStream() as stream:
            await stream.append(question)
            notes = []
            for angle in (await ask("history science")).split():
                id = f"{workflow.info().workflow_id}-{angle}"
                child = await workflow.start_child_workflow(Notes.run, angle, id=id)
                await stream.link(angle, child)
                await stream.join(angle)
                notes.append(child)
            return await ask(f"In short: {' and '.join(await asyncio.gather(*notes))}")


async def main(*questions: str) -> None:
    address = os.environ.get("TEMPORAL_ADDRESS", "127.0.0.1:7233")
    temporal = await temporalio.client.Client.connect(address)
    async with Client() as client:
        worker = Worker(
            temporal,
            task_queue="reports",
            workflows=[Report, Notes],
            activities=[call_model],
            plugins=[AnabranchPlugin(client)],
            # Another worker then takes over soon after this one is killed.
            sticky_queue_schedule_to_start_timeout=timedelta(seconds=1),
        )
        async with worker:
            for question in questions:
                report = await temporal.start_workflow(
                    Report.run, question, id="report", task_queue="reports"
                )
                async for item in (await stream_of(client, temporal, report.id)).follow():
                    if item.data:
                        print(*item.path, item.data.value)
                print(await report.result())
            if not questions:
                await asyncio.Future()


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
