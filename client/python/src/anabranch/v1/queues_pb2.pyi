import datetime

from anabranch.v1 import jobs_pb2 as _jobs_pb2
from anabranch.v1 import records_pb2 as _records_pb2
from anabranch.v1 import streams_pb2 as _streams_pb2
from google.protobuf import duration_pb2 as _duration_pb2
from google.protobuf import empty_pb2 as _empty_pb2
from google.protobuf import timestamp_pb2 as _timestamp_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class QueueSettings(_message.Message):
    __slots__ = ("lease", "timeout", "max_attempts", "backoff", "max_backoff", "concurrency", "rate", "rate_period", "keep_finished", "paused", "target", "group_concurrency", "group_rate", "must_exist")
    LEASE_FIELD_NUMBER: _ClassVar[int]
    TIMEOUT_FIELD_NUMBER: _ClassVar[int]
    MAX_ATTEMPTS_FIELD_NUMBER: _ClassVar[int]
    BACKOFF_FIELD_NUMBER: _ClassVar[int]
    MAX_BACKOFF_FIELD_NUMBER: _ClassVar[int]
    CONCURRENCY_FIELD_NUMBER: _ClassVar[int]
    RATE_FIELD_NUMBER: _ClassVar[int]
    RATE_PERIOD_FIELD_NUMBER: _ClassVar[int]
    KEEP_FINISHED_FIELD_NUMBER: _ClassVar[int]
    PAUSED_FIELD_NUMBER: _ClassVar[int]
    TARGET_FIELD_NUMBER: _ClassVar[int]
    GROUP_CONCURRENCY_FIELD_NUMBER: _ClassVar[int]
    GROUP_RATE_FIELD_NUMBER: _ClassVar[int]
    MUST_EXIST_FIELD_NUMBER: _ClassVar[int]
    lease: _duration_pb2.Duration
    timeout: _duration_pb2.Duration
    max_attempts: int
    backoff: _duration_pb2.Duration
    max_backoff: _duration_pb2.Duration
    concurrency: int
    rate: int
    rate_period: _duration_pb2.Duration
    keep_finished: _duration_pb2.Duration
    paused: bool
    target: TargetChange
    group_concurrency: int
    group_rate: int
    must_exist: bool
    def __init__(self, lease: _Optional[_Union[datetime.timedelta, _duration_pb2.Duration, _Mapping]] = ..., timeout: _Optional[_Union[datetime.timedelta, _duration_pb2.Duration, _Mapping]] = ..., max_attempts: _Optional[int] = ..., backoff: _Optional[_Union[datetime.timedelta, _duration_pb2.Duration, _Mapping]] = ..., max_backoff: _Optional[_Union[datetime.timedelta, _duration_pb2.Duration, _Mapping]] = ..., concurrency: _Optional[int] = ..., rate: _Optional[int] = ..., rate_period: _Optional[_Union[datetime.timedelta, _duration_pb2.Duration, _Mapping]] = ..., keep_finished: _Optional[_Union[datetime.timedelta, _duration_pb2.Duration, _Mapping]] = ..., paused: bool = ..., target: _Optional[_Union[TargetChange, _Mapping]] = ..., group_concurrency: _Optional[int] = ..., group_rate: _Optional[int] = ..., must_exist: bool = ...) -> None: ...

class TargetChange(_message.Message):
    __slots__ = ("set", "remove")
    SET_FIELD_NUMBER: _ClassVar[int]
    REMOVE_FIELD_NUMBER: _ClassVar[int]
    set: PushTarget
    remove: _empty_pb2.Empty
    def __init__(self, set: _Optional[_Union[PushTarget, _Mapping]] = ..., remove: _Optional[_Union[_empty_pb2.Empty, _Mapping]] = ...) -> None: ...

class PushTarget(_message.Message):
    __slots__ = ("url", "secret", "headers")
    URL_FIELD_NUMBER: _ClassVar[int]
    SECRET_FIELD_NUMBER: _ClassVar[int]
    HEADERS_FIELD_NUMBER: _ClassVar[int]
    url: str
    secret: str
    headers: _containers.RepeatedCompositeFieldContainer[_records_pb2.Header]
    def __init__(self, url: _Optional[str] = ..., secret: _Optional[str] = ..., headers: _Optional[_Iterable[_Union[_records_pb2.Header, _Mapping]]] = ...) -> None: ...

class ConfigureQueueRequest(_message.Message):
    __slots__ = ("namespace", "queue", "changes")
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    QUEUE_FIELD_NUMBER: _ClassVar[int]
    CHANGES_FIELD_NUMBER: _ClassVar[int]
    namespace: str
    queue: str
    changes: QueueSettings
    def __init__(self, namespace: _Optional[str] = ..., queue: _Optional[str] = ..., changes: _Optional[_Union[QueueSettings, _Mapping]] = ...) -> None: ...

class QueueRequest(_message.Message):
    __slots__ = ("namespace", "queue")
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    QUEUE_FIELD_NUMBER: _ClassVar[int]
    namespace: str
    queue: str
    def __init__(self, namespace: _Optional[str] = ..., queue: _Optional[str] = ...) -> None: ...

class ListQueuesRequest(_message.Message):
    __slots__ = ("namespace", "page")
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    PAGE_FIELD_NUMBER: _ClassVar[int]
    namespace: str
    page: _streams_pb2.PageRequest
    def __init__(self, namespace: _Optional[str] = ..., page: _Optional[_Union[_streams_pb2.PageRequest, _Mapping]] = ...) -> None: ...

class QueueInfo(_message.Message):
    __slots__ = ("name", "settings", "counts", "oldest_ready", "target")
    NAME_FIELD_NUMBER: _ClassVar[int]
    SETTINGS_FIELD_NUMBER: _ClassVar[int]
    COUNTS_FIELD_NUMBER: _ClassVar[int]
    OLDEST_READY_FIELD_NUMBER: _ClassVar[int]
    TARGET_FIELD_NUMBER: _ClassVar[int]
    name: str
    settings: QueueSettings
    counts: JobCounts
    oldest_ready: _duration_pb2.Duration
    target: str
    def __init__(self, name: _Optional[str] = ..., settings: _Optional[_Union[QueueSettings, _Mapping]] = ..., counts: _Optional[_Union[JobCounts, _Mapping]] = ..., oldest_ready: _Optional[_Union[datetime.timedelta, _duration_pb2.Duration, _Mapping]] = ..., target: _Optional[str] = ...) -> None: ...

class JobCounts(_message.Message):
    __slots__ = ("delayed", "ready", "running", "succeeded", "dead", "cancelled", "waiting")
    DELAYED_FIELD_NUMBER: _ClassVar[int]
    READY_FIELD_NUMBER: _ClassVar[int]
    RUNNING_FIELD_NUMBER: _ClassVar[int]
    SUCCEEDED_FIELD_NUMBER: _ClassVar[int]
    DEAD_FIELD_NUMBER: _ClassVar[int]
    CANCELLED_FIELD_NUMBER: _ClassVar[int]
    WAITING_FIELD_NUMBER: _ClassVar[int]
    delayed: int
    ready: int
    running: int
    succeeded: int
    dead: int
    cancelled: int
    waiting: int
    def __init__(self, delayed: _Optional[int] = ..., ready: _Optional[int] = ..., running: _Optional[int] = ..., succeeded: _Optional[int] = ..., dead: _Optional[int] = ..., cancelled: _Optional[int] = ..., waiting: _Optional[int] = ...) -> None: ...

class QueuePage(_message.Message):
    __slots__ = ("items", "next")
    ITEMS_FIELD_NUMBER: _ClassVar[int]
    NEXT_FIELD_NUMBER: _ClassVar[int]
    items: _containers.RepeatedCompositeFieldContainer[QueueInfo]
    next: str
    def __init__(self, items: _Optional[_Iterable[_Union[QueueInfo, _Mapping]]] = ..., next: _Optional[str] = ...) -> None: ...

class QueueHistory(_message.Message):
    __slots__ = ("minutes",)
    MINUTES_FIELD_NUMBER: _ClassVar[int]
    minutes: _containers.RepeatedCompositeFieldContainer[QueueMinute]
    def __init__(self, minutes: _Optional[_Iterable[_Union[QueueMinute, _Mapping]]] = ...) -> None: ...

class QueueMinute(_message.Message):
    __slots__ = ("start", "enqueued", "succeeded", "failed", "died", "delayed", "ready", "running", "waiting")
    START_FIELD_NUMBER: _ClassVar[int]
    ENQUEUED_FIELD_NUMBER: _ClassVar[int]
    SUCCEEDED_FIELD_NUMBER: _ClassVar[int]
    FAILED_FIELD_NUMBER: _ClassVar[int]
    DIED_FIELD_NUMBER: _ClassVar[int]
    DELAYED_FIELD_NUMBER: _ClassVar[int]
    READY_FIELD_NUMBER: _ClassVar[int]
    RUNNING_FIELD_NUMBER: _ClassVar[int]
    WAITING_FIELD_NUMBER: _ClassVar[int]
    start: _timestamp_pb2.Timestamp
    enqueued: int
    succeeded: int
    failed: int
    died: int
    delayed: int
    ready: int
    running: int
    waiting: int
    def __init__(self, start: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ..., enqueued: _Optional[int] = ..., succeeded: _Optional[int] = ..., failed: _Optional[int] = ..., died: _Optional[int] = ..., delayed: _Optional[int] = ..., ready: _Optional[int] = ..., running: _Optional[int] = ..., waiting: _Optional[int] = ...) -> None: ...

class ListGroupsRequest(_message.Message):
    __slots__ = ("namespace", "queue", "page")
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    QUEUE_FIELD_NUMBER: _ClassVar[int]
    PAGE_FIELD_NUMBER: _ClassVar[int]
    namespace: str
    queue: str
    page: _streams_pb2.PageRequest
    def __init__(self, namespace: _Optional[str] = ..., queue: _Optional[str] = ..., page: _Optional[_Union[_streams_pb2.PageRequest, _Mapping]] = ...) -> None: ...

class GroupInfo(_message.Message):
    __slots__ = ("name", "ready", "more_ready", "running", "hold")
    NAME_FIELD_NUMBER: _ClassVar[int]
    READY_FIELD_NUMBER: _ClassVar[int]
    MORE_READY_FIELD_NUMBER: _ClassVar[int]
    RUNNING_FIELD_NUMBER: _ClassVar[int]
    HOLD_FIELD_NUMBER: _ClassVar[int]
    name: str
    ready: int
    more_ready: bool
    running: int
    hold: _jobs_pb2.Hold
    def __init__(self, name: _Optional[str] = ..., ready: _Optional[int] = ..., more_ready: bool = ..., running: _Optional[int] = ..., hold: _Optional[_Union[_jobs_pb2.Hold, _Mapping]] = ...) -> None: ...

class GroupPage(_message.Message):
    __slots__ = ("items", "next")
    ITEMS_FIELD_NUMBER: _ClassVar[int]
    NEXT_FIELD_NUMBER: _ClassVar[int]
    items: _containers.RepeatedCompositeFieldContainer[GroupInfo]
    next: str
    def __init__(self, items: _Optional[_Iterable[_Union[GroupInfo, _Mapping]]] = ..., next: _Optional[str] = ...) -> None: ...
