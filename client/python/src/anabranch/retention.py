"""Dropping many streams at once, and dropping records by age."""

from collections.abc import AsyncIterator
from dataclasses import dataclass

from google.protobuf.empty_pb2 import Empty

from . import wire
from .stream_ref import StreamRef
from .transport.caller import Caller
from .v1 import retention_pb2 as pb


@dataclass(slots=True)
class DeletedAll:
    """The answer to deleting a workflow, a prefix or a namespace."""

    streams: int
    """How many streams were deleted."""
    kept: int
    """How many streams were kept, because a consumer or a job still needs them."""
    stopped_by: list[str]
    """The reasons why the first few of those were kept."""


@dataclass(slots=True)
class AgeLimit:
    """A limit on the age of records, in seconds, as `set_max_age` has set it."""

    stream: StreamRef | None
    """The stream that has the limit, or `None` if it is the namespace's."""
    max_age: float
    blocked: int
    """How many streams it could not trim as far as it should have, when it last ran."""
    stopped_by: str | None
    """What stopped the trim of one of those streams."""


async def delete_all(caller: Caller, scope: pb.Scope, force: bool) -> DeletedAll:
    # A second round could take in streams that were written after the first.
    request = pb.DeleteAllRequest(scope=scope, force=force)
    reply = await caller.write_at_most_once("DeleteAll", request, pb.DeletedAll)
    return DeletedAll(reply.streams, reply.kept, reply.stopped_by[:])


async def set_max_age(caller: Caller, stream: str | None, max_age: float | None) -> None:
    request = pb.SetAgeLimitRequest(stream=stream, max_age=wire.duration(max_age))
    await caller.write("SetAgeLimit", request, Empty)


async def list_age_limits(caller: Caller) -> AsyncIterator[AgeLimit]:
    async for limit in caller.listing("ListAgeLimits", pb.ListAgeLimitsRequest(), pb.AgeLimitPage):
        yield AgeLimit(
            StreamRef.parse(limit.stream) if limit.stream else None,
            limit.max_age.ToNanoseconds() / 1e9,
            limit.blocked,
            wire.optional(limit, "stopped_by"),
        )
