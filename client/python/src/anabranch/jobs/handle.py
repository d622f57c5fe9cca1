"""A job as anyone with its id sees it."""

import secrets
from contextlib import suppress
from typing import Any, TypeVar, overload

from google.protobuf.empty_pb2 import Empty

from .. import wire
from ..entries import Outcome
from ..errors import ConflictError
from ..namespace import Namespace
from ..stream import StreamHandle
from ..stream_ref import JOB_PREFIX, StreamRef
from ..transport.caller import GONE
from ..v1 import jobs_pb2 as pb
from ..v1 import journal_pb2
from ..values import Data
from .info import JobInfo, read_job_info

T = TypeVar("T")


class JobHandle:
    """The calls on one job. An enqueue, a spawn and `Client.job` each return one."""

    def __init__(self, namespace: Namespace, id: str, existed: bool = False) -> None:
        self.id = id
        self.existed = existed
        """Whether the enqueue found this job under its `unique` key, and so made no new one."""
        self._caller = namespace

    @property
    def stream(self) -> StreamHandle:
        """The job's own stream, which has its attempts and output, and closes with its outcome."""
        return StreamHandle(self._caller, StreamRef(JOB_PREFIX + self.id))

    async def info(self) -> JobInfo:
        """Fetches the job's state, its failures and what it waits for."""
        request = pb.JobRequest(job=self.id)
        return read_job_info(await self._caller.query("GetJob", request, pb.JobInfo))

    async def outcome(self) -> Outcome:
        """Waits for the job to succeed, die or be cancelled, and returns which it was."""
        return await self.stream.outcome()

    @overload
    async def result(self) -> Any: ...
    @overload
    async def result(self, as_type: type[T]) -> T: ...
    async def result(self, as_type: Any = None) -> Any:
        """Waits for the job's result. Raises `ClosedError` if it dies or is cancelled.

        In a handler, use `Job.wait_all` instead, which does not hold the worker while it waits.
        """
        return await self.stream.result(as_type)

    async def signal(
        self, name: str, value: object = None, *, idempotency_key: str | None = None
    ) -> bool:
        """Sends a value to the job's next `wait_signal` of this name.

        A signal that comes before the job waits for it is kept. Returns true, unless a signal with
        this `idempotency_key` was sent before, from any process, so that nothing was sent now.
        Raises `ConflictError` if the job has finished.
        """
        key = secrets.token_urlsafe(16) if idempotency_key is None else idempotency_key
        request = journal_pb2.SignalRequest(job=self.id, name=name, idempotency_key=key)
        wire.write_data(request.data, Data.of(value))
        reply = await self._caller.write("Signal", request, journal_pb2.Signalled)
        # Under a random key, a duplicate is this call's own first try.
        return idempotency_key is None or not reply.duplicate

    async def cancel(self, *, cascade: bool = False) -> None:
        """Cancels the job and all that it spawned. Raises `ConflictError` if it succeeded or died.

        With `cascade`, it also cancels every stream and job that this job links, at any depth, and
        does so even if this job has finished.
        """
        if cascade:
            await self.stream.cancel(cascade=True)
            return
        try:
            await self._caller.write("CancelJob", pb.JobRequest(job=self.id), Empty)
        except ConflictError:
            # What finished the job may be this call's own first try.
            if (await self.info()).state != "cancelled":
                raise

    async def retry(self) -> "JobHandle":
        """Retries a dead job, and returns the new job that takes its place.

        That successor keeps the finished steps, and has a fresh budget of attempts. Raises
        `ConflictError` if this job is not dead.
        """
        reply = await self._caller.write_at_most_once("RetryDead", await self._dead(), pb.Retried)
        if not reply.job:
            raise ConflictError(f"job {self.id} is no longer dead")
        return JobHandle(self._caller, reply.job)

    async def discard(self) -> None:
        """Removes a dead job for good. Raises `ConflictError` if the job is not dead."""
        request = await self._dead()
        # It was there when the call began, so either this call or another has removed it.
        with suppress(*GONE):
            await self._caller.write("DiscardDead", request, pb.Discarded)

    async def _dead(self) -> pb.DeadJobsRequest:
        info = await self.info()
        if info.state != "dead":
            raise ConflictError(f"job {self.id} is {info.state}, not dead")
        return pb.DeadJobsRequest(queue=info.queue, job=self.id)

    def __repr__(self) -> str:
        return f"JobHandle({self.id!r})"
