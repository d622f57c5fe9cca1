"""The token that calls carry, and fetching a fresh one."""

import asyncio
import base64
import inspect
import json
import re
from collections.abc import Awaitable, Callable

from ..errors import InvalidError, UnavailableError
from ..reasons import describe
from ..stream_ref import PendingNamespace
from ..threads import own_loops, result_of, start_on_thread

TokenSource = str | Callable[[], str | Awaitable[str]]
"""A token, or a function that gives one: at first, and whenever the server refuses the last."""

DEFAULT_NAMESPACE = "default"

_FETCH_SECONDS = 10


class Tokens:
    def __init__(self, source: TokenSource | None) -> None:
        self.token: str | None = None
        self.namespace = DEFAULT_NAMESPACE if source is None else PendingNamespace()
        """Where the server puts a call that names none. It is empty until a token is at hand."""
        self._source = source if callable(source) else None
        self._users_loop: asyncio.AbstractEventLoop | None = None
        if not (source is None or callable(source)):
            self._keep(source)

    @property
    def renewable(self) -> bool:
        return self._source is not None

    async def fetch(self, turn: asyncio.Lock) -> str | None:
        """The calls of one event loop take turns, so that only the first of them fetches."""
        if self._source is None:
            return self.token
        try:
            async with asyncio.timeout(_FETCH_SECONDS), turn:
                return self.token or self._keep(await self._call(self._source))
        except InvalidError:
            raise
        except Exception as error:
            raise UnavailableError(f"the token callback failed: {describe(error)}") from error

    def reject(self, token: str | None) -> None:
        if self.renewable and token == self.token:
            self.token = None

    async def _call(self, source: Callable[[], object]) -> object:
        """An async function may use things that belong to the user's loop, so it is run there."""
        if asyncio.get_running_loop() not in own_loops():
            self._users_loop = asyncio.get_running_loop()
        elif self._users_loop is not None and self._users_loop.is_running():
            elsewhere = asyncio.run_coroutine_threadsafe(self._call(source), self._users_loop)
            return await asyncio.wrap_future(elsewhere)
        is_async = inspect.iscoroutinefunction(source)
        token = source() if is_async else await result_of(start_on_thread(source))
        return await token if isinstance(token, Awaitable) else token

    def _keep(self, token: object) -> str:
        # One that was read from a file may have a BOM and a line end.
        text = token.strip("\ufeff \t\r\n") if isinstance(token, str) else ""
        if not re.fullmatch(r"[!-~]+", text):
            raise InvalidError("a token must be a string of printable ASCII with no spaces")
        namespace = _namespace_of(text)
        if isinstance(self.namespace, PendingNamespace):
            self.namespace.resolved = namespace
        self.token, self.namespace = text, namespace
        return text


def _namespace_of(token: str) -> str:
    """The signature is not checked: this only lets a handle say which namespace it is in."""
    try:
        claims = json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))
        return str(claims["anabranch"]["namespace"] or DEFAULT_NAMESPACE)
    except (ValueError, LookupError, TypeError):
        return DEFAULT_NAMESPACE
