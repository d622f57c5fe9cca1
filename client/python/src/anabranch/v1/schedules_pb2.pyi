import datetime

from anabranch.v1 import records_pb2 as _records_pb2
from anabranch.v1 import streams_pb2 as _streams_pb2
from google.protobuf import duration_pb2 as _duration_pb2
from google.protobuf import timestamp_pb2 as _timestamp_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class MissedTicks(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    MISSED_TICKS_ONCE: _ClassVar[MissedTicks]
    MISSED_TICKS_ALL: _ClassVar[MissedTicks]
    MISSED_TICKS_SKIP: _ClassVar[MissedTicks]
MISSED_TICKS_ONCE: MissedTicks
MISSED_TICKS_ALL: MissedTicks
MISSED_TICKS_SKIP: MissedTicks

class Timing(_message.Message):
    __slots__ = ("cron", "tz", "every")
    CRON_FIELD_NUMBER: _ClassVar[int]
    TZ_FIELD_NUMBER: _ClassVar[int]
    EVERY_FIELD_NUMBER: _ClassVar[int]
    cron: str
    tz: str
    every: _duration_pb2.Duration
    def __init__(self, cron: _Optional[str] = ..., tz: _Optional[str] = ..., every: _Optional[_Union[datetime.timedelta, _duration_pb2.Duration, _Mapping]] = ...) -> None: ...

class ScheduleSpec(_message.Message):
    __slots__ = ("timing", "payload", "options", "missed", "skip_if_unfinished")
    TIMING_FIELD_NUMBER: _ClassVar[int]
    PAYLOAD_FIELD_NUMBER: _ClassVar[int]
    OPTIONS_FIELD_NUMBER: _ClassVar[int]
    MISSED_FIELD_NUMBER: _ClassVar[int]
    SKIP_IF_UNFINISHED_FIELD_NUMBER: _ClassVar[int]
    timing: Timing
    payload: _records_pb2.Data
    options: _records_pb2.JobOptions
    missed: MissedTicks
    skip_if_unfinished: bool
    def __init__(self, timing: _Optional[_Union[Timing, _Mapping]] = ..., payload: _Optional[_Union[_records_pb2.Data, _Mapping]] = ..., options: _Optional[_Union[_records_pb2.JobOptions, _Mapping]] = ..., missed: _Optional[_Union[MissedTicks, str]] = ..., skip_if_unfinished: bool = ...) -> None: ...

class SetScheduleRequest(_message.Message):
    __slots__ = ("namespace", "queue", "name", "spec")
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    QUEUE_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    SPEC_FIELD_NUMBER: _ClassVar[int]
    namespace: str
    queue: str
    name: str
    spec: ScheduleSpec
    def __init__(self, namespace: _Optional[str] = ..., queue: _Optional[str] = ..., name: _Optional[str] = ..., spec: _Optional[_Union[ScheduleSpec, _Mapping]] = ...) -> None: ...

class ScheduleRequest(_message.Message):
    __slots__ = ("namespace", "queue", "name")
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    QUEUE_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    namespace: str
    queue: str
    name: str
    def __init__(self, namespace: _Optional[str] = ..., queue: _Optional[str] = ..., name: _Optional[str] = ...) -> None: ...

class ListSchedulesRequest(_message.Message):
    __slots__ = ("namespace", "queue", "page")
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    QUEUE_FIELD_NUMBER: _ClassVar[int]
    PAGE_FIELD_NUMBER: _ClassVar[int]
    namespace: str
    queue: str
    page: _streams_pb2.PageRequest
    def __init__(self, namespace: _Optional[str] = ..., queue: _Optional[str] = ..., page: _Optional[_Union[_streams_pb2.PageRequest, _Mapping]] = ...) -> None: ...

class ScheduleInfo(_message.Message):
    __slots__ = ("queue", "name", "spec", "paused", "next_tick", "last_tick", "last_job", "jobs", "skipped")
    QUEUE_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    SPEC_FIELD_NUMBER: _ClassVar[int]
    PAUSED_FIELD_NUMBER: _ClassVar[int]
    NEXT_TICK_FIELD_NUMBER: _ClassVar[int]
    LAST_TICK_FIELD_NUMBER: _ClassVar[int]
    LAST_JOB_FIELD_NUMBER: _ClassVar[int]
    JOBS_FIELD_NUMBER: _ClassVar[int]
    SKIPPED_FIELD_NUMBER: _ClassVar[int]
    queue: str
    name: str
    spec: ScheduleSpec
    paused: bool
    next_tick: _timestamp_pb2.Timestamp
    last_tick: _timestamp_pb2.Timestamp
    last_job: str
    jobs: int
    skipped: int
    def __init__(self, queue: _Optional[str] = ..., name: _Optional[str] = ..., spec: _Optional[_Union[ScheduleSpec, _Mapping]] = ..., paused: bool = ..., next_tick: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ..., last_tick: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ..., last_job: _Optional[str] = ..., jobs: _Optional[int] = ..., skipped: _Optional[int] = ...) -> None: ...

class SchedulePage(_message.Message):
    __slots__ = ("items", "next")
    ITEMS_FIELD_NUMBER: _ClassVar[int]
    NEXT_FIELD_NUMBER: _ClassVar[int]
    items: _containers.RepeatedCompositeFieldContainer[ScheduleInfo]
    next: str
    def __init__(self, items: _Optional[_Iterable[_Union[ScheduleInfo, _Mapping]]] = ..., next: _Optional[str] = ...) -> None: ...

class ScheduleRun(_message.Message):
    __slots__ = ("job",)
    JOB_FIELD_NUMBER: _ClassVar[int]
    job: str
    def __init__(self, job: _Optional[str] = ...) -> None: ...
