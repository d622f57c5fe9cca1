"""A job as the worker that holds it sees it."""

import asyncio
import logging
import threading
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import cached_property
from typing import Any, TypeVar, overload

from .. import wire
from ..namespace import Namespace
from ..producer.stream_producer import StreamProducer
from ..records import JOB_EVENT_HEADER
from ..v1 import jobs_pb2 as pb
from ..values import Data
from .handle import JobHandle

T = TypeVar("T")

_WORKER = "worker"
_LOG_LINE_CHARACTERS = 64 << 10
"""A line that was refused for its size would take the job's result with it."""


class JobError(Exception):
    """Fails the attempt, as any exception does, with a say in what happens next.

    The job is retried after `retry_after` seconds, by default its backoff, if it has attempts
    left. If the error is `permanent`, the job is dead at once.
    """

    def __init__(
        self, message: str, *, retry_after: float | None = None, permanent: bool = False
    ) -> None:
        super().__init__(message)
        wire.duration(retry_after)
        self.retry_after, self.permanent = retry_after, permanent


class Job:
    """One attempt at a job."""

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
        """Set when a pool cancels the handler, for work that it has put on another thread."""
        self.handle = JobHandle(namespace, self.id)
        self._loop, self._thread = asyncio.get_running_loop(), threading.get_ident()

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
            ) from error

    @cached_property
    def output(self) -> StreamProducer:
        """Writes data, links and child jobs to the job's own stream.

        A later attempt supersedes the data. All of it is stored before the attempt is finished.
        """
        return self.handle.stream.producer_at(_WORKER, self.attempt, 0)

    @cached_property
    def logger(self) -> logging.Logger:
        """A logger whose lines, from INFO up, go to the job's stream. Any thread may use it."""
        # Made directly, because the logging module would keep a named one for ever.
        logger = logging.Logger(f"anabranch.job.{self.id}", logging.INFO)
        logger.addHandler(_LogHandler(self._log))
        return logger

    async def progress(self, progress: object) -> None:
        """Reports any value as the job's progress. It waits only for room to queue it."""
        await self.output.send(_event("progress", Data.of(progress)))

    def _log(self, line: Data) -> None:
        if threading.get_ident() == self._thread:
            self.output.append(line)
        else:
            self._loop.call_soon_threadsafe(self._log, line)

    async def _flush(self) -> None:
        if "output" in vars(self):
            await self.output.flush()

    def __repr__(self) -> str:
        return f"Job({self.id}, attempt {self.attempt})"


JobHandler = Callable[[Job], Awaitable[object]]
"""Does one job. What it returns is the result, and an exception fails the attempt."""


class _LogHandler(logging.Handler):
    def __init__(self, write: Callable[[Data], None]) -> None:
        super().__init__()
        self._write = write

    def emit(self, record: logging.LogRecord) -> None:
        try:
            line = self.format(record)
            if len(line) > _LOG_LINE_CHARACTERS:
                line = f"{line[:_LOG_LINE_CHARACTERS]}... [cut from {len(line)} characters]"
            self._write(_event(_level(record.levelno), Data.text(line)))
        except Exception:
            self.handleError(record)


def _level(number: int) -> str:
    if number >= logging.ERROR:
        return "error"
    return "warning" if number >= logging.WARNING else "info"


def _event(event: str, data: Data) -> Data:
    return replace(data, headers=(*data.headers, (JOB_EVENT_HEADER, event)))
