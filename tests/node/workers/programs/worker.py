"""The Python worker of the suite in the folder above, whose `pools.js` lists the orders."""

import asyncio
import logging
import os
import sys
import time
from collections.abc import AsyncIterator
from contextlib import suppress

from anabranch import Client, Job, JobError, WorkerPool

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
    return argument


async def main() -> None:
    retry_time, grace = (int(os.environ[name]) / 1000 for name in ("RETRY_MS", "GRACE_MS"))
    async with Client(retry_time=retry_time) as client:
        queue, workers = client.queue(os.environ["QUEUE"]), int(os.environ["WORKERS"])
        await WorkerPool(queue, handle, workers=workers, grace=grace).run()


logging.basicConfig()
with suppress(KeyboardInterrupt):
    asyncio.run(main())
