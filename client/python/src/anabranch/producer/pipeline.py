"""The task that carries the batches of all of a namespace's producers over one append session.

It sends whatever is waiting as one message, with no timer, so a lone batch leaves at once and a
busy client sends few, large messages. The task only opens sessions and recovers from their
failures. Batches and answers pass through callbacks, which cost fewer rounds of the event loop.
"""

import asyncio
import itertools
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

from ..ambient import outside_handlers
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
_HEAD_START_BATCHES = 32
"""An idle server is sent this many at once, and stores them while the rest of the round runs."""
_IDLE_SECONDS = 60
"""A session ends after this long unused, so that a forgotten namespace costs nothing."""


class _Session(NamedTuple):
    call: Call
    over: asyncio.Future[Exception | None]
    """It is given the session's failure, or nothing when it is the turn of a large batch."""


class Pipeline:
    def __init__(self, connection: Connection, namespace: str, home: Home) -> None:
        self.home = home
        self._connection, self._namespace = connection, namespace
        self._waiting: deque[PendingAck] = deque()
        self._sent: deque[deque[PendingAck]] = deque()
        """The messages of the present session that have no answer yet, oldest first."""
        self._session: _Session | None = None
        self._will_submit = False
        self._context = outside_handlers()
        self._backoff = Backoff(connection)
        self._running = False
        self._used = False
        self._message_bytes = _MESSAGE_BYTES
        """A larger batch travels alone. Each lost session shrinks it, and answers restore it."""
        self._most_message_bytes = _MESSAGE_BYTES
        """It grows to the largest batch that was stored, so that more like it are pipelined."""

    def unanswered(self) -> list[PendingAck]:
        return [*itertools.chain(*self._sent), *self._waiting]

    def push(self, batch: PendingAck) -> None:
        self._waiting.append(batch)
        self.home.backlog.bytes += batch.size
        if self._session is None:
            if not self._running:
                self._start()
        elif not self._will_submit:
            self._will_submit = True
            self._session.call.loop.call_soon(self._end_round, context=self._context)
        elif not self._sent and len(self._waiting) >= _HEAD_START_BATCHES:
            self._submit()

    def hurry(self) -> None:
        """For a caller that is about to wait. If nothing else is to run, no more will be queued."""
        if self._will_submit and self._session:
            # Asyncio has no public way to tell, and uvloop has none at all.
            ready = getattr(self._session.call.loop, "_ready", ())
            if len(ready) == 1:
                self._submit()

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
        request, size = pb.AppendRequest(namespace=self._namespace), batches[0].size
        write_append(request.append, batches[0])
        try:
            answer = await line.call("Append", request, pb.AppendAnswer)
        except TooLargeError as error:
            self._refuse(self._sent.pop().pop(), error)
        except AnabranchError as error:
            self._take_back(in_doubt=error.may_have_written)
            raise
        else:
            if answer.HasField("ack"):
                self._most_message_bytes = max(self._most_message_bytes, size)
            with line.explained():
                self._settle([read_answer(answer)])

    async def _converse(self) -> None:
        """Runs one session, until it fails or has nothing more to carry."""
        line = await self._connection.line()
        call = line.session("AppendFrames")
        try:
            with line.explained():
                # A session that is refused before it has carried a batch leaves none in doubt.
                call.send(write_frame(self._namespace, []))
                if await call.read(pb.AckFrame) is None:
                    raise _ended_by_the_server()
                await self._carry(call)
        except AnabranchError as error:
            # A proxy that limits a body's size counts the whole session as one, and cuts it off.
            # Smaller messages get through, and only a batch that is sent alone is to blame.
            if self._sent:
                self._message_bytes = max(self._message_bytes // 4, 1)
            if isinstance(error, TooLargeError):
                raise IndeterminateError(str(error)) from None
            raise
        finally:
            self._session = call.on_change = None
            call.cancel()

    async def _carry(self, call: Call) -> None:
        self._session = session = _Session(call, call.loop.create_future())
        call.on_change = self._receive
        self._receive()
        while not session.over.done() and (self._used or self._sent or self._waiting):
            self._used = False
            await asyncio.wait([session.over], timeout=_IDLE_SECONDS)
        if session.over.done() and (failure := session.over.result()):
            raise failure

    def _end_session(self, failure: Exception | None) -> None:
        if session := self._session:
            self._session = None
            session.over.set_result(failure)

    def _end_round(self) -> None:
        self._will_submit = False
        self._submit()

    def _submit(self) -> None:
        try:
            while self._session and self._waiting and len(self._sent) < _MESSAGES_IN_FLIGHT:
                if self._waiting[0].size > self._message_bytes:
                    if not self._sent:
                        self._end_session(None)
                    return
                if batches := self._next_message():
                    self._used = True
                    self._session.call.send(write_frame(self._namespace, batches))
        except Exception as error:
            self._end_session(error)

    def _receive(self) -> None:
        if self._session is None:
            return
        call = self._session.call
        try:
            while (frame := call.poll(pb.AckFrame)) is not None:
                self._settle(read_frame(frame))
            if call.is_ended:
                raise _ended_by_the_server()
        except Exception as error:
            self._end_session(error)
        if self._waiting:
            self._submit()

    def _next_message(self) -> deque[PendingAck]:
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
        return message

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
        self._message_bytes = min(self._message_bytes * 5 // 4 + 64, self._most_message_bytes)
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


def _ended_by_the_server() -> AnabranchError:
    return IndeterminateError("the server ended the append session")
