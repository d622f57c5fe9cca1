"""The event loop's timers that keep a waiting handler its worker.

A timer dies with its handler. If the job left to wait, `asyncio.timeout` around a wait would never
fire, and a branch in `asyncio.sleep` would never go on.
"""

import asyncio

from ...ambient import handler_scope
from .journal import Journal


class HandlerTimers:
    """Only those count that are pending when the handler comes to rest after a wait began or ended.

    So a loop that keeps setting new ones, such as a heartbeat, holds the worker for only one round.
    """

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._timers: list[asyncio.TimerHandle] = []

    def keep_worker(self) -> bool:
        """Whether one of them has yet to fire. The handler must have had all of its turns."""
        journal, loop = self._journal, asyncio.get_running_loop()
        if journal.have_waits_changed:
            journal.have_waits_changed = bool(journal.busy)
            # Asyncio has no public list of timers, and uvloop has none at all. A timer that a step
            # has set belongs to the step's scope, and may be a library's that outlives the job.
            self._timers = [
                timer
                for timer in getattr(loop, "_scheduled", ())
                if timer._context.get(handler_scope) is journal.outside
            ]
        now = loop.time()
        self._timers = [it for it in self._timers if not it.cancelled() and it.when() > now]
        journal.has_had_timers |= bool(self._timers)
        return bool(self._timers)
