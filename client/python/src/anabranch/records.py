"""What a reader gets back: records, and reports on links."""

from dataclasses import KW_ONLY, dataclass
from datetime import datetime
from typing import Literal

from .entries import Join, Outcome, StreamLink
from .values import Data

JOB_EVENT_HEADER = "anabranch-event"
"""The header that marks a record as a `JobEvent`. Its value is the event's kind."""


@dataclass(slots=True)
class JobEvent:
    """A record in a job's stream that is not its output, such as a log line or a step's result."""

    kind: str
    """What the record is.

    A handler writes info, warning, error and progress. An attempt has started, failed, released and
    suspended. A step or a spawn has finished, raised, caught and forgotten, and a wait also has
    waiting, sealed, closed, woken and timed_out. A signal's value has the kind signal.
    """
    data: Data


def job_event(data: Data) -> JobEvent | None:
    kind = data.header(JOB_EVENT_HEADER) if data.headers else None
    return None if kind is None else JobEvent(kind, data)


@dataclass(slots=True)
class JobRecord:
    """The record of an enqueued job. With a `link` name, it also links the job's stream."""

    id: str
    queue: str
    payload: Data
    link: str | None


@dataclass(slots=True)
class Superseded:
    """Tells readers to drop what its producer wrote in earlier attempts. See `apply_superseded`."""


Body = Data | StreamLink | Join | JobRecord | Superseded | Outcome
"""What a record can hold."""


@dataclass(slots=True)
class Author:
    """The producer that wrote a record, and the attempt in which it did."""

    producer: str
    attempt: int


@dataclass(slots=True)
class Record:
    """One stored entry of a stream, with its offset. Match on `body`, or use `data`."""

    body: Body
    _: KW_ONLY
    offset: int
    time: datetime
    """When it was stored. This is for display only: order never depends on the wall clock."""
    author: Author | None

    @property
    def data(self) -> Data | None:
        """The payload, or `None` if this is not a data record. A `JobEvent` is not data."""
        return self.body if isinstance(self.body, Data) and not job_event(self.body) else None

    @property
    def job_event(self) -> JobEvent | None:
        """The record as a `JobEvent`, or `None` if it is not one."""
        return job_event(self.body) if isinstance(self.body, Data) else None


@dataclass(slots=True)
class Opened:
    """A linked stream has entered the view. If `resumed`, it is back after being `Unavailable`."""

    resumed: bool


@dataclass(slots=True)
class Done:
    """A linked stream has left the view at the offset `until`. It has an `outcome` if it closed."""

    until: int
    outcome: Outcome | None


@dataclass(slots=True)
class Unavailable:
    """The view goes on without a linked stream, or without its trimmed records."""

    reason: Literal["stalled", "not_found", "deleted", "trimmed", "corrupt"]


@dataclass(slots=True)
class Skipped:
    """A link was not followed.

    The `reason` is "depth" past `max_depth`, "cycle" for a link to an ancestor, "open" if the
    stream is in the view already, and "limit" past `max_open`.
    """

    reason: Literal["depth", "cycle", "open", "limit"]


Report = Opened | Done | Unavailable | Skipped
"""An item of a view that says what became of a link."""
