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
        self.is_due = False
        # A signal's handler may post while its own thread holds this.
        self.waking = threading.RLock()

    def wake(self, loop: asyncio.AbstractEventLoop) -> None:
        with self.waking:
            if not self.is_due:
                try:
                    self.is_due = True
                    loop.call_soon_threadsafe(self._run, loop)
                except BaseException:
                    self.is_due = False
                    raise

    def _run(self, loop: asyncio.AbstractEventLoop) -> None:
        self.is_due = False
        try:
            for _ in range(len(self.calls)):
                context, call = self.calls.popleft()
                context.run(call)
        except BaseException:
            self.wake(loop)
            raise


_inboxes: WeakKeyDictionary[asyncio.AbstractEventLoop, _Inbox] = WeakKeyDictionary()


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
