import datetime

from anabranch.v1 import records_pb2 as _records_pb2
from google.protobuf import duration_pb2 as _duration_pb2
from google.protobuf import timestamp_pb2 as _timestamp_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class JournalEvent(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    JOURNAL_EVENT_UNSPECIFIED: _ClassVar[JournalEvent]
    JOURNAL_EVENT_FINISHED: _ClassVar[JournalEvent]
    JOURNAL_EVENT_RAISED: _ClassVar[JournalEvent]
    JOURNAL_EVENT_CAUGHT: _ClassVar[JournalEvent]
    JOURNAL_EVENT_FORGOTTEN: _ClassVar[JournalEvent]
    JOURNAL_EVENT_WAITING: _ClassVar[JournalEvent]
    JOURNAL_EVENT_SEALED: _ClassVar[JournalEvent]
    JOURNAL_EVENT_CLOSED: _ClassVar[JournalEvent]
    JOURNAL_EVENT_WOKEN: _ClassVar[JournalEvent]
    JOURNAL_EVENT_SIGNALLED: _ClassVar[JournalEvent]
    JOURNAL_EVENT_TIMED_OUT: _ClassVar[JournalEvent]
JOURNAL_EVENT_UNSPECIFIED: JournalEvent
JOURNAL_EVENT_FINISHED: JournalEvent
JOURNAL_EVENT_RAISED: JournalEvent
JOURNAL_EVENT_CAUGHT: JournalEvent
JOURNAL_EVENT_FORGOTTEN: JournalEvent
JOURNAL_EVENT_WAITING: JournalEvent
JOURNAL_EVENT_SEALED: JournalEvent
JOURNAL_EVENT_CLOSED: JournalEvent
JOURNAL_EVENT_WOKEN: JournalEvent
JOURNAL_EVENT_SIGNALLED: JournalEvent
JOURNAL_EVENT_TIMED_OUT: JournalEvent

class ReadJournalRequest(_message.Message):
    __slots__ = ("namespace", "job", "wait")
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    JOB_FIELD_NUMBER: _ClassVar[int]
    FROM_FIELD_NUMBER: _ClassVar[int]
    WAIT_FIELD_NUMBER: _ClassVar[int]
    namespace: str
    job: str
    wait: _duration_pb2.Duration
    def __init__(self, namespace: _Optional[str] = ..., job: _Optional[str] = ..., wait: _Optional[_Union[datetime.timedelta, _duration_pb2.Duration, _Mapping]] = ..., **kwargs) -> None: ...

class JournalPage(_message.Message):
    __slots__ = ("entries", "next", "more")
    ENTRIES_FIELD_NUMBER: _ClassVar[int]
    NEXT_FIELD_NUMBER: _ClassVar[int]
    MORE_FIELD_NUMBER: _ClassVar[int]
    entries: _containers.RepeatedCompositeFieldContainer[JournalEntry]
    next: int
    more: bool
    def __init__(self, entries: _Optional[_Iterable[_Union[JournalEntry, _Mapping]]] = ..., next: _Optional[int] = ..., more: bool = ...) -> None: ...

class JournalEntry(_message.Message):
    __slots__ = ("key", "event", "data", "sealed", "job", "index", "outcome")
    KEY_FIELD_NUMBER: _ClassVar[int]
    EVENT_FIELD_NUMBER: _ClassVar[int]
    DATA_FIELD_NUMBER: _ClassVar[int]
    SEALED_FIELD_NUMBER: _ClassVar[int]
    JOB_FIELD_NUMBER: _ClassVar[int]
    INDEX_FIELD_NUMBER: _ClassVar[int]
    OUTCOME_FIELD_NUMBER: _ClassVar[int]
    key: str
    event: JournalEvent
    data: _records_pb2.Data
    sealed: str
    job: str
    index: int
    outcome: _records_pb2.Outcome
    def __init__(self, key: _Optional[str] = ..., event: _Optional[_Union[JournalEvent, str]] = ..., data: _Optional[_Union[_records_pb2.Data, _Mapping]] = ..., sealed: _Optional[str] = ..., job: _Optional[str] = ..., index: _Optional[int] = ..., outcome: _Optional[_Union[_records_pb2.Outcome, _Mapping]] = ...) -> None: ...

class SignalRequest(_message.Message):
    __slots__ = ("namespace", "job", "name", "data", "idempotency_key")
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    JOB_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    DATA_FIELD_NUMBER: _ClassVar[int]
    IDEMPOTENCY_KEY_FIELD_NUMBER: _ClassVar[int]
    namespace: str
    job: str
    name: str
    data: _records_pb2.Data
    idempotency_key: str
    def __init__(self, namespace: _Optional[str] = ..., job: _Optional[str] = ..., name: _Optional[str] = ..., data: _Optional[_Union[_records_pb2.Data, _Mapping]] = ..., idempotency_key: _Optional[str] = ...) -> None: ...

class Signalled(_message.Message):
    __slots__ = ("duplicate",)
    DUPLICATE_FIELD_NUMBER: _ClassVar[int]
    duplicate: bool
    def __init__(self, duplicate: bool = ...) -> None: ...

class WaitInfo(_message.Message):
    __slots__ = ("key", "streams", "open", "any", "signal", "until")
    KEY_FIELD_NUMBER: _ClassVar[int]
    STREAMS_FIELD_NUMBER: _ClassVar[int]
    OPEN_FIELD_NUMBER: _ClassVar[int]
    ANY_FIELD_NUMBER: _ClassVar[int]
    SIGNAL_FIELD_NUMBER: _ClassVar[int]
    UNTIL_FIELD_NUMBER: _ClassVar[int]
    key: str
    streams: _containers.RepeatedScalarFieldContainer[str]
    open: int
    any: bool
    signal: str
    until: _timestamp_pb2.Timestamp
    def __init__(self, key: _Optional[str] = ..., streams: _Optional[_Iterable[str]] = ..., open: _Optional[int] = ..., any: bool = ..., signal: _Optional[str] = ..., until: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ...) -> None: ...
