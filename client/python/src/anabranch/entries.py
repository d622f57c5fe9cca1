"""What a producer writes, besides plain values."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Protocol, TypedDict, Unpack

from .reasons import describe, printable
from .stream_ref import NamesStream, StreamLike, StreamRef, to_ref
from .values import Data


@dataclass(slots=True, init=False)
class StreamLink:
    """An OPEN: brings a workflow's stream into the view of whoever follows this one.

    It starts at `from_offset`, by default the oldest retained record. Followers stop waiting for
    it after `patience` seconds of silence; 0 is for ever.
    """

    name: str
    stream: StreamRef
    from_offset: int | None
    patience: float | None
    namespace: str | None = field(compare=False, repr=False)
    """That of the target, if it was given as a handle."""

    def __init__(
        self,
        name: str,
        stream: StreamLike,
        from_offset: int | None = None,
        patience: float | None = None,
    ) -> None:
        self.name, self.stream = name, to_ref(stream)
        self.from_offset, self.patience = from_offset, patience
        self.namespace = stream.namespace if isinstance(stream, NamesStream) else None
        if self.stream.activity is not None:
            raise ValueError(
                f"a link needs a workflow's stream, and {self.stream} is an activity's"
            )


@dataclass(slots=True)
class Join:
    """Holds back the rest of its stream, in the view, until the newest link of this name is done.

    That is at the offset `until` (exclusive), by default the linked stream's close.
    """

    name: str
    until: int | None = None


@dataclass(frozen=True, slots=True)
class Debounce:
    """While a job with this key has not started, a new one replaces it and restarts its delay."""

    key: str
    time: float
    """How many seconds the job waits for another to replace it."""
    max: float | None = None
    """The longest wait in seconds, counted from the first enqueue of the burst."""


class NamesJob(Protocol):
    """A job's handle, or anything else that has its id."""

    @property
    def id(self) -> str: ...


class JobOptions(TypedDict, total=False):
    """The keyword arguments of every way to enqueue. Times are in seconds."""

    priority: int
    """Higher runs first."""
    delay: float
    key: str
    """Jobs with the same key run one at a time, in order."""
    unique: str
    """While the queue retains a job with this key, that job is given and none is enqueued."""
    max_attempts: int
    backoff: float
    max_backoff: float
    group: str
    """Within a priority, groups take turns. Jobs with none are one group."""
    debounce: Debounce
    at: datetime
    """The job does not start before this time. It takes the place of a `delay`."""
    after: Sequence[str | NamesJob]
    """The job does not start before these jobs have succeeded, and dies if one does not."""


class JobSpec:
    """A job to enqueue as part of a batch. With a `link` name, its output shows in the view."""

    __slots__ = ("link", "options", "payload", "queue")

    def __init__(
        self, queue: str, payload: object, *, link: str | None = None, **options: Unpack[JobOptions]
    ) -> None:
        self.queue, self.payload, self.link, self.options = queue, Data.of(payload), link, options


@dataclass(slots=True, init=False)
class Completed:
    """The outcome of a stream that ended well."""

    result: Data | None

    def __init__(self, result: object = None) -> None:
        self.result = None if result is None else Data.of(result)


@dataclass(slots=True, init=False)
class Failed:
    """The outcome of a stream that failed, or of a dead job."""

    error: Data

    def __init__(self, error: object) -> None:
        self.error = (
            Data.text(printable(describe(error)))
            if isinstance(error, BaseException)
            else Data.of(error)
        )


@dataclass(slots=True)
class Cancelled:
    """The outcome of a stream or a job that was cancelled."""


Outcome = Completed | Failed | Cancelled
"""How a stream ended. As the last entry of a batch, it closes the stream."""
