"""The token that calls carry, and fetching a fresh one."""

import asyncio
import re
from collections.abc import Awaitable, Callable

from ..errors import InvalidError, UnavailableError
from ..reasons import describe

TokenSource = str | Callable[[], str | Awaitable[str]]
"""A token, or a function that gives one: at first, and whenever the server refuses the last."""

_FETCH_SECONDS = 10


class Tokens:
    def __init__(self, source: TokenSource | None) -> None:
        self._fetch = source if callable(source) else None
        self._token = None if source is None or callable(source) else _checked(source)
        self._fetching = asyncio.Lock()

    @property
    def renewable(self) -> bool:
        return self._fetch is not None

    async def current(self) -> str | None:
        if self._token is None and self._fetch is not None:
            try:
                async with asyncio.timeout(_FETCH_SECONDS), self._fetching:
                    if self._token is None:
                        token = self._fetch()
                        self._token = _checked(
                            await token if isinstance(token, Awaitable) else token
                        )
            except InvalidError:
                raise
            except Exception as error:
                raise UnavailableError(f"the token callback failed: {describe(error)}") from error
        return self._token

    def reject(self, token: str | None) -> None:
        if self.renewable and token == self._token:
            self._token = None


def _checked(token: object) -> str:
    # One that was read from a file may have a BOM and a line end.
    text = token.strip("\ufeff \t\r\n") if isinstance(token, str) else ""
    if not re.fullmatch(r"[!-~]+", text):
        raise InvalidError("a token must be a string of printable ASCII with no spaces")
    return text
