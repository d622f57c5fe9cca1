"""Reads a checkpoint log as it stood at one moment."""

import asyncio
from bisect import insort
from collections.abc import AsyncGenerator, Iterable, Mapping
from typing import NamedTuple, Self

from langgraph.checkpoint.serde.base import CipherProtocol

from ..errors import CorruptError, InvalidError, NotFoundError
from ..frames import records_of
from ..namespace import Namespace
from ..stream_ref import StreamRef
from ..v1 import streams_pb2 as pb
from ..values import Data
from .pages import Chain, Entry, Page, Part

_CONTENT_TYPE = "application/vnd.anabranch.langgraph.v1"
_CIPHER_HEADER = "cipher"
_FIRST_READ_PAGES = 4
_LARGEST_READ_PAGES = 256
_GAP_PAGES = 4
"""Pages that lie this close together are fetched by one read."""
_KEPT_BYTES = 64 << 20
"""A view forgets the pages that it has read once they come to this much."""


class Place(NamedTuple):
    """Where a log is, and how its pages are kept there."""

    namespace: Namespace
    stream: StreamRef
    cipher: CipherProtocol | None

    def record_of(self, page: Page) -> Data:
        if self.cipher is None:
            return Data(page.encode(), _CONTENT_TYPE)
        name, encrypted = self.cipher.encrypt(page.encode())
        return Data(encrypted, _CONTENT_TYPE, ((_CIPHER_HEADER, name),))

    def page_of(self, data: Data | None) -> Page:
        if data is None or data.content_type != _CONTENT_TYPE:
            raise CorruptError(f"{self.stream} has a record that this checkpointer did not write")
        if (name := data.header(_CIPHER_HEADER)) is None:
            return Page.decode(data.bytes)
        if self.cipher is None:
            raise InvalidError(f"{self.stream} is encrypted: give the saver its serializer")
        return Page.decode(self.cipher.decrypt(name, data.bytes))


class End(NamedTuple):
    """All that a writer must know to append to a log."""

    stream_id: int | None = None
    floor: int = 0
    next: int = 0
    chain: Chain = Chain(0)

    @property
    def generation(self) -> object:
        """Parts that were read or written in one generation mean nothing in another."""
        return self.stream_id, self.floor, self.chain.origin


class Group(NamedTuple):
    """Everything that is stored under one checkpoint's id."""

    view: "View"
    id: str
    checkpoint: Entry | None
    """LangGraph saves in the background, so writes can come before their checkpoint."""
    writes: list[Entry]
    """The oldest first."""


class View:
    def __init__(self, place: Place) -> None:
        self.place, self.end = place, End()
        self._pages: dict[int, Page] = {}
        self._bytes = 0

    async def open(self) -> Self:
        try:
            info = (await self._read(last=1)).info
        except NotFoundError:
            return self
        self.end = End(info.id, info.floor, info.next, Chain(info.next))
        head = self._pages[info.next - 1].head if self._pages else None
        if head is not None and head >= info.floor:
            page = await self._page(head, head)
            self.end = self.end._replace(chain=page.before.extended(head, page.entries))
        return self

    async def groups(self, at_most: str | None = None) -> AsyncGenerator[Group, None]:
        """From the highest id down. It reads no further back than the caller goes."""
        found: dict[str, list[Entry]] = {}
        ids: list[str] = []
        chain, reach = self.end.chain, _FIRST_READ_PAGES
        while chain.newest is not None:
            if at_most is not None and at_most < chain.lowest_id_in_block:
                if chain.before_block is None:
                    break
                page = await self._page(chain.before_block, chain.before_block)
            else:
                first = max(chain.newest - reach + 1, chain.unbroken_from, self.end.floor)
                page = await self._page(chain.newest, min(first, chain.newest))
                reach = min(reach + 1, _LARGEST_READ_PAGES)
            for entry in reversed(page.entries):
                if at_most is None or entry.checkpoint_id <= at_most:
                    if entry.checkpoint_id not in found:
                        insort(ids, entry.checkpoint_id)
                    found.setdefault(entry.checkpoint_id, []).append(entry)
            chain = page.before
            while ids and ids[-1] > chain.highest_id:
                yield self._group(found.pop(ids.pop()))
        for id in reversed(ids):
            yield self._group(found[id])

    def _group(self, newest_first: list[Entry]) -> Group:
        checkpoint = next((entry for entry in newest_first if entry.is_checkpoint), None)
        writes = [entry for entry in reversed(newest_first) if not entry.is_checkpoint]
        return Group(self, newest_first[0].checkpoint_id, checkpoint, writes)

    async def fetch(self, fields: Iterable[list[Part]]) -> list[bytes]:
        """The bytes of each field."""
        fields = list(fields)
        offsets = {part[0] for parts in fields for part in parts if not isinstance(part, bytes)}
        if not offsets <= self._pages.keys():
            self._make_room()
            ranges: list[list[int]] = []
            for offset in sorted(offsets - self._pages.keys()):
                if ranges and offset - ranges[-1][1] <= _GAP_PAGES:
                    ranges[-1][1] = offset
                else:
                    ranges.append([offset, offset])
            await asyncio.gather(*(self._read_range(*each) for each in ranges))
        return [b"".join([_bytes_of(part, self._pages) for part in parts]) for parts in fields]

    async def _page(self, offset: int, read_from: int) -> Page:
        if offset not in self._pages:
            self._make_room()
            await self._read_range(read_from, offset)
        return self._pages[offset]

    def _make_room(self) -> None:
        if self._bytes > _KEPT_BYTES:
            self._pages, self._bytes = {}, 0

    async def _read_range(self, first: int, last: int) -> None:
        while first <= last:
            reply = await self._read(from_offset=first, limit=last + 1 - first)
            if reply.next <= first:
                raise CorruptError(f"{self.place.stream} has lost its record {first}")
            first = reply.next

    async def _read(
        self, *, from_offset: int | None = None, limit: int | None = None, last: int | None = None
    ) -> pb.ReadPage:
        request = pb.ReadRequest(
            stream=str(self.place.stream),
            stream_id=self.end.stream_id,
            from_offset=from_offset,
            limit=limit,
            last=last,
            framed=True,
        )
        reply = await self.place.namespace.query("Read", request, pb.ReadPage)
        records = records_of(reply)
        for index in range(len(records)):
            data = records.data(index)
            self._pages[reply.next - len(records) + index] = self.place.page_of(data)
            self._bytes += len(data.bytes) if data else 0
        return reply


def _bytes_of(part: Part, pages: Mapping[int, Page]) -> bytes:
    if isinstance(part, bytes):
        return part
    offset, start, length = part
    return pages[offset].blob[start : start + length]
