"""The calls that write to a stream."""

import asyncio
import secrets
import threading
from collections.abc import Awaitable
from contextlib import suppress
from types import TracebackType
from typing import Protocol, Self, Unpack

from .. import threads
from ..encoding import encode_entries
from ..entries import Cancelled, Completed, Failed, JobOptions, JobSpec, Join, Outcome, StreamLink
from ..errors import AnabranchError, InvalidError
from ..inbox import post, run_posted
from ..info import fetch_stream_info
from ..namespace import Namespace
from ..stream_ref import NamesStream, StreamLike, StreamRef, to_ref
from ..v1.appends_pb2 import Append, BatchIdentity
from ..v1.consumers_pb2 import SaveConsumer
from .ledger import BATCH_OVERHEAD_BYTES, Ack, Ledger, PendingAck, PostedAck, in_use_elsewhere
from .pipeline import Pipeline

FIRST_ATTEMPT = 1

_ROOM_BYTES = 8 << 20
"""Past this backlog, `send` waits. It keeps the append session full."""
_SENDS_PER_TURN = 256
"""So that a loop of sends lets the event loop carry them off, and run its other tasks.

Each turn costs a message, and this many sends take about a millisecond.
"""
_POSTED_BYTES = 256 << 10
"""Having handed the event loop this much, a thread waits for the loop to catch up."""
_HURRIED_CLOSE_SECONDS = 2
"""For a task that was cancelled, or that has waited out an outage already."""

_Encoded = tuple[tuple[object, ...], bytes, Append | None]
"""A batch's entries, their encoding, and any fields that few batches have."""


class Route(Protocol):
    """Stands between a job's handler and the producer that it writes with."""

    def append(
        self, entries: tuple[object, ...], encoded: bytes, extras: Append | None
    ) -> PendingAck: ...

    def child(self, name: str) -> "StreamProducer": ...


class StreamProducer(NamesStream):
    """Writes batches to one stream, each exactly once and in the order of the calls.

    A call queues its batch at once. Await what it returns to know that the batch is on disk, or
    go on and `flush` later.

    A refused batch stops all that were queued behind it, and every new one until the refusal has
    been raised, by awaiting that batch or by `flush`. The next batch then takes its place. After
    an error that `may_have_written`, send the same batches again: those that had landed are
    answered as duplicates.

    `async with` closes the stream, unless the block has: as completed, as failed with the block's
    exception, or as cancelled if its task was.

    It can move to another event loop whenever it has nothing unanswered. In a forked child, one
    with a random identity takes a new one.
    """

    def __init__(
        self,
        namespace: Namespace,
        stream: StreamRef,
        id: str | None,
        attempt: int,
        sequence: int,
        stream_id: int | None = None,
    ) -> None:
        """With no `id`, it takes a random one."""
        self.name, self.namespace = stream, namespace.name
        self.attempt = attempt
        self._namespace, self._given_id = namespace, id
        self._route: Route | None = None
        self._begin(sequence, stream_id)

    def _begin(self, sequence: int, stream_id: int | None) -> None:
        self.id = secrets.token_urlsafe(16) if self._given_id is None else self._given_id
        self._ledger = Ledger(str(self.name), self.id, self.attempt, sequence, stream_id)
        self._close: PendingAck | None = None
        self._posted_bytes = 0
        self._pipeline: Pipeline | None = None
        self._entering = threading.Lock()
        """Keeps another thread from moving the producer to its own loop while a batch enters."""
        self._fork = threads.forks

    def append(
        self, *entries: object, expected_offset: int | None = None, digest: bytes | None = None
    ) -> PendingAck:
        """Queues one batch of values, `StreamLink`s, `Join`s, `JobSpec`s and, last, an `Outcome`.

        Await the result to know that the batch is on disk. With `expected_offset`, the batch is
        refused with `MovedError` unless that is the stream's next offset. With `digest`, the server
        compares a resend by the digest and not by its content, for a producer whose bytes differ
        each time.

        This call never waits, so a loop that does not await the answers should use `send`. An entry
        that cannot be encoded raises `ValueError` here, and nothing is queued.
        """
        return self._queue(self._encode(entries, expected_offset, digest))

    async def send(
        self, *entries: object, expected_offset: int | None = None, digest: bytes | None = None
    ) -> PendingAck:
        """Queues a batch as `append` does, but first waits if too much is queued already.

        It returns before the batch is on disk, so it suits a loop over a model's tokens. It raises
        if an earlier batch was refused.
        """
        if wait := self._wait_for_room():
            await wait
        self._ledger.check_running()
        return self._queue(self._encode(entries, expected_offset, digest))

    def _wait_for_room(self) -> Awaitable[None] | None:
        if self._pipeline is None or self._pipeline.home.backlog.bytes > _ROOM_BYTES:
            return self._namespace.connection.home().backlog.at_most(_ROOM_BYTES)
        is_turn_over = self._ledger.sequence % _SENDS_PER_TURN == _SENDS_PER_TURN - 1
        return asyncio.sleep(0) if is_turn_over else None

    async def _send(self, batch: _Encoded) -> PendingAck:
        """As `send`, for a batch that another thread has encoded."""
        self._posted_bytes = 0
        if wait := self._wait_for_room():
            await wait
        self._ledger.check_running()
        return self._queue(batch)

    def _post(self, batch: _Encoded, loop: asyncio.AbstractEventLoop) -> PendingAck | None:
        """Sends from another thread than the loop's, unless `_send` might wait or raise."""
        home = self._ledger.home
        self._posted_bytes += len(batch[1]) + BATCH_OVERHEAD_BYTES
        if (
            home is None
            or home.loop is not loop
            or home.backlog.bytes > _ROOM_BYTES
            or self._posted_bytes > _POSTED_BYTES
            or self._ledger.unseen
            # A forked child that goes on under the same name must know the next sequence.
            or (self._given_id is not None and self._route is None)
        ):
            return None
        ack = PostedAck()

        def queue() -> None:
            ack.batch = self._queue(batch)

        return ack if post(loop, queue) else None

    def _encode(
        self,
        entries: tuple[object, ...],
        expected_offset: int | None = None,
        digest: bytes | None = None,
        save: SaveConsumer | None = None,
    ) -> _Encoded:
        extras = None
        if expected_offset is not None or digest is not None or save is not None:
            producer = BatchIdentity(digest=digest)
            extras = Append(expected_offset=expected_offset, producer=producer, save=save)
        return entries, encode_entries(entries, self.namespace), extras

    def _queue(self, encoded_batch: _Encoded) -> PendingAck:
        entries, encoded, extras = encoded_batch
        if self._route is None:
            batch = self._enter(encoded, extras)
        else:
            batch = self._route.append(entries, encoded, extras)
        if entries and isinstance(entries[-1], Outcome):
            self._close = batch
        return batch

    def _enter(self, encoded: bytes, extras: Append | None, step: str = "") -> PendingAck:
        if self._fork != threads.forks:
            self._leave_parent()
        with self._entering:
            pipeline = self._move_here()
            batch = self._ledger.enter(encoded, extras, step)
            if batch.answer is None:
                pipeline.push(batch)
        return batch

    def _leave_parent(self) -> None:
        """The parent sends what was queued. Under its identity, ours would pass for its resends."""
        self._begin(0 if self._given_id is None else self._ledger.sequence, self._ledger.stream_id)

    def _move_here(self) -> Pipeline:
        """The pipeline of the running loop. A producer's batches keep their order only in one."""
        last = self._pipeline
        if last is not None and last.home.loop is asyncio.get_running_loop():
            return last
        pipeline = self._namespace.senders.appends
        if last is not None and not self._ledger.is_idle:
            if last.home.loop is None:
                # Its client has been closed, and is about to refuse them.
                return last
            if not last.home.loop.is_closed():
                raise in_use_elsewhere()
            for batch in last.unanswered():
                if batch.ledger is self._ledger:
                    batch.in_doubt = True
                    batch.forget_waiters()
                    pipeline.push(batch)
        self._pipeline = pipeline
        self._ledger.home, self._ledger.hurry = pipeline.home, pipeline.hurry
        return pipeline

    async def flush(self) -> None:
        """Waits until all queued batches are answered, and raises any refusal not yet raised."""
        run_posted()
        if self._fork != threads.forks:
            self._leave_parent()
        with self._entering:
            self._move_here()
        await self._ledger.flush()

    def link(
        self,
        name: str,
        stream: StreamLike,
        *,
        from_offset: int | None = None,
        patience: float | None = None,
    ) -> PendingAck:
        """Links another stream into this stream's view, under `name`. See `StreamLink`."""
        return self.append(StreamLink(name, stream, from_offset, patience))

    def child(self, name: str) -> "StreamProducer":
        """Opens a new stream that shows in the job's view under `name`, and returns its producer.

        Only `job.output` has this call. If the step or the attempt that opened the stream ends
        before you close it, the server closes it as cancelled.
        """
        if self._route is None:
            raise InvalidError("only a job's output can open a child stream: use `link` here")
        return self._route.child(name)

    def join(self, name: str, *, until: int | None = None) -> PendingAck:
        """Makes followers finish the link `name` before they go on here. See `Join`."""
        return self.append(Join(name, until))

    async def join_at_end(self, name: str, child: StreamLike) -> int:
        """Joins the link `name` at the present end of `child`, which stays open for more.

        Returns that offset. To show the child's next turn, link it again from there.
        """
        # The child may exist only through a link that is still on its way.
        await self.flush()
        until = (await fetch_stream_info(self._namespace, to_ref(child))).next
        await self.join(name, until=until)
        return until

    def enqueue(
        self, queue: str, payload: object, *, link: str | None = None, **options: Unpack[JobOptions]
    ) -> PendingAck:
        """Enqueues a job from this stream. The job's id is in the `jobs` of the `Ack`.

        With a `link` name, the job's output shows in this stream's view.
        """
        return self.append(JobSpec(queue, payload, link=link, **options))

    def close(self) -> PendingAck:
        """Closes the stream as completed, with no result."""
        return self.append(Completed())

    def complete(self, result: object) -> PendingAck:
        """Closes the stream as completed, with a result."""
        return self.append(Completed(result))

    def fail(self, error: object) -> PendingAck:
        """Closes the stream as failed, with a value or an exception."""
        return self.append(Failed(error))

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        if error is not None:
            # The engine closes a job's child stream. Only while that is open can it supersede what
            # the block wrote, as it must if the block is to run again.
            if self._route is None:
                await self._close_after(error)
            return
        try:
            await self.flush()
        except AnabranchError as refusal:
            await self._close_after(refusal)
            raise
        if self._close is None or not isinstance(self._close.answer, Ack):
            await self.close()

    async def _close_after(self, error: BaseException) -> None:
        """Tries to close the stream, and raises nothing: it is `error` that the caller needs."""
        interrupted = not isinstance(error, Exception)
        hurried = interrupted or (isinstance(error, AnabranchError) and error.retryable)
        with suppress(AnabranchError, TimeoutError):
            async with asyncio.timeout(_HURRIED_CLOSE_SECONDS if hurried else None):
                with suppress(AnabranchError):
                    await self.flush()
                await self.append(Cancelled() if interrupted else Failed(error))

    def __repr__(self) -> str:
        return f"StreamProducer({str(self.name)!r})"
