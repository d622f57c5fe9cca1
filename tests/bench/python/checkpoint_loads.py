"""Loads of a thread's latest checkpoint: checkpoint_loads.py URL fill|load CHECKPOINTS.

Every checkpoint has the same document of 16 KiB, and a new message.
"""

import asyncio
import json
import statistics
import sys
import time

from anabranch import Client
from anabranch.langgraph import AnabranchSaver

from .checkpoints import message, save_step, thread

LOADS = 500


async def fill(client: Client, count: int) -> None:
    saver, config = AnabranchSaver(client), thread(count)
    document = [message() for _ in range(64)]
    for step in range(count):
        values = {"document": document, "messages": [message()], "step": step}
        config = await save_step(saver, config, step, values)


async def load(client: Client, count: int) -> float:
    """By a new saver, which remembers nothing."""
    start = time.perf_counter()
    latest = await AnabranchSaver(client).aget_tuple(thread(count))
    seconds = time.perf_counter() - start
    if not latest or latest.metadata["step"] != count - 1:
        raise SystemExit("the latest checkpoint is not the one that was saved last")
    return seconds


async def main(url: str, work: str, count: int) -> None:
    async with Client(url) as client:
        if work == "fill":
            await fill(client, count)
        times = [await load(client, count) for _ in range(LOADS)]
    print(json.dumps({"seconds": statistics.median(times)}))


url, work, count = sys.argv[1:]
asyncio.run(main(url, work, int(count)))
