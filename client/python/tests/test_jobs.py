import asyncio
import email
from dataclasses import dataclass

import jwt
import pytest
from harness import collect, values

from anabranch import (
    JOB_EVENT_HEADER,
    ClosedError,
    ConflictError,
    Done,
    JobError,
    LeaseLostError,
    TooLargeError,
    WorkerPool,
)


@dataclass
class Mail:
    to: str


class Stuck:
    """A handler that runs until it is cancelled."""

    def __init__(self):
        self.started, self.stopped = asyncio.Event(), asyncio.Event()

    async def __call__(self, job):
        self.started.set()
        try:
            await asyncio.Future()
        finally:
            self.stopped.set()


async def test_a_linked_jobs_log_progress_and_result_show_in_its_workflows_view(client):
    async def deliver(job):
        job.logger.info("to %s", job.payload(Mail).to)
        await asyncio.to_thread(job.logger.warning, "from a thread")
        await job.progress({"sent": 1})
        await job.output.append("output")
        return Mail("receipt")

    async with WorkerPool(client.queue("email"), deliver), client.stream("run").producer() as run:
        (id,) = (await run.enqueue("email", Mail("ada"), link="mail")).jobs
        run.join("mail")
        assert await client.job(id).result(Mail) == Mail("receipt")

    items = await collect(client.stream("run").follow())
    assert [item.data.value for item in items if item.data] == ["output"]
    assert await values(client.job(id).stream) == ["output"]
    events = [item.job_event for item in items if item.job_event]
    assert all(event.data.header(JOB_EVENT_HEADER) == event.kind for event in events)
    assert [(event.kind, event.data.value) for event in events] == [
        ("started", {"attempt": 1}),
        ("info", "to ada"),
        ("warning", "from a thread"),
        ("progress", {"sent": 1}),
    ]
    (done,) = [item for item in items if isinstance(item.event, Done)]
    assert (done.path, done.event.outcome.result.value) == (("mail",), {"to": "receipt"})
    assert [job.id async for job in client.jobs_of("run", "succeeded")] == [id]


async def test_an_exception_is_retried_until_the_job_is_dead_and_a_retry_starts_afresh(client):
    async def flaky(job):
        if job.origin == job.id:
            raise RuntimeError(f"attempt {job.attempt}")
        return job.origin

    queue = client.queue("work")
    job = await queue.enqueue(None, max_attempts=2, backoff=0.001)
    async with WorkerPool(queue, flaky):
        with pytest.raises(ClosedError, match="RuntimeError: attempt 2"):
            await job.result()
        (dead,) = await collect(queue.jobs("dead"))
        assert [failure.error.splitlines()[0] for failure in dead.failures] == [
            "RuntimeError: attempt 1",
            "RuntimeError: attempt 2",
        ]
        assert await (await job.retry()).result() == job.id


async def test_what_no_retry_can_mend_is_dead_at_once(client):
    async def handle(job):
        match job.payload():
            case "refuses":
                raise JobError("no such user", permanent=True)
            case "huge error":
                raise JobError("x" * (5 << 20), permanent=True)
            case "huge result":
                return bytes(5 << 20)
            case "not json":
                return object()
        return job.payload(Mail)

    queue = client.queue("work")
    causes = {
        "refuses": "no such user",
        "huge error": "xxx",
        "huge result": "max-record-bytes",
        "not json": "cannot be made JSON",
        "not a mail": "not what was expected",
    }
    jobs = await queue.enqueue_all(list(causes))
    async with WorkerPool(queue, handle, workers=5):
        for job, cause in zip(jobs, causes.values(), strict=True):
            with pytest.raises(ClosedError, match=cause):
                await job.result()
            assert (await job.info()).attempts == 1
    await jobs[0].discard()
    assert await queue.discard_dead() == 4


class LateClaims:
    """Holds back a queue's claims until an `end_claim` has overtaken them, and notes each."""

    def __init__(self, queue):
        self.waits, self.answers = [], []
        self.asked, self._overtaken = asyncio.Event(), asyncio.Event()
        self._claim, self._end_claim = queue.claim, queue.end_claim
        queue.claim, queue.end_claim = self.claim, self.end_claim

    async def claim(self, max_jobs, *, wait, id):
        self.waits.append(wait)
        self.asked.set()
        await self._overtaken.wait()
        jobs = await self._claim(max_jobs, wait=wait, id=id)
        self.answers.append(len(jobs))
        return jobs

    async def end_claim(self, id):
        await self._end_claim(id)
        self._overtaken.set()


@pytest.mark.parametrize("workers", [1, 200])
async def test_a_busy_pool_runs_each_job_once_on_all_its_workers_and_no_more(client, workers):
    queue, rounds = client.queue("busy"), 5
    everyone, running, counts = asyncio.Barrier(workers), set(), []

    async def handle(job):
        running.add(job)
        counts.append(len(running))
        await everyone.wait()
        running.remove(job)
        return [job.payload(), job.attempt]

    jobs = await queue.enqueue_many(range(rounds * workers))
    async with WorkerPool(queue, handle, workers=workers):
        results = await asyncio.gather(*(job.result() for job in jobs))
    assert results == [[number, 1] for number in range(len(jobs))]
    assert (len(counts), max(counts)) == (len(jobs), workers)


async def test_an_idle_pool_waits_in_one_long_claim_which_a_shutdown_ends(client):
    queue = client.queue("work")
    claims = LateClaims(queue)
    async with WorkerPool(queue, Stuck(), grace=0):
        await claims.asked.wait()
    assert (claims.waits, claims.answers) == ([20], [0])


async def test_a_job_that_is_claimed_during_a_shutdown_is_handed_back(client):
    queue = client.queue("work")
    claims, job = LateClaims(queue), await queue.enqueue(1, max_attempts=1)
    async with WorkerPool(queue, Stuck(), grace=0):
        await claims.asked.wait()
    info = await job.info()
    assert (info.state, info.attempts, info.failures) == ("ready", 1, [])


async def test_cancelling_a_pools_task_shuts_it_down(client):
    queue, handler = client.queue("work"), Stuck()
    job = await queue.enqueue(1)
    running = asyncio.create_task(WorkerPool(queue, handler, grace=0).run())
    await handler.started.wait()
    running.cancel()
    await asyncio.wait([running])
    assert (running.cancelled(), (await job.info()).state) == (True, "ready")


async def test_a_worker_that_lost_its_lease_cannot_finish(client):
    handle = await client.queue("work").enqueue(1, backoff=0.001)
    hasty, queue = client.queue("work", lease=0.1), client.queue("work")
    (first,) = await hasty.claim()
    (second,) = await queue.claim(wait=60)
    with pytest.raises(LeaseLostError):
        await hasty.complete(first, "stale")
    await queue.complete(second, "fresh")
    assert await handle.result() == "fresh"
    with pytest.raises(ConflictError):
        await handle.cancel()


async def test_one_bad_enqueue_does_not_fail_those_that_travel_with_it(client):
    queue = client.queue("work")
    calls = map(queue.enqueue, [1, bytes(5 << 20), 3, 4])
    first, refused, *rest = await asyncio.gather(*calls, return_exceptions=True)
    assert isinstance(refused, TooLargeError)
    assert [(await job.info()).payload.value for job in (first, *rest)] == [1, 3, 4]

    calls = (queue.enqueue(5), queue.enqueue(6, key="k" * 2000), queue.enqueue(7))
    answers = await asyncio.gather(*calls, return_exceptions=True)
    assert [isinstance(answer, Exception) for answer in answers] == [False, True, False]


async def test_options_order_and_dedupe_jobs(client):
    queue = client.queue("work")
    await queue.enqueue("later", delay=3600)
    low = await queue.enqueue("low", unique="once")
    await queue.enqueue_all(["high"], priority=5, idempotency_key="key")
    await queue.enqueue_all(["high"], priority=5, idempotency_key="key")
    assert (await queue.enqueue("again", unique="once")).id == low.id
    assert [job.payload() for job in await queue.claim(10)] == ["high", "low"]
    with pytest.raises(TypeError, match="'retries'"):
        await queue.enqueue(1, retries=3)
    with pytest.raises(TypeError, match="a list of payloads"):
        await queue.enqueue_all({"to": "ada"})


async def test_a_queue_is_paused_resumed_and_deleted(client):
    queue = client.queue("work")
    assert await queue.len() == 0
    await queue.enqueue(1)
    assert (await queue.pause()).settings["paused"] is True
    assert await queue.claim() == []
    info = await queue.resume()
    assert (info.settings["paused"], info.settings["lease"], info.counts.ready) == (False, 30, 1)
    assert [info.name async for info in client.queues()] == ["work"]
    await queue.delete()
    assert await collect(client.queues()) == []


async def test_a_push_target_gets_signed_jobs_until_it_is_removed(client):
    secret, delivered = "hidden" * 6, asyncio.Queue()

    async def receive(reader, writer):
        head = (await reader.readuntil(b"\r\n\r\n")).partition(b"\r\n")[2]
        headers = email.message_from_bytes(head)
        delivered.put_nowait((headers, await reader.readexactly(int(headers["content-length"]))))
        writer.write(b"HTTP/1.1 200 OK\r\ncontent-length: 2\r\nconnection: close\r\n\r\nok")
        writer.close()

    queue = client.queue("hooks")
    async with await asyncio.start_server(receive, "127.0.0.1", 0) as target:
        url = f"http://127.0.0.1:{target.sockets[0].getsockname()[1]}/hook"
        info = await queue.push_to(url, secret=secret, headers={"x-key": "hidden"}, concurrency=2)
        job = await queue.enqueue(Mail("ada"))
        assert (await job.outcome()).result.bytes == b"ok"

    assert (info.target, info.settings["concurrency"], "hidden" in repr(info)) == (url, 2, False)
    headers, body = delivered.get_nowait()
    token = headers["authorization"].removeprefix("Bearer ")
    claims = jwt.decode(token, secret, ["HS256"], audience="anabranch-push")
    assert (claims["sub"], headers["x-key"], body) == (job.id, "hidden", b'{"to":"ada"}')
    assert (await queue.stop_pushing()).target is None
