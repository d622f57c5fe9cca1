import datetime

from anabranch.v1 import feed_pb2 as _feed_pb2
from anabranch.v1 import records_pb2 as _records_pb2
from google.protobuf import timestamp_pb2 as _timestamp_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class FollowEnd(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    FOLLOW_END_UNSPECIFIED: _ClassVar[FollowEnd]
    FOLLOW_END_FINISHED: _ClassVar[FollowEnd]
    FOLLOW_END_CAUGHT_UP: _ClassVar[FollowEnd]

class UnavailableReason(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    UNAVAILABLE_REASON_UNSPECIFIED: _ClassVar[UnavailableReason]
    UNAVAILABLE_REASON_STALLED: _ClassVar[UnavailableReason]
    UNAVAILABLE_REASON_NOT_FOUND: _ClassVar[UnavailableReason]
    UNAVAILABLE_REASON_DELETED: _ClassVar[UnavailableReason]
    UNAVAILABLE_REASON_TRIMMED: _ClassVar[UnavailableReason]
    UNAVAILABLE_REASON_CORRUPT: _ClassVar[UnavailableReason]

class SkipReason(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    SKIP_REASON_UNSPECIFIED: _ClassVar[SkipReason]
    SKIP_REASON_DEPTH: _ClassVar[SkipReason]
    SKIP_REASON_CYCLE: _ClassVar[SkipReason]
    SKIP_REASON_OPEN: _ClassVar[SkipReason]
    SKIP_REASON_LIMIT: _ClassVar[SkipReason]
FOLLOW_END_UNSPECIFIED: FollowEnd
FOLLOW_END_FINISHED: FollowEnd
FOLLOW_END_CAUGHT_UP: FollowEnd
UNAVAILABLE_REASON_UNSPECIFIED: UnavailableReason
UNAVAILABLE_REASON_STALLED: UnavailableReason
UNAVAILABLE_REASON_NOT_FOUND: UnavailableReason
UNAVAILABLE_REASON_DELETED: UnavailableReason
UNAVAILABLE_REASON_TRIMMED: UnavailableReason
UNAVAILABLE_REASON_CORRUPT: UnavailableReason
SKIP_REASON_UNSPECIFIED: SkipReason
SKIP_REASON_DEPTH: SkipReason
SKIP_REASON_CYCLE: SkipReason
SKIP_REASON_OPEN: SkipReason
SKIP_REASON_LIMIT: SkipReason

class FollowRequest(_message.Message):
    __slots__ = ("namespace", "stream", "now", "after", "last", "since", "max_depth", "max_open", "no_wait", "framed", "conditions", "under", "scope")
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    STREAM_FIELD_NUMBER: _ClassVar[int]
    NOW_FIELD_NUMBER: _ClassVar[int]
    AFTER_FIELD_NUMBER: _ClassVar[int]
    LAST_FIELD_NUMBER: _ClassVar[int]
    SINCE_FIELD_NUMBER: _ClassVar[int]
    MAX_DEPTH_FIELD_NUMBER: _ClassVar[int]
    MAX_OPEN_FIELD_NUMBER: _ClassVar[int]
    NO_WAIT_FIELD_NUMBER: _ClassVar[int]
    FRAMED_FIELD_NUMBER: _ClassVar[int]
    CONDITIONS_FIELD_NUMBER: _ClassVar[int]
    UNDER_FIELD_NUMBER: _ClassVar[int]
    SCOPE_FIELD_NUMBER: _ClassVar[int]
    namespace: str
    stream: str
    now: bool
    after: str
    last: int
    since: _timestamp_pb2.Timestamp
    max_depth: int
    max_open: int
    no_wait: bool
    framed: bool
    conditions: _containers.RepeatedCompositeFieldContainer[Condition]
    under: _containers.RepeatedScalarFieldContainer[str]
    scope: _feed_pb2.FeedScope
    def __init__(self, namespace: _Optional[str] = ..., stream: _Optional[str] = ..., now: bool = ..., after: _Optional[str] = ..., last: _Optional[int] = ..., since: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ..., max_depth: _Optional[int] = ..., max_open: _Optional[int] = ..., no_wait: bool = ..., framed: bool = ..., conditions: _Optional[_Iterable[_Union[Condition, _Mapping]]] = ..., under: _Optional[_Iterable[str]] = ..., scope: _Optional[_Union[_feed_pb2.FeedScope, _Mapping]] = ...) -> None: ...

class Condition(_message.Message):
    __slots__ = ("key", "json")
    KEY_FIELD_NUMBER: _ClassVar[int]
    JSON_FIELD_NUMBER: _ClassVar[int]
    key: str
    json: str
    def __init__(self, key: _Optional[str] = ..., json: _Optional[str] = ...) -> None: ...

class FollowPage(_message.Message):
    __slots__ = ("places", "items", "position", "end", "frame")
    PLACES_FIELD_NUMBER: _ClassVar[int]
    ITEMS_FIELD_NUMBER: _ClassVar[int]
    POSITION_FIELD_NUMBER: _ClassVar[int]
    END_FIELD_NUMBER: _ClassVar[int]
    FRAME_FIELD_NUMBER: _ClassVar[int]
    places: _containers.RepeatedCompositeFieldContainer[Place]
    items: _containers.RepeatedCompositeFieldContainer[Item]
    position: str
    end: FollowEnd
    frame: ItemFrame
    def __init__(self, places: _Optional[_Iterable[_Union[Place, _Mapping]]] = ..., items: _Optional[_Iterable[_Union[Item, _Mapping]]] = ..., position: _Optional[str] = ..., end: _Optional[_Union[FollowEnd, str]] = ..., frame: _Optional[_Union[ItemFrame, _Mapping]] = ...) -> None: ...

class ItemFrame(_message.Message):
    __slots__ = ("places", "marks", "reports", "records")
    class ReportsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: int
        value: Report
        def __init__(self, key: _Optional[int] = ..., value: _Optional[_Union[Report, _Mapping]] = ...) -> None: ...
    PLACES_FIELD_NUMBER: _ClassVar[int]
    MARKS_FIELD_NUMBER: _ClassVar[int]
    REPORTS_FIELD_NUMBER: _ClassVar[int]
    RECORDS_FIELD_NUMBER: _ClassVar[int]
    places: _containers.RepeatedScalarFieldContainer[int]
    marks: _containers.RepeatedScalarFieldContainer[int]
    reports: _containers.MessageMap[int, Report]
    records: _records_pb2.RecordFrame
    def __init__(self, places: _Optional[_Iterable[int]] = ..., marks: _Optional[_Iterable[int]] = ..., reports: _Optional[_Mapping[int, Report]] = ..., records: _Optional[_Union[_records_pb2.RecordFrame, _Mapping]] = ...) -> None: ...

class Place(_message.Message):
    __slots__ = ("stream", "path")
    STREAM_FIELD_NUMBER: _ClassVar[int]
    PATH_FIELD_NUMBER: _ClassVar[int]
    stream: str
    path: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, stream: _Optional[str] = ..., path: _Optional[_Iterable[str]] = ...) -> None: ...

class Item(_message.Message):
    __slots__ = ("place", "mark", "record", "report")
    PLACE_FIELD_NUMBER: _ClassVar[int]
    MARK_FIELD_NUMBER: _ClassVar[int]
    RECORD_FIELD_NUMBER: _ClassVar[int]
    REPORT_FIELD_NUMBER: _ClassVar[int]
    place: int
    mark: int
    record: _records_pb2.Record
    report: Report
    def __init__(self, place: _Optional[int] = ..., mark: _Optional[int] = ..., record: _Optional[_Union[_records_pb2.Record, _Mapping]] = ..., report: _Optional[_Union[Report, _Mapping]] = ...) -> None: ...

class Report(_message.Message):
    __slots__ = ("opened", "done", "unavailable", "skipped")
    OPENED_FIELD_NUMBER: _ClassVar[int]
    DONE_FIELD_NUMBER: _ClassVar[int]
    UNAVAILABLE_FIELD_NUMBER: _ClassVar[int]
    SKIPPED_FIELD_NUMBER: _ClassVar[int]
    opened: Opened
    done: Done
    unavailable: UnavailableReason
    skipped: SkipReason
    def __init__(self, opened: _Optional[_Union[Opened, _Mapping]] = ..., done: _Optional[_Union[Done, _Mapping]] = ..., unavailable: _Optional[_Union[UnavailableReason, str]] = ..., skipped: _Optional[_Union[SkipReason, str]] = ...) -> None: ...

class Opened(_message.Message):
    __slots__ = ("resumed",)
    RESUMED_FIELD_NUMBER: _ClassVar[int]
    resumed: bool
    def __init__(self, resumed: bool = ...) -> None: ...

class Done(_message.Message):
    __slots__ = ("until", "outcome")
    UNTIL_FIELD_NUMBER: _ClassVar[int]
    OUTCOME_FIELD_NUMBER: _ClassVar[int]
    until: int
    outcome: _records_pb2.Outcome
    def __init__(self, until: _Optional[int] = ..., outcome: _Optional[_Union[_records_pb2.Outcome, _Mapping]] = ...) -> None: ...
