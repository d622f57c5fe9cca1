"""Everything that is done to one queue."""

import asyncio
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping
from typing import Unpack

from google.protobuf.empty_pb2 import Empty

from .. import wire
from ..entries import Completed, JobOptions
from ..errors import InvalidError, NotFoundError
from ..namespace import Namespace
from ..trace import in_current_trace
from ..v1 import jobs_pb2 as pb
from ..v1 import queues_pb2, records_pb2, schedules_pb2
from ..values import Data
from . import verdicts
from .coalesce import in_calls
from .crew import Crew
from .error import JobError, as_job_error
from .handle import JobHandle
from .handler import Handler
from .info import JobInfo, JobState, QueueInfo, QueueSettings, list_jobs, read_queue_info
from .job import Job, JobHandler
from .schedules import MissedTicks, ScheduleInfo, list_schedules, read_schedule_info, write_missed


class Queue:
    """The calls on one queue, which is created by its first use. Get one from `Client.queue`.

    Calls that are made at the same time share requests to the server.
    """

    def __init__(self, namespace: Namespace, name: str, lease: float | None) -> None:
        self.name = name
        self._caller = namespace
        self._lease = wire.duration(lease)

    async def enqueue(self, payload: object, **options: Unpack[JobOptions]) -> JobHandle:
        """Enqueues one job, and returns its handle once it is on disk. See `JobOptions`.

        To enqueue a job as part of a workflow, use `StreamProducer.enqueue`.
        """
        traced = in_current_trace(Data.of(payload))
        job = _plain_job(traced, wire.job_options(options) if options else None)
        return JobHandle(self._caller, *await self._caller.senders.enqueues.call(self.name, job))

    async def enqueue_all(
        self,
        payloads: Iterable[object],
        *,
        idempotency_key: str | None = None,
        **options: Unpack[JobOptions],
    ) -> list[JobHandle]:
        """Enqueues a job for each payload in one commit, so that all are stored or none is.

        With an `idempotency_key`, a repeat from any process returns the same jobs and adds none.
        For more jobs than one batch can hold, use `enqueue_many`.
        """
        jobs = list(_plain_jobs("enqueue_all", payloads, options))
        return await self._enqueue(jobs, idempotency_key)

    async def enqueue_many(
        self, payloads: Iterable[object], **options: Unpack[JobOptions]
    ) -> list[JobHandle]:
        """Enqueues any number of jobs in order, in as many calls as that takes.

        It is not all or none. If it fails midway, a note on the error says how many are enqueued.
        """
        if options.get("unique") is not None:
            raise ValueError("unique names one job, so enqueue_many would drop all but the first")
        jobs = _plain_jobs("enqueue_many", payloads, options)
        handles: list[JobHandle] = []
        try:
            for run in in_calls(jobs):
                handles += await self._enqueue(run)
        except Exception as error:
            error.add_note(f"before this, the first {len(handles)} jobs were enqueued")
            raise
        return handles

    async def _enqueue(self, jobs: list[pb.PlainJob], key: str | None = None) -> list[JobHandle]:
        answers = await self._caller.senders.enqueues.send(self.name, jobs, key)
        return [JobHandle(self._caller, id, existed) for id, existed in answers]

    async def find(self, unique: str) -> JobHandle | None:
        """Returns the job that has this `unique` key, or `None` if the queue retains none."""
        request = pb.FindJobRequest(queue=self.name, unique=unique)
        try:
            info = await self._caller.query("FindJob", request, pb.JobInfo)
        except NotFoundError:
            return None
        return JobHandle(self._caller, info.id)

    async def claim(
        self, max_jobs: int = 1, *, wait: float = 0, id: int | None = None
    ) -> list[Job]:
        """Takes up to `max_jobs` ready jobs, waiting up to `wait` seconds for the first.

        A `WorkerPool` does this for you. Without one, pass each job to `run`, or else `renew` its
        lease until you `complete`, `fail` or `release` it.

        If this call is cancelled, jobs that it had just taken come back when their leases run out.
        To stop it safely, give it a random `id` and use `end_claim`.
        """
        request = pb.ClaimRequest(
            queue=self.name, max_jobs=max_jobs, wait=wire.delay(wait), lease=self._lease, id=id
        )
        claimed = await self._caller.write("Claim", request, pb.Claimed)
        loop = asyncio.get_running_loop()
        return [Job(self._caller, job, loop) for job in claimed.jobs]

    async def end_claim(self, id: int) -> None:
        """Makes the waiting claim with this id answer now.

        It does nothing if no such claim waits, so repeat it until the claim has answered.
        """
        await self._caller.write("EndClaim", pb.EndClaimRequest(queue=self.name, id=id), Empty)

    async def run(self, job: Job, handler: JobHandler) -> None:
        """Runs `handler` on a claimed job as a pool would, so that it can use steps and waits.

        It renews the lease, and returns once the job has succeeded, failed or begun to wait. If it
        is cancelled, the job is handed back.
        """
        if job._journal.phase != "new":
            raise InvalidError(f"{job!r} has been run already: claim it again for a new attempt")
        crew = Crew(self, Handler(handler), self._caller.senders.finishes)
        async with crew:
            crew.begin(job)

    async def renew(self, job: Job) -> None:
        """Renews a claimed job's lease. Raises `LeaseLostError` if the attempt has lost the job."""
        lease = pb.Lease(job=job.id, attempt=job.attempt)
        await self._caller.senders.renewals.call(self.name, lease)

    async def complete(self, job: Job, result: object = None) -> None:
        """Ends a claimed job as succeeded, once all its output is stored.

        If some output was refused and that error has not been raised yet, this raises it instead.
        """
        await self._finish(job, verdicts.completed(job, Completed(result).result))

    async def fail(self, job: Job, error: str | BaseException) -> None:
        """Fails a claimed job's attempt. The job is retried if it has attempts left.

        A `JobError` can set the wait before that retry, or make the job dead at once.
        """
        error = JobError(error) if isinstance(error, str) else as_job_error(error)
        await self._finish(job, verdicts.failed(job, error))

    async def release(self, job: Job) -> None:
        """Hands a claimed job back to the queue, without counting the attempt as a failure."""
        await self._finish(job, verdicts.released(job))

    async def _finish(self, job: Job, verdict: verdicts.Verdict) -> None:
        await verdicts.store_output(job, verdict)
        await self._caller.senders.finishes.call(self.name, verdict)

    async def len(self) -> int:
        """Counts the unfinished jobs: those that are delayed, ready, running or waiting."""
        try:
            counts = (await self.info()).counts
        except NotFoundError:
            return 0
        return counts.delayed + counts.ready + counts.running + counts.waiting

    async def info(self) -> QueueInfo:
        """Fetches the queue's settings and counts. Raises `NotFoundError` before its first use."""
        request = queues_pb2.QueueRequest(queue=self.name)
        return read_queue_info(await self._caller.query("GetQueue", request, queues_pb2.QueueInfo))

    async def configure(self, **settings: Unpack[QueueSettings]) -> QueueInfo:
        """Changes the settings that are given, and creates the queue if it does not exist."""
        return await self._configure(settings)

    async def push_to(
        self,
        url: str,
        *,
        secret: str | None = None,
        headers: Mapping[str, str] | None = None,
        **settings: Unpack[QueueSettings],
    ) -> QueueInfo:
        """Has the server POST each job to `url`, signed with `secret`. It replaces any old URL."""
        target = queues_pb2.PushTarget(url=url, secret=secret)
        for name, value in (headers or {}).items():
            target.headers.add(name=name, value=value)
        return await self._configure(settings, queues_pb2.TargetChange(set=target))

    async def stop_pushing(self) -> QueueInfo:
        """Undoes `push_to`, so that workers claim the queue's jobs."""
        return await self._configure({}, queues_pb2.TargetChange(remove={}))

    async def _configure(
        self, settings: QueueSettings, target: queues_pb2.TargetChange | None = None
    ) -> QueueInfo:
        fields = wire.fields(queues_pb2.QueueSettings, settings, QueueSettings)
        changes = wire.message_of(queues_pb2.QueueSettings, **fields, target=target)
        request = queues_pb2.ConfigureQueueRequest(queue=self.name, changes=changes)
        info = await self._caller.write("ConfigureQueue", request, queues_pb2.QueueInfo)
        return read_queue_info(info)

    async def pause(self) -> QueueInfo:
        """Gives out no more jobs until it is resumed. Running ones go on."""
        return await self.configure(paused=True)

    async def resume(self) -> QueueInfo:
        """Lets a paused queue give out jobs again."""
        return await self.configure(paused=False)

    async def delete(self) -> None:
        """Deletes the queue and its schedules, and cancels its jobs."""
        await self._caller.remove(
            "DeleteQueue", queues_pb2.QueueRequest(queue=self.name), self.info
        )

    def jobs(self, *states: JobState) -> AsyncIterator[JobInfo]:
        """Lists the queue's jobs. With `states`, it lists only those in one of them."""
        return list_jobs(self._caller, pb.ListJobsRequest(queue=self.name), states)

    async def retry_dead(self) -> int:
        """Retries every dead job, as `JobHandle.retry` does, and returns how many there were.

        If the reply is lost, the SDK does not resend this call, since a second round could retry
        jobs that have died again.
        """
        request = pb.DeadJobsRequest(queue=self.name)
        return (await self._caller.write_at_most_once("RetryDead", request, pb.Retried)).count

    async def discard_dead(self) -> int:
        """Removes every dead job for good, and returns how many there were.

        If the reply is lost, the SDK does not resend this call, since more jobs may have died.
        """
        request = pb.DeadJobsRequest(queue=self.name)
        return (await self._caller.write_at_most_once("DiscardDead", request, pb.Discarded)).count

    async def schedule(
        self,
        name: str,
        payload: object = None,
        *,
        cron: str | None = None,
        tz: str | None = None,
        every: float | None = None,
        missed: MissedTicks = "once",
        skip_if_unfinished: bool = False,
        **options: Unpack[JobOptions],
    ) -> ScheduleInfo:
        """Creates or replaces the schedule `name`, which enqueues `payload` at each tick.

        Give either a `cron` line, which is read in the IANA zone `tz` or else in UTC, or `every`
        for an interval in seconds. `missed` says what becomes of the ticks that pass while the
        server is down. With `skip_if_unfinished`, a tick gets no job while the last one is
        unfinished.

        Setting a schedule again unchanged does nothing, so every process may do it at its start.
        """
        job = _plain_job(Data.of(payload), wire.job_options(options))
        spec = schedules_pb2.ScheduleSpec(
            timing=wire.message_of(
                schedules_pb2.Timing, cron=cron, tz=tz, every=wire.duration(every)
            ),
            payload=job.payload,
            options=job.options,
            missed=write_missed(missed),
            skip_if_unfinished=skip_if_unfinished,
        )
        request = schedules_pb2.SetScheduleRequest(queue=self.name, name=name, spec=spec)
        info = await self._caller.write("SetSchedule", request, schedules_pb2.ScheduleInfo)
        return read_schedule_info(info)

    def schedules(self) -> AsyncIterator[ScheduleInfo]:
        """Lists this queue's schedules."""
        return list_schedules(self._caller, self.name)

    async def get_schedule(self, name: str) -> ScheduleInfo:
        """Fetches a schedule. Raises `NotFoundError` if the queue has none of this name."""
        request = self._schedule_request(name)
        info = await self._caller.query("GetSchedule", request, schedules_pb2.ScheduleInfo)
        return read_schedule_info(info)

    async def pause_schedule(self, name: str) -> ScheduleInfo:
        """Stops a schedule from enqueuing jobs until it is resumed."""
        request = self._schedule_request(name)
        info = await self._caller.write("PauseSchedule", request, schedules_pb2.ScheduleInfo)
        return read_schedule_info(info)

    async def resume_schedule(self, name: str) -> ScheduleInfo:
        """Resumes a paused schedule. The ticks that passed during the pause get no job."""
        request = self._schedule_request(name)
        info = await self._caller.write("ResumeSchedule", request, schedules_pb2.ScheduleInfo)
        return read_schedule_info(info)

    async def run_schedule(self, name: str) -> JobHandle:
        """Enqueues the schedule's job now, even if it is paused, and leaves its ticks as they are.

        If the reply is lost, the SDK does not resend this call, since that would enqueue a second
        job.
        """
        request = self._schedule_request(name)
        run = await self._caller.write_at_most_once(
            "RunSchedule", request, schedules_pb2.ScheduleRun
        )
        return JobHandle(self._caller, run.job)

    async def delete_schedule(self, name: str) -> None:
        """Deletes a schedule. The jobs that it has enqueued stay."""
        request = self._schedule_request(name)
        await self._caller.remove("DeleteSchedule", request, lambda: self.get_schedule(name))

    def _schedule_request(self, name: str) -> schedules_pb2.ScheduleRequest:
        return schedules_pb2.ScheduleRequest(queue=self.name, name=name)

    def __repr__(self) -> str:
        return f"Queue({self.name!r})"


def _plain_jobs(
    call: str, payloads: Iterable[object], options: JobOptions
) -> Iterator[pb.PlainJob]:
    if isinstance(payloads, str | bytes | Mapping):
        raise TypeError(f"{call} takes a list of payloads; enqueue takes one")
    shared = wire.job_options(options) if options else None
    return (_plain_job(in_current_trace(Data.of(payload)), shared) for payload in payloads)


def _plain_job(payload: Data, options: records_pb2.JobOptions | None) -> pb.PlainJob:
    job = pb.PlainJob() if options is None else pb.PlainJob(options=options)
    wire.write_data(job.payload, payload)
    return job
