"""Hearing that a supervisor or a closed terminal wants this process to end.

`loop.add_signal_handler` will not do: it has room for one pool, and a forked child would pass its
own signals on to its parent.
"""

import asyncio
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from ..threads import after_fork

_SIGNALS = [each for each in signal.Signals if each.name in ("SIGTERM", "SIGHUP")]

_listeners: list[tuple[asyncio.AbstractEventLoop, Callable[[], None]]] = []


@contextmanager
def on_termination(
    callback: Callable[[], None], loop: asyncio.AbstractEventLoop | None = None
) -> Iterator[None]:
    """Calls back on `loop` or the running one, for each signal that would have killed the process.

    A signal that the program handles or ignores stays the program's. Only the main thread can
    hear signals, so on any other this does nothing.
    """
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    listener = (loop or asyncio.get_running_loop(), callback)
    _listeners.append(listener)
    for number in _SIGNALS:
        if signal.getsignal(number) is signal.SIG_DFL:
            signal.signal(number, _notify)
    try:
        yield
    finally:
        with suppress(ValueError):  # A forked child has forgotten it.
            _listeners.remove(listener)
        if not _listeners:
            _stop_listening()


def _notify(number: int, frame: object) -> None:
    # A callback that listens twice over still hears each signal once.
    for loop, callback in dict.fromkeys(_listeners):
        loop.call_soon_threadsafe(callback)


def _stop_listening() -> None:
    _listeners.clear()
    for number in _SIGNALS:
        if signal.getsignal(number) is _notify:
            signal.signal(number, signal.SIG_DFL)


after_fork(_stop_listening)
