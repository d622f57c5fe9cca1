"""The Python SDK for Anabranch: durable streams, links between them, one merged view, and jobs.

Everything starts from a `Client`, or a `SyncClient` in code that is not async. Calls retry,
reconnect and resume by themselves, losing and repeating nothing. Times are in seconds.
"""

from .client import Client
from .consumer import Consumer
from .entries import (
    Cancelled,
    Completed,
    Debounce,
    Failed,
    JobOptions,
    JobSpec,
    Join,
    Outcome,
    StreamLink,
)
from .errors import (
    AnabranchError,
    BadPositionError,
    BlockedError,
    ClosedError,
    ConflictError,
    CorruptError,
    DeletedError,
    DeniedError,
    DivergentError,
    FencedError,
    GapError,
    IndeterminateError,
    InvalidError,
    LeaseLostError,
    MovedError,
    NotFoundError,
    StoppedError,
    TooLargeError,
    TooOldError,
    TrimmedError,
    UnauthenticatedError,
    UnavailableError,
    UnusableError,
)
from .follow import Follower, FollowItem, FollowOptions, FollowPosition
from .info import (
    Cancellation,
    ConsumerInfo,
    Created,
    ForkOrigin,
    ProducerInfo,
    ReadPage,
    StreamInfo,
    StreamState,
    Trimmed,
)
from .jobs.error import JobError
from .jobs.handle import JobHandle
from .jobs.info import Failure, JobCounts, JobInfo, JobState, QueueInfo, QueueSettings, WaitInfo
from .jobs.job import Job, JobHandler
from .jobs.pool import WorkerPool
from .jobs.queue import Queue
from .jobs.schedules import MissedTicks, ScheduleInfo
from .producer.ledger import Ack, PendingAck
from .producer.stream_producer import StreamProducer
from .records import (
    JOB_EVENT_HEADER,
    Author,
    Body,
    Done,
    JobEvent,
    JobRecord,
    Opened,
    Record,
    Report,
    Skipped,
    Superseded,
    Unavailable,
)
from .retention import AgeLimit, DeletedAll
from .stream import StreamHandle
from .stream_ref import StreamRef
from .supersede import apply_superseded
from .sync import SyncClient, SyncJob, SyncWorkerPool
from .transport.tokens import TokenSource
from .values import Data, join_text

__all__ = [
    "JOB_EVENT_HEADER",
    "Ack",
    "AgeLimit",
    "AnabranchError",
    "Author",
    "BadPositionError",
    "BlockedError",
    "Body",
    "Cancellation",
    "Cancelled",
    "Client",
    "ClosedError",
    "Completed",
    "ConflictError",
    "Consumer",
    "ConsumerInfo",
    "CorruptError",
    "Created",
    "Data",
    "Debounce",
    "DeletedAll",
    "DeletedError",
    "DeniedError",
    "DivergentError",
    "Done",
    "Failed",
    "Failure",
    "FencedError",
    "FollowItem",
    "FollowOptions",
    "FollowPosition",
    "Follower",
    "ForkOrigin",
    "GapError",
    "IndeterminateError",
    "InvalidError",
    "Job",
    "JobCounts",
    "JobError",
    "JobEvent",
    "JobHandle",
    "JobHandler",
    "JobInfo",
    "JobOptions",
    "JobRecord",
    "JobSpec",
    "JobState",
    "Join",
    "LeaseLostError",
    "MissedTicks",
    "MovedError",
    "NotFoundError",
    "Opened",
    "Outcome",
    "PendingAck",
    "ProducerInfo",
    "Queue",
    "QueueInfo",
    "QueueSettings",
    "ReadPage",
    "Record",
    "Report",
    "ScheduleInfo",
    "Skipped",
    "StoppedError",
    "StreamHandle",
    "StreamInfo",
    "StreamLink",
    "StreamProducer",
    "StreamRef",
    "StreamState",
    "Superseded",
    "SyncClient",
    "SyncJob",
    "SyncWorkerPool",
    "TokenSource",
    "TooLargeError",
    "TooOldError",
    "Trimmed",
    "TrimmedError",
    "UnauthenticatedError",
    "Unavailable",
    "UnavailableError",
    "UnusableError",
    "WaitInfo",
    "WorkerPool",
    "apply_superseded",
    "join_text",
]
