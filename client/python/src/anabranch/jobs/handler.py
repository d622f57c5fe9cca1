"""One call of a user's handler, whatever kind of function it is and however it ends."""

import asyncio
import signal
from collections.abc import AsyncGenerator, Callable, Generator
from contextlib import aclosing, closing, suppress
from typing import Any

from ..errors import AnabranchError
from ..threads import Outcome, is_async, is_awaitable, result_of, start_on_thread
from ..trace import traced_attempt
from ..values import Data
from .durable.run import Run
from .error import JobError
from .job import Job, JobHandler


class Handler:
    def __init__(self, function: JobHandler) -> None:
        if not callable(function):
            raise TypeError(f"a handler is a function that takes a job, and not {function!r}")
        self.function = function
        self.is_async = is_async(function)
        self.is_stopping = False
        """Whether its pool is shutting down, when a `KeyboardInterrupt` is a second Ctrl-C."""


class HandlerCall:
    _thread: asyncio.Future[Outcome] | None = None

    def __init__(
        self,
        loop: asyncio.AbstractEventLoop,
        handler: Handler,
        job: Job,
        stop: Callable[[], None],
        on_end: Callable[[], None],
    ) -> None:
        """`stop` is called when the handler has nothing left to do but wait.

        `on_end` is called once the handler is really gone, and with it any thread that it ran on.
        """
        self._handler, self._job = handler, job
        self._on_end: Callable[[], None] | None = on_end
        # Keeping `stop` here would make a cycle with its attempt, for the collector to find.
        self._task = loop.create_task(self._run(stop))
        self._task.add_done_callback(self._check_ended)

    def cancel(self) -> bool:
        """Says whether the handler was still running."""
        return self._task.cancel()

    def outcome(self) -> tuple[Data | None, BaseException | None]:
        """The result or the error of a handler that has ended."""
        if self._task.cancelled() or not self._task.done():
            return None, JobError("the handler was cancelled")
        error = self._task.exception()
        return self._task.result() if error is None else (None, error)

    def abandon(self) -> None:
        """Stops waiting for a handler that goes on after it was cancelled."""
        on_end, self._on_end = self._on_end, None
        if on_end is not None:
            on_end()

    @property
    def has_ended(self) -> bool:
        return self._on_end is None

    @property
    def holds_the_loop(self) -> bool:
        """Whether `asyncio.run` would wait for it before it returns."""
        return not self._task.done()

    def kill(self) -> None:
        """Ends a coroutine that swallows cancellations, by raising `GeneratorExit` in it."""
        self._task.add_done_callback(lambda task: task.cancelled() or task.exception())
        coroutine: Any = self._task.get_coro()
        with suppress(RuntimeError):
            coroutine.close()
        self._task.cancel()

    def _check_ended(self, _: object) -> None:
        if self._thread is not None and not self._thread.done():
            self._thread.add_done_callback(self._check_ended)
        else:
            self.abandon()

    async def _run(self, stop: Callable[[], None]) -> tuple[Data | None, BaseException | None]:
        """Errors are returned, because a task that raises `SystemExit` stops its whole loop."""
        journal = self._job._journal
        if journal.is_stopped:
            return None, None
        try:
            if journal.is_replay:
                await self._read_journal()
            with Run(journal, stop):
                result = await traced_attempt(self._call(), self._job.data, self._job)
            return None if result is None else _storable(result), None
        except asyncio.CancelledError:
            raise
        except BaseException as error:
            if isinstance(error, KeyboardInterrupt) and self._may_be_ctrl_c():
                # The job is not to blame, so it is handed back as the loop ends.
                self._job._journal.is_stopped = True
                raise
            return None, error

    async def _read_journal(self) -> None:
        try:
            await self._job._journal.read()
        except AnabranchError as error:
            # The job is not to blame for an outage, so it is handed back.
            self._job._journal.is_stopped |= error.retryable
            raise JobError(f"the job's journal cannot be read: {error}") from None

    def _may_be_ctrl_c(self) -> bool:
        """`asyncio.run` turns the first Ctrl-C into a cancel. Other runners raise it anywhere."""
        raises = signal.getsignal(signal.SIGINT) is signal.default_int_handler
        return self._thread is None and (raises or self._handler.is_stopping)

    async def _call(self) -> object:
        if self._handler.is_async:
            result = self._handler.function(self._job)
        else:
            self._thread = start_on_thread(self._call_plain)
            result = await result_of(self._thread)
        # A lambda or a decorator that is not async itself may give either of these.
        while is_awaitable(result):
            result = await result
        if result is not None and isinstance(result, AsyncGenerator):
            async with aclosing(result):
                async for output in result:
                    await self._job.output.send(_storable(output))
            return None
        return result

    def _call_plain(self) -> object:
        self._job._is_plain = True
        try:
            result = self._handler.function(self._job)
            return self._write_all(result) if isinstance(result, Generator) else result
        finally:
            self._job._is_plain = False

    def _write_all(self, outputs: Generator[object, None, object]) -> object:
        """Gives what the generator returns."""
        producer: Any = self._job.output
        with closing(outputs):
            while not self._job.is_stopped:
                try:
                    output = next(outputs)
                except StopIteration as end:
                    return end.value
                producer.send(_storable(output))
        return None


def _storable(value: object) -> Data:
    try:
        return Data.of(value)
    except ValueError as error:
        raise JobError(str(error), permanent=True) from None
