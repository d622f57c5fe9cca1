"""The SDK's own threads. All are daemons, and a forked child starts with none."""

import asyncio
import contextvars
import inspect
import os
import queue
import threading
from collections.abc import Awaitable, Callable
from functools import partial
from types import BuiltinFunctionType, CoroutineType, FunctionType
from typing import Any, TypeGuard

from .inbox import post

Outcome = tuple[Any, BaseException | None]
"""What a function returned, or what it raised. A future refuses some exceptions as its own."""

Submit = Callable[[Callable[[], Outcome], Callable[[Outcome], None]], None]
"""Has some thread call the first function, and give the second what came of that."""

_IDLE_SECONDS = 60
_ASYNC_FLAGS = inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
_VALUES = frozenset((type(None), bool, int, float, str, bytes, list, dict))


class _Threads:
    """Runs each function at once, on an idle thread if there is one.

    `ThreadPoolExecutor` will not do: a function that never returns would keep one of its fixed
    number of threads, and would keep the process from exiting.
    """

    def __init__(self) -> None:
        self._work: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._idle: list[None] = []
        """An item for each idle thread. A semaphore would cost more than a short function."""
        self._starting = threading.Lock()
        self.loops: dict[str, asyncio.AbstractEventLoop] = {}

    def submit(self, work: Callable[[], Outcome], deliver: Callable[[Outcome], None]) -> None:
        def run() -> None:
            outcome = work()
            # The thread counts as idle before anyone hears, so the next function can reuse it.
            self._idle.append(None)
            deliver(outcome)

        if not self._take_idle():
            threading.Thread(target=self._serve, name="anabranch-call", daemon=True).start()
        self._work.put(run)

    def _take_idle(self) -> bool:
        try:
            self._idle.pop()
        except IndexError:
            return False
        return True

    def _serve(self) -> None:
        while True:
            try:
                self._work.get(timeout=_IDLE_SECONDS)()
            except queue.Empty:
                if self._take_idle():
                    return

    def loop(self, name: str) -> asyncio.AbstractEventLoop:
        if loop := self.loops.get(name):
            return loop
        with self._starting:
            if name not in self.loops:
                loop = asyncio.new_event_loop()
                threading.Thread(target=loop.run_forever, name=name, daemon=True).start()
                self.loops[name] = loop
            return self.loops[name]


forks = 0
"""How many forks lie behind this process. It is cheaper to compare than the process's id."""
_by_fork: dict[int, _Threads] = {}


def _threads() -> _Threads:
    """They are made on first use, since gevent replaces locks and queues only after a fork."""
    return _by_fork.get(forks) or _by_fork.setdefault(forks, _Threads())


def _count_fork() -> None:
    global forks
    forks += 1


def after_fork(reset: Callable[[], None]) -> None:
    """Has `reset` called in each forked child, on systems that fork."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=reset)


after_fork(_count_fork)


def background_loop() -> asyncio.AbstractEventLoop:
    """This process's event loop for work that must not depend on any loop of the user's."""
    return _threads().loop("anabranch")


def pools_loop() -> asyncio.AbstractEventLoop:
    """The loop of sync pools. A handler may block it, so it is not the one that renews leases.

    The threads of gevent are not the system's, and have room for only one loop between them.
    """
    has_real_threads = isinstance(threading.get_ident, BuiltinFunctionType)
    return _threads().loop("anabranch-pools") if has_real_threads else background_loop()


def own_loops() -> list[asyncio.AbstractEventLoop]:
    """The loops that the SDK has started in this process."""
    return list(_threads().loops.values())


def is_in_task_of(loop: asyncio.AbstractEventLoop) -> bool:
    """The running loop alone does not tell, since under gevent every greenlet sees the same one."""
    return asyncio._get_running_loop() is loop and asyncio.current_task() is not None


def is_async(function: Any) -> bool:
    """Whether calling it only makes a coroutine or an async generator, and so needs no thread."""
    while isinstance(function, partial):
        function = function.func
    if type(function) is FunctionType and not function.__dict__:
        # It has no mark that says otherwise, and asking `inspect` costs as much as an empty step.
        return bool(function.__code__.co_flags & _ASYNC_FLAGS)
    return any(
        inspect.iscoroutinefunction(each) or inspect.isasyncgenfunction(each)
        for each in (function, type(function).__call__)
    )


def is_awaitable(value: object) -> TypeGuard[Awaitable[Any]]:
    kind = type(value)
    return kind is CoroutineType or (kind not in _VALUES and inspect.isawaitable(value))


def start_on_thread(
    function: Callable[[], object], submit: Submit | None = None
) -> asyncio.Future[Outcome]:
    """Calls a function that may block, with the caller's context variables."""
    loop, context = asyncio.get_running_loop(), contextvars.copy_context()
    future: asyncio.Future[Outcome] = loop.create_future()

    def work() -> Outcome:
        try:
            return context.run(function), None
        except BaseException as error:
            return None, error

    def settle(outcome: Outcome) -> None:
        if not future.done():
            future.set_result(outcome)

    def deliver(outcome: Outcome) -> None:
        post(loop, partial(settle, outcome))

    (submit or _threads().submit)(work, deliver)
    return future


async def result_of(call: asyncio.Future[Outcome]) -> Any:
    """Cancelling this leaves `call` pending, since its thread goes on."""
    result, error = await asyncio.shield(call)
    if error is not None:
        raise error
    return result
