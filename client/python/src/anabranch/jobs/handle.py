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
    def __init__(self, namespace: Namespace, id: str, existed: bool = False) -> None:
        self.id = id
        self.existed = existed
        """Whether the enqueue that gave this handle made no job, since its unique key was taken."""
        self._caller = namespace

    @property
    def stream(self) -> StreamHandle:
        """The job's own stream: its attempts, its output and, as the close, its outcome."""
        return StreamHandle(self._caller, StreamRef(JOB_PREFIX + self.id))

    async def info(self) -> JobInfo:
        request = pb.JobRequest(job=self.id)
        return read_job_info(await self._caller.query("GetJob", request, pb.JobInfo))

    async def outcome(self) -> Outcome:
        """Waits for the job to succeed, die or be cancelled."""
        return await self.stream.outcome()

    @overload
    async def result(self) -> Any: ...
    @overload
    async def result(self, as_type: type[T]) -> T: ...
    async def result(self, as_type: Any = None) -> Any:
        """Waits for the job's result. Raises `ClosedError` if it dies or is cancelled."""
        return await self.stream.result(as_type)

    async def signal(
        self, name: str, value: object = None, *, idempotency_key: str | None = None
    ) -> bool:
        """Sends a value to the job's next `wait_signal` of this name. One that is early is kept.

        With a key, a repeat from any process sends nothing, and gives false. Raises `ConflictError`
        if the job has finished.
        """
        key = secrets.token_urlsafe(16) if idempotency_key is None else idempotency_key
        request = journal_pb2.SignalRequest(job=self.id, name=name, idempotency_key=key)
        wire.write_data(request.data, Data.of(value))
        reply = await self._caller.write("Signal", request, journal_pb2.Signalled)
        # Under a random key, a duplicate is this call's own first try.
        return idempotency_key is None or not reply.duplicate

    async def cancel(self, *, cascade: bool = False) -> None:
        """Cancels the job and all that it spawned. Raises `ConflictError` if it succeeded or died.

        With `cascade` it cancels all that the job links, at any depth, even if that has finished.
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
        """Gives a dead job a successor, which has its finished steps and a fresh budget."""
        reply = await self._caller.write_at_most_once("RetryDead", await self._dead(), pb.Retried)
        if not reply.job:
            raise ConflictError(f"job {self.id} is no longer dead")
        return JobHandle(self._caller, reply.job)

    async def discard(self) -> None:
        """Forgets a dead job."""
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
