"""The types of the blocking handles. Generated."""

import logging
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from types import TracebackType
from typing import Any, Literal, ParamSpec, Self, TypeVar, Unpack, overload

from anabranch.entries import JobOptions, Outcome
from anabranch.follow import FollowItem, FollowOptions, FollowPosition
from anabranch.info import (
    Cancellation,
    ConsumerInfo,
    Created,
    ProducerInfo,
    ReadPage,
    StreamInfo,
    Trimmed,
)
from anabranch.jobs.info import JobInfo, JobState, QueueInfo, QueueSettings
from anabranch.jobs.job import JobHandler
from anabranch.jobs.schedules import MissedTicks, ScheduleInfo
from anabranch.producer.ledger import Ack
from anabranch.records import Record
from anabranch.retention import AgeLimit, DeletedAll
from anabranch.stream_ref import NamesStream, StreamLike
from anabranch.transport.tokens import TokenSource

T = TypeVar("T")
P = ParamSpec("P")

class SyncClient:
    """A `Client` whose calls block: leave out each `await` and `async`."""
    def __init__(
        self,
        url: str | Sequence[str] | None = None,
        *,
        namespace: str | None = None,
        token: TokenSource | None = None,
        ca_certificates: bytes | None = None,
        retry_time: float = 30,
        keepalive: float = 10,
    ) -> None: ...
    def connect(self) -> Self:
        """Connects now, and raises `UnavailableError` within seconds if no server answers."""
    def close(self) -> None:
        """Waits for the answers to queued appends, and then disconnects this client's handles."""
    def __enter__(self) -> Self: ...
    def __exit__(self, *exception: object) -> None: ...
    def namespace(self, name: str) -> Self:
        """Returns a client for another namespace, which shares this one's connection."""
    def stream(self, stream: StreamLike) -> SyncStreamHandle:
        """Returns a handle for a stream, which need not exist yet.

        The name is `WORKFLOW`, `WORKFLOW/TOPIC`, `WORKFLOW/TOPIC/ACTIVITY` or a `StreamRef`.
        """
    def queue(self, name: str, *, lease: float | None = None) -> SyncQueue:
        """Returns a handle for a queue, which need not exist yet.

        With `lease`, claims through this handle hold a job for that many seconds, in place of the
        queue's own setting.
        """
    def job(self, id: str) -> SyncJobHandle:
        """Returns a handle for the job with this id, without checking that the job exists."""
    def streams(self, prefix: str = "") -> Iterator[StreamInfo]:
        """Lists the streams whose names start with `prefix`, in the order of their names."""
    def consumers(self) -> Iterator[ConsumerInfo]:
        """Lists the named consumers of every stream."""
    def feed(
        self,
        *,
        topic: str | None = None,
        prefix: str | None = None,
        **options: Unpack[FollowOptions],
    ) -> SyncFollower:
        """Follows every record of the namespace that the token covers, in commit order.

        Read the result with `async for`. `topic` keeps only the streams on that topic, and `prefix`
        only the workflows whose ids start with it. The other options are `after`, `since`, `now`,
        `where` and `wait`. If records that the reader had yet to read are trimmed or deleted, it
        gets a report in their place.
        """
    def feed_consumer(
        self, name: str, *, topic: str | None = None, prefix: str | None = None
    ) -> SyncConsumer:
        """Loads a named consumer of the feed. Its first save creates it.

        From then on, the records that it has yet to read are kept from being trimmed or deleted. If
        you give neither `topic` nor `prefix`, it uses those that it was saved with.
        """
    def feed_consumers(self) -> Iterator[ConsumerInfo]:
        """Lists the named consumers of the feed."""
    def queues(self) -> Iterator[QueueInfo]:
        """Lists the namespace's queues, with their settings and their counts of jobs."""
    def schedules(self) -> Iterator[ScheduleInfo]:
        """Lists the schedules of every queue."""
    def jobs_of(self, workflow: str, *states: JobState) -> Iterator[JobInfo]:
        """Lists the jobs that a workflow enqueued. With `states`, only those in one of them."""
    def delete_workflow(self, workflow: str, *, force: bool = False) -> DeletedAll:
        """Deletes every topic and activity of a workflow, with their jobs' streams.

        A stream that a consumer or an unfinished job needs is kept, unless `force` is true. The
        delete takes many commits and can stop midway, so repeat it after an error that
        `may_have_written`.
        """
    def delete_prefix(self, prefix: str, *, force: bool = False) -> DeletedAll:
        """Does as `delete_workflow` for every workflow whose id starts with `prefix`."""
    def delete_namespace(self, *, force: bool = False) -> DeletedAll:
        """Does as `delete_workflow` for every workflow, plain job and queue of this namespace."""
    def set_max_age(self, seconds: float | None) -> None:
        """Has the server trim records that are older than `seconds`. `None` removes the limit.

        It applies to every workflow's stream in the namespace that has no age limit of its own.
        """
    def age_limits(self) -> Iterator[AgeLimit]:
        """Lists the namespace's age limit, and then those of single streams."""

class SyncConsumer:
    """A `Consumer` whose calls block: leave out each `await` and `async`."""

    name: Any
    position: Any
    stream: Any
    def reload(self) -> Self:
        """Loads the position that the server holds now."""
    def info(self) -> ConsumerInfo:
        """Fetches the consumer's saved position and its lag."""
    def follow(self, **options: Unpack[FollowOptions]) -> SyncFollower:
        """Follows from the saved position. A start in `options` applies only if none is saved."""
    def save(self, position: str) -> None:
        """Saves an item's position, so that the next `follow` resumes after that item."""
    def save_with(self, position: str, producer: SyncStreamProducer, *entries: object) -> Ack:
        """Saves a position and appends `entries` through `producer`, in one commit.

        So what you write for an item is stored exactly once, even across a crash.
        """
    def delete(self) -> None:
        """Deletes the consumer, so that it no longer keeps records from being removed."""

class SyncFollower:
    """A `Follower` whose calls block: leave out each `await` and `async`."""
    @property
    def position(self) -> FollowPosition | None:
        """The position after the last item that was read. At first it is `after`, if any."""
    @property
    def end(self) -> Literal["finished", "caught_up"] | None:
        """Why the items have run out, or `None` while there may be more.

        It is "finished" if the view is over, and "caught_up" at the end of a follow with
        `wait=False`.
        """
    def started(self) -> FollowPosition:
        """Waits until the follow has begun, and gives its position."""
    def next_page(self) -> list[FollowItem]:
        """Waits for at least one item, and returns all that have arrived. At the end, none."""
    def advance(self) -> list[FollowItem] | None:
        """Like `next_page`, but also returns, with no items, when only `position` has moved.

        A consumer with a filter can then save its place while nothing matches. `None` at the end.
        """
    def __iter__(self) -> Self: ...
    def __next__(self) -> FollowItem: ...
    def aclose(self) -> None:
        """Ends the call to the server, as dropping the follower does. Reading on starts another."""
    def __enter__(self) -> Self: ...
    def __exit__(self, *exception: object) -> None: ...

class SyncJob:
    """A `Job` whose calls block: leave out each `await` and `async`."""

    attempt: Any
    data: Any
    group: Any
    id: Any
    lease_time: Any
    origin: Any
    timeout: Any
    @overload
    def payload(self) -> Any:
        """Returns the job's payload, decoded as `as_type` if that is given.

        A payload that does not fit raises a permanent `JobError`, since no retry could help.
        """
    @overload
    def payload(self, as_type: type[T]) -> T:
        """Returns the job's payload, decoded as `as_type` if that is given.

        A payload that does not fit raises a permanent `JobError`, since no retry could help.
        """
    @property
    def is_stopped(self) -> bool:
        """Whether the handler has been told to stop, as after a cancel or a lost lease.

        A thread cannot be cancelled, so a plain handler that runs for long should check this.
        """
    @property
    def tick(self) -> datetime | None:
        """For the job of a schedule, the time of its tick, however late the job runs."""
    @property
    def trace(self) -> dict[str, str] | None:
        """The `traceparent` and `tracestate` that the job was enqueued with, if they are valid."""
    @property
    def handle(self) -> SyncJobHandle:
        """This job's `JobHandle`, as `Client.job` would return it."""
    @property
    def output(self) -> SyncStreamProducer:
        """The producer that writes data, links and further jobs to the job's own stream.

        If the attempt fails, the next one supersedes its data. Only what a finished step wrote
        stays, and what was written outside steps before a finished step or a wait. A replay does
        not write that again. All output is stored before the job succeeds.
        """
    @overload
    def step(
        self, name: str, fn: Callable[P, Awaitable[T]], /, *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Calls `fn(*args, **kwargs)` and stores its result, so that a replay does not call it.

        A replay finds the step by its name and by how often that name has come up, and not by its
        arguments. A step that is cut off, or whose error ends the attempt, runs again.

        The result is stored as JSON. Even on the first run it is read back from there, as the type
        that `fn` is annotated to return. Steps may run at once and within each other, but cannot
        wait. An `fn` that is not async runs on a thread.
        """
    @overload
    def step(self, name: str, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """Calls `fn(*args, **kwargs)` and stores its result, so that a replay does not call it.

        A replay finds the step by its name and by how often that name has come up, and not by its
        arguments. A step that is cut off, or whose error ends the attempt, runs again.

        The result is stored as JSON. Even on the first run it is read back from there, as the type
        that `fn` is annotated to return. Steps may run at once and within each other, but cannot
        wait. An `fn` that is not async runs on a thread.
        """
    def spawn(
        self, queue: str, payload: object, *, name: str | None = None, **options: Unpack[JobOptions]
    ) -> SyncJobHandle:
        """Enqueues a child job once, however often the handler runs, and returns its handle.

        The child shows in this job's view under `name`, by default the name of its queue.
        Cancelling this job cancels the child too. Get its result with `wait_all` or `wait_any`.
        """
    def sleep(self, seconds: float) -> None:
        """Waits for `seconds`, counted from the first run that came here, and holds no worker.

        Like every wait, it cancels the handler once that has nothing else to do. When the wait is
        over, the handler is replayed from the top, on any worker.
        """
    def wait_signal(self, name: str, timeout: float | None = None, *, as_type: Any = None) -> Any:
        """Waits for the next `JobHandle.signal` of this name, and returns its value.

        The value is decoded as `as_type` if that is given. If no signal comes within `timeout`
        seconds, this raises `TimeoutError`. It holds no worker, as `sleep` describes.
        """
    def wait_all(
        self,
        children: Iterable[SyncJobHandle | StreamLike],
        return_errors: bool = False,
        *,
        as_type: Any = None,
    ) -> list[Any]:
        """Waits for all of these jobs or streams to end, and returns their results in order.

        Each result is decoded as `as_type` if that is given. A child that failed or was cancelled
        raises `ClosedError`, or with `return_errors` has that error in place of its result. The
        wait holds no worker, as `sleep` describes.
        """
    def wait_any(
        self,
        children: Iterable[SyncJobHandle | StreamLike],
        return_errors: bool = False,
        *,
        as_type: Any = None,
    ) -> tuple[int, Any]:
        """Waits for the first of these jobs or streams to end, and returns its index and result.

        Every replay gets the same one, and the others go on running. The options are those of
        `wait_all`.
        """
    @property
    def logger(self) -> logging.Logger:
        """A logger whose lines, from INFO up, go to the job's stream. Any thread may use it."""
    def progress(self, progress: object) -> object:
        """Writes any JSON value to the job's stream as its progress, as `output.send` would."""

class SyncJobHandle:
    """A `JobHandle` whose calls block: leave out each `await` and `async`."""

    existed: Any
    id: Any
    @property
    def stream(self) -> SyncStreamHandle:
        """The job's own stream, which has its attempts and output, and closes with its outcome."""
    def info(self) -> JobInfo:
        """Fetches the job's state, its failures and what it waits for."""
    def outcome(self) -> Outcome:
        """Waits for the job to succeed, die or be cancelled, and returns which it was."""
    @overload
    def result(self) -> Any:
        """Waits for the job's result. Raises `ClosedError` if it dies or is cancelled.

        In a handler, use `Job.wait_all` instead, which does not hold the worker while it waits.
        """
    @overload
    def result(self, as_type: type[T]) -> T:
        """Waits for the job's result. Raises `ClosedError` if it dies or is cancelled.

        In a handler, use `Job.wait_all` instead, which does not hold the worker while it waits.
        """
    def signal(
        self, name: str, value: object = None, *, idempotency_key: str | None = None
    ) -> bool:
        """Sends a value to the job's next `wait_signal` of this name.

        A signal that comes before the job waits for it is kept. Returns true, unless a signal with
        this `idempotency_key` was sent before, from any process, so that nothing was sent now.
        Raises `ConflictError` if the job has finished.
        """
    def cancel(self, *, cascade: bool = False) -> None:
        """Cancels the job and all that it spawned. Raises `ConflictError` if it succeeded or died.

        With `cascade`, it also cancels every stream and job that this job links, at any depth, and
        does so even if this job has finished.
        """
    def retry(self) -> SyncJobHandle:
        """Retries a dead job, and returns the new job that takes its place.

        That successor keeps the finished steps, and has a fresh budget of attempts. Raises
        `ConflictError` if this job is not dead.
        """
    def discard(self) -> None:
        """Removes a dead job for good. Raises `ConflictError` if the job is not dead."""

class SyncPendingAck:
    """A `PendingAck` whose calls block: leave out each `await` and `async`."""
    def result(self) -> Ack:
        """Waits for the batch's `Ack`. This is how code that is not async awaits it."""

class SyncQueue:
    """A `Queue` whose calls block: leave out each `await` and `async`."""

    name: Any
    def enqueue(self, payload: object, **options: Unpack[JobOptions]) -> SyncJobHandle:
        """Enqueues one job, and returns its handle once it is on disk. See `JobOptions`.

        To enqueue a job as part of a workflow, use `StreamProducer.enqueue`.
        """
    def enqueue_all(
        self,
        payloads: Iterable[object],
        *,
        idempotency_key: str | None = None,
        **options: Unpack[JobOptions],
    ) -> list[SyncJobHandle]:
        """Enqueues a job for each payload in one commit, so that all are stored or none is.

        With an `idempotency_key`, a repeat from any process returns the same jobs and adds none.
        For more jobs than one batch can hold, use `enqueue_many`.
        """
    def enqueue_many(
        self, payloads: Iterable[object], **options: Unpack[JobOptions]
    ) -> list[SyncJobHandle]:
        """Enqueues any number of jobs in order, in as many calls as that takes.

        It is not all or none. If it fails midway, a note on the error says how many are enqueued.
        """
    def find(self, unique: str) -> SyncJobHandle | None:
        """Returns the job that has this `unique` key, or `None` if the queue retains none."""
    def claim(self, max_jobs: int = 1, *, wait: float = 0, id: int | None = None) -> list[SyncJob]:
        """Takes up to `max_jobs` ready jobs, waiting up to `wait` seconds for the first.

        A `WorkerPool` does this for you. Without one, pass each job to `run`, or else `renew` its
        lease until you `complete`, `fail` or `release` it.

        If this call is cancelled, jobs that it had just taken come back when their leases run out.
        To stop it safely, give it a random `id` and use `end_claim`.
        """
    def end_claim(self, id: int) -> None:
        """Makes the waiting claim with this id answer now.

        It does nothing if no such claim waits, so repeat it until the claim has answered.
        """
    def run(self, job: SyncJob, handler: JobHandler) -> None:
        """Runs `handler` on a claimed job as a pool would, so that it can use steps and waits.

        It renews the lease, and returns once the job has succeeded, failed or begun to wait. If it
        is cancelled, the job is handed back.
        """
    def renew(self, job: SyncJob) -> None:
        """Renews a claimed job's lease. Raises `LeaseLostError` if the attempt has lost the job."""
    def complete(self, job: SyncJob, result: object = None) -> None:
        """Ends a claimed job as succeeded, once all its output is stored.

        If some output was refused and that error has not been raised yet, this raises it instead.
        """
    def fail(self, job: SyncJob, error: str | BaseException) -> None:
        """Fails a claimed job's attempt. The job is retried if it has attempts left.

        A `JobError` can set the wait before that retry, or make the job dead at once.
        """
    def release(self, job: SyncJob) -> None:
        """Hands a claimed job back to the queue, without counting the attempt as a failure."""
    def len(self) -> int:
        """Counts the unfinished jobs: those that are delayed, ready, running or waiting."""
    def info(self) -> QueueInfo:
        """Fetches the queue's settings and counts. Raises `NotFoundError` before its first use."""
    def configure(self, **settings: Unpack[QueueSettings]) -> QueueInfo:
        """Changes the settings that are given, and creates the queue if it does not exist."""
    def push_to(
        self,
        url: str,
        *,
        secret: str | None = None,
        headers: Mapping[str, str] | None = None,
        **settings: Unpack[QueueSettings],
    ) -> QueueInfo:
        """Has the server POST each job to `url`, signed with `secret`. It replaces any old URL."""
    def stop_pushing(self) -> QueueInfo:
        """Undoes `push_to`, so that workers claim the queue's jobs."""
    def pause(self) -> QueueInfo:
        """Gives out no more jobs until it is resumed. Running ones go on."""
    def resume(self) -> QueueInfo:
        """Lets a paused queue give out jobs again."""
    def delete(self) -> None:
        """Deletes the queue and its schedules, and cancels its jobs."""
    def jobs(self, *states: JobState) -> Iterator[JobInfo]:
        """Lists the queue's jobs. With `states`, it lists only those in one of them."""
    def retry_dead(self) -> int:
        """Retries every dead job, as `JobHandle.retry` does, and returns how many there were.

        If the reply is lost, the SDK does not resend this call, since a second round could retry
        jobs that have died again.
        """
    def discard_dead(self) -> int:
        """Removes every dead job for good, and returns how many there were.

        If the reply is lost, the SDK does not resend this call, since more jobs may have died.
        """
    def schedule(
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
    def schedules(self) -> Iterator[ScheduleInfo]:
        """Lists this queue's schedules."""
    def get_schedule(self, name: str) -> ScheduleInfo:
        """Fetches a schedule. Raises `NotFoundError` if the queue has none of this name."""
    def pause_schedule(self, name: str) -> ScheduleInfo:
        """Stops a schedule from enqueuing jobs until it is resumed."""
    def resume_schedule(self, name: str) -> ScheduleInfo:
        """Resumes a paused schedule. The ticks that passed during the pause get no job."""
    def run_schedule(self, name: str) -> SyncJobHandle:
        """Enqueues the schedule's job now, even if it is paused, and leaves its ticks as they are.

        If the reply is lost, the SDK does not resend this call, since that would enqueue a second
        job.
        """
    def delete_schedule(self, name: str) -> None:
        """Deletes a schedule. The jobs that it has enqueued stay."""

class SyncStreamHandle(NamesStream):
    """A `StreamHandle` whose calls block: leave out each `await` and `async`."""

    name: Any
    namespace: Any
    def info(self) -> StreamInfo:
        """Fetches the stream's state and offsets. Raises `NotFoundError` if it does not exist."""
    def create(
        self,
        *entries: object,
        content_type: str | None = None,
        expires_at: datetime | None = None,
        idle_expiry: float | None = None,
    ) -> Created:
        """Creates the stream, with a first batch and settings. One that exists is left as it is.

        The stream is deleted at `expires_at`, or after `idle_expiry` seconds without an append or a
        read. If you need no settings, skip this call, since the first append creates a stream too.
        """
    def fork(
        self,
        name: StreamLike,
        *,
        before: int | None = None,
        expires_at: datetime | None = None,
        idle_expiry: float | None = None,
    ) -> SyncStreamHandle:
        """Creates the stream `name`, which begins with this one's records.

        With `before`, it has only those below that offset. The records are shared and not copied,
        and later appends to either stream do not show in the other. Repeating the call returns the
        same fork. The fork can expire as in `create`.
        """
    def producer(self) -> SyncStreamProducer:
        """Returns a new producer with a random id. Its resends are stored only once."""
    def producer_at(self, id: str, attempt: int, sequence: int) -> SyncStreamProducer:
        """Returns the producer called `id`, whose next batch has this attempt and sequence."""
    def resume_producer(self, id: str) -> SyncStreamProducer:
        """Returns the producer called `id`, set to carry on after its last stored batch."""
    def restart_producer(self, id: str) -> SyncStreamProducer:
        """Returns the producer called `id`, set to start over in a new attempt.

        Its first batch fences the earlier attempts and supersedes their data.
        """
    def producer_info(self, id: str) -> ProducerInfo:
        """Fetches the latest attempt and the next sequence of the producer called `id`."""
    def append_once(self, key: str, *entries: object) -> Ack:
        """Appends one batch under an idempotency key. A repeat from any process stores nothing."""
    def read(
        self,
        from_offset: int | None = None,
        *,
        last: int | None = None,
        since: datetime | None = None,
    ) -> Iterator[Record]:
        """Reads this stream's own records up to its present end, and follows no links.

        It starts at the oldest retained record. To start elsewhere, give one of `from_offset`,
        `last` for that many data records before the end, and `since` for the first record that was
        written at or after that time.
        """
    def read_page(
        self, from_offset: int | None = None, *, limit: int | None = None, wait: float = 0
    ) -> ReadPage:
        """Reads one page of at most `limit` records, waiting up to `wait` seconds for the first."""
    def follow(self, **options: Unpack[FollowOptions]) -> SyncFollower:
        """Follows the merged view of this stream and all that it links. Use `async for`."""
    def outcome(self) -> Outcome:
        """Waits for the stream to close, and returns how it ended.

        It also waits for a workflow's stream to be created. An unknown job raises `NotFoundError`.
        """
    @overload
    def result(self) -> Any:
        """Waits for the stream to close, and decodes its result.

        If it failed or was cancelled, this raises `ClosedError` with that outcome.
        """
    @overload
    def result(self, as_type: type[T]) -> T:
        """Waits for the stream to close, and decodes its result.

        If it failed or was cancelled, this raises `ClosedError` with that outcome.
        """
    def cancel(self, *, cascade: bool = False) -> Cancellation:
        """Closes the stream as cancelled. One that is closed already keeps its outcome.

        With `cascade`, also cancels the streams and jobs that it links, at any depth.
        """
    def trim(self, before: int, *, force: bool = False) -> Trimmed:
        """Drops the records below the offset `before`, as far as consumers and jobs allow.

        With `force` it goes past consumers, and cancels the jobs in the way.
        """
    def delete(self, *, force: bool = False) -> None:
        """Deletes the stream.

        Raises `BlockedError` if a consumer or a job still needs it, unless `force` is true.
        """
    def set_max_age(self, seconds: float | None) -> None:
        """Has the server trim this stream's records once they are older than `seconds`.

        The stream is deleted once its close is that old. `None` removes the stream's own limit.
        """
    def consumer(self, name: str) -> SyncConsumer:
        """Loads a named consumer of this stream's merged view. Its first save creates it."""
    def consumers(self) -> Iterator[ConsumerInfo]:
        """Lists the named consumers of this stream."""

class SyncStreamProducer(NamesStream):
    """A `StreamProducer` whose calls block: leave out each `await` and `async`."""

    attempt: Any
    id: Any
    name: Any
    namespace: Any
    def append(
        self, *entries: object, expected_offset: int | None = None, digest: bytes | None = None
    ) -> Ack:
        """Queues one batch of values, `StreamLink`s, `Join`s, `JobSpec`s and, last, an `Outcome`.

        Await the result to know that the batch is on disk. With `expected_offset`, the batch is
        refused with `MovedError` unless that is the stream's next offset. With `digest`, the server
        compares a resend by the digest and not by its content, for a producer whose bytes differ
        each time.

        This call never waits, so a loop that does not await the answers should use `send`. An entry
        that cannot be encoded raises `ValueError` here, and nothing is queued.
        """
    def send(
        self, *entries: object, expected_offset: int | None = None, digest: bytes | None = None
    ) -> SyncPendingAck:
        """Queues a batch as `append` does, but first waits if too much is queued already.

        It returns before the batch is on disk, so it suits a loop over a model's tokens. It raises
        if an earlier batch was refused.
        """
    def flush(self) -> None:
        """Waits until all queued batches are answered, and raises any refusal not yet raised."""
    def link(
        self,
        name: str,
        stream: StreamLike,
        *,
        from_offset: int | None = None,
        patience: float | None = None,
    ) -> Ack:
        """Links another stream into this stream's view, under `name`. See `StreamLink`."""
    def child(self, name: str) -> SyncStreamProducer:
        """Opens a new stream that shows in the job's view under `name`, and returns its producer.

        Only `job.output` has this call. If the step or the attempt that opened the stream ends
        before you close it, the server closes it as cancelled.
        """
    def join(self, name: str, *, until: int | None = None) -> Ack:
        """Makes followers finish the link `name` before they go on here. See `Join`."""
    def join_at_end(self, name: str, child: StreamLike) -> int:
        """Joins the link `name` at the present end of `child`, which stays open for more.

        Returns that offset. To show the child's next turn, link it again from there.
        """
    def enqueue(
        self, queue: str, payload: object, *, link: str | None = None, **options: Unpack[JobOptions]
    ) -> Ack:
        """Enqueues a job from this stream. The job's id is in the `jobs` of the `Ack`.

        With a `link` name, the job's output shows in this stream's view.
        """
    def close(self) -> Ack:
        """Closes the stream as completed, with no result."""
    def complete(self, result: object) -> Ack:
        """Closes the stream as completed, with a result."""
    def fail(self, error: object) -> Ack:
        """Closes the stream as failed, with a value or an exception."""
    def __enter__(self) -> Self: ...
    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None: ...

class SyncWorkerPool:
    """A `WorkerPool` whose calls block: leave out each `await` and `async`."""
    def __init__(
        self, queue: SyncQueue, handler: JobHandler, *, workers: int = 1, grace: float = 10
    ) -> None: ...
    def start(self) -> Self:
        """Starts to claim jobs in the background, and returns at once. End it with `shutdown`."""
    def run(self) -> None:
        """Works until this is cancelled, the pool is shut down or a claim is refused.

        SIGTERM and SIGHUP shut it down, unless the program handles them itself. A second signal
        ends the grace.
        """
    def wait(self) -> None:
        """Waits until the pool ends: at a shutdown, a signal as in `run`, or a refused claim."""
    def shutdown(self, grace: float | None = None) -> None:
        """Stops claiming, and gives the running jobs `grace` seconds to finish.

        The default is the pool's own grace. Handlers that are still running then are cancelled, and
        their jobs are handed back without spending their budget.
        """
    def __enter__(self) -> Self: ...
    def __exit__(self, *exception: object) -> None: ...
