"""How a checkpoint log is laid out in its stream. Nothing here does I/O or knows LangGraph.

Each record of the stream is a page. A page has entries, which are checkpoints and tasks' writes,
and a blob of bytes. An entry's fields are lists of parts, and a part either holds a few bytes or
points into a blob. So a checkpoint shares with earlier ones whatever has not changed.

The pages that have entries form a chain from the newest to the oldest. A writer appends only at
the offset that it expects, so each page can say exactly what lies before it.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import ormsgpack

INLINE_BYTES = 128
"""A part of up to this size is held by its entry. A pointer would save little."""
BLOB_BYTES = 1 << 20
_CHAINED_BLOB_BYTES = 32 << 10
"""A larger blob gets a page outside the chain, so that a search does not have to read it."""
_PAGE_PARTS = 256
"""A page is ended once its entries have this many parts, since a load may read all of them."""
_BLOCK_PAGES = 256

Extent = Sequence[int]
"""A page's offset, a start within its blob, and a length."""
Part = bytes | Extent


class Entry(NamedTuple):
    checkpoint_id: str
    is_checkpoint: bool
    """If not, it holds writes that a task made on top of that checkpoint."""
    fields: dict[str, list[Part]]


class Chain(NamedTuple):
    """What a page knows of the pages before it."""

    origin: int
    """The chain uses nothing below this offset. A rewrite begins a new chain."""
    newest: int | None = None
    unbroken_from: int = 0
    """Every page from here to `newest` is in the chain, so they can be read together."""
    highest_id: str = ""
    """A search for a higher id can stop here."""
    before_block: int | None = None
    """The newest page that is not in the same block of offsets as `newest`."""
    lowest_id_in_block: str = ""
    """A search for a lower id can skip to `before_block`."""

    def extended(self, offset: int, entries: Sequence[Entry]) -> "Chain":
        ids = [entry.checkpoint_id for entry in entries] or [""]
        before_block, lowest = self.newest, min(ids)
        if self.newest is not None and self.newest // _BLOCK_PAGES == offset // _BLOCK_PAGES:
            before_block, lowest = self.before_block, min(lowest, self.lowest_id_in_block)
        unbroken_from = self.unbroken_from if self.newest == offset - 1 else offset
        highest = max(self.highest_id, *ids)
        return Chain(self.origin, offset, unbroken_from, highest, before_block, lowest)


class Page(NamedTuple):
    head: int | None
    """The newest page that counts once this one is stored. Mostly that is this page itself.

    A change that takes several appends names the old head until its last page, so one that is cut
    off has no effect.
    """
    before: Chain
    entries: list[Entry]
    blob: bytes

    def encode(self) -> bytes:
        entries = [tuple(entry) for entry in self.entries]
        return ormsgpack.packb((self.head, tuple(self.before), entries, self.blob))

    @staticmethod
    def decode(encoded: bytes) -> "Page":
        head, before, entries, blob = ormsgpack.unpackb(encoded)
        return Page(head, Chain(*before), [Entry(*entry) for entry in entries], blob)


class Draft:
    """The pages of one change. None of it counts until the page that `finish` adds is stored."""

    def __init__(self, offset: int, head: int | None, chain: Chain) -> None:
        self.chain = chain
        self.pages: list[Page] = []
        """Those that are ready. Whoever appends them takes them out."""
        self._offset, self._head = offset, head
        self._blob = bytearray()
        self._entries: list[Entry] = []
        self._parts = 0

    def place(self, data: bytes) -> list[Part]:
        """Stores these bytes, and says where they will be."""
        if len(data) <= INLINE_BYTES:
            return [data]
        parts: list[Part] = []
        rest = memoryview(data)
        while rest:
            length = min(len(rest), BLOB_BYTES - len(self._blob))
            parts.append((self._offset, len(self._blob), length))
            self._blob += rest[:length]
            rest = rest[length:]
            if len(self._blob) == BLOB_BYTES:
                self._add_page([])
        return parts

    def add(self, entry: Entry) -> None:
        self._entries.append(entry)
        self._parts += sum(map(len, entry.fields.values()))
        if self._parts >= _PAGE_PARTS:
            self._chain_entries()

    def finish(self) -> None:
        self._chain_entries(counts=True)

    def _chain_entries(self, counts: bool = False) -> None:
        if len(self._blob) > _CHAINED_BLOB_BYTES:
            self._add_page([])
        offset, entries = self._offset, self._entries
        if counts:
            self._head = offset
        self._add_page(entries)
        self.chain = self.chain.extended(offset, entries)
        self._entries, self._parts = [], 0

    def _add_page(self, entries: list[Entry]) -> None:
        self.pages.append(Page(self._head, self.chain, entries, bytes(self._blob)))
        self._blob.clear()
        self._offset += 1


def length_of(part: Part) -> int:
    return len(part) if isinstance(part, bytes) else part[2]


def cut(parts: Sequence[Part], start: int, end: int) -> Iterator[Part]:
    """The parts that hold the bytes from `start` to `end` of a field."""
    for part in parts:
        length = length_of(part)
        first, last = max(start, 0), min(end, length)
        if first < last and isinstance(part, bytes):
            yield part[first:last]
        elif first < last:
            yield part[0], part[1] + first, last - first
        start, end = start - length, end - length
