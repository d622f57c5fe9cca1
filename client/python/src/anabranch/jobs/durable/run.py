"""Runs a handler against its job's journal, until it ends or has nothing left to do but wait."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from ...ambient import handler_scope, outside_handlers
from ...errors import AnabranchError
from ...log import log
from .journal import Journal
from .turns import LAST

_WATCH_SECONDS = 20
"""How long one watch on the waits lasts. Proxies commonly cut off a call that is silent for 30."""
_PAUSE_AFTER_FAILURE_SECONDS = 0.2
_TIMER_CHECK_SECONDS = 0.1
"""How often the handler's timers are looked at, since asyncio does not say when one ends."""
_TIMER_CHECKS_BEFORE_WARNING = 100
_IDLE = LAST + 1
"""The turn that comes only once the handler has had all of its own."""


class Run:
    """The handler is called within `with`, in a task of its own, once the journal has been read."""

    _watcher: asyncio.Task[None] | None = None
    _timer_checks = 0

    def __init__(self, journal: Journal, stop_handler: Callable[[], None]) -> None:
        self._journal, self._stop_handler = journal, stop_handler

    def __enter__(self) -> None:
        journal = self._journal
        journal.phase, journal.on_change = "running", self._note_change
        journal.turns.main = asyncio.current_task()
        handler_scope.set(journal.outside)

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        journal = self._journal
        journal.on_change = None
        if self._watcher is not None:
            self._watcher.cancel()
        has_ended_by_itself = journal.phase == "running" and not journal.is_stopped
        if journal.phase == "running":
            journal.phase = "ended"
        if has_ended_by_itself and error is not None and journal.errors and not journal.halt:
            self._forget(error)
        journal.turns.close()
        # A step that went on could run beside itself in the next attempt.
        for left in (*journal.stepping, *journal.blocked.values()):
            left.cancel()
        if has_ended_by_itself and journal.halt and isinstance(error, Exception | None):
            raise journal.halt

    def _forget(self, error: BaseException) -> None:
        """Only the error that ends an attempt is forgotten, so that its call is made again."""
        journal, uncaught = self._journal, set(self._journal.raised)
        keys = dict.fromkeys(journal.calls_that_raised(error))
        # A task group cancels its other calls when one fails, and those must run again with it.
        for key, after in journal.replay.cancelled_after.items():
            if any(each in keys for each in after):
                keys[key] = None
        for key in keys:
            if key not in uncaught:
                journal.amend(key, "forgotten")

    def _note_change(self) -> None:
        if self._watcher is None:
            self._changed = asyncio.Event()
            self._watcher = asyncio.create_task(self._watch(), context=outside_handlers())
        self._changed.set()

    async def _watch(self) -> None:
        """Tells the handler of each wait that ends, until it does nothing but wait."""
        journal = self._journal
        while True:
            while not journal.blocked:
                self._changed.clear()
                await self._changed.wait()
            try:
                await self._watch_until_quiet()
                if await self._is_still_quiet():
                    return self._suspend()
            except AnabranchError as error:
                if error.retryable and not (journal.halt or journal.producer._ledger.has_given_up):
                    log.warning("cannot watch the waits of job %s: %s", journal.job, error)
                    await asyncio.sleep(_PAUSE_AFTER_FAILURE_SECONDS)
                    continue
                journal.halt_with(error)
                for key in list(journal.blocked):
                    journal.unblock(key)

    async def _watch_until_quiet(self) -> None:
        """Returns when the handler has nothing to do but wait, or when one watch has answered."""
        journal, watch = self._journal, None
        try:
            while not (watch and watch.done()):
                self._changed.clear()
                await journal.turns.take(_IDLE)
                has_timer = self._has_timer()
                if not (journal.busy or has_timer):
                    journal.is_quiet = True
                    return
                if not journal.busy:
                    self._warn_if_held_for_long()
                if watch is None:
                    watch = asyncio.create_task(journal.read(_WATCH_SECONDS))
                    watch.add_done_callback(self._watched)
                if not watch.done():
                    with suppress(TimeoutError):
                        async with asyncio.timeout(None if journal.busy else _TIMER_CHECK_SECONDS):
                            await self._changed.wait()
            watch.result()
        finally:
            if watch is not None:
                watch.cancel()

    def _warn_if_held_for_long(self) -> None:
        self._timer_checks += 1
        if self._timer_checks == _TIMER_CHECKS_BEFORE_WARNING:
            log.warning(
                "job %s keeps its worker while it waits, since its handler has a timer running: "
                "cancel a heartbeat before a wait, and use job.sleep for a long pause",
                self._journal.job,
            )

    def _has_timer(self) -> bool:
        """Whether a timer keeps the worker. The handler must have had all of its turns."""
        has_timer = bool(self._journal.turns.timers)
        self._journal.has_had_timers |= has_timer
        return has_timer

    def _watched(self, watch: asyncio.Task[None]) -> None:
        # Looking at its error keeps asyncio from logging one that the next read will meet anyway.
        if not watch.cancelled():
            watch.exception()
            self._changed.set()

    async def _is_still_quiet(self) -> bool:
        """Seals the output, and takes a last look, since a wait that has ended saves a replay."""
        journal = self._journal
        if not (journal.is_quiet and journal.blocked):
            return False
        await journal.go_on()
        if journal.has_unsealed_output:
            await journal.record(journal.outside, next(iter(journal.blocked)), "sealed")
        await journal.producer.flush()
        await journal.read(wait=0)
        await journal.turns.take(_IDLE)
        return (
            journal.is_quiet
            and bool(journal.blocked)
            and not journal.dropped
            and not journal.cancelled
            and not self._has_timer()
        )

    def _suspend(self) -> None:
        journal = self._journal
        if journal.is_stopped:
            return
        journal.phase = "suspended"
        self._stop_handler()
        # A task that a step started may serve a library's connections, which other jobs share.
        for task, is_outside_steps in journal.turns.tasks.items():
            if is_outside_steps:
                task.cancel()
        journal.close_unawaited()
