"""The Python worker of the suite in the folder above, whose `pools.js` lists the orders."""

import asyncio
import logging
import os
import sys
import time
from collections.abc import AsyncIterator, Awaitable
from contextlib import suppress
from typing import TypeVar

from anabranch import Client, Data, Job, JobError, WorkerPool

T = TypeVar("T")

POLL_SECONDS = 0.01


async def wait(path: str, job: Job) -> str:
    job.logger.info("pid %d", os.getpid())
    while not os.path.exists(path):  # noqa: ASYNC110, ASYNC240
        await asyncio.sleep(POLL_SECONDS)
    job.logger.info("done waiting")
    return path


async def hang(job: Job) -> None:
    job.logger.info("pid %d", os.getpid())
    while True:
        with suppress(asyncio.CancelledError):
            await asyncio.Event().wait()


def block(path: str, job: Job) -> str:
    job.logger.info("pid %d", os.getpid())
    while not os.path.exists(path):
        time.sleep(POLL_SECONDS)
    return path


async def each(words: str) -> AsyncIterator[str]:
    for word in words.split():
        yield word


async def fail() -> None:
    raise RuntimeError("cannot save") from OSError("the disk is full")


async def crash() -> None:
    sys.exit("out of cheese")


async def stray() -> None:
    asyncio.create_task(fail())  # noqa: RUF006


async def write(text: str, job: Job) -> None:
    await job.output.send(text)


async def give_up() -> None:
    async def refuse() -> None:
        raise JobError("no such user", permanent=True)

    async with asyncio.TaskGroup() as group:
        group.create_task(refuse())


def run_step(job: Job, name: str, path: str, output: object, result: T) -> Awaitable[T]:
    async def work() -> T:
        # The line goes in one write, so that the lines of several workers do not mix.
        with open(path, "a") as executions:  # noqa: ASYNC230
            executions.write(f"{job.id} {job.attempt} {name}\n")
        await job.output.append(output)
        return result

    return job.step(name, work)


async def parent(job: Job, first: int, count: int, path: str) -> list[int]:
    await job.output.append("before")
    numbers = await run_step(job, "plan", path, "plan", [*range(first, first + count)])
    spawns = (
        job.spawn(os.environ["QUEUE"], Data.text(f"child {number} {path}"), name=f"child-{number}")
        for number in numbers
    )
    children = await asyncio.gather(*spawns)
    await job.output.append("between")
    squares = await run_step(job, "gather", path, "gather", await job.wait_all(children))
    await job.output.append("after")
    return squares


def child(job: Job, number: int, path: str) -> object:
    """It runs on a thread, so that the suite also covers the blocking form of a step."""
    return run_step(job, "square", path, number, number * number)


def handle(job: Job) -> object:
    """Runs on a thread. A coroutine or an async generator that it returns runs on the loop."""
    order = job.payload()
    if not isinstance(order, str):
        return order
    verb, _, argument = order.partition(" ")
    match verb:
        case "wait":
            return wait(argument, job)
        case "hang":
            return hang(job)
        case "block":
            return block(argument, job)
        case "yield":
            return each(argument)
        case "fail":
            return fail()
        case "fail-at-length":
            raise RuntimeError("long " * (1 << 20))
        case "crash":
            return crash()
        case "stray":
            return stray()
        case "give-up":
            return give_up()
        case "return-nan":
            return [float("nan")]
        case "return-bytes":
            return "x" * int(argument)
        case "write-bytes":
            return write("x" * int(argument), job)
        case "die":
            os._exit(9)
        case "parent":
            first, count, path = argument.split(" ", 2)
            return parent(job, int(first), int(count), path)
        case "child":
            number, path = argument.split(" ", 1)
            return child(job, int(number), path)
    return argument


async def main() -> None:
    retry_time, grace = (int(os.environ[name]) / 1000 for name in ("RETRY_MS", "GRACE_MS"))
    # A worker may start just as a test kills its server, and `async with` would then give up.
    client = Client(retry_time=retry_time)
    try:
        queue, workers = client.queue(os.environ["QUEUE"]), int(os.environ["WORKERS"])
        await WorkerPool(queue, handle, workers=workers, grace=grace).run()
    finally:
        await client.close()


logging.basicConfig()
with suppress(KeyboardInterrupt):
    asyncio.run(main())
