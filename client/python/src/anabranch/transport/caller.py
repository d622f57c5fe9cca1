"""Calls in one namespace, each repeated as far as that is safe."""

from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

from google.protobuf.empty_pb2 import Empty
from google.protobuf.message import Message

from ..errors import AnabranchError, DeletedError, NotFoundError, UnauthenticatedError
from .call import Reply
from .connection import Connection
from .failures import overall
from .retry import Backoff

GONE = (NotFoundError, DeletedError)


class Caller:
    """It fills in the namespace of each request. An empty one stands for the token's."""

    def __init__(self, connection: Connection, namespace: str) -> None:
        self.connection, self.namespace = connection, namespace

    @property
    def name(self) -> str:
        """The namespace that its calls are in. It is empty while that waits for a first token."""
        return self.namespace or self.connection.tokens.namespace

    async def query(self, method: str, request: Any, reply: type[Reply]) -> Reply:
        """For a call that changes nothing."""
        return await self._call(method, request, reply, writes=False)

    async def write(self, method: str, request: Any, reply: type[Reply]) -> Reply:
        """For a write that is safe to repeat."""
        return await self._call(method, request, reply)

    async def write_at_most_once(self, method: str, request: Any, reply: type[Reply]) -> Reply:
        """For a write that could do more the second time. It is repeated only if it never left."""
        return await self._call(method, request, reply, repeatable=False)

    async def remove(
        self, method: str, request: Message, look_up: Callable[[], Awaitable[object]]
    ) -> None:
        """For a delete by name, whose repeat could remove a newcomer.

        When the reply is lost, `look_up` settles whether the name is gone.
        """
        try:
            await self.write_at_most_once(method, request, Empty)
        except AnabranchError as error:
            if not (error.may_have_written and await _is_gone(look_up)):
                raise

    async def listing(self, method: str, request: Any, reply: type[Any]) -> AsyncIterator[Any]:
        """The items of a paged reply, fetched as they are read."""
        while True:
            page = await self.query(method, request, reply)
            for item in page.items:
                yield item
            if not page.HasField("next"):
                return
            request.page.after = page.next

    async def _call(
        self,
        method: str,
        request: Any,
        reply: type[Reply],
        *,
        writes: bool = True,
        repeatable: bool = True,
    ) -> Reply:
        request.namespace = self.namespace
        backoff, in_doubt = Backoff(self.connection), False
        try:
            while True:
                line = None
                try:
                    line = await self.connection.line()
                    return await line.call(method, request, reply)
                except AnabranchError as error:
                    failure = error
                in_doubt |= writes and line is not None and failure.may_have_written
                if in_doubt and not repeatable:
                    raise failure
                # A token can expire while a call waits.
                if line and isinstance(failure, UnauthenticatedError):
                    backoff.reset_if_healthy(line.opened)
                await backoff.pause(failure)
        except AnabranchError as error:
            raise overall(error, in_doubt) from error.__cause__


async def _is_gone(look_up: Callable[[], Awaitable[object]]) -> bool:
    try:
        await look_up()
    except AnabranchError as error:
        return isinstance(error, GONE)
    return False
