"""What every handle of one client shares, in any thread or process. Nothing here retries."""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from time import monotonic

from google.protobuf.empty_pb2 import Empty
from google.protobuf.message import Message

from ..errors import AnabranchError, IndeterminateError, UnauthenticatedError
from .call import Call, Reply
from .channel import Channel
from .failures import ProxyWantsTokenError, closed
from .home import Home
from .server import CONNECT_SECONDS, Server
from .tokens import Tokens

_SERVICE = "/anabranch.v1.Anabranch/"
_HEALTH = "/grpc.health.v1.Health/Check"


class Connection:
    def __init__(self, servers: Sequence[Server], tokens: Tokens, retry_time: float) -> None:
        self.servers = servers
        self.tokens = tokens
        self.retry_time = retry_time
        self.is_closed = False
        self._current = 0
        self._homes: dict[asyncio.AbstractEventLoop, Home] = {}

    def home(self) -> Home:
        """That of the running event loop."""
        loop = asyncio.get_running_loop()
        home = self._homes.get(loop)
        if home is None or home.loop is None:
            for other in self._homes.copy():
                if other.is_closed():
                    self._homes.pop(other, None)
            home = self._homes[loop] = Home()
        if not self.is_closed:
            home.close_with_loop()
        return home

    async def line(self) -> "Line":
        """A connected server and a token, to use at once. If this fails, nothing has been sent."""
        self.check_open()
        if (token := self.tokens.token) is None and self.tokens.renewable:
            token = await self.tokens.fetch(self.home().fetching_token)
            self.check_open()
        server = self.servers[self._current]
        try:
            return Line(self, server, await self.home().channel(server), token)
        except AnabranchError:
            self.leave(server)
            raise

    def check_open(self) -> None:
        if self.is_closed:
            raise closed()

    def leave(self, server: Server) -> None:
        """Moves on to the next server, unless another call has already done so."""
        if self.servers[self._current] is server:
            self._current = (self._current + 1) % len(self.servers)

    async def flush(self) -> None:
        """Waits for the answers to queued appends, on every loop that is running."""
        elsewhere = [
            asyncio.wrap_future(asyncio.run_coroutine_threadsafe(home.backlog.at_most(0), loop))
            for loop, home in self._other_homes()
            if home.backlog.bytes and loop.is_running()
        ]
        await self.home().backlog.at_most(0)
        if elsewhere:
            # Another loop may stop at any moment, and then it never answers.
            await asyncio.wait(elsewhere, timeout=self.retry_time + CONNECT_SECONDS)

    async def close(self) -> None:
        self.is_closed = True
        for loop, home in self._other_homes():
            home.close_soon(loop)
        await self.home().close()

    def _other_homes(self) -> list[tuple[asyncio.AbstractEventLoop, Home]]:
        running = asyncio.get_running_loop()
        return [
            (loop, home)
            for loop, home in self._homes.copy().items()
            if home.loop is not None and loop is not running
        ]


class Line:
    """One server and one token, for one try at a call."""

    def __init__(
        self, connection: Connection, server: Server, channel: Channel, token: str | None
    ) -> None:
        self._connection, self._server, self._channel = connection, server, channel
        self._token = token
        self.opened = monotonic()

    async def call(self, method: str, request: Message, reply: type[Reply]) -> Reply:
        try:
            return await self._ask(_SERVICE + method, request, reply)
        except AnabranchError as error:
            self._learn_from(error)
            raise

    def stream(self, method: str, request: Message) -> Call:
        call = self.session(method)
        call.send(request, last=True)
        return call

    def session(self, method: str) -> Call:
        return self._open(_SERVICE + method)

    async def probe(self) -> None:
        """Checks that a server is there, and not only its proxy. Any answer of its own will do."""
        try:
            async with asyncio.timeout(CONNECT_SECONDS):
                await self._ask(_HEALTH, Empty(), Empty)
        except (IndeterminateError, TimeoutError) as error:
            self._connection.leave(self._server)
            raise self._server.unreachable(str(error) or "it does not answer") from None
        except AnabranchError:
            pass

    def _open(self, path: str) -> Call:
        return self._channel.open(self._server.headers(path, self._token))

    async def _ask(self, path: str, request: Message, reply: type[Reply]) -> Reply:
        call = self._open(path)
        try:
            call.send(request, last=True)
            answer = await call.read(reply)
            if answer is None or await call.read(reply) is not None:
                raise IndeterminateError(f"{self._server.url} did not answer with one message")
            return answer
        finally:
            call.cancel()

    @contextmanager
    def explained(self) -> Iterator[None]:
        try:
            yield
        except AnabranchError as error:
            self._learn_from(error)
            raise

    def _learn_from(self, error: AnabranchError) -> None:
        """Sets up the next try to fare better than the one that has failed."""
        if error.retryable:
            self._connection.leave(self._server)
        if isinstance(error, UnauthenticatedError | ProxyWantsTokenError):
            self._connection.tokens.reject(self._token)
