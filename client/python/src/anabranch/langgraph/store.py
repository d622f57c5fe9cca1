"""The logs of all threads in a namespace, and the calls that span several of them."""

import asyncio
import heapq
import itertools
import threading
from collections import OrderedDict
from collections.abc import AsyncGenerator, Collection, Mapping
from contextlib import aclosing, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

from langgraph.checkpoint.serde.base import CipherProtocol

from ..errors import BlockedError
from ..namespace import Namespace
from ..retention import delete_all
from ..stream import StreamHandle
from ..stream_ref import StreamRef, escape_part
from ..transport.caller import GONE
from ..v1 import streams_pb2 as pb
from ..v1.retention_pb2 import Scope
from . import history, names
from .codec import NAMESPACE, THREAD, Codec, Loaded, read_field, read_writes
from .log import Guard, Log
from .view import Group, Place

_REMEMBERED_BYTES = 128 << 20
"""A log that has been forgotten costs its next write one more read."""
_LOG_BYTES = 8 << 10
"""About what a log takes in memory, beyond the checkpoint that it remembers."""

_Key = tuple[asyncio.AbstractEventLoop, str, str]


class Search(NamedTuple):
    """Which checkpoints to load. What is `None` matches all."""

    thread: str | None = None
    checkpoint_ns: str | None = None
    id: str | None = None
    before: str | None = None
    metadata: Mapping[str, Any] | None = None
    limit: int | None = None


@dataclass(slots=True)
class _Front:
    """The next match in one of the logs that a search covers."""

    loaded: Loaded
    rest: AsyncGenerator[Loaded, None]

    def __lt__(self, other: "_Front") -> bool:
        """A heap of these gives the highest id first."""
        return self.loaded.id > other.loaded.id


class Store:
    def __init__(
        self, namespace: Namespace, cipher: CipherProtocol | None, guard: Guard | None = None
    ) -> None:
        self.namespace, self._cipher, self._guard = namespace, cipher, guard
        self._logs: OrderedDict[_Key, tuple[Log, int]] = OrderedDict()
        """Each with its size, from the one that is unused for longest."""
        self._bytes = 0
        self._finding = threading.Lock()

    def log(self, loop: asyncio.AbstractEventLoop, thread: str, checkpoint_ns: str) -> Log:
        """Any thread may ask for a loop's log."""
        key = loop, thread, checkpoint_ns
        with self._finding:
            if key in self._logs:
                self._logs.move_to_end(key)
                return self._logs[key][0]
            log = self._open(names.stream_of(thread, checkpoint_ns))
            log.on_remember = partial(self._count, key)
            self._logs[key] = log, 0
        self._count(key)
        return log

    def _count(self, key: _Key) -> None:
        """Notes how much a log now takes, and forgets others to make room."""
        with self._finding:
            if key in self._logs:
                log, counted = self._logs[key]
                size = log.recent.size + _LOG_BYTES
                self._logs[key], self._bytes = (log, size), self._bytes + size - counted
            while self._bytes > _REMEMBERED_BYTES and len(self._logs) > 1:
                self._bytes -= self._logs.popitem(last=False)[1][1]

    def _open(self, stream: StreamRef) -> Log:
        return Log(Place(self.namespace, stream, self._cipher), self._guard)

    async def _logs_of(self, thread: str | None) -> list[Log]:
        """A root graph's log comes before those of its subgraphs."""
        prefix = names.PREFIX if thread is None else escape_part(names.workflow_of(thread)) + "/"
        request = pb.ListStreamsRequest(prefix=prefix)
        listing = self.namespace.listing("ListStreams", request, pb.StreamPage)
        streams = [StreamRef.parse(info.stream) async for info in listing]
        return [self._open(stream) for stream in streams if names.is_log(stream)]

    async def search(self, search: Search, codec: Codec) -> AsyncGenerator[Loaded, None]:
        """From the highest id down, across all the logs that it covers."""
        if search.thread is not None and search.checkpoint_ns is not None:
            logs = [self.log(asyncio.get_running_loop(), search.thread, search.checkpoint_ns)]
        else:
            logs = await self._logs_of(search.thread)
        heap: list[_Front] = []
        unread = sources = [_matches(log, search, codec) for log in logs]
        try:
            for _ in itertools.count() if search.limit is None else range(search.limit):
                for source in unread:
                    if loaded := await anext(source, None):
                        heapq.heappush(heap, _Front(loaded, source))
                if not heap:
                    return
                front = heapq.heappop(heap)
                yield front.loaded
                unread = [front.rest]
        finally:
            for source in sources:
                await source.aclose()

    async def delete(self, thread: str) -> None:
        deleted = await delete_all(self.namespace, Scope(workflow=names.workflow_of(thread)), False)
        if deleted.kept:
            reasons = "; ".join(deleted.stopped_by)
            raise BlockedError(f"the thread {thread!r} cannot be deleted yet: {reasons}")

    async def copy(self, source: str, target: str) -> None:
        # The root comes last, so the copy is not there to be run until its subgraphs are.
        for log in reversed(await self._logs_of(source) if source != target else []):
            copy = self._open(replace(log.place.stream, workflow=names.workflow_of(target)))
            await copy.copy_from(log, {THREAD: names.to_bytes(target)})

    async def delete_runs(self, runs: Collection[str], codec: Codec) -> None:
        async def of_other_runs(groups: list[Group]) -> list[Group]:
            return [group for group in groups if not await is_of_runs(group)]

        async def is_of_runs(group: Group) -> bool:
            if group.checkpoint is None:
                return False
            run = (await codec.read_header(group)).metadata.get("run_id")
            return run is not None and str(run) in runs

        for log in await self._logs_of(None) if runs else ():
            await log.keep_only(of_other_runs)

    async def keep_latest(self, thread: str, codec: Codec) -> None:
        """A call of a subgraph goes with the root's checkpoint from which it was made."""
        kept: list[str] = []

        async def of_root(groups: list[Group]) -> list[Group]:
            needed = await history.needed_by_latest(codec, groups)
            kept[:] = [group.id for group in needed if group.checkpoint]
            return needed

        async def is_past_call(group: Group) -> bool:
            root = (await codec.read_header(group)).metadata.get("parents", {}).get("")
            # Only a call has a task's id, after a colon. A subgraph with its own memory has none.
            is_call = b":" in await read_field(group, NAMESPACE)
            return bool(is_call and root and kept and root < kept[0] and root not in kept)

        for log in await self._logs_of(thread):
            if log.place.stream.activity is None:
                await log.keep_only(of_root)
                continue
            async with aclosing(log.checkpoints(None, is_past_call)) as answers:
                is_past = await anext(answers, False)
            if is_past:
                with suppress(*GONE):
                    await StreamHandle(self.namespace, log.place.stream).delete()
            else:
                await log.keep_only(partial(history.needed_by_latest, codec))


async def _matches(log: Log, search: Search, codec: Codec) -> AsyncGenerator[Loaded, None]:
    async def load(group: Group) -> tuple[str, Loaded | None]:
        if group.checkpoint is None or not await _is_match(group, search, codec):
            return group.id, None
        fields = await log.fields(group.view, group.checkpoint)
        return group.id, Loaded(group.id, fields, await read_writes(group))

    at_most = min(filter(None, (search.id, search.before)), default=None)
    async with aclosing(log.checkpoints(at_most, load)) as checkpoints:
        async for id, loaded in checkpoints:
            if loaded:
                yield loaded
            if search.id and id <= search.id:
                return


async def _is_match(group: Group, search: Search, codec: Codec) -> bool:
    if search.id not in (None, group.id) or group.id == search.before:
        return False
    if not search.metadata:
        return True
    metadata = (await codec.read_header(group)).metadata
    return all(metadata.get(key) == value for key, value in search.metadata.items())
