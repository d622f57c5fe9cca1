"""Times, payloads, outcomes and reports, to and from their protobuf messages."""

import math
import re
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from numbers import Real
from typing import Any, TypeVar

from google.protobuf.duration_pb2 import Duration
from google.protobuf.internal.enum_type_wrapper import EnumTypeWrapper
from google.protobuf.message import Message
from google.protobuf.timestamp_pb2 import Timestamp

from .entries import Cancelled, Completed, Debounce, Failed, JobOptions, Outcome
from .records import Done, Opened, Report, Skipped, Unavailable
from .v1 import follow_pb2
from .v1 import records_pb2 as pb
from .values import Data

M = TypeVar("M", bound=Message)


def split_seconds(seconds: float) -> tuple[int, int]:
    """Whole seconds and nanoseconds."""
    _check_seconds(seconds)
    if not 0 <= seconds < math.inf:
        raise ValueError(f"a time must be a finite number of seconds, from 0, and not {seconds}")
    return divmod(round(seconds * 1e9), 10**9)


def from_now(seconds: float) -> float:
    """A time to wait. One that was computed from a moment that has just passed means "now"."""
    _check_seconds(seconds)
    return max(seconds, 0)


def _check_seconds(seconds: object) -> None:
    if not isinstance(seconds, int | float | Real):
        raise TypeError(f"a time is a number of seconds, and not {seconds!r}")


def duration(seconds: float | None) -> Duration | None:
    if seconds is None:
        return None
    whole, nanos = split_seconds(seconds)
    return Duration(seconds=whole, nanos=nanos)


def delay(seconds: float | None) -> Duration | None:
    return duration(None if seconds is None else from_now(seconds))


def seconds(message: Message, field: str) -> float | None:
    time: Duration | None = optional(message, field)
    return None if time is None else time.ToNanoseconds() / 1e9


def count(argument: str, number: int | None) -> int | None:
    """Protobuf's own errors do not say which argument they are about."""
    if number is None:
        return None
    if isinstance(number, bool) or not hasattr(number, "__index__"):
        raise TypeError(f"{argument} is a whole number, and not {number!r}")
    if not 0 <= number < 1 << 64:
        raise ValueError(f"{argument} must be from 0 and fit in 64 bits, and {number} does not")
    return number


def timestamp(argument: str, time: datetime | None) -> Timestamp | None:
    if time is None:
        return None
    if not isinstance(time, datetime):
        raise TypeError(f"{argument} is a datetime, such as datetime.now(UTC), and not {time!r}")
    message = Timestamp()
    # As everywhere in Python, one without a zone is local time. Protobuf would take it for UTC.
    message.FromDatetime(time.astimezone(UTC))
    return message


def moment(time: Timestamp) -> datetime:
    return datetime.fromtimestamp(time.seconds + time.nanos / 1e9, UTC)


def optional(message: Message, field: str) -> Any:
    return getattr(message, field) if message.HasField(field) else None


def word(enum: EnumTypeWrapper, number: int) -> Any:
    """`JOB_STATE_DEAD` as "dead". The zero value of every enum shows its prefix."""
    prefix = enum.Name(0).removesuffix("UNSPECIFIED")
    return enum.Name(number).removeprefix(prefix).lower()


def check_options(values: Mapping[str, Any], options: type) -> None:
    """Python does not check keyword arguments against the `TypedDict` that describes them."""
    known = options.__annotations__
    if unknown := values.keys() - known.keys():
        raise TypeError(f"unknown option {min(unknown)!r}: the options are {', '.join(known)}")


def fields(kind: type[Message], values: Mapping[str, Any], options: type) -> dict[str, Any]:
    """Keyword arguments for a message of this kind, with seconds made into durations."""
    check_options(values, options)
    known = kind.DESCRIPTOR.fields_by_name
    return {
        name: duration(value) if known[name].message_type == Duration.DESCRIPTOR else value
        for name, value in values.items()
    }


def message_of(kind: type[M], **values: Any) -> M:
    """Makes a message from a user's options, and names any option that does not fit."""
    try:
        return kind(**values)
    except (TypeError, ValueError):
        for name, value in values.items():
            _check_field(kind, name, value)
        raise


def _check_field(kind: type[Message], name: str, value: object) -> None:
    try:
        kind(**{name: value})
    except TypeError:
        field = kind.DESCRIPTOR.fields_by_name[name]
        kinds = {field.TYPE_STRING: "a string", field.TYPE_BOOL: "true or false"}
        expected = kinds.get(field.type, "a whole number")
        raise TypeError(f"{name} is {expected}, and not {value!r}") from None
    except ValueError as error:
        raise ValueError(f"{name} cannot be {value!r}: {error}") from None


def read_fields(message: Message) -> Any:
    """The reverse of `fields`, for those that are set."""
    return {
        field.name: seconds(message, field.name) if isinstance(value, Duration) else value
        for field, value in message.ListFields()
    }


def job_options(options: JobOptions) -> pb.JobOptions:
    values: dict[str, Any] = {**options}
    if values.get("delay"):
        values["delay"] = from_now(values["delay"])
    if (debounce := values.get("debounce")) is not None:
        values["debounce"] = _debounce(debounce)
    if "at" in values:
        values["at"] = timestamp("at", values["at"])
    if (after := values.get("after")) is not None:
        values["after"] = _job_ids(after)
    return message_of(pb.JobOptions, **fields(pb.JobOptions, values, JobOptions))


def _debounce(value: object) -> pb.Debounce:
    if not isinstance(value, Debounce):
        raise TypeError(f"debounce is a Debounce(key, seconds), and not {value!r}")
    return message_of(
        pb.Debounce, key=value.key, time=duration(value.time), max=duration(value.max)
    )


def is_job_id(text: str) -> bool:
    return re.fullmatch("[0-9a-f]{16}", text) is not None


def _job_ids(jobs: object) -> list[str]:
    if isinstance(jobs, str) or not isinstance(jobs, Sequence):
        raise TypeError(f"after is a list of jobs or of their ids, and not {jobs!r}")
    ids: list[Any] = [getattr(job, "id", job) for job in jobs]
    for id in ids:
        if not (isinstance(id, str) and is_job_id(id)):
            raise ValueError(f"after: a job id is 16 lower-case hexadecimal digits, and not {id!r}")
    return ids


def write_data(message: pb.Data, data: Data) -> None:
    message.bytes = data.bytes
    message.content_type = data.content_type
    for name, value in data.headers:
        message.headers.add(name=name, value=value)


def write_completed(message: pb.Completed, completed: Completed) -> None:
    message.SetInParent()
    if completed.result is not None:
        write_data(message.result, completed.result)


def read_data(message: pb.Data) -> Data:
    headers = message.headers
    pairs = tuple((header.name, header.value) for header in headers) if headers else ()
    return Data(message.bytes, message.content_type, pairs)


def read_outcome(message: pb.Outcome) -> Outcome | None:
    match message.WhichOneof("kind"):
        case "completed":
            result = optional(message.completed, "result")
            return Completed(None if result is None else read_data(result))
        case "failed":
            return Failed(read_data(message.failed))
        case "cancelled":
            return Cancelled()
    return None


def read_report(report: follow_pb2.Report) -> Report:
    match report.WhichOneof("kind"):
        case "opened":
            return Opened(report.opened.resumed)
        case "done":
            return Done(report.done.until, read_outcome(report.done.outcome))
        case "unavailable":
            return Unavailable(word(follow_pb2.UnavailableReason, report.unavailable))
        case "skipped":
            return Skipped(word(follow_pb2.SkipReason, report.skipped))
    raise ValueError("the report is of a kind that this SDK does not know: upgrade it")
