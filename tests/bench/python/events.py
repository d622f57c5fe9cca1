"""Appends and follows events: events.py URL WORK SECONDS prints how many a second.

A `redis://` URL does the same with redis-py. Both sides encode and decode JSON with the same code,
and a run fails unless it reads back all that it wrote, in order.
"""

import asyncio
import itertools
import json
import sys
import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from typing import Any, Protocol

import redis
import redis.asyncio
from pydantic_core import from_json, to_json

import anabranch

Events = Sequence[object]
Write = Callable[[str, Events], Awaitable[None]]

BATCH = 100
PRODUCERS = 64
FOLLOWED_EVENTS = 100_000
REDIS_PIPELINE = 1000
REDIS_PAGE = 1000

_streams = (f"bench-{number}" for number in itertools.count())


class Log(Protocol):
    """Each way to write returns once all of its events are on disk."""

    async def one_by_one(self, stream: str, events: Events) -> None: ...
    async def blocking(self, stream: str, events: Events) -> None: ...
    async def pipelined(self, stream: str, events: Events) -> None: ...
    async def pipelined_blocking(self, stream: str, events: Events) -> None: ...
    async def batched(self, stream: str, events: Events) -> None: ...
    async def follow(self, stream: str) -> Events: ...
    async def follow_blocking(self, stream: str) -> Events: ...
    async def close(self) -> None: ...


class AnabranchLog:
    def __init__(self, url: str) -> None:
        self._client, self._sync = anabranch.Client(url), anabranch.SyncClient(url)

    async def one_by_one(self, stream: str, events: Events) -> None:
        producer = self._client.stream(stream).producer()
        for event in events:
            await producer.append(event)

    async def blocking(self, stream: str, events: Events) -> None:
        producer = self._sync.stream(stream).producer()
        for event in events:
            producer.append(event)

    async def pipelined(self, stream: str, events: Events) -> None:
        producer = self._client.stream(stream).producer()
        for event in events:
            await producer.send(event)
        await producer.flush()

    async def pipelined_blocking(self, stream: str, events: Events) -> None:
        producer = self._sync.stream(stream).producer()
        for event in events:
            producer.send(event)
        producer.flush()

    async def batched(self, stream: str, events: Events) -> None:
        producer = self._client.stream(stream).producer()
        for batch in chunks(events, BATCH):
            await producer.append(*batch)

    async def follow(self, stream: str) -> Events:
        view = self._client.stream(stream).follow(wait=False)
        return [data.value async for item in view if (data := item.data)]

    async def follow_blocking(self, stream: str) -> Events:
        view = self._sync.stream(stream).follow(wait=False)
        return [data.value for item in view if (data := item.data)]

    async def close(self) -> None:
        self._sync.close()
        await self._client.close()


class RedisLog:
    def __init__(self, url: str) -> None:
        self._client: Any = redis.asyncio.from_url(url)
        self._sync: Any = redis.from_url(url)

    async def one_by_one(self, stream: str, events: Events) -> None:
        for event in events:
            await self._client.xadd(stream, {"d": to_json(event)})

    async def blocking(self, stream: str, events: Events) -> None:
        for event in events:
            self._sync.xadd(stream, {"d": to_json(event)})

    async def pipelined(self, stream: str, events: Events) -> None:
        await self._in_groups(stream, events, REDIS_PIPELINE, transaction=False)

    async def pipelined_blocking(self, stream: str, events: Events) -> None:
        for group in chunks(events, REDIS_PIPELINE):
            _queue_all(self._sync.pipeline(transaction=False), stream, group).execute()

    async def batched(self, stream: str, events: Events) -> None:
        await self._in_groups(stream, events, BATCH, transaction=True)

    async def _in_groups(self, stream: str, events: Events, size: int, transaction: bool) -> None:
        for group in chunks(events, size):
            await _queue_all(self._client.pipeline(transaction), stream, group).execute()

    async def follow(self, stream: str) -> Events:
        events: list[object] = []
        last = b"0"
        while reply := await self._client.xread({stream: last}, count=REDIS_PAGE):
            last = _take_page(reply, events)
        return events

    async def follow_blocking(self, stream: str) -> Events:
        events: list[object] = []
        last = b"0"
        while reply := self._sync.xread({stream: last}, count=REDIS_PAGE):
            last = _take_page(reply, events)
        return events

    async def close(self) -> None:
        await self._client.aclose()


def _queue_all(pipeline: Any, stream: str, events: Events) -> Any:
    for event in events:
        pipeline.xadd(stream, {"d": to_json(event)})
    return pipeline


def _take_page(reply: Any, events: list[object]) -> Any:
    """Gives the id of the page's last entry."""
    ((_, entries),) = reply
    events += [from_json(fields[b"d"]) for _, fields in entries]
    return entries[-1][0]


def chunks(events: Events, size: int) -> Iterator[Events]:
    return (events[start : start + size] for start in range(0, len(events), size))


def make_events(count: int) -> Events:
    """About 100 bytes of JSON each."""
    return [{"type": "token", "index": index, "text": "word " * 12} for index in range(count)]


def verify(stored: Events, written: Events) -> None:
    if stored != written:
        raise SystemExit(f"{len(written)} events were written, and others were read back")


class Run:
    """It repeats a piece of work until that has taken its seconds, not counting a first pass."""

    def __init__(self, log: Log, seconds: float) -> None:
        self._log, self._seconds = log, seconds
        self.stored = 0

    async def appends(self, write: Write, producers: int, each: int) -> float:
        events = make_events(each)

        async def one_pass() -> float:
            streams = list(itertools.islice(_streams, producers))
            started = time.perf_counter()
            await asyncio.gather(*(write(stream, events) for stream in streams))
            elapsed = time.perf_counter() - started
            for stream in streams:
                verify(await self._log.follow(stream), events)
            self.stored += producers * each
            return elapsed

        return producers * each * await self._passes_a_second(one_pass)

    async def follows(self, follow: Callable[[str], Awaitable[Events]]) -> float:
        stream, events = next(_streams), make_events(FOLLOWED_EVENTS)
        await self._log.pipelined(stream, events)
        self.stored += len(events)

        async def one_pass() -> float:
            started = time.perf_counter()
            followed = await follow(stream)
            elapsed = time.perf_counter() - started
            verify(followed, events)
            return elapsed

        return len(events) * await self._passes_a_second(one_pass)

    async def _passes_a_second(self, one_pass: Callable[[], Awaitable[float]]) -> float:
        # The first opens the connections.
        await one_pass()
        passes, elapsed = 0, 0.0
        while elapsed < self._seconds:
            passes, elapsed = passes + 1, elapsed + await one_pass()
        return passes / elapsed


async def main(url: str, work: str, seconds: float) -> None:
    log: Log = RedisLog(url) if url.startswith("redis:") else AnabranchLog(url)
    run = Run(log, seconds)
    works = {
        "append": lambda: run.appends(log.one_by_one, 1, 1000),
        "append-sync": lambda: run.appends(log.blocking, 1, 1000),
        "producers": lambda: run.appends(log.one_by_one, PRODUCERS, 100),
        "pipelined": lambda: run.appends(log.pipelined, 1, 30_000),
        "pipelined-sync": lambda: run.appends(log.pipelined_blocking, 1, 30_000),
        "batches": lambda: run.appends(log.batched, 1, 30_000),
        "follow": lambda: run.follows(log.follow),
        "follow-sync": lambda: run.follows(log.follow_blocking),
    }
    per_second = await works[work]()
    await log.close()
    print(json.dumps({"count": run.stored, "per_second": per_second}))


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1], sys.argv[2], float(sys.argv[3])))
