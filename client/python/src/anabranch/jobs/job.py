"""A job as the worker that holds it sees it."""

import asyncio
import logging
from collections.abc import Callable, Coroutine
from dataclasses import replace
from datetime import datetime
from functools import cached_property
from typing import Any, TypeVar, overload

from .. import reasons, threads, wire
from ..blocking import blocking
from ..errors import InvalidError
from ..namespace import Namespace
from ..producer.stream_producer import StreamProducer
from ..records import JOB_EVENT_HEADER
from ..v1 import jobs_pb2 as pb
from ..values import Data
from .handle import JobHandle
from .schedules import read_tick

T = TypeVar("T")

_WORKER = "worker"
_LOG_LINE_CHARACTERS = 64 << 10
"""A line that was refused for its size would take the job's result with it."""


class JobError(Exception):
    """Fails the attempt, as any exception does, with a say in what happens next.

    The job is retried after `retry_after` seconds, by default its backoff, if it has attempts
    left. If the error is `permanent`, the job is dead at once.
    """

    retry_after: float | None = None
    permanent = False

    def __init__(
        self, message: str, *, retry_after: float | None = None, permanent: bool = False
    ) -> None:
        super().__init__(message)
        wire.delay(retry_after)
        self.retry_after, self.permanent = retry_after, permanent


def as_job_error(error: BaseException) -> JobError:
    """What a handler's exception means for its job. In a group, the strictest member decides."""
    members = list(reasons.leaves(error))
    verdicts = [each for each in members if isinstance(each, JobError)]
    is_decision = len(verdicts) == len(members)
    if is_decision:
        texts = (reasons.message(each) + reasons.causes(each) for each in verdicts)
        text = "; ".join(dict.fromkeys(texts))
    else:
        text = reasons.describe(error)
    # A `JobError` by itself is a decision and not a bug, so its text is all that it says.
    if not is_decision or any(each.__cause__ is not None for each in verdicts):
        text = f"{text}\n\n{reasons.stack(error)}"
    waits = [each.retry_after for each in verdicts if each.retry_after is not None]
    permanent = any(each.permanent for each in verdicts)
    return JobError(text, retry_after=max(waits, default=None), permanent=permanent)


class Job:
    """One attempt at a job.

    In a handler that is a plain function, `output`, `progress` and `handle` block and are not
    awaited, like those of a `SyncClient`.
    """

    def __init__(self, namespace: Namespace, claimed: pb.ClaimedJob) -> None:
        self.id = claimed.lease.job
        self.attempt = claimed.lease.attempt
        """Counts claims, from 1."""
        self.origin = claimed.origin or self.id
        """What to dedupe side effects on: the id or, for a retried dead job, the first one's."""
        self.data = wire.read_data(claimed.payload)
        self.lease_time = claimed.lease_time.ToNanoseconds() / 1e9
        self.timeout = wire.seconds(claimed, "timeout")
        """How many seconds the attempt may take."""
        self.is_stopped = False
        """Set when a pool stops the handler. A thread cannot be cancelled, so it looks here."""
        self._handle = JobHandle(namespace, self.id)
        self._is_plain = False
        """Whether a handler that is not async is running it."""
        self._loop = asyncio.get_running_loop()
        self._fork = threads.forks

    @overload
    def payload(self) -> Any: ...
    @overload
    def payload(self, as_type: type[T]) -> T: ...
    def payload(self, as_type: Any = None) -> Any:
        """The decoded payload. No retry would make it fit `as_type`, so that error is permanent."""
        try:
            return self.data.decode(as_type)
        except ValueError as error:
            raise JobError(
                f"the payload is not what was expected: {error}", permanent=True
            ) from None

    @property
    def tick(self) -> datetime | None:
        """For the job of a schedule, the time of its tick, however late the job runs."""
        return read_tick(self.data)

    @property
    def handle(self) -> JobHandle:
        return self._for_caller(self._handle)

    @property
    def output(self) -> StreamProducer:
        """Writes data, links and child jobs to the job's own stream.

        A later attempt supersedes the data. All of it is stored before the attempt is finished.
        """
        return self._for_caller(self._output)

    @cached_property
    def _output(self) -> StreamProducer:
        return self._handle.stream.producer_at(_WORKER, self.attempt, 0)

    def _for_caller(self, handle: T) -> T:
        if self._is_plain and not threads.is_in_task_of(self._loop):
            handle = blocking(handle, self._find_loop)
        return handle

    def _find_loop(self) -> asyncio.AbstractEventLoop:
        if self._fork != threads.forks:
            raise InvalidError("a job can be written to only by the process that claimed it")
        return self._loop

    @cached_property
    def logger(self) -> logging.Logger:
        """A logger whose lines, from INFO up, go to the job's stream. Any thread may use it."""
        # Made directly, because the logging module would keep a named one for ever.
        logger = logging.Logger(f"anabranch.job.{self.id}", logging.INFO)
        logger.addHandler(_LogHandler(self._log))
        return logger

    def progress(self, progress: object) -> Coroutine[Any, Any, object]:
        """Reports any value as the job's progress. It waits only for room to queue it."""
        return self.output.send(_event("progress", Data.of(progress)))

    def _log(self, line: Data) -> None:
        loop = self._find_loop()
        if asyncio._get_running_loop() is loop:
            self._output.append(line)
        elif not loop.is_closed():
            loop.call_soon_threadsafe(self._log, line)

    def _has_lost_output(self) -> bool:
        return "_output" in vars(self) and self._output._ledger.has_given_up

    async def _flush(self) -> None:
        if "_output" in vars(self):
            await self._output.flush()

    def __repr__(self) -> str:
        return f"Job({self.id}, attempt {self.attempt})"


JobHandler = Callable[[Any], object]
"""Does one job. What it returns is the result, what it yields is output, and an exception fails
the attempt. An async one takes a `Job`. Any other runs on a thread, and takes a `SyncJob`."""


class _LogHandler(logging.Handler):
    def __init__(self, write: Callable[[Data], None]) -> None:
        super().__init__()
        self._write = write

    def emit(self, record: logging.LogRecord) -> None:
        try:
            line = self.format(record)
            if len(line) > _LOG_LINE_CHARACTERS:
                line = f"{line[:_LOG_LINE_CHARACTERS]}... [cut from {len(line)} characters]"
            self._write(_event(_level(record.levelno), Data.text(reasons.printable(line))))
        except Exception:
            self.handleError(record)


def _level(number: int) -> str:
    if number >= logging.ERROR:
        return "error"
    return "warning" if number >= logging.WARNING else "info"


def _event(event: str, data: Data) -> Data:
    return replace(data, headers=(*data.headers, (JOB_EVENT_HEADER, event)))
