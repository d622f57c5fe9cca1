"""Storing what is queued on the SDK's own loops before the process ends, and their threads too."""

import asyncio
import threading
from functools import cache

from . import threads
from .transport.home import flush_every_client

_flushed_in_fork: int | None = None


def flush_at_exit() -> None:
    """Arranges the last flush of this process, once however often it is called."""
    _arrange_in_fork(threads.forks)


def flush_if_exiting(loop: asyncio.AbstractEventLoop) -> None:
    """An exit hook or a thread may write after the last flush, so its calls flush by themselves."""
    main = threading.main_thread()
    is_in_exit_hook = threading.get_ident() == main.ident and not main.is_alive()
    if (is_in_exit_hook or _flushed_in_fork == threads.forks) and loop in threads.own_loops():
        _flush(loop)


@cache
def _arrange_in_fork(fork: int) -> None:
    # It is slow to import. Unlike `atexit`, it also runs as a child of `multiprocessing` ends.
    from multiprocessing.util import Finalize, register_after_fork

    def arrange(_: object) -> None:
        Finalize(None, _flush_all, exitpriority=0)

    arrange(None)
    # A child of a fork server imports the main module first, and then drops every finalizer.
    register_after_fork(_flush_all, arrange)


def _flush_all() -> None:
    global _flushed_in_fork
    _flushed_in_fork = threads.forks
    for loop in threads.own_loops():
        _flush(loop)


def _flush(loop: asyncio.AbstractEventLoop) -> None:
    asyncio.run_coroutine_threadsafe(flush_every_client(), loop).result()
