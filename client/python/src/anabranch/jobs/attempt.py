"""One attempt at one job, from its claim to its verdict."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress

from .. import reasons
from ..errors import AnabranchError, ClosedError, InvalidError, LeaseLostError, TooLargeError
from ..log import log
from ..transport.caller import GONE
from .error import JobError, as_job_error
from .handler import Handler, HandlerCall
from .job import Job
from .leases import Leases, Lessor

_STOP_SECONDS = 3
"""How long a handler that was told to stop keeps its worker."""
_LAST_CALL_SECONDS = 3
"""How long an event loop that is ending waits for a job to be handed back."""
_WATCH_AFTER_SECONDS = 0.2
"""A job that is done sooner costs no call beyond its claim and its verdict."""
_SHORT_ERROR_CHARACTERS = 500
"""How much is kept of an error that was refused for its size."""


class Attempt:
    def __init__(self, queue: Lessor, job: Job, handler: Handler, leases: Leases) -> None:
        self._queue, self._job = queue, job
        self._lost = False
        self._watching: asyncio.Task[None] | None = None
        self._held = leases.hold(job, self._lose)
        self._timers: list[asyncio.TimerHandle] = []
        # A task of its own, so that cancelling it stops neither the renewals nor the verdict.
        self.call = HandlerCall(handler, job, self.stop)
        self.task = asyncio.create_task(self._run())

    def stop(self) -> None:
        """Cancels the handler, if it is still running."""
        if not self._job.is_stopped and self.call.cancel():
            self._job._journal.is_stopped = True
            self._timers.append(self.task.get_loop().call_later(_STOP_SECONDS, self._abandon))

    def _abandon(self) -> None:
        if not self.call.ended.done():
            log.warning(
                "the handler of %r is still running %g s after it was told to stop, so its worker "
                "goes on without it",
                self._job,
                _STOP_SECONDS,
            )
            self.call.abandon()

    async def _run(self) -> None:
        loop, job = asyncio.get_running_loop(), self._job
        self._timers.append(loop.call_later(_WATCH_AFTER_SECONDS, self._start_watching))
        if job.timeout:
            self._timers.append(loop.call_later(job.timeout, self._lose))
        try:
            await self._wait_for_handler()
            await self._report()
        except LeaseLostError as error:
            # This is how a worker hears of a cancel that came just before its verdict.
            log.info("the outcome of %r was not recorded: %s", job, error)
        except AnabranchError as error:
            log.warning("the outcome of %r was not recorded: %s", job, error)
        finally:
            self._held.pop(job, None)
            for timer in self._timers:
                timer.cancel()
            if self._watching:
                self._watching.cancel()

    async def _wait_for_handler(self) -> None:
        try:
            await self.call.ended
        except asyncio.CancelledError:
            # The event loop is ending with no shutdown of the pool, as at a second Ctrl-C.
            self._job._journal.is_stopped = True
            self.call.cancel()
            with suppress(AnabranchError, TimeoutError):
                async with asyncio.timeout(_LAST_CALL_SECONDS):
                    await self._queue.release(self._job)
            raise

    async def _report(self) -> None:
        if self._lost:
            # Its last output is refused, and that is no news.
            with suppress(AnabranchError):
                await self._job._flush()
            return
        if self._job._journal.phase == "suspended":
            await self._end_with_output(lambda: self._queue._suspend(self._job))
            return
        if self._job.is_stopped:
            # Whatever a handler returns once it was told to stop, its work may be half done.
            await self._insist(lambda: self._queue.release(self._job))
            return
        result, error = self.call.outcome()
        if error is None:
            await self._end_with_output(lambda: self._queue.complete(self._job, result))
            return
        # A write is refused like this after a cancel, and so is the verdict. That is no failure.
        refusals = (ClosedError, LeaseLostError)
        may_be_cancelled = any(isinstance(each, refusals) for each in reasons.within(error))
        if not may_be_cancelled:
            log.warning("%r failed", self._job, exc_info=error)
        await self._fail(as_job_error(error))
        if may_be_cancelled:
            log.warning("%r failed", self._job, exc_info=error)

    async def _end_with_output(self, tell: Callable[[], Awaitable[None]]) -> None:
        """A refusal fails the attempt, so that the job does not wait out its lease."""
        try:
            # Output that was given up on is lost, and a result cannot stand without it.
            await self._job._flush()
            await self._insist(tell)
        except LeaseLostError:
            raise
        except AnabranchError as refusal:
            unfit = isinstance(refusal, TooLargeError | InvalidError)
            message = f"the job's result or output was not stored: {refusal}"
            await self._fail(JobError(message, permanent=unfit))

    async def _insist(self, tell: Callable[[], Awaitable[None]]) -> None:
        """Waits out an outage with one verdict, since a server that comes back renews the lease."""
        while True:
            try:
                return await tell()
            except AnabranchError as error:
                if not error.retryable:
                    raise
                log.warning("cannot record the outcome of %r yet: %s", self._job, error)
            await asyncio.sleep(_WATCH_AFTER_SECONDS)

    async def _fail(self, error: JobError) -> None:
        if not error.permanent and self._job._has_lost_output():
            # An outage took the output, so the job runs again with its budget unspent.
            return await self._insist(lambda: self._queue.release(self._job))
        try:
            await self._insist(lambda: self._queue.fail(self._job, error))
        except (TooLargeError, InvalidError) as refusal:
            short = f"{str(error)[:_SHORT_ERROR_CHARACTERS]} [{refusal}]"
            after = error.retry_after if isinstance(refusal, TooLargeError) else None
            shortened = JobError(short, retry_after=after, permanent=error.permanent)
            await self._insist(lambda: self._queue.fail(self._job, shortened))

    def _start_watching(self) -> None:
        self._watching = asyncio.create_task(self._watch())

    def _lose(self) -> None:
        """The attempt is no longer this worker's to finish."""
        self._lost = True
        self.stop()

    async def _watch(self) -> None:
        """Waits for the job's stream to close, as it does at a cancel."""
        while True:
            try:
                with suppress(*GONE):
                    await self._job._handle.outcome()
                return self._lose()
            except AnabranchError as error:
                if not error.retryable:
                    # The next renewal will tell.
                    return None
            await asyncio.sleep(_WATCH_AFTER_SECONDS)
