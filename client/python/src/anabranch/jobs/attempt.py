"""One attempt at one job, from its claim to its verdict.

Its handler has a task. The rest goes by callbacks, since a second task would cost a short job more
than its handler does.
"""

import asyncio
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any, Protocol

from ..errors import AnabranchError, LeaseLostError
from ..log import log
from ..transport.caller import GONE
from ..v1 import jobs_pb2 as pb
from .coalesce import FinishAnswer
from .handler import Handler, HandlerCall
from .job import Job
from .leases import Leases
from .verdicts import Verdict, Verdicts, judge, store_output

_STOP_SECONDS = 3
"""How long a handler that was told to stop keeps its worker."""
_PAUSE_AFTER_FAILURE_SECONDS = 0.2


class Employer(Protocol):
    """What an attempt needs of its crew."""

    loop: asyncio.AbstractEventLoop
    handler: Handler
    leases: Leases

    def tell(self, verdict: Verdict, answered: Callable[[FinishAnswer], None]) -> None: ...
    def begin_next(self, claimed: pb.ClaimedJob) -> None: ...
    def ended(self, attempt: "Attempt") -> None: ...


class Attempt:
    _is_lost = _is_over = False
    _pending: tuple[asyncio.TimerHandle | asyncio.Task[None], ...] = ()
    """Its timers and tasks, which end with it."""
    _verdicts: Verdicts
    _verdict: Verdict

    def __init__(self, crew: Employer, job: Job) -> None:
        self._crew, self._job = crew, job
        self._held = crew.leases.hold(job, self._lose)
        if job.timeout:
            self._call_later(job.timeout, self._lose)
        self.call = HandlerCall(crew.loop, crew.handler, job, self.stop, self._conclude)

    def stop(self) -> None:
        """Cancels the handler, if it is still running."""
        if not self._job.is_stopped and self.call.cancel():
            self._job._journal.is_stopped = True
            self._call_later(_STOP_SECONDS, self._abandon)

    def hand_back(self) -> None:
        """Stops the handler, and gives the job up without waiting for it."""
        if not self.call.has_ended:
            self._job._journal.is_stopped = True
            self.call.cancel()
            self.call.abandon()

    def watch(self) -> None:
        """From now on it hears of a cancel at once."""
        self._start(self._watch())

    def end(self) -> None:
        """Frees the worker. If no verdict has been stored, the job's lease runs out."""
        if not self._is_over:
            self._is_over = True
            self._held.pop(self._job, None)
            for each in self._pending:
                each.cancel()
            self._crew.ended(self)

    def _call_later(self, seconds: float, callback: Callable[[], None]) -> None:
        self._pending += (self._crew.loop.call_later(seconds, callback),)

    def _start(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = self._crew.loop.create_task(work)
        self._pending += (task,)
        return task

    def _abandon(self) -> None:
        if not self.call.has_ended:
            log.warning(
                "the handler of %r is still running %g s after it was told to stop, so its worker "
                "goes on without it",
                self._job,
                _STOP_SECONDS,
            )
            self.call.abandon()

    def _conclude(self) -> None:
        if self._is_over:
            return
        if self._is_lost:
            self._start(self._drop_output()).add_done_callback(lambda _: self.end())
        else:
            self._verdicts = judge(self._job, *self.call.outcome())
            self._go_on(None)

    async def _drop_output(self) -> None:
        """Its last output is refused, and that is no news."""
        with suppress(AnabranchError):
            await self._job._flush()

    def _go_on(self, refusal: AnabranchError | None) -> None:
        """Sends the first verdict, or the one that follows the answer to the last."""
        try:
            verdict = self._verdicts.throw(refusal) if refusal else next(self._verdicts, None)
        except LeaseLostError as error:
            # This is how a worker hears of a cancel that came just before its verdict.
            log.info("the outcome of %r was not recorded: %s", self._job, error)
            verdict = None
        except Exception as error:
            bug = None if isinstance(error, AnabranchError) else error
            log.warning("the outcome of %r was not recorded: %s", self._job, error, exc_info=bug)
            verdict = None
        if verdict is None:
            self.end()
            return
        self._verdict = verdict
        if self._job._has_output_to_flush():
            self._start(self._tell_after_output()).add_done_callback(self._end_if_cut_off)
        else:
            self._tell()

    async def _tell_after_output(self) -> None:
        try:
            await store_output(self._job, self._verdict)
        except AnabranchError as refusal:
            self._go_on(refusal)
        else:
            self._tell()

    def _end_if_cut_off(self, task: asyncio.Task[None]) -> None:
        if task.cancelled():
            self.end()

    def _tell(self) -> None:
        self._crew.tell(self._verdict, self._answered)

    def _answered(self, answer: FinishAnswer) -> None:
        if not isinstance(answer, AnabranchError):
            self._go_on(None)
            if answer is not None:
                self._crew.begin_next(answer)
        elif self._is_over:
            pass
        elif answer.retryable:
            # One verdict waits out an outage, since a server that comes back renews the lease.
            log.warning("cannot record the outcome of %r yet: %s", self._job, answer)
            self._call_later(_PAUSE_AFTER_FAILURE_SECONDS, self._tell)
        else:
            self._go_on(answer)

    def _lose(self) -> None:
        """The attempt is no longer this worker's to finish."""
        self._is_lost = True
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
            await asyncio.sleep(_PAUSE_AFTER_FAILURE_SECONDS)
