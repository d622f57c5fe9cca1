"""What the server says of streams, producers and consumers."""

from collections.abc import AsyncIterator
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from . import wire
from .follow import FollowPosition
from .records import Record
from .stream_ref import StreamRef
from .transport.caller import Caller
from .v1 import consumers_pb2
from .v1 import streams_pb2 as pb

StreamState = Literal["open", "completed", "failed", "cancelled"]


@dataclass(slots=True)
class ForkOrigin:
    """The stream that a fork was made from, which may have been deleted since."""

    stream: StreamRef
    stream_id: int
    before: int
    """The offset of the fork's first record of its own."""


@dataclass(slots=True)
class StreamInfo:
    stream: StreamRef
    id: int
    """Tells it from any earlier or later stream of the same name."""
    floor: int
    """The oldest retained offset."""
    next: int
    state: StreamState
    updated: datetime
    content_type: str | None
    expires: datetime | None
    """When its expiry will delete it, as things stand."""
    forked_from: ForkOrigin | None = None


@dataclass(slots=True)
class Created:
    info: StreamInfo
    existed: bool
    """It was there already, perhaps from a try of this same call whose reply was lost."""


@dataclass(slots=True)
class ReadPage:
    records: list[Record]
    next: int
    info: StreamInfo


@dataclass(slots=True)
class ProducerInfo:
    stream_id: int | None
    attempt: int | None
    """`None` if this producer has not written to the stream."""
    next_sequence: int


@dataclass(slots=True)
class Cancellation:
    streams: int
    """How many streams this call closed, those of jobs included."""
    state: StreamState
    left: int = 0
    """How many open streams a cascade left, which were linked late and lie beyond its rights."""


@dataclass(slots=True)
class Trimmed:
    floor: int
    stopped_by: str | None
    """Why the floor is lower than was asked."""


@dataclass(slots=True)
class ConsumerInfo:
    stream: StreamRef
    name: str
    position: FollowPosition
    version: int
    lag: int
    """Records not yet consumed, with those of the children that it has yet to open."""
    saved: datetime
    trimmed: bool = False
    """Whether its place was trimmed by force. Its lag is then 0."""
    topic: str | None = None
    """For a consumer of the feed, the topic that it covers."""
    prefix: str | None = None
    """For a consumer of the feed, how the ids of the workflows that it covers start."""


def read_stream_info(info: pb.StreamInfo) -> StreamInfo:
    return StreamInfo(
        stream=StreamRef.parse(info.stream),
        id=info.id,
        floor=info.floor,
        next=info.next,
        state=wire.word(pb.StreamState, info.state),
        updated=wire.moment(info.updated),
        content_type=wire.optional(info.settings, "content_type"),
        expires=wire.moment(info.expires) if info.HasField("expires") else None,
        forked_from=_read_origin(info.forked_from) if info.HasField("forked_from") else None,
    )


def _read_origin(origin: pb.ForkOrigin) -> ForkOrigin:
    return ForkOrigin(StreamRef.parse(origin.stream), origin.stream_id, origin.before)


def read_consumer_info(info: consumers_pb2.ConsumerInfo) -> ConsumerInfo:
    stream, position = StreamRef.parse(info.stream), FollowPosition(info.position)
    return ConsumerInfo(
        stream,
        info.name,
        position,
        info.version,
        info.lag,
        wire.moment(info.saved),
        info.trimmed,
        wire.optional(info.scope, "topic"),
        wire.optional(info.scope, "prefix"),
    )


async def fetch_stream_info(caller: Caller, stream: StreamRef) -> StreamInfo:
    request = pb.GetStreamRequest(stream=str(stream))
    return read_stream_info(await caller.query("GetStream", request, pb.StreamInfo))


async def list_consumers(caller: Caller, stream: str | None) -> AsyncIterator[ConsumerInfo]:
    request = consumers_pb2.ListConsumersRequest(stream=stream)
    async for info in caller.listing("ListConsumers", request, consumers_pb2.ConsumerPage):
        yield read_consumer_info(info)
