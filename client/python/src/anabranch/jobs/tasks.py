"""The tasks that a handler starts, which the loop's task factory is the only place to learn of.

They are noted, so that they can be cancelled when the job leaves to wait. And `sys.exit()` in one
becomes an error, since a task that raises `SystemExit` stops its whole loop.
"""

import asyncio
import inspect
from collections.abc import Coroutine
from typing import Any

from ..ambient import handler_scope
from .durable.timers import watch_timers


def watch_tasks(loop: asyncio.AbstractEventLoop) -> None:
    """Applies that to the handlers of this loop, and has their timers noted too."""
    if not isinstance(factory := loop.get_task_factory(), _TaskFactory):
        loop.set_task_factory(_TaskFactory(factory))
        watch_timers(loop)


class _TaskFactory:
    """It leaves the making of tasks to the program's own factory, if there is one."""

    def __init__(self, previous: Any) -> None:
        self._previous = previous

    def __call__(self, loop: asyncio.AbstractEventLoop, work: Any, /, **options: Any) -> Any:
        context = options.get("context")
        scope = handler_scope.get() if context is None else context.get(handler_scope)
        if scope is None or not inspect.iscoroutine(work):
            return self._make(loop, work, options)
        task = self._make(loop, _without_exit(work), options)
        scope.turns.tasks[task] = not scope.key

        def ended(_: object) -> None:
            del scope.turns.tasks[task]
            # A task that is cancelled before it starts would leave `work` never awaited.
            work.close()

        task.add_done_callback(ended)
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
