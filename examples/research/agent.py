"""An agent that answers each question with the help of two sub-agents. See docs/guide.md."""

import asyncio
from collections.abc import AsyncIterator

from anabranch import Client, Job, StreamHandle, WorkerPool

ANGLES = ["history", "science"]


async def model(prompt: str) -> AsyncIterator[str]:
    """Stands in for a language model: it streams its prompt back. Put a real one here."""
    for word in prompt.split():
        await asyncio.sleep(0.1)
        yield f"{word} "


async def research(stream: StreamHandle, angle: str, question: str) -> str:
    """A sub-agent. It writes to a stream of its own, and knows nothing of its parent."""
    notes = ""
    async with stream.producer() as output:
        async for token in model(f"What {angle} has to say about: {question}"):
            await output.send(token)
            notes += token
    return notes


async def answer(client: Client, job: Job) -> None:
    """The agent. Its stream is the job's, which is the one that the browser follows."""
    question = job.payload(str)
    async with asyncio.TaskGroup() as group:
        tasks = []
        for angle in ANGLES:
            child = client.stream(f"{job.id}-{job.attempt}-{angle}")
            await job.output.link(angle, child, patience=10)
            tasks.append(group.create_task(research(child, angle, question)))
        for angle in ANGLES:
            await job.output.join(angle)

    notes = "".join(task.result() for task in tasks)
    async for token in model(f"To sum up. {notes}"):
        await job.output.send(token)


async def main() -> None:
    async with Client() as client:
        pool = WorkerPool(client.queue("questions"), lambda job: answer(client, job), workers=8)
        await pool.run()


if __name__ == "__main__":
    asyncio.run(main())
