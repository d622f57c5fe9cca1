"""The event loop's timers that keep a waiting handler its worker.

A timer dies with its handler. If the job left to wait, `asyncio.timeout` around a wait would never
fire, and a branch in `asyncio.sleep` would never go on.
"""

import asyncio
import sys
from collections.abc import Callable, Hashable
from functools import partial
from typing import Any
from weakref import WeakSet

from ...ambient import handler_scope


def watch_timers(loop: asyncio.AbstractEventLoop) -> None:
    """No loop has a public list of its timers, so this wraps the method that makes them all."""
    method = "call_at" if isinstance(loop, asyncio.BaseEventLoop) else "call_later"
    setattr(loop, method, partial(_set_timer, getattr(loop, method)))


def _set_timer(schedule: Callable[..., object], /, *args: object, **options: Any) -> object:
    """The second of `args` is the callback."""
    context = options.get("context")
    scope = handler_scope.get() if context is None else context.get(handler_scope)
    # A timer that a step has set may be a library's that outlives the job.
    if scope is not None and not scope.key and len(args) > 1:
        args = (args[0], scope.turns.timers.add(args[1], bool(scope.calls)), *args[2:])
    return schedule(*args, **options)


class _Timer:
    """Stands in for a timer's callback. Only the loop holds it, and lets go at a cancel."""

    keeps_worker: bool | None = None

    def __init__(self, pending: "WeakSet[_Timer]", callback: Any, place: Hashable) -> None:
        self._pending, self._callback = pending, callback
        self.task, self.place = asyncio.current_task(), place

    def __call__(self, *args: object) -> None:
        self._pending.discard(self)
        self._callback(*args)


class HandlerTimers:
    """A timer counts unless its task has set one from the same place since the last progress.

    So a loop that only sleeps, such as a heartbeat, holds the worker for just one round.
    """

    def __init__(self) -> None:
        self._pending: WeakSet[_Timer] = WeakSet()
        self._tasks: set[object] = set()
        self._places: set[Hashable] = set()

    def add(self, callback: Any, has_calls: bool) -> _Timer:
        """A handler that has made no step or wait does not pay for a look at its stack."""
        timer = _Timer(self._pending, callback, _place() if has_calls else None)
        self._pending.add(timer)
        return timer

    def start_over(self, tasks: set[object]) -> None:
        """Tasks that start after these count as one, or a loop could make a new one each round."""
        self._tasks, self._places = tasks, set()
        for timer in self._pending:
            timer.keeps_worker = True
            self._places.add(self._origin(timer))

    def keep_worker(self) -> bool:
        """Whether one that counts has yet to fire."""
        new = [timer for timer in self._pending if timer.keeps_worker is None]
        for timer in new:
            timer.keeps_worker = self._origin(timer) not in self._places
        self._places.update(map(self._origin, new))
        return any(timer.keeps_worker for timer in self._pending)

    def _origin(self, timer: _Timer) -> Hashable:
        return timer.task if timer.task in self._tasks else None, timer.place


def _place() -> Hashable:
    """The calls that led here, which for a task are those that it is awaiting."""
    frame: Any = sys._getframe()
    calls = []
    while frame := frame.f_back:
        calls.append((frame.f_code, frame.f_lasti))
    return (*calls,)
