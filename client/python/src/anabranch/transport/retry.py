"""When a call is made again."""

import asyncio
import random
from time import monotonic

from ..errors import AnabranchError, UnauthenticatedError
from ..log import log
from .connection import Connection

_HEALTHY_SECONDS = 1
_FIRST_PAUSE_SECONDS = 0.005
_LONGEST_PAUSE_SECONDS = 0.5


class Backoff:
    """The pauses of one run of failures."""

    def __init__(self, connection: Connection, retry_time: float | None = None) -> None:
        self._connection = connection
        self._retry_time = connection.retry_time if retry_time is None else retry_time
        self.reset()

    def reset(self) -> None:
        self._since: float | None = None
        self._renewed = False
        self._pause = _FIRST_PAUSE_SECONDS
        self._failures = 0

    def count_from_now(self) -> None:
        """Counts the first try against the time as well, and not only those after it."""
        self._since = monotonic()

    def reset_if_healthy(self, opened: float) -> None:
        """A call that has been open for a while was working, so its failure is a new one."""
        if monotonic() - opened >= _HEALTHY_SECONDS:
            self.reset()

    async def pause(self, error: AnabranchError) -> None:
        """Waits for the next try, or raises the error to report if there is to be none."""
        self._connection.check_open()
        now = monotonic()
        renewed, self._renewed = self._renewed, isinstance(error, UnauthenticatedError)
        # A fresh token that is refused as well was not refused for its age.
        if self._renewed and not renewed and self._connection.tokens.renewable:
            return
        if not error.retryable:
            raise error
        if self._since is None:
            self._since = now
        self._failures += 1
        # Every server gets a try, however long the others took to fail.
        if self._failures < len(self._connection.servers):
            return
        left = self._since + self._retry_time - now
        if left <= 0:
            raise type(error)(f"gave up after {self._retry_time:g} s: {error}") from error.__cause__
        log.debug("retrying: %s", error)
        # Jitter keeps the clients of a restarted server from all coming back at once.
        await asyncio.sleep(min(self._pause * random.uniform(0.5, 1), left))
        self._pause = min(self._pause * 2, _LONGEST_PAUSE_SECONDS)
