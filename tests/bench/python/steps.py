"""As `anabranch bench steps`, from Python: steps.py URL HANDLERS STEPS SECONDS [--resume]."""

import asyncio
import json
import sys
import time

from anabranch import Client, Job, Queue, WorkerPool

SIGNAL_TIMEOUT_SECONDS = 86_400


async def count(job: Job, step: int, output_bytes: int | None) -> int:
    if output_bytes:
        await job.output.send("x" * output_bytes)
    return step


async def handle(job: Job) -> int:
    steps, output_bytes = job.payload()
    total = 0
    for step in range(steps):
        total += await job.step("count", count, job, step, output_bytes)
    if output_bytes:
        await job.wait_signal("go", timeout=SIGNAL_TIMEOUT_SECONDS)
    return total


def check(total: object, steps: int) -> int:
    if total != sum(range(steps)):
        raise SystemExit(f"a job's steps came to {total}")
    return steps


async def call_until(end: float, queue: Queue, steps: int) -> int:
    done = 0
    while time.monotonic() < end:
        job = await queue.enqueue([steps, None])
        done += check(await job.result(), steps)
    return done


async def main(url: str, handlers: int, steps: int, seconds: float, resumes: bool) -> None:
    async with Client(url) as client:
        queue = client.queue("bench-1")
        async with WorkerPool(queue, handle, workers=handlers):
            waiting = client.job((await anext(queue.jobs("waiting"))).id) if resumes else None
            start = time.monotonic()
            if waiting:
                await waiting.signal("go", None)
                done = check(await waiting.result(), steps)
            else:
                callers = (call_until(start + seconds, queue, steps) for _ in range(handlers))
                done = sum(await asyncio.gather(*callers))
            elapsed = time.monotonic() - start
    print(json.dumps({"count": done, "seconds": elapsed, "per_second": done / elapsed}))


url, handlers, steps, seconds, *flags = sys.argv[1:]
asyncio.run(main(url, int(handlers), int(steps), float(seconds), "--resume" in flags))
