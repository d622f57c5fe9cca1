"""Turns many small calls on a queue into few large ones.

One call is out at a time, and the next takes all that came meanwhile. So a lone call leaves at
once, and those for one queue keep their order.
"""

import asyncio
import copy
import secrets
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Generic, TypeVar

from google.protobuf.message import Message

from ..errors import (
    AnabranchError,
    DeniedError,
    IndeterminateError,
    UnauthenticatedError,
    UnavailableError,
    UnusableError,
)
from ..transport.caller import Caller
from ..transport.failures import read_error
from ..transport.home import Home
from ..v1 import jobs_pb2 as pb

Element = TypeVar("Element", bound=Message)
Reply = TypeVar("Reply")

_CALL_ELEMENTS = 1024
_CALL_BYTES = 1 << 20
"""An element that is larger travels alone."""
_BLAMELESS = (DeniedError, UnauthenticatedError, UnusableError)
"""No one element is the cause of these."""


def in_calls(elements: Iterable[Element], most: int = _CALL_ELEMENTS) -> Iterator[list[Element]]:
    """Cuts elements into runs that each fit in one call."""
    run: list[Element] = []
    size = 0
    for element in elements:
        own_size = element.ByteSize()
        if run and (size + own_size > _CALL_BYTES or len(run) == most):
            yield run
            run, size = [], 0
        run.append(element)
        size += own_size
    if run:
        yield run


class _Line(Generic[Element, Reply]):
    """What waits for a call on one queue."""

    def __init__(self) -> None:
        self.elements: deque[Element] = deque()
        self.callbacks: deque[Callable[[Reply | AnabranchError], None]] = deque()
        self.senders = 0


class Coalescer(ABC, Generic[Element, Reply]):
    call_elements = _CALL_ELEMENTS
    calls_at_once: float = 1
    """A further call is started only for what the earlier ones have no room for."""

    def __init__(self, caller: Caller, home: Home) -> None:
        self._caller, self._home = caller, home
        self._lines: dict[str, _Line[Element, Reply]] = {}

    @abstractmethod
    async def send(self, queue: str, elements: list[Element]) -> Sequence[Reply | AnabranchError]:
        """One answer for each element, in order."""

    async def call(self, queue: str, element: Element) -> Reply:
        future: asyncio.Future[Reply | AnabranchError] = asyncio.Future()

        def answered(answer: Reply | AnabranchError) -> None:
            if not future.done():
                future.set_result(answer)

        self.submit(queue, element, answered)
        answer = await future
        if isinstance(answer, AnabranchError):
            raise answer
        return answer

    def submit(
        self, queue: str, element: Element, answered: Callable[[Reply | AnabranchError], None]
    ) -> None:
        line = self._lines.get(queue) or self._lines.setdefault(queue, _Line())
        line.elements.append(element)
        line.callbacks.append(answered)
        if line.senders < self.calls_at_once and len(line.elements) % self.call_elements == 1:
            self._start_sender(queue, line)

    def _start_sender(self, queue: str, line: _Line[Element, Reply]) -> None:
        def ended(task: asyncio.Task[None]) -> None:
            line.senders -= 1
            # `asyncio.run` cancels every task as it ends.
            while task.cancelled() and line.elements:
                line.elements.popleft()
                line.callbacks.popleft()(UnavailableError("the call was cancelled"))
            if line.elements:
                self._start_sender(queue, line)
            elif not line.senders:
                del self._lines[queue]

        line.senders += 1
        self._home.spawn(self._send_all(queue, line)).add_done_callback(ended)

    async def _send_all(self, queue: str, line: _Line[Element, Reply]) -> None:
        while line.elements:
            elements = next(in_calls(line.elements, self.call_elements))
            for _ in elements:
                line.elements.popleft()
            callbacks = deque([line.callbacks.popleft() for _ in elements])
            answers: Sequence[Reply | AnabranchError] = ()
            try:
                answers = await self._send_in_parts(queue, elements)
            finally:
                if len(answers) != len(callbacks):
                    answers = [IndeterminateError("the call was cut off") for _ in callbacks]
                # Each caller is freed as it is answered, which spares runs of the collector.
                for answer in answers:
                    callbacks.popleft()(answer)

    async def _send_in_parts(
        self, queue: str, elements: list[Element]
    ) -> Sequence[Reply | AnabranchError]:
        """A call that is refused whole is halved until the refusal falls on its cause."""
        try:
            return await self.send(queue, elements)
        except AnabranchError as error:
            if error.retryable or isinstance(error, _BLAMELESS) or len(elements) == 1:
                return [copy.copy(error) for _ in elements]
        half = len(elements) // 2
        front = await self._send_in_parts(queue, elements[:half])
        return [*front, *await self._send_in_parts(queue, elements[half:])]


class Enqueues(Coalescer[pb.PlainJob, tuple[str, bool]]):
    """Gives each job's id, and whether a job with its unique key existed."""

    async def send(
        self, queue: str, elements: list[pb.PlainJob], key: str | None = None
    ) -> list[tuple[str, bool]]:
        key = secrets.token_urlsafe(16) if key is None else key
        request = pb.EnqueueRequest(queue=queue, jobs=elements, idempotency_key=key)
        reply = await self._caller.write("Enqueue", request, pb.Enqueued)
        existed = set(reply.existed)
        return [(id, index in existed) for index, id in enumerate(reply.jobs)]


class Renewals(Coalescer[pb.Lease, None]):
    async def send(self, queue: str, elements: list[pb.Lease]) -> list[AnabranchError | None]:
        request = pb.RenewRequest(queue=queue, leases=elements)
        return refusals(await self._caller.write("Renew", request, pb.Answers))


FinishAnswer = pb.ClaimedJob | AnabranchError | None
"""A verdict that is accepted may bring its worker's next job."""


class Finishes(Coalescer[pb.FinishedAttempt, pb.ClaimedJob | None]):
    async def send(self, queue: str, elements: list[pb.FinishedAttempt]) -> Sequence[FinishAnswer]:
        request = pb.FinishRequest(queue=queue, attempts=elements)
        return refusals(await self._caller.write("Finish", request, pb.Answers))


def refusals(reply: pb.Answers | pb.FinishedAndClaimed) -> list[AnabranchError | None]:
    return [read_error(each.error) if each.HasField("error") else None for each in reply.answers]
