"""What a reader gets back: records, and reports on links."""

from dataclasses import KW_ONLY, dataclass
from datetime import datetime
from typing import Literal

from .entries import Join, Outcome, StreamLink
from .values import Data

JOB_EVENT_HEADER = "anabranch-event"
"""Marks a job's own record, and says which kind it is, such as "info" or "progress"."""


@dataclass(slots=True)
class JobEvent:
    """A job's own record: a log line, progress, a note on an attempt, or a journal's entry."""

    kind: str
    """From a handler: info, warning, error or progress. On an attempt: started, failed, released or
    suspended. On a step or a spawn: finished, raised, caught or forgotten. On a wait, also waiting,
    sealed, closed, woken or timed_out. A signal's value has the kind signal."""
    data: Data


def job_event(data: Data) -> JobEvent | None:
    kind = data.header(JOB_EVENT_HEADER) if data.headers else None
    return None if kind is None else JobEvent(kind, data)


@dataclass(slots=True)
class JobRecord:
    """An enqueued job. With a `link` name it is also an OPEN of the job's stream."""

    id: str
    queue: str
    payload: Data
    link: str | None


@dataclass(slots=True)
class Superseded:
    """What data the record's author wrote to this stream in earlier attempts no longer counts."""


Body = Data | StreamLink | Join | JobRecord | Superseded | Outcome


@dataclass(slots=True)
class Author:
    producer: str
    attempt: int


@dataclass(slots=True)
class Record:
    body: Body
    _: KW_ONLY
    offset: int
    time: datetime
    """For display only: order never depends on the wall clock."""
    author: Author | None

    @property
    def data(self) -> Data | None:
        """The payload, if this is a data record. A job's own records are not data."""
        return self.body if isinstance(self.body, Data) and not job_event(self.body) else None

    @property
    def job_event(self) -> JobEvent | None:
        """Set if this is one of a job's own records."""
        return job_event(self.body) if isinstance(self.body, Data) else None


@dataclass(slots=True)
class Opened:
    """The stream is in the view. With `resumed`, it wrote again after it was given up on."""

    resumed: bool


@dataclass(slots=True)
class Done:
    """The stream left the view at `until`, with an outcome if that was because it closed."""

    until: int
    outcome: Outcome | None


@dataclass(slots=True)
class Unavailable:
    """The view goes on without the stream."""

    reason: Literal["stalled", "not_found", "deleted", "trimmed", "corrupt"]


@dataclass(slots=True)
class Skipped:
    """The link was not followed."""

    reason: Literal["depth", "cycle", "open", "limit"]


Report = Opened | Done | Unavailable | Skipped
"""What became of a link."""
