"""Jobs on ChasquiMQ: chasqui_jobs.py URL SECONDS."""

import asyncio
import sys
from typing import Any

import redis.asyncio
from chasquimq import Queue, Worker

from .job_load import HANDLERS, Load

# A job leaves this stream when its completion is stored.
STREAM = "{chasqui:bench}:stream"

load = Load()


async def handle(job: Any) -> None:
    load.handle(job.data)


async def main(url: str, seconds: float) -> None:
    # In its favour, it writes no events and keeps no results.
    worker = Worker(
        "bench",
        handle,
        redis_url=url,
        concurrency=HANDLERS,
        read_count=HANDLERS,
        read_block_ms=100,
        events_enabled=False,
    )
    client: Any = redis.asyncio.from_url(url)
    async with client, Queue("bench", redis_url=url) as queue, worker:
        working = asyncio.create_task(worker.run())
        await load.run(
            lambda payloads: queue.add_bulk([{"name": "", "data": each} for each in payloads]),
            lambda: client.xlen(STREAM),
            seconds,
        )
    await working


asyncio.run(main(sys.argv[1], float(sys.argv[2])))
