import datetime

from anabranch.v1 import streams_pb2 as _streams_pb2
from google.protobuf import duration_pb2 as _duration_pb2
from google.protobuf import empty_pb2 as _empty_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class DeleteAllRequest(_message.Message):
    __slots__ = ("namespace", "scope", "force")
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    SCOPE_FIELD_NUMBER: _ClassVar[int]
    FORCE_FIELD_NUMBER: _ClassVar[int]
    namespace: str
    scope: Scope
    force: bool
    def __init__(self, namespace: _Optional[str] = ..., scope: _Optional[_Union[Scope, _Mapping]] = ..., force: bool = ...) -> None: ...

class Scope(_message.Message):
    __slots__ = ("workflow", "prefix", "namespace")
    WORKFLOW_FIELD_NUMBER: _ClassVar[int]
    PREFIX_FIELD_NUMBER: _ClassVar[int]
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    workflow: str
    prefix: str
    namespace: _empty_pb2.Empty
    def __init__(self, workflow: _Optional[str] = ..., prefix: _Optional[str] = ..., namespace: _Optional[_Union[_empty_pb2.Empty, _Mapping]] = ...) -> None: ...

class DeletedAll(_message.Message):
    __slots__ = ("streams", "kept", "stopped_by")
    STREAMS_FIELD_NUMBER: _ClassVar[int]
    KEPT_FIELD_NUMBER: _ClassVar[int]
    STOPPED_BY_FIELD_NUMBER: _ClassVar[int]
    streams: int
    kept: int
    stopped_by: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, streams: _Optional[int] = ..., kept: _Optional[int] = ..., stopped_by: _Optional[_Iterable[str]] = ...) -> None: ...

class SetAgeLimitRequest(_message.Message):
    __slots__ = ("namespace", "stream", "max_age")
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    STREAM_FIELD_NUMBER: _ClassVar[int]
    MAX_AGE_FIELD_NUMBER: _ClassVar[int]
    namespace: str
    stream: str
    max_age: _duration_pb2.Duration
    def __init__(self, namespace: _Optional[str] = ..., stream: _Optional[str] = ..., max_age: _Optional[_Union[datetime.timedelta, _duration_pb2.Duration, _Mapping]] = ...) -> None: ...

class ListAgeLimitsRequest(_message.Message):
    __slots__ = ("namespace", "page")
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    PAGE_FIELD_NUMBER: _ClassVar[int]
    namespace: str
    page: _streams_pb2.PageRequest
    def __init__(self, namespace: _Optional[str] = ..., page: _Optional[_Union[_streams_pb2.PageRequest, _Mapping]] = ...) -> None: ...

class AgeLimitInfo(_message.Message):
    __slots__ = ("stream", "max_age", "blocked", "stopped_by")
    STREAM_FIELD_NUMBER: _ClassVar[int]
    MAX_AGE_FIELD_NUMBER: _ClassVar[int]
    BLOCKED_FIELD_NUMBER: _ClassVar[int]
    STOPPED_BY_FIELD_NUMBER: _ClassVar[int]
    stream: str
    max_age: _duration_pb2.Duration
    blocked: int
    stopped_by: str
    def __init__(self, stream: _Optional[str] = ..., max_age: _Optional[_Union[datetime.timedelta, _duration_pb2.Duration, _Mapping]] = ..., blocked: _Optional[int] = ..., stopped_by: _Optional[str] = ...) -> None: ...

class AgeLimitPage(_message.Message):
    __slots__ = ("items", "next")
    ITEMS_FIELD_NUMBER: _ClassVar[int]
    NEXT_FIELD_NUMBER: _ClassVar[int]
    items: _containers.RepeatedCompositeFieldContainer[AgeLimitInfo]
    next: str
    def __init__(self, items: _Optional[_Iterable[_Union[AgeLimitInfo, _Mapping]]] = ..., next: _Optional[str] = ...) -> None: ...
