"""Claiming jobs for a fixed number of handlers."""

import asyncio
import secrets
from collections.abc import Sequence
from contextlib import suppress
from typing import Self

from ..blocking import unwrap
from ..errors import AnabranchError, InvalidError, UnavailableError
from ..log import log
from ..v1 import jobs_pb2 as pb
from .coalesce import FinishAnswer, Finishes, refusals
from .crew import Crew
from .handler import Handler
from .job import Job, JobHandler
from .queue import Queue
from .signals import on_termination
from .verdicts import Verdict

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
        self._signalled: asyncio.Task[None] | None = None
        """The shutdown that a signal began."""
        self._claim_id = secrets.randbits(64)
        self._stopping = asyncio.Event()
        self._task: asyncio.Task[None] | None = None

    def start(self) -> Self:
        """Starts to claim jobs in the background, and returns at once. End it with `shutdown`."""
        if self._task is not None:
            raise InvalidError("this worker pool has been started already")
        turnovers = _Turnovers(self._queue, self._workers)
        self._crew = turnovers.crew = Crew(self._queue, self._handler, turnovers)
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
            self._crew.stop_handlers()
        elif self._signalled is None:
            self._signalled = asyncio.create_task(self.shutdown())

    async def shutdown(self, grace: float | None = None) -> None:
        """Stops claiming, and gives the running jobs `grace` seconds to finish.

        The default is the pool's own grace. Handlers that are still running then are cancelled, and
        their jobs are handed back without spending their budget.
        """
        if (task := self._task) is None or task.cancelled():
            return
        self._handler.is_stopping = True
        self._stopping.set()
        crew = self._crew
        crew.takes_jobs = False
        crew.changed.set()
        try:
            await asyncio.wait([task], timeout=self._grace if grace is None else grace)
        except asyncio.CancelledError:
            # As at a second Ctrl-C. The client is about to be closed, so the jobs go back now.
            crew.stop_handlers()
            await asyncio.wait([task], timeout=_SHUTDOWN_SLACK_SECONDS)
            raise
        crew.stop_handlers()
        await asyncio.wait([task], timeout=_SHUTDOWN_SLACK_SECONDS)
        crew.kill_abandoned_handlers()
        if task.done():
            task.result()
            return
        has_jobs = bool(crew.attempts)
        crew.give_up()
        task.cancel()
        if has_jobs:
            raise UnavailableError(
                "the pool could not hand back every job; they return when their leases run out"
            )

    async def __aenter__(self) -> Self:
        return self.start()

    async def __aexit__(self, *exception: object) -> None:
        await self.shutdown()

    async def _work(self) -> None:
        async with self._crew:
            try:
                await self._dispatch()
            except AnabranchError as error:
                # Inside `async with`, no one may be waiting to hear of it.
                log.error("the worker pool of %s has stopped: %s", self._queue.name, error)
                raise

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
            if (free := self._workers - len(self._crew.attempts)) > 0:
                for job in await self._claim(free):
                    self._crew.begin(job)
            else:
                await self._crew.change()

    async def _claim(self, max_jobs: int) -> list[Job]:
        try:
            return await self._queue.claim(max_jobs, wait=_CLAIM_WAIT_SECONDS, id=self._claim_id)
        except AnabranchError as error:
            if not error.retryable:
                raise
            log.warning("cannot claim jobs of %s; trying again: %s", self._queue.name, error)
        await asyncio.sleep(_PAUSE_AFTER_FAILURE_SECONDS)
        return []


class _Turnovers(Finishes):
    """Each verdict claims its worker's next job, which saves a sync between two jobs."""

    # A large pool goes in parts, so that the server works on one while the handlers do on another.
    call_elements = 96
    crew: Crew

    def __init__(self, queue: Queue, workers: int) -> None:
        super().__init__(queue._caller, queue._caller.connection.home())
        self._queue = queue
        self.calls_at_once = workers / self.call_elements

    async def send(self, queue: str, elements: list[Verdict]) -> Sequence[FinishAnswer]:
        if self.crew.takes_jobs:
            request = pb.FinishAndClaimRequest(
                queue=queue, attempts=elements, lease=self._queue._lease
            )
            try:
                # A claim whose reply is lost strands its jobs, so only the verdicts are repeated.
                reply = await self._caller.write_at_most_once(
                    "FinishAndClaim", request, pb.FinishedAndClaimed
                )
            except AnabranchError as error:
                if not error.retryable:
                    raise
            else:
                jobs = iter(reply.jobs)
                return [refusal or next(jobs, None) for refusal in refusals(reply)]
        return await super().send(queue, elements)
