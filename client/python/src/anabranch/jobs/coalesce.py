"""Turns many small calls on a queue into few large ones.

One call is out at a time, and the next takes all that came meanwhile. So a lone call leaves at
once, and those for one queue keep their order.
"""

import asyncio
import copy
import secrets
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from typing import Generic, TypeVar

from google.protobuf.message import Message

from ..errors import AnabranchError, DeniedError, UnauthenticatedError, UnusableError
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


def in_calls(elements: Iterable[Element]) -> Iterator[list[Element]]:
    """Cuts elements into runs that each fit in one call."""
    run: list[Element] = []
    size = 0
    for element in elements:
        own_size = element.ByteSize()
        if run and (size + own_size > _CALL_BYTES or len(run) == _CALL_ELEMENTS):
            yield run
            run, size = [], 0
        run.append(element)
        size += own_size
    if run:
        yield run


class Coalescer(ABC, Generic[Element, Reply]):
    def __init__(self, caller: Caller, home: Home) -> None:
        self._caller, self._home = caller, home
        self._waiting: dict[str, deque[tuple[Element, asyncio.Future[Reply | AnabranchError]]]] = {}

    @abstractmethod
    async def send(self, queue: str, elements: list[Element]) -> Sequence[Reply | AnabranchError]:
        """One answer for each element, in order."""

    async def call(self, queue: str, element: Element) -> Reply:
        if queue not in self._waiting:
            self._waiting[queue] = deque()
            self._home.spawn(self._serve(queue))
        future: asyncio.Future[Reply | AnabranchError] = asyncio.Future()
        self._waiting[queue].append((element, future))
        answer = await future
        if isinstance(answer, AnabranchError):
            raise copy.copy(answer)
        return answer

    async def _serve(self, queue: str) -> None:
        waiting = self._waiting[queue]
        try:
            while waiting:
                answers = await self._send_in_parts(queue, self._next_call(queue))
                for answer in answers:
                    future = waiting.popleft()[1]
                    if not future.done():
                        future.set_result(answer)
        finally:
            for _, future in self._waiting.pop(queue):
                future.cancel()

    def _next_call(self, queue: str) -> list[Element]:
        return next(in_calls(element for element, _ in self._waiting[queue]))

    async def _send_in_parts(
        self, queue: str, elements: list[Element]
    ) -> Sequence[Reply | AnabranchError]:
        """A call that is refused whole is halved until the refusal falls on its cause."""
        try:
            return await self.send(queue, elements)
        except AnabranchError as error:
            if error.retryable or isinstance(error, _BLAMELESS) or len(elements) == 1:
                return [error] * len(elements)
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
        return _refusals(await self._caller.write("Renew", request, pb.Answers))


class Finishes(Coalescer[pb.FinishedAttempt, None]):
    async def send(
        self, queue: str, elements: list[pb.FinishedAttempt]
    ) -> list[AnabranchError | None]:
        request = pb.FinishRequest(queue=queue, attempts=elements)
        return _refusals(await self._caller.write("Finish", request, pb.Answers))


def _refusals(reply: pb.Answers) -> list[AnabranchError | None]:
    return [read_error(each.error) if each.HasField("error") else None for each in reply.answers]
