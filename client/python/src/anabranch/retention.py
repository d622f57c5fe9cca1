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
    streams: int
    kept: int
    """How many streams a consumer or a job still needs."""
    stopped_by: list[str]
    """Why, for the first few."""


@dataclass(slots=True)
class AgeLimit:
    stream: StreamRef | None
    """`None` for the namespace's own."""
    max_age: float
    blocked: int
    """How many streams it could not trim as far as it should have, when it last ran."""
    stopped_by: str | None
    """Why, for one of them."""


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
