"""Any async handle of the SDK, for code that is not async.

Nothing here knows a particular call. Each runs as it is on an event loop in another thread, so
the two forms of the SDK cannot differ, and threads that share a handle take turns on that loop.
"""

import asyncio
import inspect
import queue
import threading
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from functools import cache, wraps
from typing import Any, Self, TypeVar

from .errors import InvalidError, UnusableError
from .exiting import flush_if_exiting
from .stream_ref import NamesStream
from .threads import Outcome, is_in_task_of

T = TypeVar("T")

FindLoop = Callable[[], asyncio.AbstractEventLoop]
"""It is asked at each call, because a forked child has another loop than its parent."""

_ITEMS_PER_TURN = 256
"""How much of a listing is fetched at once, so that few items pay for a change of threads."""


def wait_for(work: Coroutine[Any, Any, T], loop: asyncio.AbstractEventLoop) -> T:
    """Runs `work` on the loop of another thread. An interrupt, such as Ctrl-C, cancels it."""
    if is_in_task_of(loop):
        work.close()
        raise InvalidError("a blocking call cannot be made from the event loop that serves it")
    if loop.is_closed():
        work.close()
        raise UnusableError("the worker pool has ended")
    future = asyncio.run_coroutine_threadsafe(work, loop)
    try:
        return future.result()
    finally:
        future.cancel()


class WaitingThread:
    """The thread of a plain handler, while the event loop does one of its steps or waits.

    It runs the step's function itself, since that may need what belongs to the thread, such as a
    database transaction.
    """

    def __init__(self) -> None:
        self._inbox: queue.SimpleQueue[Callable[[], None] | Outcome] = queue.SimpleQueue()

    def submit(self, work: Callable[[], Outcome], deliver: Callable[[Outcome], None]) -> None:
        self._inbox.put(lambda: deliver(work()))

    def wait_for(
        self, begin: Callable[[], Coroutine[Any, Any, T]], loop: asyncio.AbstractEventLoop
    ) -> T:
        """Raises the very exception that the call did.

        The futures of `concurrent` would copy a `TimeoutError`, and turn a cancellation into
        something that `except Exception` catches.
        """

        async def call() -> Outcome:
            try:
                return await begin(), None
            except BaseException as error:
                return None, error

        def ended(task: asyncio.Task[Outcome]) -> None:
            self._inbox.put((None, asyncio.CancelledError()) if task.cancelled() else task.result())

        def start() -> None:
            self._task = asyncio.create_task(call())
            self._task.add_done_callback(ended)

        if loop.is_closed():
            raise UnusableError("the worker pool has ended")
        loop.call_soon_threadsafe(start)
        while callable(message := self._inbox.get()):
            message()
        result: T = message[0]
        if message[1] is not None:
            raise message[1]
        return result


class Blocking:
    """Has the attributes of its handle. A call returns what awaiting the handle's would give."""

    def __init__(self, handle: Any, find_loop: FindLoop) -> None:
        self._handle, self._find_loop = handle, find_loop

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        value = getattr(self._handle, name)
        if not inspect.ismethod(value):
            return blocking(value, self._find_loop)
        return wraps(value)(lambda *values, **options: self._call(name, *values, **options))

    def _call(self, method: str, /, *values: object, **options: object) -> Any:
        async def call() -> object:
            named = {name: unwrap(value) for name, value in options.items()}
            result = getattr(self._handle, method)(*map(unwrap, values), **named)
            return await result if inspect.isawaitable(result) else result

        loop = self._find_loop()
        result = wait_for(call(), loop)
        flush_if_exiting(loop)
        return self if result is self._handle else blocking(result, self._find_loop)

    def __enter__(self) -> Self:
        self._call("__aenter__")
        return self

    def __exit__(self, *exception: object) -> None:
        self._call("__aexit__", *exception)

    def __dir__(self) -> list[str]:
        return [name for name in dir(self._handle) if not name.startswith("_")]

    def __repr__(self) -> str:
        return f"Sync{self._handle!r}"


class _BlockingStream(Blocking, NamesStream):
    """It can stand for its stream's name, as its handle can."""


class _BlockingFollower(Blocking):
    def __init__(self, handle: Any, find_loop: FindLoop) -> None:
        super().__init__(handle, find_loop)
        self._taking = threading.Lock()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        with self._taking:
            try:
                return self._handle._take() or self._call("__anext__")
            except StopAsyncIteration:
                raise StopIteration from None


def blocking(value: Any, find_loop: FindLoop) -> Any:
    """The blocking form of what a call gave. Plain values have no other."""
    if inspect.isasyncgen(value):
        return _listing(value, find_loop)
    if isinstance(value, list) and value and _is_handle(value[0].__class__):
        return [blocking(each, find_loop) for each in value]
    if not _is_handle(value.__class__):
        return value
    if hasattr(value, "__anext__"):
        return _BlockingFollower(value, find_loop)
    return (_BlockingStream if isinstance(value, NamesStream) else Blocking)(value, find_loop)


def unwrap(value: Any) -> Any:
    return value._handle if isinstance(value, Blocking) else value


@cache
def _is_handle(kind: type) -> bool:
    """Whether this is one of the SDK's classes that have async calls."""
    is_ours = kind.__module__.startswith(f"{__package__}.")
    return is_ours and any(map(inspect.iscoroutinefunction, vars(kind).values()))


def _listing(items: AsyncIterator[T], find_loop: FindLoop) -> Iterator[T]:
    async def fill(taken: list[T]) -> None:
        async for item in items:
            taken.append(item)
            if len(taken) == _ITEMS_PER_TURN:
                return

    while True:
        taken: list[T] = []
        try:
            wait_for(fill(taken), find_loop())
        except Exception:
            yield from taken
            raise
        yield from taken
        if len(taken) < _ITEMS_PER_TURN:
            return
