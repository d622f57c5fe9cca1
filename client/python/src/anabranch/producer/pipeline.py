"""The task that carries the batches of all of a namespace's producers over one append session.

It sends whatever is waiting as one message, with no timer, so a lone batch leaves at once and a
busy client sends few, large messages.
"""

import asyncio
from collections import deque
from collections.abc import Sequence
from contextlib import suppress

import grpc
from google.protobuf.message import Message

from ..errors import (
    AnabranchError,
    IndeterminateError,
    StoppedError,
    TooLargeError,
    UnauthenticatedError,
    UnusableError,
)
from ..transport.connection import Connection
from ..transport.retry import Backoff
from ..v1 import appends_pb2 as pb
from .frames import Answer, misfit, read_answer, read_frame, write_append, write_frame
from .ledger import Ack, PendingAck

_MESSAGE_BYTES = 1 << 20
_MESSAGES_IN_FLIGHT = 4
"""Enough to keep the next commit fed while one is being synced and another answered."""
_IDLE_SECONDS = 60
"""A session ends after this long unused, so that a forgotten namespace costs nothing."""


class Pipeline:
    def __init__(self, connection: Connection, namespace: str) -> None:
        self._connection, self._namespace = connection, namespace
        self._waiting: deque[PendingAck] = deque()
        self._sent: deque[deque[PendingAck]] = deque()
        """The messages of the present session that have no answer yet, oldest first."""
        self._changed = asyncio.Event()
        self._backoff = Backoff(connection)
        self._running = False
        self._used = False

    def push(self, batch: PendingAck) -> None:
        self._waiting.append(batch)
        self._connection.backlog.bytes += batch.size
        self._used = True
        self._changed.set()
        if not self._running:
            self._start()

    def _start(self) -> None:
        self._running = True
        self._connection.spawn(self._run()).add_done_callback(self._ended)

    def _ended(self, task: asyncio.Task[None]) -> None:
        self._running = False
        if task.cancelled() or task.exception():
            cause = "it was cancelled" if task.cancelled() else repr(task.exception())
            self._take_back()
            self._refuse_waiting(UnusableError(f"the task that sends batches ended: {cause}"))
        elif self._waiting:
            self._start()

    async def _run(self) -> None:
        self._backoff.reset()
        while self._waiting:
            try:
                if self._waiting[0].size > _MESSAGE_BYTES:
                    await self._send_alone()
                else:
                    await self._converse()
                    # A batch may have left just as the session was found idle.
                    self._take_back()
            except AnabranchError as error:
                await self._recover(error)

    async def _recover(self, error: AnabranchError) -> None:
        self._take_back()
        try:
            if self._waiting:
                await self._backoff.pause(error)
        except AnabranchError as final:
            self._refuse_waiting(final)

    async def _send_alone(self) -> None:
        """Sends a large batch by itself, so that a refusal for its size hits no other."""
        line = await self._connection.line()
        if not (batches := self._next_message()):
            return
        request = pb.AppendRequest(namespace=self._namespace)
        write_append(request.append, batches[0])
        try:
            answer = await line.call("Append", request, pb.AppendAnswer)
        except TooLargeError as error:
            self._refuse(self._sent.pop().pop(), error)
        except AnabranchError as error:
            self._take_back(in_doubt=error.may_have_written)
            raise
        else:
            with line.explained():
                self._settle([read_answer(answer)])

    async def _converse(self) -> None:
        """Runs one session, until it fails or has nothing more to carry."""
        line = await self._connection.line()
        session = line.session("AppendFrames", pb.AckFrame)
        tasks: list[asyncio.Task[None]] = []
        try:
            with line.explained():
                # A session that is refused before it has carried a batch leaves none in doubt.
                await self._write(session, [])
                await _read(session)
                parts = (self._receive(session), self._submit(session), self._until_idle())
                tasks += map(asyncio.create_task, parts)
                await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
                next(task for task in tasks if task.done()).result()
        finally:
            session.cancel()
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    async def _submit(self, session: "_Session") -> None:
        """Returns when it is the turn of a large batch."""
        while True:
            while not self._may_send():
                self._changed.clear()
                await self._changed.wait()
            if self._waiting[0].size > _MESSAGE_BYTES:
                return
            if batches := self._next_message():
                await self._write(session, batches)

    async def _until_idle(self) -> None:
        while self._used or self._sent or self._waiting:
            self._used = False
            await asyncio.sleep(_IDLE_SECONDS)

    def _may_send(self) -> bool:
        if not self._waiting:
            return False
        large = self._waiting[0].size > _MESSAGE_BYTES
        return len(self._sent) < (1 if large else _MESSAGES_IN_FLIGHT)

    async def _write(self, session: "_Session", batches: list[PendingAck]) -> None:
        # If the call has failed, it is reading that tells why.
        with suppress(grpc.aio.AioRpcError, asyncio.InvalidStateError):
            await session.write(write_frame(self._namespace, batches))

    async def _receive(self, session: "_Session") -> None:
        while True:
            self._settle(read_frame(await _read(session)))
            if self._waiting:
                self._changed.set()

    def _next_message(self) -> list[PendingAck]:
        message: deque[PendingAck] = deque()
        size, waiting = 0, self._waiting
        while waiting and (not size or size + waiting[0].size <= _MESSAGE_BYTES):
            batch = waiting.popleft()
            size += batch.size
            if batch.is_behind_refusal:
                self._refuse(batch, StoppedError("not sent"))
                continue
            message.append(batch)
        if message:
            self._sent.append(message)
        return list(message)

    def _settle(self, answers: Sequence[Answer]) -> None:
        """Answers the oldest message's batches.

        A passing failure has stopped its lane in this session, so it ends the session, and the
        rest of the message is sent again in the next.
        """
        if not self._sent or len(self._sent[0]) != len(answers):
            raise misfit()
        message, backlog = self._sent[0], self._connection.backlog
        for answer in answers:
            if isinstance(answer, Ack):
                batch = message.popleft()
                batch.ledger.acknowledge(batch, answer)
                backlog.remove(batch.size)
                continue
            if answer.retryable or isinstance(answer, UnauthenticatedError):
                raise answer
            self._refuse(message.popleft(), answer)
        self._sent.popleft()
        self._backoff.reset()

    def _take_back(self, in_doubt: bool = True) -> None:
        """Puts all that was left unanswered back in front of what is waiting, in order."""
        while self._sent:
            for batch in reversed(self._sent.pop()):
                batch.in_doubt |= in_doubt
                self._waiting.appendleft(batch)

    def _refuse_waiting(self, error: AnabranchError) -> None:
        while self._waiting:
            self._refuse(self._waiting.popleft(), error)

    def _refuse(self, batch: PendingAck, error: AnabranchError) -> None:
        batch.ledger.refuse(batch, error)
        self._connection.backlog.remove(batch.size)


_Session = grpc.aio.StreamStreamCall[Message, pb.AckFrame]


async def _read(session: _Session) -> pb.AckFrame:
    reply = await session.read()
    if not isinstance(reply, pb.AckFrame):
        raise IndeterminateError("the server ended the append session")
    return reply
