"""What every handle of one client shares. Nothing here retries."""

import asyncio
from collections.abc import Coroutine, Iterator, Sequence
from contextlib import contextmanager
from time import monotonic
from typing import Any, TypeVar
from weakref import WeakSet

import grpc
from google.protobuf.message import Message

from ..errors import AnabranchError, IndeterminateError, UnauthenticatedError
from .backlog import Backlog
from .failures import closed, explain
from .server import Server
from .tokens import Tokens

Reply = TypeVar("Reply", bound=Message)
Call = TypeVar("Call", bound=grpc.aio.Call)

_SERVICE = "/anabranch.v1.Anabranch/"


class Connection:
    def __init__(self, servers: Sequence[Server], tokens: Tokens, retry_time: float) -> None:
        self.servers = servers
        self.tokens = tokens
        self.retry_time = retry_time
        self.backlog = Backlog()
        self.is_closed = False
        self._current = 0
        self._calls: WeakSet[grpc.aio.Call] = WeakSet()
        self._tasks: set[asyncio.Task[None]] = set()

    async def line(self) -> "Line":
        """A connected server and a token. If this fails, nothing has been sent."""
        self.check_open()
        server = self.servers[self._current]
        if not server.is_connected:
            with Line(self, server, None).explained():
                try:
                    await self.track(server.probe())
                except grpc.aio.AioRpcError as status:
                    server.check_probe(status)
        token = await self.tokens.current()
        self.check_open()
        return Line(self, server, token)

    def check_open(self) -> None:
        if self.is_closed:
            raise closed()

    def leave(self, server: Server) -> None:
        """Moves on to the next server, unless another call has already done so."""
        if self.servers[self._current] is server:
            self._current = (self._current + 1) % len(self.servers)

    def track(self, call: Call) -> Call:
        self._calls.add(call)
        return call

    def spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Runs work that ends by itself once its calls fail."""
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    async def close(self) -> None:
        self.is_closed = True
        for call in list(self._calls):
            call.cancel()
        if self._tasks:
            await asyncio.wait(self._tasks)
        for server in self.servers:
            await server.close()


class Line:
    """One server and one token, for one try at a call."""

    def __init__(self, connection: Connection, server: Server, token: str | None) -> None:
        self._connection, self._server, self._token = connection, server, token
        self._metadata = (("authorization", f"Bearer {token}"),) if token else ()
        self.opened = monotonic()

    async def call(self, method: str, request: Message, reply: type[Reply]) -> Reply:
        start = self._server.channel.unary_unary(_SERVICE + method, _encode, reply.FromString)
        with self.explained():
            answer: Reply = await self._connection.track(start(request, metadata=self._metadata))
            return answer

    def stream(
        self, method: str, request: Message, reply: type[Reply]
    ) -> "grpc.aio.UnaryStreamCall[Message, Reply]":
        start = self._server.channel.unary_stream(_SERVICE + method, _encode, reply.FromString)
        return self._connection.track(start(request, metadata=self._metadata))

    def session(
        self, method: str, reply: type[Reply]
    ) -> "grpc.aio.StreamStreamCall[Message, Reply]":
        start = self._server.channel.stream_stream(_SERVICE + method, _encode, reply.FromString)
        return self._connection.track(start(metadata=self._metadata))

    @contextmanager
    def explained(self) -> Iterator[None]:
        """Turns gRPC's failures into ours, and sets up the next try to fare better."""
        try:
            yield
        except grpc.aio.AioRpcError as status:
            raise self._noted(explain(status, self._server.url)) from None
        except AnabranchError as error:
            self._noted(error)
            raise
        except asyncio.CancelledError:
            # A call that the close has cancelled raises this in a task that no one cancelled.
            task = asyncio.current_task()
            if self._connection.is_closed and task and not task.cancelling():
                raise IndeterminateError(str(closed())) from None
            raise

    def _noted(self, error: AnabranchError) -> AnabranchError:
        if error.retryable:
            self._connection.leave(self._server)
        elif isinstance(error, UnauthenticatedError):
            self._connection.tokens.reject(self._token)
        return error


def _encode(message: Message) -> bytes:
    return message.SerializeToString()
