"""Dropping what an earlier attempt wrote from what a reader has kept."""

from typing import TypeVar

from .follow import FollowItem
from .records import Record, Superseded
from .stream_ref import JOB_PREFIX, StreamRef
from .values import Data

Kept = TypeVar("Kept", FollowItem, Record)


def apply_superseded(kept: list[Kept], newest: Kept) -> None:
    """Call it with each new item, or each new record of one stream.

    If that is a `Superseded` record, this removes the data that its producer wrote to its stream
    in earlier attempts. Their links and jobs stay. In a job's stream, it also reaches the job's
    child streams, and those of the dead jobs that it took the place of.
    """
    stream, record = _source(newest)
    if not (record and isinstance(record.body, Superseded) and (by := record.author)):
        return
    writer = _writer(stream, by.producer)

    def is_superseded(item: Kept) -> bool:
        source, old = _source(item)
        if not (old and isinstance(old.body, Data) and old.author):
            return False
        return old.author.attempt < by.attempt and _writer(source, old.author.producer) == writer

    kept[:] = [item for item in kept if not is_superseded(item)]


def _source(item: FollowItem | Record) -> tuple[StreamRef | None, Record | None]:
    return (None, item) if isinstance(item, Record) else (item.stream, item.record)


def _writer(stream: StreamRef | None, producer: str) -> object:
    """The streams of one job count as one. A successor puts the dead job before its producer."""
    if stream is None or not stream.workflow.startswith(JOB_PREFIX):
        return stream, producer
    return producer if producer.startswith(JOB_PREFIX) else f"{stream.workflow}/{producer}"
