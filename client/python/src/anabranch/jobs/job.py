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
from .error import JobError, permanent
from .handle import JobHandle
from .schedules import read_tick

T = TypeVar("T")
P = ParamSpec("P")

_LOG_LINE_CHARACTERS = 64 << 10
"""A line that was refused for its size would take the job's result with it."""


class Job:
    """What a handler is given: one attempt at a job, with its payload, output, steps and waits.

    After a wait or a crash, the handler runs again from the top. That is a replay, in which each
    step, spawn and wait that has finished returns its stored result at once. So put whatever is
    costly, random or has an effect inside a step.

    In a handler or a step that is a plain function, these calls and those of `output` and `handle`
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
        """The number of this attempt, from 1. A resume after a wait is a new attempt too."""
        self.origin = claimed.origin or self.id
        """The id of the job, or of the first job if this one is the retry of a dead one.

        It is the same however often the work is tried, so use it in idempotency keys.
        """
        self.group = claimed.group or None
        """The group that the job was enqueued in, if any."""
        self.data = wire.read_data(claimed.payload)
        """The payload as it is stored, with its content type and headers. `payload` decodes it."""
        self.lease_time = lease_time.seconds + lease_time.nanos / 1e9
        """How many seconds a claim or a renewal holds the job."""
        self.timeout = wire.seconds(claimed, "timeout") if claimed.HasField("timeout") else None
        """How many seconds the attempt may take, or `None` if its queue has no limit."""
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
        """Returns the job's payload, decoded as `as_type` if that is given.

        A payload that does not fit raises a permanent `JobError`, since no retry could help.
        """
        try:
            return self.data.decode(as_type)
        except ValueError as error:
            raise JobError(
                f"the payload is not what was expected: {error}", permanent=True
            ) from None

    @property
    def is_stopped(self) -> bool:
        """Whether the handler has been told to stop, as after a cancel or a lost lease.

        A thread cannot be cancelled, so a plain handler that runs for long should check this.
        """
        return self._journal.is_stopped

    @property
    def tick(self) -> datetime | None:
        """For the job of a schedule, the time of its tick, however late the job runs."""
        return read_tick(self.data)

    @property
    def trace(self) -> dict[str, str] | None:
        """The `traceparent` and `tracestate` that the job was enqueued with, if they are valid."""
        return read_trace(self.data)

    @property
    def handle(self) -> JobHandle:
        """This job's `JobHandle`, as `Client.job` would return it."""
        return self._for_caller(self._handle)

    @property
    def _handle(self) -> JobHandle:
        return JobHandle(self._journal.namespace, self.id)

    @property
    def output(self) -> StreamProducer:
        """The producer that writes data, links and further jobs to the job's own stream.

        If the attempt fails, the next one supersedes its data. Only what a finished step wrote
        stays, and what was written outside steps before a finished step or a wait. A replay does
        not write that again. All output is stored before the job succeeds.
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
        """Calls `fn(*args, **kwargs)` and stores its result, so that a replay does not call it.

        A replay finds the step by its name and by how often that name has come up, and not by its
        arguments. A step that is cut off, or whose error ends the attempt, runs again.

        The result is stored as JSON. Even on the first run it is read back from there, as the type
        that `fn` is annotated to return. Steps may run at once and within each other, but cannot
        wait. An `fn` that is not async runs on a thread.
        """
        if not callable(fn):
            raise TypeError(
                "a step takes a name, a function and its arguments, as in "
                f'job.step("plan", make_plan, topic), and {fn!r} is not a function'
            )
        journal, work = self._journal, partial(fn, *args, **kwargs)
        if not self._must_block():
            return journal.hand_out(steps.step(journal, name, work, None))
        thread = WaitingThread()
        begin = partial(steps.step, journal, name, work, thread.submit)
        return thread.wait_for(begin, self._find_loop())

    def spawn(
        self, queue: str, payload: object, *, name: str | None = None, **options: Unpack[JobOptions]
    ) -> Coroutine[Any, Any, JobHandle]:
        """Enqueues a child job once, however often the handler runs, and returns its handle.

        The child shows in this job's view under `name`, by default the name of its queue.
        Cancelling this job cancels the child too. Get its result with `wait_all` or `wait_any`.
        """
        if not isinstance(queue, str):
            raise permanent(TypeError(f"spawn takes the name of a queue, and not {queue!r}"))
        wire.check_options(options, JobOptions)
        job = JobSpec(queue, payload, link=queue if name is None else name, **options)
        return self._for_caller(self._call(lambda: steps.spawn(self._journal, job)))

    def sleep(self, seconds: float) -> Coroutine[Any, Any, None]:
        """Waits for `seconds`, counted from the first run that came here, and holds no worker.

        Like every wait, it cancels the handler once that has nothing else to do. When the wait is
        over, the handler is replayed from the top, on any worker.
        """
        return self._call(lambda: waits.sleep(self._journal, seconds))

    def wait_signal(
        self, name: str, timeout: float | None = None, *, as_type: Any = None
    ) -> Coroutine[Any, Any, Any]:
        """Waits for the next `JobHandle.signal` of this name, and returns its value.

        The value is decoded as `as_type` if that is given. If no signal comes within `timeout`
        seconds, this raises `TimeoutError`. It holds no worker, as `sleep` describes.
        """
        return self._call(lambda: waits.wait_signal(self._journal, name, timeout, as_type))

    def wait_all(
        self,
        children: Iterable[JobHandle | StreamLike],
        return_errors: bool = False,
        *,
        as_type: Any = None,
    ) -> Coroutine[Any, Any, list[Any]]:
        """Waits for all of these jobs or streams to end, and returns their results in order.

        Each result is decoded as `as_type` if that is given. A child that failed or was cancelled
        raises `ClosedError`, or with `return_errors` has that error in place of its result. The
        wait holds no worker, as `sleep` describes.
        """
        return self._call(lambda: waits.wait_all(self._journal, children, as_type, return_errors))

    def wait_any(
        self,
        children: Iterable[JobHandle | StreamLike],
        return_errors: bool = False,
        *,
        as_type: Any = None,
    ) -> Coroutine[Any, Any, tuple[int, Any]]:
        """Waits for the first of these jobs or streams to end, and returns its index and result.

        Every replay gets the same one, and the others go on running. The options are those of
        `wait_all`.
        """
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
        """Writes any JSON value to the job's stream as its progress, as `output.send` would."""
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
"""A function that does one job.

What it returns is the job's result, what it yields is output, and an exception fails the attempt.
An async one takes a `Job`. Any other runs on a thread, and takes a `SyncJob`.
"""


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
