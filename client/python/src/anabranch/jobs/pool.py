"""Claiming jobs for a fixed number of handlers."""

import asyncio
import secrets
from contextlib import suppress
from typing import Self

from ..blocking import unwrap
from ..errors import AnabranchError, InvalidError, UnavailableError
from ..log import log
from .attempt import Attempt
from .handler import Handler, HandlerCall
from .job import Job, JobHandler
from .leases import Leases
from .queue import Queue
from .signals import on_termination

_CLAIM_WAIT_SECONDS = 20
"""How long one claim waits, unless a job or a shutdown ends it. Proxies commonly cut off a call
that has been silent for 30 s or more."""
_END_CLAIM_INTERVAL_SECONDS = 0.05
_PAUSE_AFTER_FAILURE_SECONDS = 1
_SHUTDOWN_SLACK_SECONDS = 5
"""How long a shutdown waits for a server that does not answer. Leases then do the rest."""


class WorkerPool:
    """Runs a handler on a queue's jobs, `workers` at once and never more.

    It renews their leases, and waits out any outage. A handler is cancelled when its job is, when
    its lease is lost and when its time is up. One that is not async runs on a thread, and sees
    `job.is_stopped` instead. If it goes on all the same, its worker is freed without it.

    Use it with `async with`, or await `run`. At a shutdown, running jobs have `grace` seconds to
    finish; the rest are cancelled, and handed back without spending their budget.
    """

    def __init__(
        self, queue: Queue, handler: JobHandler, *, workers: int = 1, grace: float = 10
    ) -> None:
        if workers < 1:
            raise InvalidError("a worker pool needs at least one worker")
        self._queue: Queue = unwrap(queue)
        self._handler, self._workers, self._grace = Handler(handler), workers, grace
        self._leases = Leases(self._queue)
        self._attempts: set[Attempt] = set()
        self._abandoned: set[HandlerCall] = set()
        self._signalled: asyncio.Task[None] | None = None
        """The shutdown that a signal began."""
        self._claim_id = secrets.randbits(64)
        self._stopping = asyncio.Event()
        self._changed = asyncio.Event()
        self._task: asyncio.Task[None] | None = None

    def start(self) -> Self:
        if self._task is not None:
            raise InvalidError("this worker pool has been started already")
        self._task = asyncio.create_task(self._work())
        return self

    async def run(self) -> None:
        """Works until this is cancelled, the pool is shut down or a claim is refused.

        SIGTERM and SIGHUP shut it down, unless the program handles them itself. A second signal
        ends the grace.
        """
        with on_termination(self._terminate):
            async with self:
                await self.wait()

    async def wait(self) -> None:
        """Waits until the pool ends: at a shutdown, a signal as in `run`, or a refused claim."""
        if self._task is None:
            return
        with on_termination(self._terminate):
            await asyncio.wait([self._task])
            if self._signalled is not None:
                await self._signalled
        if not self._task.cancelled():
            self._task.result()

    def _terminate(self) -> None:
        if self._stopping.is_set():
            self._stop_attempts()
        elif self._signalled is None:
            self._signalled = asyncio.create_task(self.shutdown())

    def _attempt_tasks(self) -> list[asyncio.Task[None]]:
        return [attempt.task for attempt in self._attempts]

    def _stop_attempts(self) -> None:
        for attempt in self._attempts:
            attempt.stop()

    async def shutdown(self, grace: float | None = None) -> None:
        if (task := self._task) is None or task.cancelled():
            return
        self._handler.is_stopping = True
        self._stopping.set()
        self._changed.set()
        try:
            await asyncio.wait([task], timeout=self._grace if grace is None else grace)
        except asyncio.CancelledError:
            # As at a second Ctrl-C. The client is about to be closed, so the jobs go back now.
            self._stop_attempts()
            await asyncio.wait([task, *self._attempt_tasks()], timeout=_SHUTDOWN_SLACK_SECONDS)
            raise
        self._stop_attempts()
        await asyncio.wait([task], timeout=_SHUTDOWN_SLACK_SECONDS)
        while self._abandoned:
            self._abandoned.pop().kill()
        if task.done():
            task.result()
            return
        unreturned = self._attempt_tasks()
        for running in (task, *unreturned):
            running.cancel()
        if unreturned:
            raise UnavailableError(
                "the pool could not hand back every job; they return when their leases run out"
            )

    async def __aenter__(self) -> Self:
        return self.start()

    async def __aexit__(self, *exception: object) -> None:
        await self.shutdown()

    async def _work(self) -> None:
        try:
            await self._dispatch()
        except AnabranchError as error:
            # Inside `async with`, no one may be waiting to hear of it.
            log.error("the worker pool of %s has stopped: %s", self._queue.name, error)
            await self._finish_attempts()
            raise
        await self._finish_attempts()

    async def _finish_attempts(self) -> None:
        while self._attempts:
            await self._change()

    async def _dispatch(self) -> None:
        ending = asyncio.create_task(self._end_last_claim())
        try:
            await self._claim_until_stopping()
        finally:
            ending.cancel()

    async def _end_last_claim(self) -> None:
        """Cancelling the claim could strand jobs that it has just taken, so it is made to answer.

        One call is not enough, since it may reach the server before the claim does.
        """
        await self._stopping.wait()
        while True:
            # Whatever makes this fail will reach the pool through the claim itself.
            with suppress(AnabranchError):
                await self._queue.end_claim(self._claim_id)
            await asyncio.sleep(_END_CLAIM_INTERVAL_SECONDS)

    async def _claim_until_stopping(self) -> None:
        while not self._stopping.is_set():
            if len(self._attempts) == self._workers:
                await self._change()
                continue
            jobs = await self._claim(self._workers - len(self._attempts))
            if self._stopping.is_set():
                await asyncio.gather(*map(self._queue.release, jobs), return_exceptions=True)
                return
            for job in jobs:
                self._begin(job)

    async def _claim(self, max_jobs: int) -> list[Job]:
        try:
            return await self._queue.claim(max_jobs, wait=_CLAIM_WAIT_SECONDS, id=self._claim_id)
        except AnabranchError as error:
            if not error.retryable:
                raise
            log.warning("cannot claim jobs of %s; trying again: %s", self._queue.name, error)
        await asyncio.sleep(_PAUSE_AFTER_FAILURE_SECONDS)
        return []

    def _begin(self, job: Job) -> None:
        attempt = Attempt(self._queue, job, self._handler, self._leases)
        self._attempts.add(attempt)
        attempt.task.add_done_callback(lambda _: self._ended(attempt))

    def _ended(self, attempt: Attempt) -> None:
        self._attempts.discard(attempt)
        if attempt.call.holds_the_loop:
            self._abandoned = {call for call in self._abandoned if call.holds_the_loop}
            self._abandoned.add(attempt.call)
        self._changed.set()

    async def _change(self) -> None:
        self._changed.clear()
        await self._changed.wait()
