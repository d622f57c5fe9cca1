"""Keeping `sys.exit()` in a task that a handler has started from ending the pool.

A task that raises `SystemExit` stops its whole loop before its parent can catch it. The loop's task
factory is the only place from which to step in.
"""

import asyncio
import inspect
from collections.abc import Coroutine
from contextvars import ContextVar
from typing import Any

_is_in_handler = ContextVar("anabranch_is_in_handler", default=False)


def contain_exits() -> None:
    """Turns `SystemExit` into an error in every task that descends from the current one."""
    _is_in_handler.set(True)
    loop = asyncio.get_running_loop()
    if not isinstance(factory := loop.get_task_factory(), _TaskFactory):
        loop.set_task_factory(_TaskFactory(factory))


class _TaskFactory:
    """It leaves the making of tasks to the program's own factory, if there is one."""

    def __init__(self, previous: Any) -> None:
        self._previous = previous

    def __call__(self, loop: asyncio.AbstractEventLoop, work: Any, /, **options: Any) -> Any:
        if not (_is_in_handler.get() and inspect.iscoroutine(work)):
            return self._make(loop, work, options)
        task = self._make(loop, _without_exit(work), options)
        # A task that is cancelled before it starts would leave `work` never awaited.
        task.add_done_callback(lambda _: work.close())
        return task

    def _make(self, loop: asyncio.AbstractEventLoop, work: Any, options: dict[str, Any]) -> Any:
        if self._previous is None:
            return asyncio.Task(work, loop=loop, **options)
        return self._previous(loop, work, **options)


async def _without_exit(work: Coroutine[Any, Any, object]) -> object:
    try:
        return await work
    except SystemExit as error:
        raise RuntimeError(f"a task of the handler raised {error!r}") from error
