import datetime

from google.protobuf import duration_pb2 as _duration_pb2
from google.protobuf import empty_pb2 as _empty_pb2
from google.protobuf import timestamp_pb2 as _timestamp_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Data(_message.Message):
    __slots__ = ("bytes", "content_type", "headers")
    BYTES_FIELD_NUMBER: _ClassVar[int]
    CONTENT_TYPE_FIELD_NUMBER: _ClassVar[int]
    HEADERS_FIELD_NUMBER: _ClassVar[int]
    bytes: bytes
    content_type: str
    headers: _containers.RepeatedCompositeFieldContainer[Header]
    def __init__(self, bytes: _Optional[bytes] = ..., content_type: _Optional[str] = ..., headers: _Optional[_Iterable[_Union[Header, _Mapping]]] = ...) -> None: ...

class Header(_message.Message):
    __slots__ = ("name", "value")
    NAME_FIELD_NUMBER: _ClassVar[int]
    VALUE_FIELD_NUMBER: _ClassVar[int]
    name: str
    value: str
    def __init__(self, name: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...

class StreamLink(_message.Message):
    __slots__ = ("name", "stream", "from_offset", "patience")
    NAME_FIELD_NUMBER: _ClassVar[int]
    STREAM_FIELD_NUMBER: _ClassVar[int]
    FROM_OFFSET_FIELD_NUMBER: _ClassVar[int]
    PATIENCE_FIELD_NUMBER: _ClassVar[int]
    name: str
    stream: str
    from_offset: int
    patience: _duration_pb2.Duration
    def __init__(self, name: _Optional[str] = ..., stream: _Optional[str] = ..., from_offset: _Optional[int] = ..., patience: _Optional[_Union[datetime.timedelta, _duration_pb2.Duration, _Mapping]] = ...) -> None: ...

class Join(_message.Message):
    __slots__ = ("name", "until")
    NAME_FIELD_NUMBER: _ClassVar[int]
    UNTIL_FIELD_NUMBER: _ClassVar[int]
    name: str
    until: int
    def __init__(self, name: _Optional[str] = ..., until: _Optional[int] = ...) -> None: ...

class Outcome(_message.Message):
    __slots__ = ("completed", "failed", "cancelled")
    COMPLETED_FIELD_NUMBER: _ClassVar[int]
    FAILED_FIELD_NUMBER: _ClassVar[int]
    CANCELLED_FIELD_NUMBER: _ClassVar[int]
    completed: Completed
    failed: Data
    cancelled: _empty_pb2.Empty
    def __init__(self, completed: _Optional[_Union[Completed, _Mapping]] = ..., failed: _Optional[_Union[Data, _Mapping]] = ..., cancelled: _Optional[_Union[_empty_pb2.Empty, _Mapping]] = ...) -> None: ...

class Completed(_message.Message):
    __slots__ = ("result",)
    RESULT_FIELD_NUMBER: _ClassVar[int]
    result: Data
    def __init__(self, result: _Optional[_Union[Data, _Mapping]] = ...) -> None: ...

class NewJob(_message.Message):
    __slots__ = ("queue", "payload", "link", "options")
    QUEUE_FIELD_NUMBER: _ClassVar[int]
    PAYLOAD_FIELD_NUMBER: _ClassVar[int]
    LINK_FIELD_NUMBER: _ClassVar[int]
    OPTIONS_FIELD_NUMBER: _ClassVar[int]
    queue: str
    payload: Data
    link: str
    options: JobOptions
    def __init__(self, queue: _Optional[str] = ..., payload: _Optional[_Union[Data, _Mapping]] = ..., link: _Optional[str] = ..., options: _Optional[_Union[JobOptions, _Mapping]] = ...) -> None: ...

class JobOptions(_message.Message):
    __slots__ = ("priority", "delay", "key", "unique", "max_attempts", "backoff", "max_backoff", "group", "debounce", "at", "after")
    PRIORITY_FIELD_NUMBER: _ClassVar[int]
    DELAY_FIELD_NUMBER: _ClassVar[int]
    KEY_FIELD_NUMBER: _ClassVar[int]
    UNIQUE_FIELD_NUMBER: _ClassVar[int]
    MAX_ATTEMPTS_FIELD_NUMBER: _ClassVar[int]
    BACKOFF_FIELD_NUMBER: _ClassVar[int]
    MAX_BACKOFF_FIELD_NUMBER: _ClassVar[int]
    GROUP_FIELD_NUMBER: _ClassVar[int]
    DEBOUNCE_FIELD_NUMBER: _ClassVar[int]
    AT_FIELD_NUMBER: _ClassVar[int]
    AFTER_FIELD_NUMBER: _ClassVar[int]
    priority: int
    delay: _duration_pb2.Duration
    key: str
    unique: str
    max_attempts: int
    backoff: _duration_pb2.Duration
    max_backoff: _duration_pb2.Duration
    group: str
    debounce: Debounce
    at: _timestamp_pb2.Timestamp
    after: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, priority: _Optional[int] = ..., delay: _Optional[_Union[datetime.timedelta, _duration_pb2.Duration, _Mapping]] = ..., key: _Optional[str] = ..., unique: _Optional[str] = ..., max_attempts: _Optional[int] = ..., backoff: _Optional[_Union[datetime.timedelta, _duration_pb2.Duration, _Mapping]] = ..., max_backoff: _Optional[_Union[datetime.timedelta, _duration_pb2.Duration, _Mapping]] = ..., group: _Optional[str] = ..., debounce: _Optional[_Union[Debounce, _Mapping]] = ..., at: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ..., after: _Optional[_Iterable[str]] = ...) -> None: ...

class Debounce(_message.Message):
    __slots__ = ("key", "time", "max")
    KEY_FIELD_NUMBER: _ClassVar[int]
    TIME_FIELD_NUMBER: _ClassVar[int]
    MAX_FIELD_NUMBER: _ClassVar[int]
    key: str
    time: _duration_pb2.Duration
    max: _duration_pb2.Duration
    def __init__(self, key: _Optional[str] = ..., time: _Optional[_Union[datetime.timedelta, _duration_pb2.Duration, _Mapping]] = ..., max: _Optional[_Union[datetime.timedelta, _duration_pb2.Duration, _Mapping]] = ...) -> None: ...

class Entry(_message.Message):
    __slots__ = ("data", "open", "join", "job", "close", "encoded")
    DATA_FIELD_NUMBER: _ClassVar[int]
    OPEN_FIELD_NUMBER: _ClassVar[int]
    JOIN_FIELD_NUMBER: _ClassVar[int]
    JOB_FIELD_NUMBER: _ClassVar[int]
    CLOSE_FIELD_NUMBER: _ClassVar[int]
    ENCODED_FIELD_NUMBER: _ClassVar[int]
    data: Data
    open: StreamLink
    join: Join
    job: NewJob
    close: Outcome
    encoded: bytes
    def __init__(self, data: _Optional[_Union[Data, _Mapping]] = ..., open: _Optional[_Union[StreamLink, _Mapping]] = ..., join: _Optional[_Union[Join, _Mapping]] = ..., job: _Optional[_Union[NewJob, _Mapping]] = ..., close: _Optional[_Union[Outcome, _Mapping]] = ..., encoded: _Optional[bytes] = ...) -> None: ...

class Record(_message.Message):
    __slots__ = ("offset", "time", "author", "data", "open", "join", "job", "superseded", "close")
    OFFSET_FIELD_NUMBER: _ClassVar[int]
    TIME_FIELD_NUMBER: _ClassVar[int]
    AUTHOR_FIELD_NUMBER: _ClassVar[int]
    DATA_FIELD_NUMBER: _ClassVar[int]
    OPEN_FIELD_NUMBER: _ClassVar[int]
    JOIN_FIELD_NUMBER: _ClassVar[int]
    JOB_FIELD_NUMBER: _ClassVar[int]
    SUPERSEDED_FIELD_NUMBER: _ClassVar[int]
    CLOSE_FIELD_NUMBER: _ClassVar[int]
    offset: int
    time: _timestamp_pb2.Timestamp
    author: Author
    data: Data
    open: StreamLink
    join: Join
    job: JobRecord
    superseded: _empty_pb2.Empty
    close: Outcome
    def __init__(self, offset: _Optional[int] = ..., time: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ..., author: _Optional[_Union[Author, _Mapping]] = ..., data: _Optional[_Union[Data, _Mapping]] = ..., open: _Optional[_Union[StreamLink, _Mapping]] = ..., join: _Optional[_Union[Join, _Mapping]] = ..., job: _Optional[_Union[JobRecord, _Mapping]] = ..., superseded: _Optional[_Union[_empty_pb2.Empty, _Mapping]] = ..., close: _Optional[_Union[Outcome, _Mapping]] = ...) -> None: ...

class RecordFrame(_message.Message):
    __slots__ = ("offsets", "times", "author_numbers", "resolved", "entry_lengths", "authors", "entries")
    OFFSETS_FIELD_NUMBER: _ClassVar[int]
    TIMES_FIELD_NUMBER: _ClassVar[int]
    AUTHOR_NUMBERS_FIELD_NUMBER: _ClassVar[int]
    RESOLVED_FIELD_NUMBER: _ClassVar[int]
    ENTRY_LENGTHS_FIELD_NUMBER: _ClassVar[int]
    AUTHORS_FIELD_NUMBER: _ClassVar[int]
    ENTRIES_FIELD_NUMBER: _ClassVar[int]
    offsets: _containers.RepeatedScalarFieldContainer[int]
    times: _containers.RepeatedScalarFieldContainer[int]
    author_numbers: _containers.RepeatedScalarFieldContainer[int]
    resolved: _containers.RepeatedScalarFieldContainer[int]
    entry_lengths: _containers.RepeatedScalarFieldContainer[int]
    authors: _containers.RepeatedCompositeFieldContainer[Author]
    entries: bytes
    def __init__(self, offsets: _Optional[_Iterable[int]] = ..., times: _Optional[_Iterable[int]] = ..., author_numbers: _Optional[_Iterable[int]] = ..., resolved: _Optional[_Iterable[int]] = ..., entry_lengths: _Optional[_Iterable[int]] = ..., authors: _Optional[_Iterable[_Union[Author, _Mapping]]] = ..., entries: _Optional[bytes] = ...) -> None: ...

class Author(_message.Message):
    __slots__ = ("producer", "attempt")
    PRODUCER_FIELD_NUMBER: _ClassVar[int]
    ATTEMPT_FIELD_NUMBER: _ClassVar[int]
    producer: str
    attempt: int
    def __init__(self, producer: _Optional[str] = ..., attempt: _Optional[int] = ...) -> None: ...

class JobRecord(_message.Message):
    __slots__ = ("id", "queue", "payload", "link")
    ID_FIELD_NUMBER: _ClassVar[int]
    QUEUE_FIELD_NUMBER: _ClassVar[int]
    PAYLOAD_FIELD_NUMBER: _ClassVar[int]
    LINK_FIELD_NUMBER: _ClassVar[int]
    id: str
    queue: str
    payload: Data
    link: str
    def __init__(self, id: _Optional[str] = ..., queue: _Optional[str] = ..., payload: _Optional[_Union[Data, _Mapping]] = ..., link: _Optional[str] = ...) -> None: ...
