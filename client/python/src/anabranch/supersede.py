"""Dropping what an earlier attempt wrote from what a reader has kept."""

from typing import TypeVar

from .follow import FollowItem
from .records import Record, Superseded
from .stream_ref import JOB_PREFIX, StreamRef
from .values import Data

Kept = TypeVar("Kept", FollowItem, Record)


def apply_superseded(kept: list[Kept], newest: Kept) -> None:
    """Removes from `kept`, in place, the data that `newest` takes back.

    Call it with each new item of a view, or each new record of one stream. It does nothing unless
    that is a `Superseded` record. Then it removes the data that the record's producer wrote to that
    stream in earlier attempts, and leaves their links and jobs. For a job, it also covers the job's
    child streams, and the streams of the dead jobs that the job is a retry of.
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
