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
    """A stream's state and offsets, as `StreamHandle.info` returns them."""

    stream: StreamRef
    id: int
    """A number that tells this stream from any earlier or later one of the same name."""
    floor: int
    """The oldest retained offset."""
    next: int
    """The offset that the next record will get."""
    state: StreamState
    updated: datetime
    content_type: str | None
    expires: datetime | None
    """When the stream will be deleted, if it has an expiry. Use puts off an idle expiry."""
    forked_from: ForkOrigin | None = None


@dataclass(slots=True)
class Created:
    """The answer to `StreamHandle.create`."""

    info: StreamInfo
    existed: bool
    """Whether the stream was there already, perhaps because the SDK had to resend this call."""


@dataclass(slots=True)
class ReadPage:
    """One page of a stream's records, from `StreamHandle.read_page`."""

    records: list[Record]
    next: int
    """The offset at which to read the next page."""
    info: StreamInfo


@dataclass(slots=True)
class ProducerInfo:
    """How far a named producer has come in a stream."""

    stream_id: int | None
    attempt: int | None
    """`None` if this producer has not written to the stream."""
    next_sequence: int


@dataclass(slots=True)
class Cancellation:
    """The answer to `StreamHandle.cancel`."""

    streams: int
    """How many streams this call closed, those of jobs included."""
    state: StreamState
    """The stream's state now. One that had closed already keeps its state."""
    left: int = 0
    """How many streams a cascade left open: they were linked late, and lie beyond its rights."""


@dataclass(slots=True)
class Trimmed:
    """The answer to `StreamHandle.trim`."""

    floor: int
    """The oldest offset that is still retained."""
    stopped_by: str | None
    """What kept the trim from going as far as was asked, if anything did."""


@dataclass(slots=True)
class ConsumerInfo:
    """A named consumer, as the server holds it."""

    stream: StreamRef
    name: str
    position: FollowPosition
    version: int
    """How many times it has been saved."""
    lag: int
    """How many records it has yet to read, including those of links that it has yet to reach."""
    saved: datetime
    trimmed: bool = False
    """Whether a forced trim has removed the records at its position. Its lag is then 0."""
    topic: str | None = None
    """For a consumer of the feed, the topic that it covers."""
    prefix: str | None = None
    """For a consumer of the feed, the prefix of the workflow ids that it covers."""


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
