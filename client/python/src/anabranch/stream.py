"""Everything that is done to one stream."""

from collections.abc import AsyncIterator
from contextlib import suppress
from datetime import datetime
from typing import Any, TypeVar, Unpack, overload

from google.protobuf.empty_pb2 import Empty

from . import wire
from .consumer import Consumer
from .encoding import encode_entries
from .entries import Completed, Failed, Outcome
from .errors import AnabranchError, ClosedError, DeniedError, NotFoundError
from .follow import Follower, FollowOptions
from .frames import records_of
from .info import (
    Cancellation,
    ConsumerInfo,
    Created,
    ProducerInfo,
    ReadPage,
    StreamInfo,
    Trimmed,
    fetch_stream_info,
    list_consumers,
    read_stream_info,
)
from .namespace import Namespace
from .producer.ledger import Ack
from .producer.stream_producer import FIRST_ATTEMPT, StreamProducer
from .records import Record
from .retention import set_max_age
from .stream_ref import NamesStream, StreamLike, StreamRef, to_ref
from .transport.caller import GONE
from .transport.failures import overall
from .v1 import appends_pb2
from .v1 import streams_pb2 as pb
from .values import Data

T = TypeVar("T")

_OUTCOME_WAIT_SECONDS = 20
"""How long one call waits for an outcome. Short enough for the proxies on the way."""
_LONG_READ_RECORDS = 10_000
"""A read's first page is small, so that it comes soon. Later ones are large, to need few calls."""


class StreamHandle(NamesStream):
    """The calls on one stream, which need not exist yet. Get one from `Client.stream`."""

    def __init__(self, namespace: Namespace, stream: StreamRef) -> None:
        self.name, self.namespace = stream, namespace.name
        self._caller = namespace

    async def info(self) -> StreamInfo:
        """Fetches the stream's state and offsets. Raises `NotFoundError` if it does not exist."""
        return await fetch_stream_info(self._caller, self.name)

    async def create(
        self,
        *entries: object,
        content_type: str | None = None,
        expires_at: datetime | None = None,
        idle_expiry: float | None = None,
    ) -> Created:
        """Creates the stream, with a first batch and settings. One that exists is left as it is.

        The stream is deleted at `expires_at`, or after `idle_expiry` seconds without an append or a
        read. If you need no settings, skip this call, since the first append creates a stream too.
        """
        settings = _settings(content_type, expires_at, idle_expiry)
        request = pb.CreateStreamRequest(stream=str(self.name), settings=settings)
        if entries:
            request.entries.add(encoded=encode_entries(entries, self.namespace))
        reply = await self._caller.write("CreateStream", request, pb.Created)
        return Created(read_stream_info(reply.info), reply.existed)

    async def fork(
        self,
        name: StreamLike,
        *,
        before: int | None = None,
        expires_at: datetime | None = None,
        idle_expiry: float | None = None,
    ) -> "StreamHandle":
        """Creates the stream `name`, which begins with this one's records.

        With `before`, it has only those below that offset. The records are shared and not copied,
        and later appends to either stream do not show in the other. Repeating the call returns the
        same fork. The fork can expire as in `create`.
        """
        fork = StreamHandle(self._caller, to_ref(name))
        request = pb.ForkStreamRequest(
            source=str(self.name),
            stream=str(fork.name),
            before=before,
            settings=_settings(None, expires_at, idle_expiry),
        )
        await self._caller.write("ForkStream", request, pb.Created)
        return fork

    def producer(self) -> StreamProducer:
        """Returns a new producer with a random id. Its resends are stored only once."""
        return StreamProducer(self._caller, self.name, None, FIRST_ATTEMPT, 0)

    def producer_at(self, id: str, attempt: int, sequence: int) -> StreamProducer:
        """Returns the producer called `id`, whose next batch has this attempt and sequence."""
        return StreamProducer(self._caller, self.name, id, attempt, sequence)

    async def resume_producer(self, id: str) -> StreamProducer:
        """Returns the producer called `id`, set to carry on after its last stored batch."""
        last = await self.producer_info(id)
        attempt = FIRST_ATTEMPT if last.attempt is None else last.attempt
        return StreamProducer(
            self._caller, self.name, id, attempt, last.next_sequence, last.stream_id
        )

    async def restart_producer(self, id: str) -> StreamProducer:
        """Returns the producer called `id`, set to start over in a new attempt.

        Its first batch fences the earlier attempts and supersedes their data.
        """
        last = await self.producer_info(id)
        attempt = FIRST_ATTEMPT if last.attempt is None else last.attempt + 1
        return StreamProducer(self._caller, self.name, id, attempt, 0, last.stream_id)

    async def producer_info(self, id: str) -> ProducerInfo:
        """Fetches the latest attempt and the next sequence of the producer called `id`."""
        request = appends_pb2.GetProducerRequest(stream=str(self.name), producer=id)
        info = await self._caller.query("GetProducer", request, appends_pb2.ProducerInfo)
        stream_id, attempt = wire.optional(info, "stream_id"), wire.optional(info, "attempt")
        return ProducerInfo(stream_id, attempt, info.next_sequence)

    async def append_once(self, key: str, *entries: object) -> Ack:
        """Appends one batch under an idempotency key. A repeat from any process stores nothing."""
        return await self.producer_at(key, FIRST_ATTEMPT, 0).append(*entries)

    async def read(
        self,
        from_offset: int | None = None,
        *,
        last: int | None = None,
        since: datetime | None = None,
    ) -> AsyncIterator[Record]:
        """Reads this stream's own records up to its present end, and follows no links.

        It starts at the oldest retained record. To start elsewhere, give one of `from_offset`,
        `last` for that many data records before the end, and `since` for the first record that was
        written at or after that time.
        """
        request = pb.ReadRequest(
            stream=str(self.name),
            from_offset=wire.count("from_offset", from_offset),
            last=wire.count("last", last),
            since=wire.timestamp("since", since),
            framed=True,
        )
        page = await self._caller.query("Read", request, pb.ReadPage)
        # The first page fixes which stream is read, and where it ends.
        request = pb.ReadRequest(
            stream=str(self.name), stream_id=page.info.id, limit=_LONG_READ_RECORDS, framed=True
        )
        end = page.info.next
        while True:
            records = records_of(page)
            for record in map(records.record, range(len(records))):
                if record.offset < end:
                    yield record
            if page.next >= end:
                return
            request.from_offset = page.next
            page = await self._caller.query("Read", request, pb.ReadPage)

    async def read_page(
        self, from_offset: int | None = None, *, limit: int | None = None, wait: float = 0
    ) -> ReadPage:
        """Reads one page of at most `limit` records, waiting up to `wait` seconds for the first."""
        request = pb.ReadRequest(
            stream=str(self.name),
            from_offset=from_offset,
            limit=limit,
            wait=wire.delay(wait),
            framed=True,
        )
        page = await self._caller.query("Read", request, pb.ReadPage)
        records = records_of(page)
        decoded = [records.record(index) for index in range(len(records))]
        return ReadPage(decoded, page.next, read_stream_info(page.info))

    def follow(self, **options: Unpack[FollowOptions]) -> Follower:
        """Follows the merged view of this stream and all that it links. Use `async for`."""
        return Follower(self._caller, self.name, options)

    async def outcome(self) -> Outcome:
        """Waits for the stream to close, and returns how it ended.

        It also waits for a workflow's stream to be created. An unknown job raises `NotFoundError`.
        """
        # The first call does not wait, so that the later ones stay with the stream that it saw.
        # That is needless for a job, whose name no other stream ever has.
        request = pb.AwaitOutcomeRequest(stream=str(self.name))
        if self.name.is_job:
            request.wait.seconds = _OUTCOME_WAIT_SECONDS
        while True:
            try:
                awaited = await self._caller.query("AwaitOutcome", request, pb.Awaited)
            except NotFoundError:
                if self.name.is_job:
                    raise
            else:
                if outcome := wire.read_outcome(awaited.outcome):
                    return outcome
                request.stream_id = awaited.stream_id
            request.wait.seconds = _OUTCOME_WAIT_SECONDS

    @overload
    async def result(self) -> Any: ...
    @overload
    async def result(self, as_type: type[T]) -> T: ...
    async def result(self, as_type: Any = None) -> Any:
        """Waits for the stream to close, and decodes its result.

        If it failed or was cancelled, this raises `ClosedError` with that outcome.
        """
        return decode_outcome(self.name, await self.outcome(), as_type)

    async def cancel(self, *, cascade: bool = False) -> Cancellation:
        """Closes the stream as cancelled. One that is closed already keeps its outcome.

        With `cascade`, also cancels the streams and jobs that it links, at any depth.
        """
        request = pb.CancelRequest(stream=str(self.name), cascade=cascade)
        meant = None
        # A token may have the right to cancel, and none to look.
        with suppress(NotFoundError, DeniedError):
            meant = (await self.info()).id
        try:
            reply = await self._caller.write_at_most_once("Cancel", request, pb.Cancelled)
        except AnabranchError as error:
            if not error.may_have_written:
                raise
            reply = await self._cancel_again(request, meant, error)
        return Cancellation(reply.streams, wire.word(pb.StreamState, reply.state), reply.left)

    async def _cancel_again(
        self, request: pb.CancelRequest, meant: int | None, doubt: AnabranchError
    ) -> pb.Cancelled:
        """A repeat is harmless as long as the name means the same stream."""
        try:
            if (await self.info()).id == meant:
                return await self._caller.write("Cancel", request, pb.Cancelled)
        except AnabranchError as error:
            raise overall(error, in_doubt=True) from doubt
        raise doubt

    async def trim(self, before: int, *, force: bool = False) -> Trimmed:
        """Drops the records below the offset `before`, as far as consumers and jobs allow.

        With `force` it goes past consumers, and cancels the jobs in the way.
        """
        id = (await self.info()).id
        request = pb.TrimRequest(stream=str(self.name), stream_id=id, before=before, force=force)
        reply = await self._caller.write("Trim", request, pb.Trimmed)
        return Trimmed(reply.floor, wire.optional(reply, "stopped_by"))

    async def delete(self, *, force: bool = False) -> None:
        """Deletes the stream.

        Raises `BlockedError` if a consumer or a job still needs it, unless `force` is true.
        """
        id = (await self.info()).id
        request = pb.DeleteRequest(stream=str(self.name), stream_id=id, force=force)
        # It was there when the call began, so either this call or another has deleted it.
        with suppress(*GONE):
            await self._caller.write("Delete", request, Empty)

    async def set_max_age(self, seconds: float | None) -> None:
        """Has the server trim this stream's records once they are older than `seconds`.

        The stream is deleted once its close is that old. `None` removes the stream's own limit.
        """
        await set_max_age(self._caller, str(self.name), seconds)

    async def consumer(self, name: str) -> Consumer:
        """Loads a named consumer of this stream's merged view. Its first save creates it."""
        return await Consumer(self._caller, self.name, name).reload()

    def consumers(self) -> AsyncIterator[ConsumerInfo]:
        """Lists the named consumers of this stream."""
        return list_consumers(self._caller, str(self.name))

    def __repr__(self) -> str:
        return f"StreamHandle({str(self.name)!r})"


def decode_outcome(stream: StreamRef, outcome: Outcome, as_type: Any) -> Any:
    """The result of a stream that completed. For any other, this raises `ClosedError`."""
    match outcome:
        case Completed(result):
            return (result or Data.of(None)).decode(as_type)
        case Failed(cause):
            error = ClosedError(f"{stream} failed: {cause.to_text()}")
        case _:
            error = ClosedError(f"{stream} was cancelled")
    error.outcome = outcome
    raise error


def _settings(
    content_type: str | None, expires_at: datetime | None, idle_expiry: float | None
) -> pb.StreamSettings:
    if expires_at is not None and idle_expiry is not None:
        raise ValueError("a stream takes expires_at or idle_expiry, and not both")
    at, idle = wire.timestamp("expires_at", expires_at), wire.duration(idle_expiry)
    return pb.StreamSettings(content_type=content_type, at=at, idle=idle)
