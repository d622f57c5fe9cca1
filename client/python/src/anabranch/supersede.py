"""Dropping what an earlier attempt wrote from what a reader has kept."""

from typing import TypeVar

from .follow import FollowItem
from .records import Record, Superseded
from .stream_ref import StreamRef
from .values import Data

Kept = TypeVar("Kept", FollowItem, Record)


def apply_superseded(kept: list[Kept], newest: Kept) -> None:
    """Call it with each new item, or each new record of one stream.

    If that is a `Superseded` record, this removes the data that its producer wrote to its stream
    in earlier attempts. Their links and jobs stay.
    """
    stream, record = _source(newest)
    if not (record and isinstance(record.body, Superseded) and (by := record.author)):
        return

    def is_superseded(item: Kept) -> bool:
        source, old = _source(item)
        if not (source == stream and old and isinstance(old.body, Data) and old.author):
            return False
        return old.author.producer == by.producer and old.author.attempt < by.attempt

    kept[:] = [item for item in kept if not is_superseded(item)]


def _source(item: FollowItem | Record) -> tuple[StreamRef | None, Record | None]:
    return (None, item) if isinstance(item, Record) else (item.stream, item.record)
