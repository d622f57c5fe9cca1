"""An agent that plans, asks sub-agents, waits for approval and sums up. See docs/guide.md."""

import asyncio
from collections.abc import AsyncIterator

from anabranch import Client, Job, WorkerPool

DAY = 86_400


async def model(prompt: str) -> AsyncIterator[str]:
    """Stands in for a language model: it streams its prompt back. Put a real one here."""
    for word in prompt.split():
        await asyncio.sleep(0.1)
        yield f"{word} "


async def ask(job: Job, part: str, prompt: str) -> str:
    """One paid call. Its tokens go to the job's stream as they come."""
    print("calling the model for", part, flush=True)
    text = ""
    async for token in model(prompt):
        await job.output.send({"part": part, "token": token})
        text += token
    return text


async def make_plan(job: Job) -> list[str]:
    return (await ask(job, "plan", "history science")).split()


async def answer(job: Job) -> str:
    question = job.payload(str)
    angles = await job.step("plan", make_plan, job)
    children = [await job.spawn("notes", [angle, question], name=angle) for angle in angles]
    notes = await job.wait_all(children)

    await job.progress("waiting for approval")
    try:
        await job.wait_signal("approval", timeout=DAY)
    except TimeoutError:
        return "not approved"
    await job.progress("summing up")
    return await job.step("answer", ask, job, "answer", f"To sum up. {''.join(notes)}")


async def take_notes(job: Job) -> str:
    """A sub-agent. It is a job of its own, and knows nothing of its parent."""
    angle, question = job.payload()
    return await job.step("notes", ask, job, angle, f"What {angle} has to say about: {question}")


async def main() -> None:
    async with Client() as client:
        # A short lease has another worker take over soon after this one is killed.
        agents = WorkerPool(client.queue("questions", lease=3), answer, workers=8)
        sub_agents = WorkerPool(client.queue("notes", lease=3), take_notes, workers=8)
        await asyncio.gather(agents.run(), sub_agents.run())


if __name__ == "__main__":
    asyncio.run(main())
