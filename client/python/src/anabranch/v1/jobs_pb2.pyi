import datetime

from anabranch.v1 import errors_pb2 as _errors_pb2
from anabranch.v1 import journal_pb2 as _journal_pb2
from anabranch.v1 import records_pb2 as _records_pb2
from anabranch.v1 import streams_pb2 as _streams_pb2
from google.protobuf import duration_pb2 as _duration_pb2
from google.protobuf import empty_pb2 as _empty_pb2
from google.protobuf import timestamp_pb2 as _timestamp_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class JobState(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    JOB_STATE_UNSPECIFIED: _ClassVar[JobState]
    JOB_STATE_DELAYED: _ClassVar[JobState]
    JOB_STATE_READY: _ClassVar[JobState]
    JOB_STATE_RUNNING: _ClassVar[JobState]
    JOB_STATE_SUCCEEDED: _ClassVar[JobState]
    JOB_STATE_DEAD: _ClassVar[JobState]
    JOB_STATE_CANCELLED: _ClassVar[JobState]
    JOB_STATE_WAITING: _ClassVar[JobState]

class HoldReason(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    HOLD_REASON_UNSPECIFIED: _ClassVar[HoldReason]
    HOLD_REASON_KEY: _ClassVar[HoldReason]
    HOLD_REASON_DELAY: _ClassVar[HoldReason]
    HOLD_REASON_DEBOUNCE: _ClassVar[HoldReason]
    HOLD_REASON_BACKOFF: _ClassVar[HoldReason]
    HOLD_REASON_PAUSED: _ClassVar[HoldReason]
    HOLD_REASON_CONCURRENCY: _ClassVar[HoldReason]
    HOLD_REASON_RATE: _ClassVar[HoldReason]
    HOLD_REASON_GROUP_CONCURRENCY: _ClassVar[HoldReason]
    HOLD_REASON_GROUP_RATE: _ClassVar[HoldReason]

class FailureCause(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    FAILURE_CAUSE_UNSPECIFIED: _ClassVar[FailureCause]
    FAILURE_CAUSE_ERROR: _ClassVar[FailureCause]
    FAILURE_CAUSE_LEASE_EXPIRED: _ClassVar[FailureCause]
    FAILURE_CAUSE_RESTART: _ClassVar[FailureCause]
    FAILURE_CAUSE_TIMEOUT: _ClassVar[FailureCause]
JOB_STATE_UNSPECIFIED: JobState
JOB_STATE_DELAYED: JobState
JOB_STATE_READY: JobState
JOB_STATE_RUNNING: JobState
JOB_STATE_SUCCEEDED: JobState
JOB_STATE_DEAD: JobState
JOB_STATE_CANCELLED: JobState
JOB_STATE_WAITING: JobState
HOLD_REASON_UNSPECIFIED: HoldReason
HOLD_REASON_KEY: HoldReason
HOLD_REASON_DELAY: HoldReason
HOLD_REASON_DEBOUNCE: HoldReason
HOLD_REASON_BACKOFF: HoldReason
HOLD_REASON_PAUSED: HoldReason
HOLD_REASON_CONCURRENCY: HoldReason
HOLD_REASON_RATE: HoldReason
HOLD_REASON_GROUP_CONCURRENCY: HoldReason
HOLD_REASON_GROUP_RATE: HoldReason
FAILURE_CAUSE_UNSPECIFIED: FailureCause
FAILURE_CAUSE_ERROR: FailureCause
FAILURE_CAUSE_LEASE_EXPIRED: FailureCause
FAILURE_CAUSE_RESTART: FailureCause
FAILURE_CAUSE_TIMEOUT: FailureCause

class EnqueueRequest(_message.Message):
    __slots__ = ("namespace", "queue", "jobs", "idempotency_key")
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    QUEUE_FIELD_NUMBER: _ClassVar[int]
    JOBS_FIELD_NUMBER: _ClassVar[int]
    IDEMPOTENCY_KEY_FIELD_NUMBER: _ClassVar[int]
    namespace: str
    queue: str
    jobs: _containers.RepeatedCompositeFieldContainer[PlainJob]
    idempotency_key: str
    def __init__(self, namespace: _Optional[str] = ..., queue: _Optional[str] = ..., jobs: _Optional[_Iterable[_Union[PlainJob, _Mapping]]] = ..., idempotency_key: _Optional[str] = ...) -> None: ...

class PlainJob(_message.Message):
    __slots__ = ("payload", "options")
    PAYLOAD_FIELD_NUMBER: _ClassVar[int]
    OPTIONS_FIELD_NUMBER: _ClassVar[int]
    payload: _records_pb2.Data
    options: _records_pb2.JobOptions
    def __init__(self, payload: _Optional[_Union[_records_pb2.Data, _Mapping]] = ..., options: _Optional[_Union[_records_pb2.JobOptions, _Mapping]] = ...) -> None: ...

class Enqueued(_message.Message):
    __slots__ = ("jobs", "duplicate", "existed")
    JOBS_FIELD_NUMBER: _ClassVar[int]
    DUPLICATE_FIELD_NUMBER: _ClassVar[int]
    EXISTED_FIELD_NUMBER: _ClassVar[int]
    jobs: _containers.RepeatedScalarFieldContainer[str]
    duplicate: bool
    existed: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, jobs: _Optional[_Iterable[str]] = ..., duplicate: bool = ..., existed: _Optional[_Iterable[int]] = ...) -> None: ...

class ClaimRequest(_message.Message):
    __slots__ = ("namespace", "queue", "max_jobs", "wait", "lease", "id")
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    QUEUE_FIELD_NUMBER: _ClassVar[int]
    MAX_JOBS_FIELD_NUMBER: _ClassVar[int]
    WAIT_FIELD_NUMBER: _ClassVar[int]
    LEASE_FIELD_NUMBER: _ClassVar[int]
    ID_FIELD_NUMBER: _ClassVar[int]
    namespace: str
    queue: str
    max_jobs: int
    wait: _duration_pb2.Duration
    lease: _duration_pb2.Duration
    id: int
    def __init__(self, namespace: _Optional[str] = ..., queue: _Optional[str] = ..., max_jobs: _Optional[int] = ..., wait: _Optional[_Union[datetime.timedelta, _duration_pb2.Duration, _Mapping]] = ..., lease: _Optional[_Union[datetime.timedelta, _duration_pb2.Duration, _Mapping]] = ..., id: _Optional[int] = ...) -> None: ...

class EndClaimRequest(_message.Message):
    __slots__ = ("namespace", "queue", "id")
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    QUEUE_FIELD_NUMBER: _ClassVar[int]
    ID_FIELD_NUMBER: _ClassVar[int]
    namespace: str
    queue: str
    id: int
    def __init__(self, namespace: _Optional[str] = ..., queue: _Optional[str] = ..., id: _Optional[int] = ...) -> None: ...

class Claimed(_message.Message):
    __slots__ = ("jobs",)
    JOBS_FIELD_NUMBER: _ClassVar[int]
    jobs: _containers.RepeatedCompositeFieldContainer[ClaimedJob]
    def __init__(self, jobs: _Optional[_Iterable[_Union[ClaimedJob, _Mapping]]] = ...) -> None: ...

class ClaimedJob(_message.Message):
    __slots__ = ("lease", "payload", "lease_time", "timeout", "origin", "group", "has_journal")
    LEASE_FIELD_NUMBER: _ClassVar[int]
    PAYLOAD_FIELD_NUMBER: _ClassVar[int]
    LEASE_TIME_FIELD_NUMBER: _ClassVar[int]
    TIMEOUT_FIELD_NUMBER: _ClassVar[int]
    ORIGIN_FIELD_NUMBER: _ClassVar[int]
    GROUP_FIELD_NUMBER: _ClassVar[int]
    HAS_JOURNAL_FIELD_NUMBER: _ClassVar[int]
    lease: Lease
    payload: _records_pb2.Data
    lease_time: _duration_pb2.Duration
    timeout: _duration_pb2.Duration
    origin: str
    group: str
    has_journal: bool
    def __init__(self, lease: _Optional[_Union[Lease, _Mapping]] = ..., payload: _Optional[_Union[_records_pb2.Data, _Mapping]] = ..., lease_time: _Optional[_Union[datetime.timedelta, _duration_pb2.Duration, _Mapping]] = ..., timeout: _Optional[_Union[datetime.timedelta, _duration_pb2.Duration, _Mapping]] = ..., origin: _Optional[str] = ..., group: _Optional[str] = ..., has_journal: bool = ...) -> None: ...

class Lease(_message.Message):
    __slots__ = ("job", "attempt")
    JOB_FIELD_NUMBER: _ClassVar[int]
    ATTEMPT_FIELD_NUMBER: _ClassVar[int]
    job: str
    attempt: int
    def __init__(self, job: _Optional[str] = ..., attempt: _Optional[int] = ...) -> None: ...

class RenewRequest(_message.Message):
    __slots__ = ("namespace", "queue", "leases")
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    QUEUE_FIELD_NUMBER: _ClassVar[int]
    LEASES_FIELD_NUMBER: _ClassVar[int]
    namespace: str
    queue: str
    leases: _containers.RepeatedCompositeFieldContainer[Lease]
    def __init__(self, namespace: _Optional[str] = ..., queue: _Optional[str] = ..., leases: _Optional[_Iterable[_Union[Lease, _Mapping]]] = ...) -> None: ...

class FinishRequest(_message.Message):
    __slots__ = ("namespace", "queue", "attempts")
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    QUEUE_FIELD_NUMBER: _ClassVar[int]
    ATTEMPTS_FIELD_NUMBER: _ClassVar[int]
    namespace: str
    queue: str
    attempts: _containers.RepeatedCompositeFieldContainer[FinishedAttempt]
    def __init__(self, namespace: _Optional[str] = ..., queue: _Optional[str] = ..., attempts: _Optional[_Iterable[_Union[FinishedAttempt, _Mapping]]] = ...) -> None: ...

class FinishAndClaimRequest(_message.Message):
    __slots__ = ("namespace", "queue", "attempts", "lease")
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    QUEUE_FIELD_NUMBER: _ClassVar[int]
    ATTEMPTS_FIELD_NUMBER: _ClassVar[int]
    LEASE_FIELD_NUMBER: _ClassVar[int]
    namespace: str
    queue: str
    attempts: _containers.RepeatedCompositeFieldContainer[FinishedAttempt]
    lease: _duration_pb2.Duration
    def __init__(self, namespace: _Optional[str] = ..., queue: _Optional[str] = ..., attempts: _Optional[_Iterable[_Union[FinishedAttempt, _Mapping]]] = ..., lease: _Optional[_Union[datetime.timedelta, _duration_pb2.Duration, _Mapping]] = ...) -> None: ...

class FinishedAndClaimed(_message.Message):
    __slots__ = ("answers", "jobs")
    ANSWERS_FIELD_NUMBER: _ClassVar[int]
    JOBS_FIELD_NUMBER: _ClassVar[int]
    answers: _containers.RepeatedCompositeFieldContainer[Answer]
    jobs: _containers.RepeatedCompositeFieldContainer[ClaimedJob]
    def __init__(self, answers: _Optional[_Iterable[_Union[Answer, _Mapping]]] = ..., jobs: _Optional[_Iterable[_Union[ClaimedJob, _Mapping]]] = ...) -> None: ...

class FinishedAttempt(_message.Message):
    __slots__ = ("lease", "complete", "retry", "fail", "release", "wait")
    LEASE_FIELD_NUMBER: _ClassVar[int]
    COMPLETE_FIELD_NUMBER: _ClassVar[int]
    RETRY_FIELD_NUMBER: _ClassVar[int]
    FAIL_FIELD_NUMBER: _ClassVar[int]
    RELEASE_FIELD_NUMBER: _ClassVar[int]
    WAIT_FIELD_NUMBER: _ClassVar[int]
    lease: Lease
    complete: _records_pb2.Completed
    retry: Retry
    fail: str
    release: _empty_pb2.Empty
    wait: Suspend
    def __init__(self, lease: _Optional[_Union[Lease, _Mapping]] = ..., complete: _Optional[_Union[_records_pb2.Completed, _Mapping]] = ..., retry: _Optional[_Union[Retry, _Mapping]] = ..., fail: _Optional[str] = ..., release: _Optional[_Union[_empty_pb2.Empty, _Mapping]] = ..., wait: _Optional[_Union[Suspend, _Mapping]] = ...) -> None: ...

class Suspend(_message.Message):
    __slots__ = ("seen",)
    SEEN_FIELD_NUMBER: _ClassVar[int]
    seen: int
    def __init__(self, seen: _Optional[int] = ...) -> None: ...

class Retry(_message.Message):
    __slots__ = ("error", "after")
    ERROR_FIELD_NUMBER: _ClassVar[int]
    AFTER_FIELD_NUMBER: _ClassVar[int]
    error: str
    after: _duration_pb2.Duration
    def __init__(self, error: _Optional[str] = ..., after: _Optional[_Union[datetime.timedelta, _duration_pb2.Duration, _Mapping]] = ...) -> None: ...

class Answers(_message.Message):
    __slots__ = ("answers",)
    ANSWERS_FIELD_NUMBER: _ClassVar[int]
    answers: _containers.RepeatedCompositeFieldContainer[Answer]
    def __init__(self, answers: _Optional[_Iterable[_Union[Answer, _Mapping]]] = ...) -> None: ...

class Answer(_message.Message):
    __slots__ = ("error",)
    ERROR_FIELD_NUMBER: _ClassVar[int]
    error: _errors_pb2.Error
    def __init__(self, error: _Optional[_Union[_errors_pb2.Error, _Mapping]] = ...) -> None: ...

class JobRequest(_message.Message):
    __slots__ = ("namespace", "job")
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    JOB_FIELD_NUMBER: _ClassVar[int]
    namespace: str
    job: str
    def __init__(self, namespace: _Optional[str] = ..., job: _Optional[str] = ...) -> None: ...

class FindJobRequest(_message.Message):
    __slots__ = ("namespace", "queue", "unique")
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    QUEUE_FIELD_NUMBER: _ClassVar[int]
    UNIQUE_FIELD_NUMBER: _ClassVar[int]
    namespace: str
    queue: str
    unique: str
    def __init__(self, namespace: _Optional[str] = ..., queue: _Optional[str] = ..., unique: _Optional[str] = ...) -> None: ...

class JobInfo(_message.Message):
    __slots__ = ("id", "queue", "state", "source", "payload", "priority", "key", "attempts", "enqueued", "due", "failures", "outcome", "origin", "unique", "group", "successor", "waits", "max_attempts", "failed_attempts", "finished", "hold")
    ID_FIELD_NUMBER: _ClassVar[int]
    QUEUE_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    PAYLOAD_FIELD_NUMBER: _ClassVar[int]
    PRIORITY_FIELD_NUMBER: _ClassVar[int]
    KEY_FIELD_NUMBER: _ClassVar[int]
    ATTEMPTS_FIELD_NUMBER: _ClassVar[int]
    ENQUEUED_FIELD_NUMBER: _ClassVar[int]
    DUE_FIELD_NUMBER: _ClassVar[int]
    FAILURES_FIELD_NUMBER: _ClassVar[int]
    OUTCOME_FIELD_NUMBER: _ClassVar[int]
    ORIGIN_FIELD_NUMBER: _ClassVar[int]
    UNIQUE_FIELD_NUMBER: _ClassVar[int]
    GROUP_FIELD_NUMBER: _ClassVar[int]
    SUCCESSOR_FIELD_NUMBER: _ClassVar[int]
    WAITS_FIELD_NUMBER: _ClassVar[int]
    MAX_ATTEMPTS_FIELD_NUMBER: _ClassVar[int]
    FAILED_ATTEMPTS_FIELD_NUMBER: _ClassVar[int]
    FINISHED_FIELD_NUMBER: _ClassVar[int]
    HOLD_FIELD_NUMBER: _ClassVar[int]
    id: str
    queue: str
    state: JobState
    source: str
    payload: _records_pb2.Data
    priority: int
    key: str
    attempts: int
    enqueued: _timestamp_pb2.Timestamp
    due: _timestamp_pb2.Timestamp
    failures: _containers.RepeatedCompositeFieldContainer[Failure]
    outcome: _records_pb2.Outcome
    origin: str
    unique: str
    group: str
    successor: str
    waits: _containers.RepeatedCompositeFieldContainer[_journal_pb2.WaitInfo]
    max_attempts: int
    failed_attempts: int
    finished: _timestamp_pb2.Timestamp
    hold: Hold
    def __init__(self, id: _Optional[str] = ..., queue: _Optional[str] = ..., state: _Optional[_Union[JobState, str]] = ..., source: _Optional[str] = ..., payload: _Optional[_Union[_records_pb2.Data, _Mapping]] = ..., priority: _Optional[int] = ..., key: _Optional[str] = ..., attempts: _Optional[int] = ..., enqueued: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ..., due: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ..., failures: _Optional[_Iterable[_Union[Failure, _Mapping]]] = ..., outcome: _Optional[_Union[_records_pb2.Outcome, _Mapping]] = ..., origin: _Optional[str] = ..., unique: _Optional[str] = ..., group: _Optional[str] = ..., successor: _Optional[str] = ..., waits: _Optional[_Iterable[_Union[_journal_pb2.WaitInfo, _Mapping]]] = ..., max_attempts: _Optional[int] = ..., failed_attempts: _Optional[int] = ..., finished: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ..., hold: _Optional[_Union[Hold, _Mapping]] = ...) -> None: ...

class Hold(_message.Message):
    __slots__ = ("reason", "behind", "until")
    REASON_FIELD_NUMBER: _ClassVar[int]
    BEHIND_FIELD_NUMBER: _ClassVar[int]
    UNTIL_FIELD_NUMBER: _ClassVar[int]
    reason: HoldReason
    behind: str
    until: _timestamp_pb2.Timestamp
    def __init__(self, reason: _Optional[_Union[HoldReason, str]] = ..., behind: _Optional[str] = ..., until: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ...) -> None: ...

class Failure(_message.Message):
    __slots__ = ("attempt", "cause", "error", "time")
    ATTEMPT_FIELD_NUMBER: _ClassVar[int]
    CAUSE_FIELD_NUMBER: _ClassVar[int]
    ERROR_FIELD_NUMBER: _ClassVar[int]
    TIME_FIELD_NUMBER: _ClassVar[int]
    attempt: int
    cause: FailureCause
    error: str
    time: _timestamp_pb2.Timestamp
    def __init__(self, attempt: _Optional[int] = ..., cause: _Optional[_Union[FailureCause, str]] = ..., error: _Optional[str] = ..., time: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ...) -> None: ...

class ListJobsRequest(_message.Message):
    __slots__ = ("namespace", "queue", "workflow", "states", "page")
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    QUEUE_FIELD_NUMBER: _ClassVar[int]
    WORKFLOW_FIELD_NUMBER: _ClassVar[int]
    STATES_FIELD_NUMBER: _ClassVar[int]
    PAGE_FIELD_NUMBER: _ClassVar[int]
    namespace: str
    queue: str
    workflow: str
    states: _containers.RepeatedScalarFieldContainer[JobState]
    page: _streams_pb2.PageRequest
    def __init__(self, namespace: _Optional[str] = ..., queue: _Optional[str] = ..., workflow: _Optional[str] = ..., states: _Optional[_Iterable[_Union[JobState, str]]] = ..., page: _Optional[_Union[_streams_pb2.PageRequest, _Mapping]] = ...) -> None: ...

class JobPage(_message.Message):
    __slots__ = ("items", "next")
    ITEMS_FIELD_NUMBER: _ClassVar[int]
    NEXT_FIELD_NUMBER: _ClassVar[int]
    items: _containers.RepeatedCompositeFieldContainer[JobInfo]
    next: str
    def __init__(self, items: _Optional[_Iterable[_Union[JobInfo, _Mapping]]] = ..., next: _Optional[str] = ...) -> None: ...

class DeadJobsRequest(_message.Message):
    __slots__ = ("namespace", "queue", "job")
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    QUEUE_FIELD_NUMBER: _ClassVar[int]
    JOB_FIELD_NUMBER: _ClassVar[int]
    namespace: str
    queue: str
    job: str
    def __init__(self, namespace: _Optional[str] = ..., queue: _Optional[str] = ..., job: _Optional[str] = ...) -> None: ...

class Retried(_message.Message):
    __slots__ = ("count", "job")
    COUNT_FIELD_NUMBER: _ClassVar[int]
    JOB_FIELD_NUMBER: _ClassVar[int]
    count: int
    job: str
    def __init__(self, count: _Optional[int] = ..., job: _Optional[str] = ...) -> None: ...

class Discarded(_message.Message):
    __slots__ = ("count",)
    COUNT_FIELD_NUMBER: _ClassVar[int]
    count: int
    def __init__(self, count: _Optional[int] = ...) -> None: ...
