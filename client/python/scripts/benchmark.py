"""Appends and followed items a second, beside redis-py on a Redis that syncs every write.

Both clients are asyncio, encode and decode JSON with the same code, and take turns in one run.
Every measurement reads back what it wrote, and fails unless all of it is there, in order.
"""

import argparse
import asyncio
import itertools
import statistics
import tempfile
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any, Protocol

import redis.asyncio as redis
from bench import servers
from pydantic_core import from_json, to_json

import anabranch

Events = Sequence[object]

BATCH = 100
PRODUCERS = 64
REDIS_PIPELINE = 1000
REDIS_PAGE = 1000

_streams = (f"run-{number}" for number in itertools.count())


class Log(Protocol):
    """Each way to write returns once all of its events are on disk."""

    async def one_by_one(self, stream: str, events: Events) -> None: ...
    async def pipelined(self, stream: str, events: Events) -> None: ...
    async def batched(self, stream: str, events: Events) -> None: ...
    async def follow(self, stream: str) -> Events: ...


class AnabranchLog:
    def __init__(self, client: anabranch.Client) -> None:
        self._client = client

    async def one_by_one(self, stream: str, events: Events) -> None:
        producer = self._client.stream(stream).producer()
        for event in events:
            await producer.append(event)

    async def pipelined(self, stream: str, events: Events) -> None:
        producer = self._client.stream(stream).producer()
        for event in events:
            await producer.send(event)
        await producer.flush()

    async def batched(self, stream: str, events: Events) -> None:
        producer = self._client.stream(stream).producer()
        for batch in chunks(events, BATCH):
            await producer.append(*batch)

    async def follow(self, stream: str) -> Events:
        view = self._client.stream(stream).follow(wait=False)
        return [data.value async for item in view if (data := item.data)]


class RedisLog:
    def __init__(self, client: Any) -> None:
        self._client = client

    async def one_by_one(self, stream: str, events: Events) -> None:
        for event in events:
            await self._client.xadd(stream, {"d": to_json(event)})

    async def pipelined(self, stream: str, events: Events) -> None:
        await self._in_groups(stream, events, REDIS_PIPELINE, transaction=False)

    async def batched(self, stream: str, events: Events) -> None:
        await self._in_groups(stream, events, BATCH, transaction=True)

    async def _in_groups(self, stream: str, events: Events, size: int, transaction: bool) -> None:
        for group in chunks(events, size):
            pipeline = self._client.pipeline(transaction=transaction)
            for event in group:
                pipeline.xadd(stream, {"d": to_json(event)})
            await pipeline.execute()

    async def follow(self, stream: str) -> Events:
        events, last = [], b"0"
        while reply := await self._client.xread({stream: last}, count=REDIS_PAGE):
            ((_, entries),) = reply
            events += [from_json(fields[b"d"]) for _, fields in entries]
            last = entries[-1][0]
        return events


def chunks(events: Events, size: int) -> Iterator[Events]:
    return (events[start : start + size] for start in range(0, len(events), size))


def make_events(count: int) -> Events:
    """About 100 bytes of JSON each."""
    return [{"type": "token", "index": index, "text": "word " * 12} for index in range(count)]


def verify(stored: Events, written: Events) -> None:
    if stored != written:
        raise SystemExit(f"{len(written)} events were written, and others were read back")


async def append_rate(
    log: Log, write: Callable[[str, Events], Awaitable[None]], producers: int, each: int
) -> float:
    streams, events = list(itertools.islice(_streams, producers)), make_events(each)
    started = time.perf_counter()
    await asyncio.gather(*(write(stream, events) for stream in streams))
    elapsed = time.perf_counter() - started
    for stream in streams:
        verify(await log.follow(stream), events)
    return producers * each / elapsed


async def follow_rate(log: Log, count: int) -> float:
    stream, events = next(_streams), make_events(count)
    await log.batched(stream, events)
    started = time.perf_counter()
    followed = await log.follow(stream)
    elapsed = time.perf_counter() - started
    verify(followed, events)
    return count / elapsed


ROWS: dict[str, Callable[[Log], Awaitable[float]]] = {
    "1 producer, awaiting each": lambda log: append_rate(log, log.one_by_one, 1, 1000),
    f"{PRODUCERS} producers, awaiting each": (
        lambda log: append_rate(log, log.one_by_one, PRODUCERS, 100)
    ),
    "1 producer, pipelined": lambda log: append_rate(log, log.pipelined, 1, 30_000),
    f"1 producer, batches of {BATCH}": lambda log: append_rate(log, log.batched, 1, 30_000),
    "1 follower, catching up": lambda log: follow_rate(log, 50_000),
}


@asynccontextmanager
async def logs(options: argparse.Namespace) -> AsyncIterator[tuple[Log, Log]]:
    with tempfile.TemporaryDirectory(prefix="bench-", dir=options.folder) as folder:
        # Rows here are a number of events, and not of seconds.
        lab = servers.Lab(options.anabranch, Path(folder), seconds=0)
        with servers.Anabranch(lab) as ours, servers.Redis(lab) as theirs:
            async with (
                anabranch.Client(ours.url) as client,
                redis.Redis(host="127.0.0.1", port=theirs.port) as redis_client,
            ):
                print(f"Redis {(await redis_client.info())['redis_version']}, events a second\n")
                yield AnabranchLog(client), RedisLog(redis_client)


async def compare(options: argparse.Namespace) -> None:
    async with logs(options) as (ours, theirs):
        for log in (ours, theirs):
            # Opens every connection that a row will use.
            await append_rate(log, log.one_by_one, PRODUCERS, 2)
        print("| Workload | Anabranch | redis-py | Ratio (lowest to highest) |\n|---|--:|--:|--:|")
        for name, measure in ROWS.items():
            rates: dict[Log, list[float]] = {ours: [], theirs: []}
            for turn in range(options.rounds):
                for log in (ours, theirs) if turn % 2 else (theirs, ours):
                    rates[log].append(await measure(log))
            ratios = [one / other for one, other in zip(*rates.values(), strict=True)]
            medians = " | ".join(f"{statistics.median(each):,.0f}" for each in rates.values())
            spread = f"{statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"
            print(f"| {name} | {medians} | {spread} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--anabranch", type=Path, default="target/release/anabranch", help="the server"
    )
    parser.add_argument("--folder", type=Path, default="target", help="on the disk to measure")
    parser.add_argument("--rounds", type=int, default=5)
    asyncio.run(compare(parser.parse_args()))
