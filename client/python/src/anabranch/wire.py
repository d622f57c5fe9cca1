"""Times, payloads, outcomes and reports, to and from their protobuf messages."""

import math
import re
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

from google.protobuf.duration_pb2 import Duration
from google.protobuf.internal.enum_type_wrapper import EnumTypeWrapper
from google.protobuf.message import Message
from google.protobuf.timestamp_pb2 import Timestamp

from .entries import Cancelled, Completed, Debounce, Failed, JobOptions, Outcome
from .records import Done, Opened, Report, Skipped, Unavailable
from .v1 import follow_pb2
from .v1 import records_pb2 as pb
from .values import Data


def split_seconds(seconds: float) -> tuple[int, int]:
    """Whole seconds and nanoseconds."""
    if not 0 <= seconds < math.inf:
        raise ValueError(f"a time must be a finite number of seconds, from 0, and not {seconds}")
    return divmod(round(seconds * 1e9), 10**9)


def duration(seconds: float | None) -> Duration | None:
    if seconds is None:
        return None
    whole, nanos = split_seconds(seconds)
    return Duration(seconds=whole, nanos=nanos)


def delay(seconds: float | None) -> Duration | None:
    """A time to wait. One that was computed from a moment that has just passed means "now"."""
    return duration(None if seconds is None else max(seconds, 0))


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


def read_fields(message: Message) -> Any:
    """The reverse of `fields`, for those that are set."""
    return {
        field.name: seconds(message, field.name) if isinstance(value, Duration) else value
        for field, value in message.ListFields()
    }


def job_options(options: JobOptions) -> pb.JobOptions:
    values: dict[str, Any] = {**options}
    if (values.get("delay") or 0) < 0:
        values["delay"] = 0
    if (debounce := values.get("debounce")) is not None:
        values["debounce"] = _debounce(debounce)
    if "at" in values:
        values["at"] = timestamp("at", values["at"])
    if (after := values.get("after")) is not None:
        values["after"] = _job_ids(after)
    return pb.JobOptions(**fields(pb.JobOptions, values, JobOptions))


def _debounce(value: object) -> pb.Debounce:
    if not isinstance(value, Debounce):
        raise TypeError(f"debounce is a Debounce(key, seconds), and not {value!r}")
    return pb.Debounce(key=value.key, time=duration(value.time), max=duration(value.max))


def _job_ids(jobs: object) -> list[str]:
    if isinstance(jobs, str) or not isinstance(jobs, Sequence):
        raise TypeError(f"after is a list of jobs or of their ids, and not {jobs!r}")
    ids: list[Any] = [getattr(job, "id", job) for job in jobs]
    for id in ids:
        if not (isinstance(id, str) and re.fullmatch("[0-9a-f]{16}", id)):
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
