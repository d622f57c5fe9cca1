"""Renewing a pool's leases from the SDK's own thread.

A handler that blocks the pool's event loop would otherwise cost every other job its lease.
"""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from time import monotonic
from typing import Protocol

from ..errors import AnabranchError
from ..log import log
from ..namespace import Namespace
from ..threads import background_loop
from .job import Job

_RENEWALS_PER_LEASE = 3
"""So that a lease survives one renewal that is lost or late."""

Held = dict[Job, Callable[[], None]]
"""Jobs that are renewed together, each with what to call if its lease is lost."""


class Lessor(Protocol):
    """What a worker needs of the `Queue` that it has a job from."""

    name: str
    _caller: Namespace

    async def renew(self, job: Job) -> None: ...


class Leases:
    """Jobs that begin at about the same time join one group, so few of them wake the thread."""

    def __init__(self, queue: Lessor) -> None:
        self._queue = queue
        self._newest: Held = {}
        self._lease_time = 0.0
        self._joinable_until = 0.0

    def hold(self, job: Job, on_lost: Callable[[], None]) -> Held:
        """Renews the job until it is removed from the group that this gives."""
        now = monotonic()
        if now >= self._joinable_until or job.lease_time != self._lease_time:
            interval = job.lease_time / _RENEWALS_PER_LEASE
            self._newest, self._lease_time = {job: on_lost}, job.lease_time
            self._joinable_until = now + interval / 2
            keeping = self._keep(self._newest, now, interval, asyncio.get_running_loop())
            asyncio.run_coroutine_threadsafe(keeping, background_loop())
            return self._newest
        self._newest[job] = on_lost
        return self._newest

    async def _keep(
        self, held: Held, renewed: float, interval: float, pool_loop: asyncio.AbstractEventLoop
    ) -> None:
        while True:
            await asyncio.sleep(renewed + interval - monotonic())
            renewed = monotonic()
            if not held or pool_loop.is_closed():
                return
            await asyncio.gather(*(self._renew(job, held, pool_loop) for job in held.copy()))

    async def _renew(self, job: Job, held: Held, pool_loop: asyncio.AbstractEventLoop) -> None:
        try:
            await self._queue.renew(job)
        except AnabranchError as error:
            if error.retryable:
                # A server that comes back gives running jobs a fresh lease, so the work goes on.
                log.warning("cannot renew the lease of %r: %s", job, error)
            elif on_lost := held.pop(job, None):
                with suppress(RuntimeError):  # The loop has closed.
                    pool_loop.call_soon_threadsafe(on_lost)
