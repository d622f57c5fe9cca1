"""Routes a job's output: it is sent as that of the step which writes it, or muted in a replay."""

import asyncio
from collections.abc import Callable, Generator
from typing import Any
from zlib import crc32

from ...entries import JobSpec, StreamLink
from ...errors import AnabranchError, InvalidError
from ...inbox import run_posted
from ...producer.ledger import Ack, PendingAck
from ...producer.stream_producer import StreamProducer
from ...records import job_event
from ...stream_ref import check_name
from ...v1.appends_pb2 import Append
from ...values import Data
from .journal import Journal
from .scope import Scope


class Output:
    """The route of the job's own stream."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal

    def append(
        self, entries: tuple[object, ...], encoded: bytes, extras: Append | None
    ) -> PendingAck:
        journal = self._journal
        scope = journal.current_scope()

        def send() -> PendingAck:
            return journal.producer._enter(encoded, extras, scope.key)

        return _write(journal, scope, entries, send, encoded)

    def child(self, name: str) -> StreamProducer:
        check_name("the name of a child stream", name)
        journal = self._journal
        scope = journal.current_scope()
        journal.child_count += 1
        producer = journal.producer_of(f"{journal.attempt}.{journal.child_count}")
        journal.note_child(scope, producer)
        producer._route = child = _Child(journal, scope, name, producer)
        _write(journal, scope, (), child.link, b"", child.seed)
        return producer


class _Child:
    """The route of a child stream.

    Its link is output of the scope that opened it, and so is a batch that no step writes, such as
    one from a thread with no context.
    """

    def __init__(self, journal: Journal, scope: Scope, name: str, producer: StreamProducer) -> None:
        self._journal, self._scope, self._name, self._producer = journal, scope, name, producer
        self._is_linked = False
        self.seed = crc32(name.encode())
        """Its checksums start from the link's name, since the stream's own differs in each run."""

    def link(self) -> PendingAck:
        self._is_linked = True
        # The engine closes the stream whatever happens, so followers need never give up on it.
        link = StreamLink(self._name, self._producer.name, patience=0)
        return self._journal.queue(self._scope.key, link)

    def append(
        self, entries: tuple[object, ...], encoded: bytes, extras: Append | None
    ) -> PendingAck:
        journal = self._journal
        writer = journal.current_scope()
        if writer is journal.outside:
            writer = self._scope

        def send() -> PendingAck:
            # A replay muted the link, and the earlier run's stream is closed. This one takes over.
            if not self._is_linked:
                self.link()
            if writer is not self._scope:
                journal.note_child(writer, self._producer)
            return self._producer._enter(encoded, extras, writer.key)

        return _write(journal, writer, entries, send, encoded, self.seed)

    def child(self, name: str) -> StreamProducer:
        raise InvalidError("a child stream cannot have children: call job.output.child instead")


def _write(
    journal: Journal,
    scope: Scope,
    entries: tuple[object, ...],
    send: Callable[[], PendingAck],
    content: bytes,
    seed: int = 0,
) -> PendingAck:
    """Counts a batch, and has it sent unless it is muted.

    Either way its answer takes a turn, since the handler may go on to a call from there.
    """
    run_posted()
    if journal.phase == "suspended":
        return _InTurn(journal, 0, _unsent(journal, []))
    journal.is_quiet = False
    is_event, jobs = False, 0
    for entry in entries:
        if isinstance(entry, JobSpec):
            jobs += 1
        elif isinstance(entry, Data) and len(entries) == 1:
            is_event = job_event(entry) is not None
    is_repeated = not journal.may_be_thread_of_step()
    if muted := scope.count(is_event, jobs, content, seed, is_repeated):
        return _InTurn(journal, muted.order, _unsent(journal, muted.jobs))
    journal.has_unsealed_output = True
    batch = send()
    if jobs:
        scope.enqueuing.append(batch)
    # Until a scope has made a call, there is no result that this answer could overtake.
    return _InTurn(journal, journal.replay.next_order(), batch) if scope.calls else batch


def _unsent(journal: Journal, jobs: list[str]) -> Ack:
    return Ack(0, 0, duplicate=True, jobs=jobs, stream_id=int(journal.job, 16))


class _InTurn(PendingAck):
    """The answer to a batch, sent or muted, which is held back until its turn."""

    __slots__ = ("_batch", "_journal", "_order")

    def __init__(self, journal: Journal, order: int, batch: PendingAck | Ack) -> None:
        self._journal, self._order, self._batch = journal, order, batch

    @property
    def answer(self) -> Ack | AnabranchError | None:  # type: ignore[override]
        return self._batch if isinstance(self._batch, Ack) else self._batch.answer

    async def result(self) -> Ack:
        with self._journal:
            ack = self._batch if isinstance(self._batch, Ack) else await self._batch
            if self._journal.phase == "suspended":
                # A loop of writes must not hold the event loop.
                await asyncio.sleep(0)
            await self._journal.turns.take(self._order)
        return ack

    def __await__(self) -> Generator[Any, None, Ack]:
        return self.result().__await__()
