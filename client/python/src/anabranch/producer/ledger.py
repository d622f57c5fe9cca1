"""One producer's books: its next sequence, what is unanswered, and what has stopped it."""

import asyncio
import copy
import itertools
from collections.abc import Callable, Generator
from dataclasses import dataclass
from typing import Any

from .. import errors
from ..errors import AnabranchError
from ..log import log
from ..transport.failures import overall
from ..transport.home import Home
from ..v1 import appends_pb2 as pb

_MAX_UNANSWERED_BYTES = 256 << 20
BATCH_OVERHEAD_BYTES = 512
"""What a queued batch costs in memory, beyond its content."""
_LASTING = (errors.ClosedError, errors.DeletedError, errors.FencedError, errors.LeaseLostError)
"""These hold for every later batch as well, and the caller needs to know which it is."""

_lanes = itertools.count(1)


@dataclass(slots=True)
class Ack:
    """The batch is on disk, at the offsets from `first` up to but not including `next`."""

    first: int
    next: int
    duplicate: bool
    """Whether the batch had been stored before, so that nothing was written now."""
    jobs: list[str]
    """One id for each job of the batch, in order."""
    stream_id: int


class Ledger:
    def __init__(
        self, stream: str, producer: str, attempt: int, sequence: int, stream_id: int | None
    ) -> None:
        self.unseen: AnabranchError | None = None
        """A refusal that the caller has not seen. Nothing is queued until then."""
        self.dropped_by: AnabranchError | None = None
        """The latest refusal that has also stopped batches that were queued behind it."""
        self.stream_id = stream_id
        self.sequence = sequence
        self.lane = next(_lanes)
        """Changes at each refusal. Batches of an earlier lane are never sent again."""
        # The message checks the types and the range, which a frame would do for many at once.
        pb.BatchIdentity(id=producer, attempt=attempt)
        self.stream, self.attempt = stream, attempt
        self.names = (stream + producer).encode()
        self.stream_length = len(stream.encode())
        self._last_refusal: AnabranchError | None = None
        self._newest: PendingAck | None = None
        self._unanswered_bytes = 0
        self.home: Home | None = None
        """Where its batches are answered."""
        self.hurry: Callable[[], None] | None = None
        """Tells the pipeline there that a batch is waited for."""

    @property
    def is_idle(self) -> bool:
        return self._newest is None

    def __del__(self) -> None:
        if self.unseen:
            log.warning("no one awaited a refused batch of %s: %s", self.stream, self.unseen)

    @property
    def has_given_up(self) -> bool:
        """Whether the latest refusal was an outage that outlasted the retry time."""
        return self._last_refusal is not None and self._last_refusal.retryable

    def check_running(self) -> None:
        if self.unseen:
            raise _stopped_by(self.unseen, in_doubt=False)

    def enter(self, entries: bytes, extras: pb.Append | None, step: str) -> "PendingAck":
        """Gives the batch its place in line. It comes back answered if it is not to be sent.

        A job's `step` writes under an id of its own, in the one sequence of its worker.
        """
        if self.sequence >> 64:
            raise ValueError(f"a sequence must be from 0 and fit in 64 bits, not {self.sequence}")
        names = b"%s/%s" % (self.names, step.encode()) if step else self.names
        batch = PendingAck(self, names, entries, extras)
        if self.unseen:
            self.dropped_by = self.unseen
            batch.resolve(_stopped_by(self.unseen, in_doubt=False))
        elif self._unanswered_bytes > _MAX_UNANSWERED_BYTES:
            self.unseen = errors.TooLargeError(
                f"this producer has over {_MAX_UNANSWERED_BYTES >> 20} MiB of unanswered batches; "
                "`send` waits for room instead"
            )
            batch.resolve(self.unseen)
        else:
            self.sequence += 1
            self._unanswered_bytes += batch.size
            self._newest = batch
        return batch

    def acknowledge(self, batch: "PendingAck", ack: Ack) -> None:
        self.stream_id = ack.stream_id
        self._settle(batch, ack)

    def refuse(self, batch: "PendingAck", error: AnabranchError) -> None:
        """For a batch behind a refusal, the error is replaced by one that names that refusal."""
        if batch.is_behind_refusal:
            self._settle(batch, _stopped_by(self._last_refusal or error, batch.in_doubt))
            return
        self.lane = next(_lanes)
        self.sequence = batch.sequence
        self.unseen = self._last_refusal = copy.copy(overall(error, batch.in_doubt))
        if batch is not self._newest:
            self.dropped_by = self.unseen
        self._settle(batch, self.unseen)

    def _settle(self, batch: "PendingAck", answer: Ack | AnabranchError) -> None:
        self._unanswered_bytes -= batch.size
        if self._newest is batch:
            self._newest = None
        batch.resolve(answer)

    async def flush(self) -> None:
        # A producer's batches are answered in order.
        if self._newest:
            await self._newest.answered()
        unseen, self.unseen = self.unseen, None
        if unseen:
            raise unseen


class PendingAck:
    """A queued batch. Await it for its `Ack`. Cancelling that does not take the batch back."""

    __slots__ = (
        "_waiters",
        "answer",
        "entries",
        "extras",
        "in_doubt",
        "lane",
        "ledger",
        "names",
        "sequence",
        "size",
    )

    def __init__(
        self, ledger: Ledger, names: bytes, entries: bytes, extras: pb.Append | None
    ) -> None:
        self.ledger, self.sequence, self.lane = ledger, ledger.sequence, ledger.lane
        self.names = names
        """The stream's name, followed by the producer's id."""
        self.entries = entries
        self.extras = extras
        """The fields that few batches have: an expected offset, a digest or a consumer to save."""
        self.size = len(entries) + len(names) + BATCH_OVERHEAD_BYTES
        if extras is not None:
            self.size += extras.ByteSize()
        self.in_doubt = False
        """It was sent, and that try's fate is unknown."""
        self.answer: Ack | AnabranchError | None = None
        self._waiters: tuple[asyncio.Future[None], ...] = ()

    @property
    def is_behind_refusal(self) -> bool:
        return self.lane != self.ledger.lane

    def resolve(self, answer: Ack | AnabranchError) -> None:
        self.answer = answer
        # Whoever keeps this must not keep the payload.
        del self.entries, self.extras
        for waiter in self._waiters:
            if not waiter.done():
                waiter.set_result(None)

    def answered(self) -> asyncio.Future[None]:
        loop, home = asyncio.get_running_loop(), self.ledger.home
        if home is None or home.is_inherited or home.loop not in (loop, None):
            raise in_use_elsewhere()
        waiter = loop.create_future()
        self._waiters += (waiter,)
        if self.ledger.hurry and home.loop is loop:
            self.ledger.hurry()
        return waiter

    def forget_waiters(self) -> None:
        """For when their event loop has closed."""
        self._waiters = ()

    async def result(self) -> Ack:
        """Waits for the batch's `Ack`. This is how code that is not async awaits it."""
        return await self

    def __await__(self) -> Generator[Any, None, Ack]:
        while self.answer is None:
            yield from self.answered()
        if isinstance(self.answer, Ack):
            return self.answer
        if self.ledger.unseen is self.answer:
            self.ledger.unseen = None
        raise self.answer


class PostedAck(PendingAck):
    """Stands for a batch that another thread has sent, and that enters before it can be awaited."""

    __slots__ = ("batch",)

    def __init__(self) -> None:
        self.batch: PendingAck | None = None

    @property
    def answer(self) -> Ack | AnabranchError | None:  # type: ignore[override]
        return self.batch.answer if self.batch else None

    def __await__(self) -> Generator[Any, None, Ack]:
        if self.batch is None:
            raise in_use_elsewhere()
        return self.batch.__await__()


def in_use_elsewhere() -> AnabranchError:
    return errors.InvalidError(
        "this producer has unanswered batches on another event loop or in another process: flush "
        "it there first, give each its own producer, or share one of a SyncClient between threads"
    )


def _stopped_by(cause: AnabranchError, in_doubt: bool) -> AnabranchError:
    if isinstance(cause, _LASTING):
        return copy.copy(cause)
    doubtful = in_doubt and cause.may_have_written
    kind = errors.IndeterminateError if doubtful else errors.StoppedError
    return kind(f"an earlier batch of this producer failed: {cause}")
