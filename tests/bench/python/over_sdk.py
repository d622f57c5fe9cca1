"""The row `interfaces` on the Python SDK: over_sdk.py async|blocking URL WORK COUNT SIZE."""

import asyncio
import sys
import time
from pathlib import Path
from typing import Any

from anabranch import Client, Job, SyncClient, SyncJob, WorkerPool

from .works import AUTHORITY, COUNT, TOKEN, URL, WORK, WORKERS, batches, is_whole, report, texts

PAUSE_SECONDS = 0.002
OPTIONS: dict[str, Any] = {
    "token": TOKEN,
    "ca_certificates": AUTHORITY and Path(AUTHORITY).read_bytes(),
}


def items_of(client: Client | SyncClient) -> Any:
    if WORK == "feed":
        return client.feed(wait=False)
    stream = client.stream("wide" if WORK == "follow-wide" else "narrow")
    return stream.read() if WORK == "read" else stream.follow(wait=False)


async def handle(job: Job) -> None:
    if WORK == "output":
        for text in texts():
            await job.output.send(text)
    elif not is_whole(job.payload()):
        raise ValueError("the payload is not whole")


def handle_plain(job: SyncJob) -> None:
    if WORK == "output":
        for text in texts():
            job.output.send(text)
    elif not is_whole(job.payload()):
        raise ValueError("the payload is not whole")


async def run_jobs(client: Client, handler: Any) -> None:
    queue = client.queue(WORK)
    async with WorkerPool(queue, handler, workers=WORKERS):
        for payloads in batches() if WORK == "jobs" else [[""]]:
            await queue.enqueue_all(payloads)
        while await queue.len():  # noqa: ASYNC110
            await asyncio.sleep(PAUSE_SECONDS)


async def main(is_blocking: bool) -> None:
    async with Client(URL, **OPTIONS) as client:
        with SyncClient(URL, **OPTIONS) as blocking:
            start, count = time.monotonic(), COUNT
            if WORK in ("jobs", "output"):
                await run_jobs(client, handle_plain if is_blocking else handle)
            elif is_blocking:
                count = await asyncio.to_thread(use_streams_blocking, blocking)
            else:
                count = await use_streams(client)
            report(count, start)


async def use_streams(client: Client) -> int:
    if WORK != "append":
        return sum([is_whole(data.value) async for it in items_of(client) if (data := it.data)])
    producer = client.stream("written").producer()
    for text in texts():
        await producer.send(text)
    await producer.flush()
    return COUNT


def use_streams_blocking(client: SyncClient) -> int:
    if WORK != "append":
        return sum([is_whole(data.value) for it in items_of(client) if (data := it.data)])
    producer = client.stream("written").producer()
    for text in texts():
        producer.send(text)
    producer.flush()
    return COUNT


asyncio.run(main(sys.argv[1] == "blocking"))
