"""A job as the worker that holds it sees it."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from dataclasses import replace
from datetime import datetime
from functools import cached_property, partial
from typing import Any, ParamSpec, TypeVar, Unpack, cast, overload

from .. import reasons, threads, wire
from ..blocking import WaitingThread, blocking
from ..entries import JobOptions, JobSpec
from ..errors import AnabranchError, InvalidError
from ..inbox import post
from ..namespace import Namespace
from ..producer.stream_producer import StreamProducer
from ..records import JOB_EVENT_HEADER
from ..stream_ref import StreamLike
from ..trace import read_trace
from ..v1 import jobs_pb2 as pb
from ..values import Data
from .durable import steps, waits
from .durable.journal import Journal
from .durable.output import Output
from .error import JobError
from .handle import JobHandle
from .schedules import read_tick

T = TypeVar("T")
P = ParamSpec("P")

_LOG_LINE_CHARACTERS = 64 << 10
"""A line that was refused for its size would take the job's result with it."""


class Job:
    """One attempt at a job.

    In a handler or a step that is a plain function, its calls and those of `output` and `handle`
    block and are not awaited, like those of a `SyncClient`.
    """

    _queue = ""
    """The name of its queue, once a handler runs it."""

    def __init__(
        self, namespace: Namespace, claimed: pb.ClaimedJob, loop: asyncio.AbstractEventLoop
    ) -> None:
        lease, lease_time = claimed.lease, claimed.lease_time
        self.id = lease.job
        self.attempt = lease.attempt
        """Counts claims, from 1."""
        self.origin = claimed.origin or self.id
        """What to dedupe side effects on: the id or, for a retried dead job, the first one's."""
        self.group = claimed.group or None
        self.data = wire.read_data(claimed.payload)
        self.lease_time = lease_time.seconds + lease_time.nanos / 1e9
        self.timeout = wire.seconds(claimed, "timeout") if claimed.HasField("timeout") else None
        """How many seconds the attempt may take."""
        self._journal = Journal(namespace, self.id, self.attempt, claimed.has_journal)
        self._is_plain = False
        """Whether a handler that is not async is running it."""
        self._loop = loop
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
    def is_stopped(self) -> bool:
        """Set when a pool stops the handler. A thread cannot be cancelled, so it looks here."""
        return self._journal.is_stopped

    @property
    def tick(self) -> datetime | None:
        """For the job of a schedule, the time of its tick, however late the job runs."""
        return read_tick(self.data)

    @property
    def trace(self) -> dict[str, str] | None:
        """The `traceparent` and `tracestate` that it was enqueued with, unless malformed."""
        return read_trace(self.data)

    @property
    def handle(self) -> JobHandle:
        return self._for_caller(self._handle)

    @property
    def _handle(self) -> JobHandle:
        return JobHandle(self._journal.namespace, self.id)

    @property
    def output(self) -> StreamProducer:
        """Writes data, links and child jobs to the job's own stream.

        A later attempt supersedes the data, unless a finished step or wait has sealed it. All of it
        is stored before the attempt is finished.
        """
        return self._for_caller(self._output)

    @cached_property
    def _output(self) -> StreamProducer:
        producer = self._journal.producer
        producer._route = Output(self._journal)
        return producer

    @overload
    def step(
        self, name: str, fn: Callable[P, Awaitable[T]], /, *args: P.args, **kwargs: P.kwargs
    ) -> Coroutine[Any, Any, T]: ...
    @overload
    def step(
        self, name: str, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs
    ) -> Coroutine[Any, Any, T]: ...
    def step(self, name: str, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Calls `fn` once. When the handler runs again, a finished step gives its stored result.

        A step is known by its name and by how often that has come up. Its result is stored as JSON,
        and always read back from that, as the type that `fn` is annotated to return. Steps may run
        at once and within each other. An `fn` that is not async runs on a thread.
        """
        if not callable(fn):
            raise TypeError(f"a step takes a function and its arguments, and not {fn!r}")
        journal, work = self._journal, partial(fn, *args, **kwargs)
        if not self._must_block():
            return journal.hand_out(steps.step(journal, name, work, None))
        thread = WaitingThread()
        begin = partial(steps.step, journal, name, work, thread.submit)
        return thread.wait_for(begin, self._find_loop())

    def spawn(
        self, queue: str, payload: object, *, name: str | None = None, **options: Unpack[JobOptions]
    ) -> Coroutine[Any, Any, JobHandle]:
        """Enqueues a job once, however often the handler runs. It is cancelled if this one is.

        It is linked under `name`, by default that of its queue.
        """
        job = JobSpec(queue, payload, link=queue if name is None else name, **options)
        return self._for_caller(self._call(lambda: steps.spawn(self._journal, job)))

    def sleep(self, seconds: float) -> Coroutine[Any, Any, None]:
        """Waits without holding a worker, as all the waits do.

        Once the handler has nothing else to do it is cancelled, and when the wait is over it runs
        again from the top.
        """
        return self._call(lambda: waits.sleep(self._journal, seconds))

    def wait_signal(
        self, name: str, timeout: float | None = None, *, as_type: Any = None
    ) -> Coroutine[Any, Any, Any]:
        """Gives the value of the next signal of this name, or raises `TimeoutError`."""
        return self._call(lambda: waits.wait_signal(self._journal, name, timeout, as_type))

    def wait_all(
        self,
        children: Iterable[JobHandle | StreamLike],
        return_errors: bool = False,
        *,
        as_type: Any = None,
    ) -> Coroutine[Any, Any, list[Any]]:
        """Waits for all of these jobs or streams, and gives their results in order.

        One that failed or was cancelled raises `ClosedError`. With `return_errors`, that error
        takes the place of its result.
        """
        return self._call(lambda: waits.wait_all(self._journal, children, as_type, return_errors))

    def wait_any(
        self,
        children: Iterable[JobHandle | StreamLike],
        return_errors: bool = False,
        *,
        as_type: Any = None,
    ) -> Coroutine[Any, Any, tuple[int, Any]]:
        """Waits for the first of them, and gives its place in the list and its result."""
        return self._call(lambda: waits.wait_any(self._journal, children, as_type, return_errors))

    def _call(self, begin: Callable[[], Coroutine[Any, Any, T]]) -> Coroutine[Any, Any, T]:
        """Gives the call to await or, to a plain function, what awaiting it gives."""
        if self._must_block():
            result = WaitingThread().wait_for(begin, self._find_loop())
            return cast("Coroutine[Any, Any, T]", result)
        return self._journal.hand_out(begin())

    def _for_caller(self, handle: T) -> T:
        if self._must_block():
            handle = blocking(handle, self._find_loop)
        return handle

    def _must_block(self) -> bool:
        """Whether the caller is a plain handler or step, or a thread that a step has started."""
        scope = self._journal.current_scope()
        if self._is_plain or scope.is_plain:
            return not threads.is_in_task_of(self._loop)
        return bool(scope.key) and asyncio._get_running_loop() is None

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
        else:
            post(loop, partial(self._log, line))

    def _is_waiting(self) -> bool:
        return self._journal.phase == "suspended"

    def _has_lost_output(self) -> bool:
        return any(producer._ledger.has_given_up for producer in self._journal.producers())

    def _has_output_to_flush(self) -> bool:
        """Whether a batch is unanswered, or has a refusal that no one has seen."""
        for producer in self._journal.producers():
            if producer._ledger.unseen or not producer._ledger.is_idle:
                return True
        return False

    async def _flush(self) -> None:
        """Waits for all of its streams, and then raises the first refusal."""
        refusal = None
        for producer in self._journal.producers():
            try:
                await producer.flush()
            except AnabranchError as error:
                refusal = refusal or error
        if refusal:
            raise refusal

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
