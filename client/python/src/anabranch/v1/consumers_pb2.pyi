import datetime

from anabranch.v1 import feed_pb2 as _feed_pb2
from anabranch.v1 import streams_pb2 as _streams_pb2
from google.protobuf import timestamp_pb2 as _timestamp_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class SaveConsumer(_message.Message):
    __slots__ = ("stream", "name", "position", "version", "scope")
    STREAM_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    POSITION_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    SCOPE_FIELD_NUMBER: _ClassVar[int]
    stream: str
    name: str
    position: str
    version: int
    scope: _feed_pb2.FeedScope
    def __init__(self, stream: _Optional[str] = ..., name: _Optional[str] = ..., position: _Optional[str] = ..., version: _Optional[int] = ..., scope: _Optional[_Union[_feed_pb2.FeedScope, _Mapping]] = ...) -> None: ...

class SaveConsumerRequest(_message.Message):
    __slots__ = ("namespace", "save")
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    SAVE_FIELD_NUMBER: _ClassVar[int]
    namespace: str
    save: SaveConsumer
    def __init__(self, namespace: _Optional[str] = ..., save: _Optional[_Union[SaveConsumer, _Mapping]] = ...) -> None: ...

class ConsumerRequest(_message.Message):
    __slots__ = ("namespace", "stream", "name")
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    STREAM_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    namespace: str
    stream: str
    name: str
    def __init__(self, namespace: _Optional[str] = ..., stream: _Optional[str] = ..., name: _Optional[str] = ...) -> None: ...

class ListConsumersRequest(_message.Message):
    __slots__ = ("namespace", "stream", "page")
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    STREAM_FIELD_NUMBER: _ClassVar[int]
    PAGE_FIELD_NUMBER: _ClassVar[int]
    namespace: str
    stream: str
    page: _streams_pb2.PageRequest
    def __init__(self, namespace: _Optional[str] = ..., stream: _Optional[str] = ..., page: _Optional[_Union[_streams_pb2.PageRequest, _Mapping]] = ...) -> None: ...

class ConsumerInfo(_message.Message):
    __slots__ = ("stream", "name", "position", "version", "lag", "saved", "trimmed", "scope")
    STREAM_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    POSITION_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    LAG_FIELD_NUMBER: _ClassVar[int]
    SAVED_FIELD_NUMBER: _ClassVar[int]
    TRIMMED_FIELD_NUMBER: _ClassVar[int]
    SCOPE_FIELD_NUMBER: _ClassVar[int]
    stream: str
    name: str
    position: str
    version: int
    lag: int
    saved: _timestamp_pb2.Timestamp
    trimmed: bool
    scope: _feed_pb2.FeedScope
    def __init__(self, stream: _Optional[str] = ..., name: _Optional[str] = ..., position: _Optional[str] = ..., version: _Optional[int] = ..., lag: _Optional[int] = ..., saved: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ..., trimmed: bool = ..., scope: _Optional[_Union[_feed_pb2.FeedScope, _Mapping]] = ...) -> None: ...

class ConsumerPage(_message.Message):
    __slots__ = ("items", "next")
    ITEMS_FIELD_NUMBER: _ClassVar[int]
    NEXT_FIELD_NUMBER: _ClassVar[int]
    items: _containers.RepeatedCompositeFieldContainer[ConsumerInfo]
    next: str
    def __init__(self, items: _Optional[_Iterable[_Union[ConsumerInfo, _Mapping]]] = ..., next: _Optional[str] = ...) -> None: ...
