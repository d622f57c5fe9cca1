from anabranch.v1 import streams_pb2 as _streams_pb2
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class FeedScope(_message.Message):
    __slots__ = ("topic", "prefix", "within")
    TOPIC_FIELD_NUMBER: _ClassVar[int]
    PREFIX_FIELD_NUMBER: _ClassVar[int]
    WITHIN_FIELD_NUMBER: _ClassVar[int]
    topic: str
    prefix: str
    within: _streams_pb2.Reach
    def __init__(self, topic: _Optional[str] = ..., prefix: _Optional[str] = ..., within: _Optional[_Union[_streams_pb2.Reach, _Mapping]] = ...) -> None: ...
