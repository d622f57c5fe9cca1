"""The way in for code that is not async. `make generate` writes its types, in sync.pyi."""

import asyncio
from functools import wraps
from typing import Any

from .blocking import Blocking
from .client import Client
from .exiting import flush_at_exit
from .jobs.pool import WorkerPool
from .jobs.signals import on_termination
from .threads import background_loop, pools_loop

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
        """Works as `WorkerPool.run` does, on the caller's thread so that it can hear signals."""
        asyncio.run(self._handle.run())

    def wait(self) -> None:
        """Waits as `WorkerPool.wait` does. Call it on the main thread for it to hear signals."""
        with on_termination(self._handle._terminate, self._find_pools_loop()):
            self._call("wait")

    def _find_pools_loop(self) -> asyncio.AbstractEventLoop:
        """While `run` lasts, the calls of other threads must go to its loop."""
        task: asyncio.Task[None] | None = self._handle._task
        flush_at_exit()
        return pools_loop() if task is None or task.done() else task.get_loop()


def _loop() -> asyncio.AbstractEventLoop:
    flush_at_exit()
    return background_loop()
