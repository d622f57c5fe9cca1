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

class StreamState(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    STREAM_STATE_UNSPECIFIED: _ClassVar[StreamState]
    STREAM_STATE_OPEN: _ClassVar[StreamState]
    STREAM_STATE_COMPLETED: _ClassVar[StreamState]
    STREAM_STATE_FAILED: _ClassVar[StreamState]
    STREAM_STATE_CANCELLED: _ClassVar[StreamState]
STREAM_STATE_UNSPECIFIED: StreamState
STREAM_STATE_OPEN: StreamState
STREAM_STATE_COMPLETED: StreamState
STREAM_STATE_FAILED: StreamState
STREAM_STATE_CANCELLED: StreamState

class StreamInfo(_message.Message):
    __slots__ = ("stream", "id", "floor", "next", "state", "updated", "settings", "expires", "forked_from")
    STREAM_FIELD_NUMBER: _ClassVar[int]
    ID_FIELD_NUMBER: _ClassVar[int]
    FLOOR_FIELD_NUMBER: _ClassVar[int]
    NEXT_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    UPDATED_FIELD_NUMBER: _ClassVar[int]
    SETTINGS_FIELD_NUMBER: _ClassVar[int]
    EXPIRES_FIELD_NUMBER: _ClassVar[int]
    FORKED_FROM_FIELD_NUMBER: _ClassVar[int]
    stream: str
    id: int
    floor: int
    next: int
    state: StreamState
    updated: _timestamp_pb2.Timestamp
    settings: StreamSettings
    expires: _timestamp_pb2.Timestamp
    forked_from: ForkOrigin
    def __init__(self, stream: _Optional[str] = ..., id: _Optional[int] = ..., floor: _Optional[int] = ..., next: _Optional[int] = ..., state: _Optional[_Union[StreamState, str]] = ..., updated: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ..., settings: _Optional[_Union[StreamSettings, _Mapping]] = ..., expires: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ..., forked_from: _Optional[_Union[ForkOrigin, _Mapping]] = ...) -> None: ...

class ForkOrigin(_message.Message):
    __slots__ = ("stream", "stream_id", "before")
    STREAM_FIELD_NUMBER: _ClassVar[int]
    STREAM_ID_FIELD_NUMBER: _ClassVar[int]
    BEFORE_FIELD_NUMBER: _ClassVar[int]
    stream: str
    stream_id: int
    before: int
    def __init__(self, stream: _Optional[str] = ..., stream_id: _Optional[int] = ..., before: _Optional[int] = ...) -> None: ...

class StreamSettings(_message.Message):
    __slots__ = ("content_type", "at", "idle", "tag")
    CONTENT_TYPE_FIELD_NUMBER: _ClassVar[int]
    AT_FIELD_NUMBER: _ClassVar[int]
    IDLE_FIELD_NUMBER: _ClassVar[int]
    TAG_FIELD_NUMBER: _ClassVar[int]
    content_type: str
    at: _timestamp_pb2.Timestamp
    idle: _duration_pb2.Duration
    tag: int
    def __init__(self, content_type: _Optional[str] = ..., at: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ..., idle: _Optional[_Union[datetime.timedelta, _duration_pb2.Duration, _Mapping]] = ..., tag: _Optional[int] = ...) -> None: ...

class CreateStreamRequest(_message.Message):
    __slots__ = ("namespace", "stream", "settings", "entries")
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    STREAM_FIELD_NUMBER: _ClassVar[int]
    SETTINGS_FIELD_NUMBER: _ClassVar[int]
    ENTRIES_FIELD_NUMBER: _ClassVar[int]
    namespace: str
    stream: str
    settings: StreamSettings
    entries: _containers.RepeatedCompositeFieldContainer[_records_pb2.Entry]
    def __init__(self, namespace: _Optional[str] = ..., stream: _Optional[str] = ..., settings: _Optional[_Union[StreamSettings, _Mapping]] = ..., entries: _Optional[_Iterable[_Union[_records_pb2.Entry, _Mapping]]] = ...) -> None: ...

class ForkStreamRequest(_message.Message):
    __slots__ = ("namespace", "source", "source_id", "stream", "before", "settings", "entries")
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    SOURCE_ID_FIELD_NUMBER: _ClassVar[int]
    STREAM_FIELD_NUMBER: _ClassVar[int]
    BEFORE_FIELD_NUMBER: _ClassVar[int]
    SETTINGS_FIELD_NUMBER: _ClassVar[int]
    ENTRIES_FIELD_NUMBER: _ClassVar[int]
    namespace: str
    source: str
    source_id: int
    stream: str
    before: int
    settings: StreamSettings
    entries: _containers.RepeatedCompositeFieldContainer[_records_pb2.Entry]
    def __init__(self, namespace: _Optional[str] = ..., source: _Optional[str] = ..., source_id: _Optional[int] = ..., stream: _Optional[str] = ..., before: _Optional[int] = ..., settings: _Optional[_Union[StreamSettings, _Mapping]] = ..., entries: _Optional[_Iterable[_Union[_records_pb2.Entry, _Mapping]]] = ...) -> None: ...

class Ancestry(_message.Message):
    __slots__ = ("info", "deleted", "ancestors")
    INFO_FIELD_NUMBER: _ClassVar[int]
    DELETED_FIELD_NUMBER: _ClassVar[int]
    ANCESTORS_FIELD_NUMBER: _ClassVar[int]
    info: StreamInfo
    deleted: bool
    ancestors: _containers.RepeatedCompositeFieldContainer[Ancestor]
    def __init__(self, info: _Optional[_Union[StreamInfo, _Mapping]] = ..., deleted: bool = ..., ancestors: _Optional[_Iterable[_Union[Ancestor, _Mapping]]] = ...) -> None: ...

class Ancestor(_message.Message):
    __slots__ = ("stream_id", "before")
    STREAM_ID_FIELD_NUMBER: _ClassVar[int]
    BEFORE_FIELD_NUMBER: _ClassVar[int]
    stream_id: int
    before: int
    def __init__(self, stream_id: _Optional[int] = ..., before: _Optional[int] = ...) -> None: ...

class Created(_message.Message):
    __slots__ = ("info", "existed")
    INFO_FIELD_NUMBER: _ClassVar[int]
    EXISTED_FIELD_NUMBER: _ClassVar[int]
    info: StreamInfo
    existed: bool
    def __init__(self, info: _Optional[_Union[StreamInfo, _Mapping]] = ..., existed: bool = ...) -> None: ...

class GetStreamRequest(_message.Message):
    __slots__ = ("namespace", "stream")
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    STREAM_FIELD_NUMBER: _ClassVar[int]
    namespace: str
    stream: str
    def __init__(self, namespace: _Optional[str] = ..., stream: _Optional[str] = ...) -> None: ...

class PageRequest(_message.Message):
    __slots__ = ("after", "limit")
    AFTER_FIELD_NUMBER: _ClassVar[int]
    LIMIT_FIELD_NUMBER: _ClassVar[int]
    after: str
    limit: int
    def __init__(self, after: _Optional[str] = ..., limit: _Optional[int] = ...) -> None: ...

class ListStreamsRequest(_message.Message):
    __slots__ = ("namespace", "prefix", "page")
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    PREFIX_FIELD_NUMBER: _ClassVar[int]
    PAGE_FIELD_NUMBER: _ClassVar[int]
    namespace: str
    prefix: str
    page: PageRequest
    def __init__(self, namespace: _Optional[str] = ..., prefix: _Optional[str] = ..., page: _Optional[_Union[PageRequest, _Mapping]] = ...) -> None: ...

class StreamPage(_message.Message):
    __slots__ = ("items", "next")
    ITEMS_FIELD_NUMBER: _ClassVar[int]
    NEXT_FIELD_NUMBER: _ClassVar[int]
    items: _containers.RepeatedCompositeFieldContainer[StreamInfo]
    next: str
    def __init__(self, items: _Optional[_Iterable[_Union[StreamInfo, _Mapping]]] = ..., next: _Optional[str] = ...) -> None: ...

class ReadRequest(_message.Message):
    __slots__ = ("namespace", "stream", "stream_id", "from_offset", "limit", "wait", "framed", "last", "since")
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    STREAM_FIELD_NUMBER: _ClassVar[int]
    STREAM_ID_FIELD_NUMBER: _ClassVar[int]
    FROM_OFFSET_FIELD_NUMBER: _ClassVar[int]
    LIMIT_FIELD_NUMBER: _ClassVar[int]
    WAIT_FIELD_NUMBER: _ClassVar[int]
    FRAMED_FIELD_NUMBER: _ClassVar[int]
    LAST_FIELD_NUMBER: _ClassVar[int]
    SINCE_FIELD_NUMBER: _ClassVar[int]
    namespace: str
    stream: str
    stream_id: int
    from_offset: int
    limit: int
    wait: _duration_pb2.Duration
    framed: bool
    last: int
    since: _timestamp_pb2.Timestamp
    def __init__(self, namespace: _Optional[str] = ..., stream: _Optional[str] = ..., stream_id: _Optional[int] = ..., from_offset: _Optional[int] = ..., limit: _Optional[int] = ..., wait: _Optional[_Union[datetime.timedelta, _duration_pb2.Duration, _Mapping]] = ..., framed: bool = ..., last: _Optional[int] = ..., since: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ...) -> None: ...

class ReadPage(_message.Message):
    __slots__ = ("records", "next", "info", "frame")
    RECORDS_FIELD_NUMBER: _ClassVar[int]
    NEXT_FIELD_NUMBER: _ClassVar[int]
    INFO_FIELD_NUMBER: _ClassVar[int]
    FRAME_FIELD_NUMBER: _ClassVar[int]
    records: _containers.RepeatedCompositeFieldContainer[_records_pb2.Record]
    next: int
    info: StreamInfo
    frame: _records_pb2.RecordFrame
    def __init__(self, records: _Optional[_Iterable[_Union[_records_pb2.Record, _Mapping]]] = ..., next: _Optional[int] = ..., info: _Optional[_Union[StreamInfo, _Mapping]] = ..., frame: _Optional[_Union[_records_pb2.RecordFrame, _Mapping]] = ...) -> None: ...

class AwaitOutcomeRequest(_message.Message):
    __slots__ = ("namespace", "stream", "stream_id", "wait")
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    STREAM_FIELD_NUMBER: _ClassVar[int]
    STREAM_ID_FIELD_NUMBER: _ClassVar[int]
    WAIT_FIELD_NUMBER: _ClassVar[int]
    namespace: str
    stream: str
    stream_id: int
    wait: _duration_pb2.Duration
    def __init__(self, namespace: _Optional[str] = ..., stream: _Optional[str] = ..., stream_id: _Optional[int] = ..., wait: _Optional[_Union[datetime.timedelta, _duration_pb2.Duration, _Mapping]] = ...) -> None: ...

class Awaited(_message.Message):
    __slots__ = ("stream_id", "outcome")
    STREAM_ID_FIELD_NUMBER: _ClassVar[int]
    OUTCOME_FIELD_NUMBER: _ClassVar[int]
    stream_id: int
    outcome: _records_pb2.Outcome
    def __init__(self, stream_id: _Optional[int] = ..., outcome: _Optional[_Union[_records_pb2.Outcome, _Mapping]] = ...) -> None: ...

class CancelRequest(_message.Message):
    __slots__ = ("namespace", "stream", "cascade", "within")
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    STREAM_FIELD_NUMBER: _ClassVar[int]
    CASCADE_FIELD_NUMBER: _ClassVar[int]
    WITHIN_FIELD_NUMBER: _ClassVar[int]
    namespace: str
    stream: str
    cascade: bool
    within: Reach
    def __init__(self, namespace: _Optional[str] = ..., stream: _Optional[str] = ..., cascade: bool = ..., within: _Optional[_Union[Reach, _Mapping]] = ...) -> None: ...

class Reach(_message.Message):
    __slots__ = ("workflows", "workflow_prefixes", "all_workflows", "queues", "all_queues")
    WORKFLOWS_FIELD_NUMBER: _ClassVar[int]
    WORKFLOW_PREFIXES_FIELD_NUMBER: _ClassVar[int]
    ALL_WORKFLOWS_FIELD_NUMBER: _ClassVar[int]
    QUEUES_FIELD_NUMBER: _ClassVar[int]
    ALL_QUEUES_FIELD_NUMBER: _ClassVar[int]
    workflows: _containers.RepeatedScalarFieldContainer[str]
    workflow_prefixes: _containers.RepeatedScalarFieldContainer[str]
    all_workflows: bool
    queues: _containers.RepeatedScalarFieldContainer[str]
    all_queues: bool
    def __init__(self, workflows: _Optional[_Iterable[str]] = ..., workflow_prefixes: _Optional[_Iterable[str]] = ..., all_workflows: bool = ..., queues: _Optional[_Iterable[str]] = ..., all_queues: bool = ...) -> None: ...

class Cancelled(_message.Message):
    __slots__ = ("streams", "state", "left")
    STREAMS_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    LEFT_FIELD_NUMBER: _ClassVar[int]
    streams: int
    state: StreamState
    left: int
    def __init__(self, streams: _Optional[int] = ..., state: _Optional[_Union[StreamState, str]] = ..., left: _Optional[int] = ...) -> None: ...

class TrimRequest(_message.Message):
    __slots__ = ("namespace", "stream", "stream_id", "before", "force")
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    STREAM_FIELD_NUMBER: _ClassVar[int]
    STREAM_ID_FIELD_NUMBER: _ClassVar[int]
    BEFORE_FIELD_NUMBER: _ClassVar[int]
    FORCE_FIELD_NUMBER: _ClassVar[int]
    namespace: str
    stream: str
    stream_id: int
    before: int
    force: bool
    def __init__(self, namespace: _Optional[str] = ..., stream: _Optional[str] = ..., stream_id: _Optional[int] = ..., before: _Optional[int] = ..., force: bool = ...) -> None: ...

class Trimmed(_message.Message):
    __slots__ = ("floor", "stopped_by")
    FLOOR_FIELD_NUMBER: _ClassVar[int]
    STOPPED_BY_FIELD_NUMBER: _ClassVar[int]
    floor: int
    stopped_by: str
    def __init__(self, floor: _Optional[int] = ..., stopped_by: _Optional[str] = ...) -> None: ...

class DeleteRequest(_message.Message):
    __slots__ = ("namespace", "stream", "stream_id", "force")
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    STREAM_FIELD_NUMBER: _ClassVar[int]
    STREAM_ID_FIELD_NUMBER: _ClassVar[int]
    FORCE_FIELD_NUMBER: _ClassVar[int]
    namespace: str
    stream: str
    stream_id: int
    force: bool
    def __init__(self, namespace: _Optional[str] = ..., stream: _Optional[str] = ..., stream_id: _Optional[int] = ..., force: bool = ...) -> None: ...
