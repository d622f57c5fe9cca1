from anabranch.v1 import consumers_pb2 as _consumers_pb2
from anabranch.v1 import errors_pb2 as _errors_pb2
from anabranch.v1 import records_pb2 as _records_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Append(_message.Message):
    __slots__ = ("stream", "stream_id", "entries", "producer", "expected_offset", "save", "lane", "options")
    STREAM_FIELD_NUMBER: _ClassVar[int]
    STREAM_ID_FIELD_NUMBER: _ClassVar[int]
    ENTRIES_FIELD_NUMBER: _ClassVar[int]
    PRODUCER_FIELD_NUMBER: _ClassVar[int]
    EXPECTED_OFFSET_FIELD_NUMBER: _ClassVar[int]
    SAVE_FIELD_NUMBER: _ClassVar[int]
    LANE_FIELD_NUMBER: _ClassVar[int]
    OPTIONS_FIELD_NUMBER: _ClassVar[int]
    stream: str
    stream_id: int
    entries: _containers.RepeatedCompositeFieldContainer[_records_pb2.Entry]
    producer: BatchIdentity
    expected_offset: int
    save: _consumers_pb2.SaveConsumer
    lane: int
    options: AppendOptions
    def __init__(self, stream: _Optional[str] = ..., stream_id: _Optional[int] = ..., entries: _Optional[_Iterable[_Union[_records_pb2.Entry, _Mapping]]] = ..., producer: _Optional[_Union[BatchIdentity, _Mapping]] = ..., expected_offset: _Optional[int] = ..., save: _Optional[_Union[_consumers_pb2.SaveConsumer, _Mapping]] = ..., lane: _Optional[int] = ..., options: _Optional[_Union[AppendOptions, _Mapping]] = ...) -> None: ...

class AppendOptions(_message.Message):
    __slots__ = ("must_exist", "content_type", "order_key", "keep_earlier_attempts", "tag")
    MUST_EXIST_FIELD_NUMBER: _ClassVar[int]
    CONTENT_TYPE_FIELD_NUMBER: _ClassVar[int]
    ORDER_KEY_FIELD_NUMBER: _ClassVar[int]
    KEEP_EARLIER_ATTEMPTS_FIELD_NUMBER: _ClassVar[int]
    TAG_FIELD_NUMBER: _ClassVar[int]
    must_exist: bool
    content_type: str
    order_key: bytes
    keep_earlier_attempts: bool
    tag: int
    def __init__(self, must_exist: bool = ..., content_type: _Optional[str] = ..., order_key: _Optional[bytes] = ..., keep_earlier_attempts: bool = ..., tag: _Optional[int] = ...) -> None: ...

class BatchIdentity(_message.Message):
    __slots__ = ("id", "attempt", "sequence", "digest")
    ID_FIELD_NUMBER: _ClassVar[int]
    ATTEMPT_FIELD_NUMBER: _ClassVar[int]
    SEQUENCE_FIELD_NUMBER: _ClassVar[int]
    DIGEST_FIELD_NUMBER: _ClassVar[int]
    id: str
    attempt: int
    sequence: int
    digest: bytes
    def __init__(self, id: _Optional[str] = ..., attempt: _Optional[int] = ..., sequence: _Optional[int] = ..., digest: _Optional[bytes] = ...) -> None: ...

class Ack(_message.Message):
    __slots__ = ("stream_id", "first", "next", "duplicate", "jobs")
    STREAM_ID_FIELD_NUMBER: _ClassVar[int]
    FIRST_FIELD_NUMBER: _ClassVar[int]
    NEXT_FIELD_NUMBER: _ClassVar[int]
    DUPLICATE_FIELD_NUMBER: _ClassVar[int]
    JOBS_FIELD_NUMBER: _ClassVar[int]
    stream_id: int
    first: int
    next: int
    duplicate: bool
    jobs: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, stream_id: _Optional[int] = ..., first: _Optional[int] = ..., next: _Optional[int] = ..., duplicate: bool = ..., jobs: _Optional[_Iterable[str]] = ...) -> None: ...

class AppendRequest(_message.Message):
    __slots__ = ("namespace", "append")
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    APPEND_FIELD_NUMBER: _ClassVar[int]
    namespace: str
    append: Append
    def __init__(self, namespace: _Optional[str] = ..., append: _Optional[_Union[Append, _Mapping]] = ...) -> None: ...

class AppendAnswer(_message.Message):
    __slots__ = ("ack", "error")
    ACK_FIELD_NUMBER: _ClassVar[int]
    ERROR_FIELD_NUMBER: _ClassVar[int]
    ack: Ack
    error: _errors_pb2.Error
    def __init__(self, ack: _Optional[_Union[Ack, _Mapping]] = ..., error: _Optional[_Union[_errors_pb2.Error, _Mapping]] = ...) -> None: ...

class AppendSessionRequest(_message.Message):
    __slots__ = ("namespace", "appends")
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    APPENDS_FIELD_NUMBER: _ClassVar[int]
    namespace: str
    appends: _containers.RepeatedCompositeFieldContainer[Append]
    def __init__(self, namespace: _Optional[str] = ..., appends: _Optional[_Iterable[_Union[Append, _Mapping]]] = ...) -> None: ...

class AppendSessionReply(_message.Message):
    __slots__ = ("answers",)
    ANSWERS_FIELD_NUMBER: _ClassVar[int]
    answers: _containers.RepeatedCompositeFieldContainer[AppendAnswer]
    def __init__(self, answers: _Optional[_Iterable[_Union[AppendAnswer, _Mapping]]] = ...) -> None: ...

class AppendFrame(_message.Message):
    __slots__ = ("namespace", "stream_lengths", "producer_lengths", "stream_ids", "attempts", "sequences", "lanes", "entry_lengths", "names", "entries", "others")
    class OthersEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: int
        value: Append
        def __init__(self, key: _Optional[int] = ..., value: _Optional[_Union[Append, _Mapping]] = ...) -> None: ...
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    STREAM_LENGTHS_FIELD_NUMBER: _ClassVar[int]
    PRODUCER_LENGTHS_FIELD_NUMBER: _ClassVar[int]
    STREAM_IDS_FIELD_NUMBER: _ClassVar[int]
    ATTEMPTS_FIELD_NUMBER: _ClassVar[int]
    SEQUENCES_FIELD_NUMBER: _ClassVar[int]
    LANES_FIELD_NUMBER: _ClassVar[int]
    ENTRY_LENGTHS_FIELD_NUMBER: _ClassVar[int]
    NAMES_FIELD_NUMBER: _ClassVar[int]
    ENTRIES_FIELD_NUMBER: _ClassVar[int]
    OTHERS_FIELD_NUMBER: _ClassVar[int]
    namespace: str
    stream_lengths: _containers.RepeatedScalarFieldContainer[int]
    producer_lengths: _containers.RepeatedScalarFieldContainer[int]
    stream_ids: _containers.RepeatedScalarFieldContainer[int]
    attempts: _containers.RepeatedScalarFieldContainer[int]
    sequences: _containers.RepeatedScalarFieldContainer[int]
    lanes: _containers.RepeatedScalarFieldContainer[int]
    entry_lengths: _containers.RepeatedScalarFieldContainer[int]
    names: bytes
    entries: bytes
    others: _containers.MessageMap[int, Append]
    def __init__(self, namespace: _Optional[str] = ..., stream_lengths: _Optional[_Iterable[int]] = ..., producer_lengths: _Optional[_Iterable[int]] = ..., stream_ids: _Optional[_Iterable[int]] = ..., attempts: _Optional[_Iterable[int]] = ..., sequences: _Optional[_Iterable[int]] = ..., lanes: _Optional[_Iterable[int]] = ..., entry_lengths: _Optional[_Iterable[int]] = ..., names: _Optional[bytes] = ..., entries: _Optional[bytes] = ..., others: _Optional[_Mapping[int, Append]] = ...) -> None: ...

class AckFrame(_message.Message):
    __slots__ = ("stream_ids", "firsts", "nexts", "others")
    class OthersEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: int
        value: AppendAnswer
        def __init__(self, key: _Optional[int] = ..., value: _Optional[_Union[AppendAnswer, _Mapping]] = ...) -> None: ...
    STREAM_IDS_FIELD_NUMBER: _ClassVar[int]
    FIRSTS_FIELD_NUMBER: _ClassVar[int]
    NEXTS_FIELD_NUMBER: _ClassVar[int]
    OTHERS_FIELD_NUMBER: _ClassVar[int]
    stream_ids: _containers.RepeatedScalarFieldContainer[int]
    firsts: _containers.RepeatedScalarFieldContainer[int]
    nexts: _containers.RepeatedScalarFieldContainer[int]
    others: _containers.MessageMap[int, AppendAnswer]
    def __init__(self, stream_ids: _Optional[_Iterable[int]] = ..., firsts: _Optional[_Iterable[int]] = ..., nexts: _Optional[_Iterable[int]] = ..., others: _Optional[_Mapping[int, AppendAnswer]] = ...) -> None: ...

class GetProducerRequest(_message.Message):
    __slots__ = ("namespace", "stream", "producer")
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    STREAM_FIELD_NUMBER: _ClassVar[int]
    PRODUCER_FIELD_NUMBER: _ClassVar[int]
    namespace: str
    stream: str
    producer: str
    def __init__(self, namespace: _Optional[str] = ..., stream: _Optional[str] = ..., producer: _Optional[str] = ...) -> None: ...

class ProducerInfo(_message.Message):
    __slots__ = ("stream_id", "attempt", "next_sequence")
    STREAM_ID_FIELD_NUMBER: _ClassVar[int]
    ATTEMPT_FIELD_NUMBER: _ClassVar[int]
    NEXT_SEQUENCE_FIELD_NUMBER: _ClassVar[int]
    stream_id: int
    attempt: int
    next_sequence: int
    def __init__(self, stream_id: _Optional[int] = ..., attempt: _Optional[int] = ..., next_sequence: _Optional[int] = ...) -> None: ...
