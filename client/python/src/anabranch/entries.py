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
    """An entry that links another stream into this stream's view, under `name`.

    The view takes the child from `from_offset`, by default its oldest retained record. Followers
    stop waiting for the child after `patience` seconds of silence, and 0 means never. The target
    cannot be an activity's stream.
    """

    name: str
    stream: StreamRef
    from_offset: int | None
    patience: float | None
    namespace: str | None = field(compare=False, repr=False)
    """The target's namespace, if the target was given as a handle."""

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
    """An entry that makes followers finish a linked stream before they go on with this one.

    It applies to the newest link called `name`. That link is finished when its stream closes, or
    when the view has its records below the offset `until`.
    """

    name: str
    until: int | None = None


@dataclass(frozen=True, slots=True)
class Debounce:
    """The job option that turns a burst of enqueues into one job.

    While a job with this key has not started, a new one replaces it, and waits for `time` afresh.
    """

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
    """Jobs with a higher number start first. The default is 0."""
    delay: float
    """The job does not start until this long after it is enqueued."""
    key: str
    """Jobs with the same key run one at a time, in order."""
    unique: str
    """While the queue retains a job with this key, an enqueue returns that job and adds none."""
    max_attempts: int
    """How many attempts may fail before the job is dead. The default is the queue's."""
    backoff: float
    """The wait after a first failure, which doubles with each one. The default is the queue's."""
    max_backoff: float
    """The longest wait between attempts. The default is the queue's."""
    group: str
    """Within a priority, groups take turns to start jobs. Jobs with no group count as one."""
    debounce: Debounce
    """The job replaces one with the same debounce key that has not started."""
    at: datetime
    """The job does not start before this time. It takes the place of a `delay`."""
    after: Sequence[str | NamesJob]
    """The job does not start before these jobs have succeeded, and dies if one does not."""


class JobSpec:
    """An entry that enqueues a job, in the same commit as the rest of its batch.

    With a `link` name, the job's output shows in this stream's view.
    """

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
