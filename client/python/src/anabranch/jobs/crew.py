"""The attempts that one pool has under way, and what they share."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from ..v1 import jobs_pb2 as pb
from .attempt import Attempt
from .coalesce import FinishAnswer, Finishes
from .handler import Handler, HandlerCall
from .job import Job
from .leases import Leases, Lessor
from .tasks import watch_tasks
from .verdicts import Verdict

_LAST_CALL_SECONDS = 3
"""How long an event loop that is ending waits for jobs to be handed back."""
_WATCH_AFTER_SECONDS = 0.2
"""A job that is done sooner costs no call beyond its claim and its verdict."""


class Crew:
    """It is used within `async with`. If that is cancelled, the jobs are handed back."""

    def __init__(self, queue: Lessor, handler: Handler, finishes: Finishes) -> None:
        self.loop = asyncio.get_running_loop()
        self.handler, self.leases = handler, Leases(queue)
        self.attempts: set[Attempt] = set()
        self.changed = asyncio.Event()
        """It is set when an attempt ends."""
        self.takes_jobs = True
        """Once this is false, any job that it is given is handed back unstarted."""
        self._queue, self._finishes = queue, finishes
        self._unwatched: dict[Attempt, float] = {}
        """When each is to be watched, soonest first."""
        self._timer: asyncio.TimerHandle | None = None
        self._abandoned: set[HandlerCall] = set()

    def begin(self, job: Job) -> None:
        watch_tasks(self.loop)
        job._loop, job._queue = self.loop, self._queue.name
        if not self.takes_jobs:
            job._journal.is_stopped = True
        attempt = Attempt(self, job)
        self.attempts.add(attempt)
        self._unwatched[attempt] = self.loop.time() + _WATCH_AFTER_SECONDS
        if self._timer is None:
            self._watch_those_due()

    def begin_next(self, claimed: pb.ClaimedJob) -> None:
        self.begin(Job(self._queue._caller, claimed, self.loop))

    def tell(self, verdict: Verdict, answered: Callable[[FinishAnswer], None]) -> None:
        self._finishes.submit(self._queue.name, verdict, answered)

    def ended(self, attempt: Attempt) -> None:
        self.attempts.discard(attempt)
        self._unwatched.pop(attempt, None)
        if attempt.call.holds_the_loop:
            self._abandoned = {call for call in self._abandoned if call.holds_the_loop}
            self._abandoned.add(attempt.call)
        self.changed.set()

    async def change(self) -> None:
        self.changed.clear()
        await self.changed.wait()

    def stop_handlers(self) -> None:
        for attempt in self.attempts:
            attempt.stop()

    def kill_abandoned_handlers(self) -> None:
        while self._abandoned:
            self._abandoned.pop().kill()

    def give_up(self) -> None:
        """Leaves the jobs that it still has to their leases."""
        for attempt in list(self.attempts):
            attempt.end()

    async def __aenter__(self) -> None:
        pass

    async def __aexit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self.takes_jobs = False
        try:
            if kind is None or issubclass(kind, Exception):
                await self._until_idle()
        finally:
            if self._timer is not None:
                self._timer.cancel()
            if kind is not GeneratorExit:
                await self._hand_back()

    async def _until_idle(self) -> None:
        while self.attempts:
            await self.change()

    async def _hand_back(self) -> None:
        """For an event loop that ends with no shutdown of its pool, as at a second Ctrl-C."""
        if not self.attempts:
            return
        for attempt in list(self.attempts):
            attempt.hand_back()
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(_LAST_CALL_SECONDS):
                    await self._until_idle()
        finally:
            self.give_up()

    def _watch_those_due(self) -> None:
        now, self._timer = self.loop.time(), None
        due = []
        for attempt, time in self._unwatched.items():
            if time > now:
                self._timer = self.loop.call_at(time, self._watch_those_due)
                break
            due.append(attempt)
        for attempt in due:
            del self._unwatched[attempt]
            attempt.watch()
