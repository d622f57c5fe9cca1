"""How other threads hand work to an event loop: in order, and with one wake-up for many."""

import asyncio
import threading
from collections import deque
from collections.abc import Callable
from contextvars import Context, copy_context
from weakref import WeakKeyDictionary


class _Inbox:
    def __init__(self) -> None:
        self.calls: deque[tuple[Context, Callable[[], object]]] = deque()
        self._is_due = self._is_running = False
        # A signal's handler may post while its own thread holds this.
        self._waking = threading.RLock()

    def wake(self, loop: asyncio.AbstractEventLoop) -> None:
        with self._waking:
            if not self._is_due:
                try:
                    self._is_due = True
                    loop.call_soon_threadsafe(self._on_wake, loop)
                except BaseException:
                    self._is_due = False
                    raise

    def _on_wake(self, loop: asyncio.AbstractEventLoop) -> None:
        self._is_due = False
        try:
            self.run()
        except BaseException:
            self.wake(loop)
            raise

    def run(self) -> None:
        if self._is_running:
            return
        try:
            self._is_running = True
            for _ in range(len(self.calls)):
                context, call = self.calls.popleft()
                context.run(call)
        finally:
            self._is_running = False


_inboxes: WeakKeyDictionary[asyncio.AbstractEventLoop, _Inbox] = WeakKeyDictionary()


def run_posted() -> None:
    """Runs now what has been posted to the running loop, so that the caller comes after it.

    A task can hear of a thread's end first: `await asyncio.to_thread(...)` need not yield.
    """
    if _inboxes and (inbox := _inboxes.get(asyncio.get_running_loop())) and inbox.calls:
        inbox.run()


def post(loop: asyncio.AbstractEventLoop, call: Callable[[], object]) -> bool:
    """As `call_soon_threadsafe`, whose system call for each would also hand over the GIL.

    The call runs before anything that the loop is given later. It gives false if that has closed.
    """
    if loop.is_closed():
        return False
    inbox = _inboxes.get(loop) or _inboxes.setdefault(loop, _Inbox())
    inbox.calls.append((copy_context(), call))
    try:
        inbox.wake(loop)
    except RuntimeError:
        return False
    return True
