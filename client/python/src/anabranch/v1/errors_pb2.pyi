from anabranch.v1 import records_pb2 as _records_pb2
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class ErrorKind(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    ERROR_KIND_UNSPECIFIED: _ClassVar[ErrorKind]
    ERROR_KIND_INVALID: _ClassVar[ErrorKind]
    ERROR_KIND_TOO_LARGE: _ClassVar[ErrorKind]
    ERROR_KIND_BAD_POSITION: _ClassVar[ErrorKind]
    ERROR_KIND_UNAUTHENTICATED: _ClassVar[ErrorKind]
    ERROR_KIND_DENIED: _ClassVar[ErrorKind]
    ERROR_KIND_NOT_FOUND: _ClassVar[ErrorKind]
    ERROR_KIND_DELETED: _ClassVar[ErrorKind]
    ERROR_KIND_TRIMMED: _ClassVar[ErrorKind]
    ERROR_KIND_CLOSED: _ClassVar[ErrorKind]
    ERROR_KIND_MOVED: _ClassVar[ErrorKind]
    ERROR_KIND_CONFLICT: _ClassVar[ErrorKind]
    ERROR_KIND_BLOCKED: _ClassVar[ErrorKind]
    ERROR_KIND_FENCED: _ClassVar[ErrorKind]
    ERROR_KIND_DIVERGENT: _ClassVar[ErrorKind]
    ERROR_KIND_GAP: _ClassVar[ErrorKind]
    ERROR_KIND_TOO_OLD: _ClassVar[ErrorKind]
    ERROR_KIND_STOPPED: _ClassVar[ErrorKind]
    ERROR_KIND_LEASE_LOST: _ClassVar[ErrorKind]
    ERROR_KIND_UNAVAILABLE: _ClassVar[ErrorKind]
    ERROR_KIND_INDETERMINATE: _ClassVar[ErrorKind]
    ERROR_KIND_CORRUPT: _ClassVar[ErrorKind]
    ERROR_KIND_UNUSABLE: _ClassVar[ErrorKind]
ERROR_KIND_UNSPECIFIED: ErrorKind
ERROR_KIND_INVALID: ErrorKind
ERROR_KIND_TOO_LARGE: ErrorKind
ERROR_KIND_BAD_POSITION: ErrorKind
ERROR_KIND_UNAUTHENTICATED: ErrorKind
ERROR_KIND_DENIED: ErrorKind
ERROR_KIND_NOT_FOUND: ErrorKind
ERROR_KIND_DELETED: ErrorKind
ERROR_KIND_TRIMMED: ErrorKind
ERROR_KIND_CLOSED: ErrorKind
ERROR_KIND_MOVED: ErrorKind
ERROR_KIND_CONFLICT: ErrorKind
ERROR_KIND_BLOCKED: ErrorKind
ERROR_KIND_FENCED: ErrorKind
ERROR_KIND_DIVERGENT: ErrorKind
ERROR_KIND_GAP: ErrorKind
ERROR_KIND_TOO_OLD: ErrorKind
ERROR_KIND_STOPPED: ErrorKind
ERROR_KIND_LEASE_LOST: ErrorKind
ERROR_KIND_UNAVAILABLE: ErrorKind
ERROR_KIND_INDETERMINATE: ErrorKind
ERROR_KIND_CORRUPT: ErrorKind
ERROR_KIND_UNUSABLE: ErrorKind

class Error(_message.Message):
    __slots__ = ("kind", "message", "floor", "outcome", "next", "attempt", "expected")
    KIND_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    FLOOR_FIELD_NUMBER: _ClassVar[int]
    OUTCOME_FIELD_NUMBER: _ClassVar[int]
    NEXT_FIELD_NUMBER: _ClassVar[int]
    ATTEMPT_FIELD_NUMBER: _ClassVar[int]
    EXPECTED_FIELD_NUMBER: _ClassVar[int]
    kind: ErrorKind
    message: str
    floor: int
    outcome: _records_pb2.Outcome
    next: int
    attempt: int
    expected: int
    def __init__(self, kind: _Optional[_Union[ErrorKind, str]] = ..., message: _Optional[str] = ..., floor: _Optional[int] = ..., outcome: _Optional[_Union[_records_pb2.Outcome, _Mapping]] = ..., next: _Optional[int] = ..., attempt: _Optional[int] = ..., expected: _Optional[int] = ...) -> None: ...
