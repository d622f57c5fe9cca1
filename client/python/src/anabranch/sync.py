"""The way in for code that is not async. `make generate` writes its types, in sync.pyi."""

import asyncio
from functools import cache, wraps
from typing import Any

from .blocking import Blocking, wait_for
from .client import Client
from .jobs.pool import WorkerPool
from .threads import background_loop
from .transport.home import flush_every_client

# These names are for annotations. One class stands for every handle.
SyncConsumer = SyncFollower = SyncJob = SyncJobHandle = SyncPendingAck = Blocking
SyncQueue = SyncStreamHandle = SyncStreamProducer = Blocking


class SyncClient(Blocking):
    """A `Client` whose calls block: leave out each `await` and `async`.

    Any number of threads may share it and its handles, and it works on in a forked child.
    """

    @wraps(Client.__init__, assigned=())
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(Client(*arguments, **options), _loop)


class SyncWorkerPool(Blocking):
    """A `WorkerPool` for code that is not async."""

    @wraps(WorkerPool.__init__, assigned=())
    def __init__(self, *arguments: Any, **options: Any) -> None:
        pool = WorkerPool(*arguments, **options)
        super().__init__(pool, self._find_pools_loop)

    def run(self) -> None:
        """As `WorkerPool.run`. It runs on the caller's thread, so that it can hear signals."""
        asyncio.run(self._handle.run())

    def _find_pools_loop(self) -> asyncio.AbstractEventLoop:
        """While `run` lasts, the calls of other threads must go to its loop."""
        task: asyncio.Task[None] | None = self._handle._task
        return _loop() if task is None or task.done() else task.get_loop()


def _loop() -> asyncio.AbstractEventLoop:
    return _flushed_at_exit(background_loop())


@cache
def _flushed_at_exit(loop: asyncio.AbstractEventLoop) -> asyncio.AbstractEventLoop:
    # It is slow to import. Unlike `atexit`, it also runs as a child of `multiprocessing` ends.
    from multiprocessing.util import Finalize

    Finalize(None, lambda: wait_for(flush_every_client(), loop), exitpriority=0)
    return loop
