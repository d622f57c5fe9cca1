"""The event loop's timers that keep a waiting handler its worker.

A timer dies with its handler. If the job left to wait, `asyncio.timeout` around a wait would never
fire, and a branch in `asyncio.sleep` would never go on. That holds for a loop that sleeps too. It
may be a heartbeat, but nothing tells that from a poll on which the end of the wait depends.
"""

import asyncio
from collections.abc import Callable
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
        args = (args[0], Timer(scope.turns.timers, args[1]), *args[2:])
    return schedule(*args, **options)


class Timer:
    """Stands in for a timer's callback. Only the loop holds it, and lets go at a cancel."""

    def __init__(self, pending: "WeakSet[Timer]", callback: Any) -> None:
        self._pending, self._callback = pending, callback
        pending.add(self)

    def __call__(self, *args: object) -> None:
        self._pending.discard(self)
        self._callback(*args)
