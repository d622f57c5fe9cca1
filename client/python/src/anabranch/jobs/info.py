"""What the server says of jobs and queues. Times are in seconds."""

from collections.abc import AsyncIterator, Iterable
from dataclasses import dataclass, fields
from datetime import datetime
from typing import Literal, TypedDict

from .. import wire
from ..entries import Outcome
from ..stream_ref import StreamRef
from ..transport.caller import Caller
from ..v1 import jobs_pb2 as pb
from ..v1 import journal_pb2, queues_pb2
from ..values import Data

JobState = Literal["delayed", "ready", "running", "waiting", "succeeded", "dead", "cancelled"]


@dataclass(slots=True)
class Failure:
    """One failed attempt of a job."""

    attempt: int
    cause: Literal["error", "lease_expired", "restart", "timeout"]
    error: str
    time: datetime


@dataclass(slots=True)
class WaitInfo:
    """One wait of a job. It ends when its streams close, its signal comes or its time is up."""

    key: str
    """The wait's name in the job's journal."""
    streams: list[StreamRef]
    """The first few of the streams that have yet to close."""
    open: int
    """How many of its streams have yet to close."""
    any: bool
    """Whether the first stream to close ends the wait."""
    signal: str | None
    """The name of the signal that it waits for."""
    until: datetime | None
    """When it times out, or when a sleep ends."""


@dataclass(slots=True)
class Hold:
    """What keeps a job from starting."""

    reason: Literal[
        "key",
        "delay",
        "debounce",
        "backoff",
        "paused",
        "concurrency",
        "rate",
        "group_concurrency",
        "group_rate",
    ]
    behind: str | None
    """For a job that waits for its key, the job that has the key now."""
    until: datetime | None
    """When the hold ends, if time alone ends it."""


@dataclass(slots=True)
class JobInfo:
    """A job's state and history, as `JobHandle.info` returns them."""

    id: str
    queue: str
    state: JobState
    source: StreamRef | None
    """The stream that holds the job's record, unless it is a plain job."""
    payload: Data
    priority: int
    key: str | None
    attempts: int
    """How many attempts have started, including those that resumed after a wait."""
    enqueued: datetime
    due: datetime
    failures: list[Failure]
    """The latest failures, oldest first. The job's stream has them all."""
    outcome: Outcome | None
    origin: str | None
    """If this job is the retry of a dead one, the id of the first job in that line."""
    successor: str | None
    """For a dead job that was retried, the job that took its place."""
    waits: list[WaitInfo]
    """The first few of the things that it waits for."""
    unique: str | None
    group: str | None
    max_attempts: int | None
    """How many attempts may fail: its own limit, or else its queue's while that exists."""
    failed_attempts: int
    """How many failures count against `max_attempts`. A release or a wait is no failure."""
    finished: datetime | None
    """When it succeeded, died or was cancelled."""
    hold: Hold | None
    """Why a delayed or ready job does not start. A ready job without this needs only a worker."""


class QueueSettings(TypedDict, total=False):
    """A queue's settings, with times in seconds.

    A `QueueInfo` has them all. In `Queue.configure`, one that is left out stays as it is.
    """

    # Begin generated code. `make generate` writes it from types/src/queue.rs.
    lease: float
    """How long a claim or a renewal holds a job."""
    timeout: float
    """How long one attempt may take. Zero is no limit."""
    max_attempts: int
    """How many attempts may fail before a job is dead."""
    backoff: float
    """The wait after a first failure. It doubles with each further one, and is jittered."""
    max_backoff: float
    """The longest wait between attempts."""
    concurrency: int
    """How many jobs may run at once, over all workers. Zero is no limit."""
    rate: int
    """How many attempts may start in each rate period. Zero is no limit."""
    rate_period: float
    """The period in which the rate and the group rate count attempts."""
    keep_finished: float
    """How long a plain job is kept once it has succeeded or been cancelled."""
    paused: bool
    """A paused queue takes jobs, and gives none out."""
    group_concurrency: int
    """How many jobs of one group may run at once. Zero is no limit."""
    group_rate: int
    """How many attempts of one group may start in each rate period. Zero is no limit."""
    # End generated code.


@dataclass(slots=True)
class JobCounts:
    """How many of a queue's jobs are in each state."""

    delayed: int
    ready: int
    running: int
    succeeded: int
    dead: int
    cancelled: int
    waiting: int = 0


@dataclass(slots=True)
class QueueInfo:
    """A queue's settings and counts, as `Queue.info` returns them."""

    name: str
    settings: QueueSettings
    counts: JobCounts
    oldest_ready: float | None
    """How long the oldest ready job has been ready."""
    target: str | None
    """For a push queue, the URL that jobs are posted to, without its query string."""


def read_job_info(info: pb.JobInfo) -> JobInfo:
    return JobInfo(
        id=info.id,
        queue=info.queue,
        state=wire.word(pb.JobState, info.state),
        source=StreamRef.parse(info.source) if info.source else None,
        payload=wire.read_data(info.payload),
        priority=info.priority,
        key=wire.optional(info, "key"),
        attempts=info.attempts,
        enqueued=wire.moment(info.enqueued),
        due=wire.moment(info.due),
        failures=[_read_failure(failure) for failure in info.failures],
        outcome=wire.read_outcome(info.outcome),
        origin=wire.optional(info, "origin"),
        successor=wire.optional(info, "successor"),
        waits=[_read_wait(wait) for wait in info.waits],
        unique=wire.optional(info, "unique"),
        group=wire.optional(info, "group"),
        max_attempts=wire.optional(info, "max_attempts"),
        failed_attempts=info.failed_attempts,
        finished=wire.moment(info.finished) if info.HasField("finished") else None,
        hold=_read_hold(info.hold) if info.HasField("hold") else None,
    )


def _read_wait(wait: journal_pb2.WaitInfo) -> WaitInfo:
    streams = [StreamRef.parse(stream) for stream in wait.streams]
    until = wire.moment(wait.until) if wait.HasField("until") else None
    return WaitInfo(wait.key, streams, wait.open, wait.any, wire.optional(wait, "signal"), until)


def _read_hold(hold: pb.Hold) -> Hold:
    until = wire.moment(hold.until) if hold.HasField("until") else None
    return Hold(wire.word(pb.HoldReason, hold.reason), wire.optional(hold, "behind"), until)


def _read_failure(failure: pb.Failure) -> Failure:
    cause = wire.word(pb.FailureCause, failure.cause)
    return Failure(failure.attempt, cause, failure.error, wire.moment(failure.time))


def read_queue_info(info: queues_pb2.QueueInfo) -> QueueInfo:
    counts = JobCounts(*(getattr(info.counts, state.name) for state in fields(JobCounts)))
    settings = wire.read_fields(info.settings)
    oldest_ready, target = wire.seconds(info, "oldest_ready"), wire.optional(info, "target")
    return QueueInfo(info.name, settings, counts, oldest_ready, target)


async def list_jobs(
    caller: Caller, request: pb.ListJobsRequest, states: Iterable[JobState]
) -> AsyncIterator[JobInfo]:
    request.MergeFrom(pb.ListJobsRequest(states=[f"JOB_STATE_{state.upper()}" for state in states]))
    async for info in caller.listing("ListJobs", request, pb.JobPage):
        yield read_job_info(info)
