"""The task that carries the batches of all of a namespace's producers over one append session.

It sends whatever is waiting as one message, with no timer, so a lone batch leaves at once and a
busy client sends few, large messages.
"""

import asyncio
import itertools
from collections import deque
from collections.abc import Sequence

from ..errors import (
    AnabranchError,
    IndeterminateError,
    StoppedError,
    TooLargeError,
    UnauthenticatedError,
    UnusableError,
)
from ..transport.call import Call
from ..transport.connection import Connection
from ..transport.home import Home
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
    def __init__(self, connection: Connection, namespace: str, home: Home) -> None:
        self.home = home
        self._connection, self._namespace = connection, namespace
        self._waiting: deque[PendingAck] = deque()
        self._sent: deque[deque[PendingAck]] = deque()
        """The messages of the present session that have no answer yet, oldest first."""
        self._changed = asyncio.Event()
        self._backoff = Backoff(connection)
        self._running = False
        self._used = False
        self._message_bytes = _MESSAGE_BYTES
        """A larger batch travels alone. Each lost session shrinks it, and answers restore it."""

    def unanswered(self) -> list[PendingAck]:
        return [*itertools.chain(*self._sent), *self._waiting]

    def push(self, batch: PendingAck) -> None:
        if not self._waiting:
            self._used = True
            self._changed.set()
        self._waiting.append(batch)
        self.home.backlog.bytes += batch.size
        if not self._running:
            self._start()

    def _start(self) -> None:
        self._running = True
        self.home.spawn(self._run()).add_done_callback(self._ended)

    def _ended(self, task: asyncio.Task[None]) -> None:
        self._running = False
        self._take_back()
        if not task.cancelled() and (cause := task.exception()):
            self._refuse_waiting(UnusableError(f"the task that sends batches ended: {cause!r}"))
        elif self._waiting:
            # `asyncio.run` cancels every task as it ends, and what is queued must still be stored.
            self._start()

    async def _run(self) -> None:
        self._backoff.reset()
        while self._waiting:
            try:
                if self._waiting[0].size > self._message_bytes:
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
        session = line.session("AppendFrames")
        tasks: list[asyncio.Task[None]] = []
        try:
            with line.explained():
                # A session that is refused before it has carried a batch leaves none in doubt.
                session.send(write_frame(self._namespace, []))
                await _read(session)
                parts = (self._receive(session), self._submit(session), self._until_idle())
                tasks += map(asyncio.create_task, parts)
                await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
                next(task for task in tasks if task.done()).result()
        except AnabranchError as error:
            # A proxy that limits a body's size counts the whole session as one, and cuts it off.
            # Smaller messages get through, and only a batch that is sent alone is to blame.
            if self._sent:
                self._message_bytes = max(self._message_bytes // 4, 1)
            if isinstance(error, TooLargeError):
                raise IndeterminateError(str(error)) from None
            raise
        finally:
            session.cancel()
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    async def _submit(self, session: Call) -> None:
        """Returns when it is the turn of a large batch."""
        while True:
            while not self._may_send():
                self._changed.clear()
                await self._changed.wait()
            if self._waiting[0].size > self._message_bytes:
                return
            if batches := self._next_message():
                session.send(write_frame(self._namespace, batches))

    async def _until_idle(self) -> None:
        while self._used or self._sent or self._waiting:
            self._used = False
            await asyncio.sleep(_IDLE_SECONDS)

    def _may_send(self) -> bool:
        if not self._waiting:
            return False
        large = self._waiting[0].size > self._message_bytes
        return len(self._sent) < (1 if large else _MESSAGES_IN_FLIGHT)

    async def _receive(self, session: Call) -> None:
        while True:
            self._settle(read_frame(await _read(session)))
            if self._waiting:
                self._changed.set()

    def _next_message(self) -> list[PendingAck]:
        message: deque[PendingAck] = deque()
        size, waiting = 0, self._waiting
        while waiting and (not size or size + waiting[0].size <= self._message_bytes):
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
        message, stored_bytes = self._sent[0], 0
        try:
            for answer in answers:
                if isinstance(answer, Ack):
                    batch = message.popleft()
                    batch.ledger.acknowledge(batch, answer)
                    stored_bytes += batch.size
                elif answer.retryable or isinstance(answer, UnauthenticatedError):
                    raise answer
                else:
                    self._refuse(message.popleft(), answer)
        finally:
            self.home.backlog.remove(stored_bytes)
        self._sent.popleft()
        self._message_bytes = min(self._message_bytes * 5 // 4 + 64, _MESSAGE_BYTES)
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
        self.home.backlog.remove(batch.size)


async def _read(session: Call) -> pb.AckFrame:
    reply = await session.read(pb.AckFrame)
    if reply is None:
        raise IndeterminateError("the server ended the append session")
    return reply
