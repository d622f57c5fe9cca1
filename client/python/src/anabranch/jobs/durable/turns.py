"""Hands a handler its results one at a time, in the order in which they were recorded.

A call is known by how often its name has come up. Branches that run at once reach their next calls
in the order in which they get their results, so that order must be the same on every replay. Each
result therefore waits for its turn, and a turn comes only when the handler can do nothing else.
"""

import asyncio
import heapq
from contextvars import Context
from functools import cached_property
from typing import Any
from weakref import WeakSet

from ...ambient import handler_scope
from .timers import Timer

LAST = 1 << 62
"""The place in the order behind all that has been recorded."""

_TURNS_WITHOUT_PAUSE = 256
"""So that a long replay lets the event loop run its other jobs."""
_MAX_ROUNDS = 1000
"""A turn comes after this many rounds of the loop in any case, since a task may poll for it."""
_BLIND_ROUNDS = 16
"""How many rounds a turn waits on a loop that does not show what it has to run, such as uvloop."""


class Turns:
    def __init__(self) -> None:
        self.main: asyncio.Task[Any] | None = None
        """The handler's own task, for as long as it runs."""
        self.tasks: dict[asyncio.Task[Any], bool] = {}
        """The unfinished tasks that it has started, each with whether that was outside steps."""
        self._line: list[tuple[int, int, asyncio.Future[None]]] = []
        """A heap. Those with one order go in the order of their arrival, the second number."""
        self._arrivals = 0
        self._is_dealing = False

    @cached_property
    def timers(self) -> WeakSet[Timer]:
        """Those that it has set outside steps, and that have yet to fire."""
        return WeakSet()

    async def take(self, order: int) -> None:
        if self.main is None:
            return
        self._arrivals += 1
        is_next = not self._line or order < self._line[0][0]
        if is_next and self._arrivals % _TURNS_WITHOUT_PAUSE and self._is_alone():
            return
        loop = self.main.get_loop()
        turn = loop.create_future()
        heapq.heappush(self._line, (order, self._arrivals, turn))
        if not self._is_dealing:
            self._is_dealing = True
            loop.call_soon(self._deal, loop, 0, context=Context())
        await turn

    def current_task(self) -> asyncio.Task[Any] | None:
        """Asking for the running loop costs a system call before Python 3.12."""
        return asyncio.current_task(self.main.get_loop() if self.main else None)

    def close(self) -> None:
        """Cancels all who wait for a turn, now that the handler is over."""
        self.main = None
        while self._line:
            self._line.pop()[2].cancel()

    def _is_alone(self) -> bool:
        """Whether the caller is a task of the handler, and no other one has anything to do."""
        task = self.current_task()
        if not self.tasks:
            return task is self.main
        if task is None or not (task is self.main or task in self.tasks):
            return False
        return self._is_idle(task.get_loop(), rounds=0)

    def _is_idle(self, loop: asyncio.AbstractEventLoop, rounds: int) -> bool:
        """Asyncio has no public way to tell, since a result may be passing between callbacks."""
        ready = getattr(loop, "_ready", None)
        if ready is None:
            return rounds >= _BLIND_ROUNDS
        # Another thread may add to the loop's queue meanwhile, so this looks at one item at a time.
        for index in range(len(ready)):
            scope = ready[index]._context.get(handler_scope)
            if scope is not None and scope.turns is self:
                return rounds >= _MAX_ROUNDS
        return True

    def _deal(self, loop: asyncio.AbstractEventLoop, rounds: int) -> None:
        """Runs once in each round of the loop, for as long as anyone waits."""
        if self._is_idle(loop, rounds):
            rounds = 0
            while self._line:
                turn = heapq.heappop(self._line)[2]
                if not turn.cancelled():
                    turn.set_result(None)
                    break
        self._is_dealing = bool(self._line)
        if self._is_dealing:
            loop.call_soon(self._deal, loop, rounds + 1)
