"""Any async handle of the SDK, for code that is not async.

Nothing here knows a particular call. Each runs as it is on an event loop in another thread, so
the two forms of the SDK cannot differ, and threads that share a handle take turns on that loop.
"""

import asyncio
import concurrent.futures
import inspect
import queue
import threading
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from functools import cache, partial, wraps
from types import MethodType
from typing import Any, Self, TypeVar

from .errors import InvalidError, UnusableError
from .exiting import flush_if_exiting
from .inbox import post
from .producer.stream_producer import StreamProducer
from .stream_ref import NamesStream
from .threads import Outcome, is_awaitable, is_in_task_of

T = TypeVar("T")

FindLoop = Callable[[], asyncio.AbstractEventLoop]
"""It is asked at each call, because a forked child has another loop than its parent."""

_ITEMS_PER_TURN = 256
"""How much of a listing is fetched at once, so that few items pay for a change of threads."""


def wait_for(begin: Callable[[], Coroutine[Any, Any, T]], loop: asyncio.AbstractEventLoop) -> T:
    """Runs a call on the loop of another thread. An interrupt, such as Ctrl-C, cancels it."""
    if is_in_task_of(loop):
        raise InvalidError("a blocking call cannot be made from the event loop that serves it")
    try:
        return WaitingThread().wait_for(begin, loop)
    except asyncio.CancelledError:
        raise concurrent.futures.CancelledError from None


class WaitingThread:
    """A thread that waits while an event loop does one of its calls.

    For a step, it runs the function itself, since that may need what belongs to the thread, such as
    a database transaction.
    """

    def __init__(self) -> None:
        self._inbox: queue.SimpleQueue[Callable[[], None] | Outcome] = queue.SimpleQueue()

    def submit(self, work: Callable[[], Outcome], deliver: Callable[[Outcome], None]) -> None:
        self._inbox.put(lambda: deliver(work()))

    def wait_for(
        self,
        begin: Callable[[], Coroutine[Any, Any, T]],
        loop: asyncio.AbstractEventLoop,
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
            self._task = loop.create_task(call())
            self._task.add_done_callback(ended)

        if not post(loop, start):
            raise UnusableError("the worker pool has ended")
        try:
            while callable(message := self._inbox.get()):
                message()
        except BaseException:
            post(loop, lambda: self._task.cancel())
            raise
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
        return MethodType(_blocking_method(name, value.__func__), self)

    def _call(self, method: str, /, *values: object, **options: object) -> Any:
        async def call() -> object:
            named = {name: unwrap(value) for name, value in options.items()}
            result = getattr(self._handle, method)(*map(unwrap, values), **named)
            return await result if is_awaitable(result) else result

        loop = self._find_loop()
        result = wait_for(call, loop)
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


class _BlockingProducer(_BlockingStream):
    @wraps(StreamProducer.send, assigned=("__doc__",))
    def send(
        self, *entries: object, expected_offset: int | None = None, digest: bytes | None = None
    ) -> Any:
        producer, loop = self._handle, self._find_loop()
        batch = producer._encode(tuple(map(unwrap, entries)), expected_offset, digest)
        if is_in_task_of(loop) or (ack := producer._post(batch, loop)) is None:
            return self._call("_send", batch)
        flush_if_exiting(loop)
        return Blocking(ack, self._find_loop)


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
    if isinstance(value, StreamProducer):
        return _BlockingProducer(value, find_loop)
    return (_BlockingStream if isinstance(value, NamesStream) else Blocking)(value, find_loop)


@cache
def _blocking_method(name: str, method: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(method)
    def call(self: Blocking, /, *values: object, **options: object) -> Any:
        return self._call(name, *values, **options)

    return call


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
            wait_for(partial(fill, taken), find_loop())
        except Exception:
            yield from taken
            raise
        yield from taken
        if len(taken) < _ITEMS_PER_TURN:
            return
