import datetime

from anabranch.v1 import jobs_pb2 as _jobs_pb2
from anabranch.v1 import queues_pb2 as _queues_pb2
from anabranch.v1 import streams_pb2 as _streams_pb2
from google.protobuf import timestamp_pb2 as _timestamp_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class RunKind(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    RUN_KIND_UNSPECIFIED: _ClassVar[RunKind]
    RUN_KIND_WORKFLOW: _ClassVar[RunKind]
    RUN_KIND_JOB: _ClassVar[RunKind]
RUN_KIND_UNSPECIFIED: RunKind
RUN_KIND_WORKFLOW: RunKind
RUN_KIND_JOB: RunKind

class TwoWayRequest(_message.Message):
    __slots__ = ("after", "before", "limit")
    AFTER_FIELD_NUMBER: _ClassVar[int]
    BEFORE_FIELD_NUMBER: _ClassVar[int]
    LIMIT_FIELD_NUMBER: _ClassVar[int]
    after: str
    before: str
    limit: int
    def __init__(self, after: _Optional[str] = ..., before: _Optional[str] = ..., limit: _Optional[int] = ...) -> None: ...

class ListRunsRequest(_message.Message):
    __slots__ = ("namespace", "states", "kind", "page", "within")
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    STATES_FIELD_NUMBER: _ClassVar[int]
    KIND_FIELD_NUMBER: _ClassVar[int]
    PAGE_FIELD_NUMBER: _ClassVar[int]
    WITHIN_FIELD_NUMBER: _ClassVar[int]
    namespace: str
    states: _containers.RepeatedScalarFieldContainer[_streams_pb2.StreamState]
    kind: RunKind
    page: TwoWayRequest
    within: _streams_pb2.Reach
    def __init__(self, namespace: _Optional[str] = ..., states: _Optional[_Iterable[_Union[_streams_pb2.StreamState, str]]] = ..., kind: _Optional[_Union[RunKind, str]] = ..., page: _Optional[_Union[TwoWayRequest, _Mapping]] = ..., within: _Optional[_Union[_streams_pb2.Reach, _Mapping]] = ...) -> None: ...

class RunInfo(_message.Message):
    __slots__ = ("stream", "id", "state", "started", "updated", "records", "job")
    STREAM_FIELD_NUMBER: _ClassVar[int]
    ID_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    STARTED_FIELD_NUMBER: _ClassVar[int]
    UPDATED_FIELD_NUMBER: _ClassVar[int]
    RECORDS_FIELD_NUMBER: _ClassVar[int]
    JOB_FIELD_NUMBER: _ClassVar[int]
    stream: str
    id: int
    state: _streams_pb2.StreamState
    started: _timestamp_pb2.Timestamp
    updated: _timestamp_pb2.Timestamp
    records: int
    job: RunJob
    def __init__(self, stream: _Optional[str] = ..., id: _Optional[int] = ..., state: _Optional[_Union[_streams_pb2.StreamState, str]] = ..., started: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ..., updated: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ..., records: _Optional[int] = ..., job: _Optional[_Union[RunJob, _Mapping]] = ...) -> None: ...

class RunJob(_message.Message):
    __slots__ = ("id", "queue", "state", "unique")
    ID_FIELD_NUMBER: _ClassVar[int]
    QUEUE_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    UNIQUE_FIELD_NUMBER: _ClassVar[int]
    id: str
    queue: str
    state: _jobs_pb2.JobState
    unique: str
    def __init__(self, id: _Optional[str] = ..., queue: _Optional[str] = ..., state: _Optional[_Union[_jobs_pb2.JobState, str]] = ..., unique: _Optional[str] = ...) -> None: ...

class RunList(_message.Message):
    __slots__ = ("items", "next", "previous")
    ITEMS_FIELD_NUMBER: _ClassVar[int]
    NEXT_FIELD_NUMBER: _ClassVar[int]
    PREVIOUS_FIELD_NUMBER: _ClassVar[int]
    items: _containers.RepeatedCompositeFieldContainer[RunInfo]
    next: str
    previous: str
    def __init__(self, items: _Optional[_Iterable[_Union[RunInfo, _Mapping]]] = ..., next: _Optional[str] = ..., previous: _Optional[str] = ...) -> None: ...

class ListRecentJobsRequest(_message.Message):
    __slots__ = ("namespace", "queue", "states", "page")
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    QUEUE_FIELD_NUMBER: _ClassVar[int]
    STATES_FIELD_NUMBER: _ClassVar[int]
    PAGE_FIELD_NUMBER: _ClassVar[int]
    namespace: str
    queue: str
    states: _containers.RepeatedScalarFieldContainer[_jobs_pb2.JobState]
    page: TwoWayRequest
    def __init__(self, namespace: _Optional[str] = ..., queue: _Optional[str] = ..., states: _Optional[_Iterable[_Union[_jobs_pb2.JobState, str]]] = ..., page: _Optional[_Union[TwoWayRequest, _Mapping]] = ...) -> None: ...

class JobList(_message.Message):
    __slots__ = ("items", "next", "previous")
    ITEMS_FIELD_NUMBER: _ClassVar[int]
    NEXT_FIELD_NUMBER: _ClassVar[int]
    PREVIOUS_FIELD_NUMBER: _ClassVar[int]
    items: _containers.RepeatedCompositeFieldContainer[_jobs_pb2.JobInfo]
    next: str
    previous: str
    def __init__(self, items: _Optional[_Iterable[_Union[_jobs_pb2.JobInfo, _Mapping]]] = ..., next: _Optional[str] = ..., previous: _Optional[str] = ...) -> None: ...

class SearchRequest(_message.Message):
    __slots__ = ("namespace", "text", "limit", "within")
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    LIMIT_FIELD_NUMBER: _ClassVar[int]
    WITHIN_FIELD_NUMBER: _ClassVar[int]
    namespace: str
    text: str
    limit: int
    within: _streams_pb2.Reach
    def __init__(self, namespace: _Optional[str] = ..., text: _Optional[str] = ..., limit: _Optional[int] = ..., within: _Optional[_Union[_streams_pb2.Reach, _Mapping]] = ...) -> None: ...

class Matches(_message.Message):
    __slots__ = ("workflows", "jobs", "queues", "more")
    WORKFLOWS_FIELD_NUMBER: _ClassVar[int]
    JOBS_FIELD_NUMBER: _ClassVar[int]
    QUEUES_FIELD_NUMBER: _ClassVar[int]
    MORE_FIELD_NUMBER: _ClassVar[int]
    workflows: _containers.RepeatedCompositeFieldContainer[RunInfo]
    jobs: _containers.RepeatedCompositeFieldContainer[_jobs_pb2.JobInfo]
    queues: _containers.RepeatedCompositeFieldContainer[_queues_pb2.QueueInfo]
    more: bool
    def __init__(self, workflows: _Optional[_Iterable[_Union[RunInfo, _Mapping]]] = ..., jobs: _Optional[_Iterable[_Union[_jobs_pb2.JobInfo, _Mapping]]] = ..., queues: _Optional[_Iterable[_Union[_queues_pb2.QueueInfo, _Mapping]]] = ..., more: bool = ...) -> None: ...
