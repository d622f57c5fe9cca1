"""The checkpoints of one graph in one thread, as one event loop reads and writes them.

Every append names the offset that it expects. A writer that another has overtaken reads the log's
new end and lays its change out again, so what it remembers can cost time but never correctness.
"""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping
from contextlib import aclosing, suppress
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

from ..errors import AnabranchError, TrimmedError
from ..producer.stream_producer import FIRST_ATTEMPT, StreamProducer
from ..v1 import streams_pb2 as pb
from .copying import Copier
from .pages import Chain, Draft, Entry
from .race import Race
from .sharing import Stored, lay_out
from .view import End, Group, Place, View

_BATCH_PAGES = 8
"""A page has at most about 1 MiB, and a batch may have 16."""

T = TypeVar("T")
Reader = Callable[[Group], Awaitable[T]]
Guard = Callable[[], Awaitable[None]]
"""Raises if this process has lost the right to write."""


@dataclass(slots=True, eq=False)
class Change:
    """An entry that has yet to be stored."""

    checkpoint_id: str
    is_checkpoint: bool
    fields: dict[str, bytes]


class Recent(NamedTuple):
    """The checkpoint that was last stored or loaded. The next one shares its bytes."""

    generation: object
    id: str
    fields: dict[str, Stored]
    size: int


class Log:
    def __init__(self, place: Place, guard: Guard | None) -> None:
        self.place, self._guard = place, guard
        self.recent = Recent(None, "", {}, 0)
        self.on_remember: Callable[[], None] | None = None
        self._end: End | None = None
        self._producer: StreamProducer | None = None
        """It is dropped whenever `_end` does not come from its own last append."""
        self._queued: dict[Change, None] = {}
        self._writing = asyncio.Lock()

    async def view(self) -> View:
        view = await View(self.place).open()
        if not self._writing.locked():
            self._learn(view.end)
        return view

    def _learn(self, end: End) -> None:
        if end != self._end:
            self._end, self._producer = end, None

    async def read(self, read: Callable[[View], Awaitable[T]]) -> T:
        """Starts over if the log is pruned or deleted meanwhile."""
        race = Race(self.place.stream)
        while True:
            try:
                return await read(await self.view())
            except AnabranchError as error:
                await race.lost(error)

    async def checkpoints(self, at_most: str | None, read: Reader[T]) -> AsyncGenerator[T, None]:
        """What `read` makes of each checkpoint, from the highest id down.

        If the log is pruned or deleted meanwhile, this goes on with what is left.
        """
        race, given = Race(self.place.stream), None
        while True:
            try:
                async with aclosing((await self.view()).groups(given or at_most)) as groups:
                    async for group in groups:
                        if group.checkpoint and group.id != given:
                            yield await read(group)
                            given = group.id
                return
            except AnabranchError as error:
                await race.lost(error)

    async def fields(self, view: View, checkpoint: Entry) -> dict[str, bytes]:
        known = self._recent_fields(view.end)
        fields = {
            name: known[name]
            for name, parts in checkpoint.fields.items()
            if name in known and known[name].parts == parts
        }
        missing = {name: parts for name, parts in checkpoint.fields.items() if name not in fields}
        for name, data in zip(missing, await view.fetch(missing.values()), strict=True):
            fields[name] = Stored(data, missing[name])
        self._remember(view.end, checkpoint.checkpoint_id, fields)
        return {name: fields[name].data for name in checkpoint.fields}

    def _remember(self, end: End, id: str, fields: dict[str, Stored]) -> None:
        size = sum([len(field.data) for field in fields.values()])
        self.recent = Recent(end.generation, id, fields, size)
        if self.on_remember:
            self.on_remember()

    def _recent_fields(self, end: End) -> dict[str, Stored]:
        return self.recent.fields if self.recent.generation == end.generation else {}

    async def append(self, change: Change) -> None:
        """Returns once the change is on disk. Changes that come together share one append."""
        self._queued[change] = None
        try:
            async with self._writing:
                if change in self._queued:
                    # LangGraph saves a step's writes and its checkpoint from two tasks.
                    await asyncio.sleep(0)
                    await self._persist(self._append_queued)
        finally:
            self._queued.pop(change, None)

    async def _append_queued(self) -> None:
        end = await self._find_end()
        if end.chain.newest is not None and not self._recent_fields(end):
            end = await self._recall_latest()
        changes = list(self._queued)
        draft = Draft(end.next, end.chain.newest, end.chain)
        id, shared = self.recent.id, self._recent_fields(end)
        for change in changes:
            old = shared if change.is_checkpoint else {}
            new = {name: lay_out(it, old.get(name), draft) for name, it in change.fields.items()}
            parts = {name: field.parts for name, field in new.items()}
            draft.add(Entry(change.checkpoint_id, change.is_checkpoint, parts))
            if change.is_checkpoint:
                id, shared = change.checkpoint_id, new
        draft.finish()
        end = await self._store(draft, end)
        self._remember(end, id, shared)
        for change in changes:
            self._queued.pop(change, None)

    async def _find_end(self) -> End:
        return self._end or (await self._view_to_write()).end

    async def _view_to_write(self) -> View:
        view = await View(self.place).open()
        self._learn(view.end)
        return view

    async def _recall_latest(self) -> End:
        """Loads a checkpoint to share bytes with, if a new one is about to be stored."""
        if not any(change.is_checkpoint for change in self._queued):
            return await self._find_end()
        view = await self._view_to_write()
        # If an age limit has taken part of that checkpoint, the new one is stored whole.
        with suppress(TrimmedError):
            async with aclosing(view.groups()) as groups:
                async for group in groups:
                    if group.checkpoint:
                        await self.fields(view, group.checkpoint)
                        break
        return view.end

    async def keep_only(self, choose: Callable[[list[Group]], Awaitable[list[Group]]]) -> None:
        """Removes the groups that `choose` leaves out. It is given them from the highest id down.

        A stream loses records only from its front, so the rest are first copied to its end.
        """

        async def rewrite() -> None:
            view = await self._view_to_write()
            end, groups = view.end, [group async for group in view.groups()]
            if len(kept := await choose(groups)) < len(groups):
                draft = Draft(end.next, end.chain.newest, Chain(end.next))
                end = await self._copy(view, kept, {}, draft, end)
            # This also completes a rewrite that was cut off before its trim.
            if end.chain.origin > end.floor:
                stream, origin = str(self.place.stream), end.chain.origin
                request = pb.TrimRequest(stream=stream, stream_id=end.stream_id, before=origin)
                await self.place.namespace.write("Trim", request, pb.Trimmed)
                self._end = self._producer = None

        async with self._writing:
            await self._persist(rewrite)

    async def copy_from(self, source: "Log", replaced: Mapping[str, bytes]) -> None:
        """Adds all that `source` has, with other bytes in the `replaced` fields."""

        async def copy() -> None:
            view, end = await source.view(), await self._find_end()
            if groups := [group async for group in view.groups()]:
                draft = Draft(end.next, end.chain.newest, end.chain)
                await self._copy(view, groups, replaced, draft, end)

        async with self._writing:
            await self._persist(copy)

    async def _copy(
        self, view: View, groups: list[Group], replaced: Mapping[str, bytes], draft: Draft, end: End
    ) -> End:
        entries = [it for each in reversed(groups) for it in (each.checkpoint, *each.writes) if it]
        copier = Copier(view, entries, draft)
        replacements = {name: draft.place(data) for name, data in replaced.items()}
        for entry in entries:
            copy = await copier.copy(entry)
            for name in replacements.keys() & copy.fields.keys():
                copy.fields[name] = replacements[name]
            draft.add(copy)
            if len(draft.pages) >= _BATCH_PAGES:
                end = await self._store(draft, end)
        draft.finish()
        return await self._store(draft, end)

    async def _store(self, draft: Draft, end: End) -> End:
        """Appends the pages that are ready."""
        place, producer = self.place, self._producer
        if producer is None:
            # The check comes between the read of the end and the append that expects that end. So
            # a worker that has been replaced can store nothing behind its successor's records.
            if self._guard:
                await self._guard()
            identity = (None, FIRST_ATTEMPT, 0, end.stream_id)
            producer = StreamProducer(place.namespace, place.stream, *identity)
        while draft.pages:
            records = [place.record_of(page) for page in draft.pages[:_BATCH_PAGES]]
            del draft.pages[:_BATCH_PAGES]
            ack = await producer.append(*records, expected_offset=end.next)
            end = End(ack.stream_id, end.floor, ack.next, draft.chain)
        self._end, self._producer = end, producer
        return end

    async def _persist(self, write: Callable[[], Awaitable[None]]) -> None:
        race = Race(self.place.stream)
        while True:
            try:
                return await write()
            except BaseException as error:
                self._end = self._producer = None
                await race.lost(error)
