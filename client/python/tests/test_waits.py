"""Waits for a time, for other jobs and for signals, and how a waiting job ends."""

import asyncio
import logging
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from urllib.request import urlopen

import pytest
from attempts import LONG, Attempts, events, shown, spawn_all

from anabranch import (
    Cancelled,
    Client,
    ClosedError,
    ConflictError,
    DivergentError,
    InvalidError,
    Job,
    JobError,
    SyncClient,
    SyncJob,
    SyncWorkerPool,
    WorkerPool,
)


def make_plan(question: str) -> list[str]:
    return question.split()


async def summarise(job: Job, notes: list[str]) -> str:
    await job.output.append("Summing up")
    return " and ".join(notes)


async def research(job: Job) -> str:
    await job.output.append("Planning")
    topics = await job.step("plan", make_plan, job.payload())
    children = [await job.spawn("search", topic, name=topic) for topic in topics]
    notes = await job.wait_all(children)
    try:
        await job.wait_signal("approval", timeout=86_400)
    except TimeoutError:
        return "not approved"
    return await job.step("summary", summarise, job, notes)


def research_plainly(job: SyncJob) -> str:
    job.output.append("Planning")
    topics = job.step("plan", make_plan, job.payload())
    children = [job.spawn("search", topic, name=topic) for topic in topics]
    assert children[0].info().queue == "search"
    try:
        notes = job.wait_all(children)
        job.wait_signal("approval", timeout=86_400)
    except Exception:
        return "swallowed"
    finally:
        job.output.append("Done waiting")
    return job.step("summary", summarise, job, notes)


def search(job):
    return job.payload().upper()


async def until_it_leaves_to_wait_for(signal, job):
    async for item in job.stream.follow(max_depth=1):
        is_note = item.job_event and item.job_event.kind == "suspended"
        if is_note and [wait.signal for wait in (await job.info()).waits] == [signal]:
            return


async def test_an_agent_plans_fans_out_and_waits_for_approval(client, caplog):
    queue = client.queue("research")
    async with WorkerPool(queue, research), WorkerPool(client.queue("search"), search):
        id = (job := await queue.enqueue("rivers lakes")).id
        await until_it_leaves_to_wait_for("approval", job)
        await client.job(id).signal("approval", True)
        assert await job.result() == "RIVERS and LAKES"
    assert (await shown(job), caplog.text) == (["Planning", "Summing up"], "")


async def test_a_plain_handler_of_a_sync_client_does_the_same(server, client, request, caplog):
    with (
        SyncClient(server.url, namespace=request.node.name) as sync,
        SyncWorkerPool(sync.queue("research"), research_plainly),
        SyncWorkerPool(sync.queue("search"), search),
    ):
        job = sync.queue("research").enqueue("rivers lakes")
        await until_it_leaves_to_wait_for("approval", client.job(job.id))
        assert job.signal("approval", True)
        assert job.result() == "RIVERS and LAKES"
    assert await shown(client.job(job.id)) == ["Planning", "Done waiting", "Summing up"]
    assert caplog.text == ""


async def test_a_waiting_job_shows_what_it_waits_for_and_spends_no_attempt(attempts):
    async def handle(job):
        await job.sleep(0.001)
        await job.sleep(-1)
        await job.sleep(LONG)

    job = await attempts.parent(max_attempts=1)
    while (await events(job)).count("waiting") < 3:
        assert await attempts.next(handle) == "waits"
    info = await job.info()
    assert (info.state, info.failures, [wait.key for wait in info.waits]) == (
        ("waiting", [], ["sleep:#3"])
    )
    assert info.waits[0].until > datetime.now(UTC) + timedelta(seconds=LONG / 2)
    assert ((await attempts.queue.info()).counts.waiting, await attempts.queue.len()) == (1, 1)
    assert [each.id async for each in attempts.queue.jobs("waiting")] == [job.id]


async def test_leaving_to_wait_is_quiet_and_cannot_be_swallowed(attempts, caplog):
    tasks, is_connected = [], asyncio.Event()

    async def connect():
        tasks.append(asyncio.create_task(is_connected.wait()))

    async def handle(job):
        await job.step("connect", connect)
        tasks.extend(map(asyncio.create_task, (job.sleep(LONG), asyncio.Event().wait())))
        later = job.sleep(LONG)
        try:
            await job.wait_signal("go")
            await later
        except Exception:
            attempts.ran.append("except Exception")
        except BaseException:
            with suppress(asyncio.CancelledError):
                await job.step("undo", attempts.call, "undo")
            return "swallowed"
        finally:
            job.logger.info("a line")
            await job.output.append("data")
            attempts.ran.append("finally")

    job = await attempts.parent()
    assert await attempts.next(handle) == "waits"
    assert [task.cancelled() for task in tasks] == [False, True, True]
    is_connected.set()
    await job.cancel()
    assert (attempts.ran, await shown(job), caplog.text) == (["finally"], [], "")


async def test_more_parents_than_workers_wait_for_children_in_their_own_queue(client):
    async def handle(job):
        if job.payload() < 100:
            return job.payload()
        children = await asyncio.gather(*(job.spawn("work", number) for number in range(10)))
        return await job.wait_all(children)

    queue = client.queue("work")
    async with WorkerPool(queue, handle, workers=2):
        for parent in await queue.enqueue_all([100] * 8):
            assert await parent.result() == [*range(10)]
    assert (await queue.info()).counts.succeeded == 8 * 11


async def test_a_wait_gives_each_ending_in_order_and_keeps_it(attempts, client):
    async def handle(job):
        children = await spawn_all(job, ["good", "dead", "cancelled"])
        good, dead, cancelled, other = await job.wait_all([*children, "other"], return_errors=True)
        await attempts.crash_on(job, 2)
        assert (good, dead.outcome.error.value, other) == ("good", "broken", 7)
        assert (type(cancelled), cancelled.outcome) == (ClosedError, Cancelled())
        assert await job.wait_all([]) == []
        return await job.wait_all(children[1:2])

    job = await attempts.parent()
    assert await attempts.next(handle) == "waits"
    good, dead, cancelled = await attempts.children()
    await client.stream("other").producer().complete(7)
    await cancelled.handle.cancel()
    await client.queue("children").fail(dead, JobError("broken", permanent=True))
    assert good.handle.stream.name in (await job.info()).waits[0].streams
    await attempts.echo(good)
    assert await attempts.next(handle) == "crashed"
    await good.handle.stream.delete()
    assert await attempts.next(handle) == f"dead: ClosedError: job:{dead.id}/events failed: broken"


async def test_children_that_finished_before_the_wait_are_all_seen(attempts, monkeypatch):
    monkeypatch.setattr("anabranch.jobs.durable.waits._STREAMS_PER_WAIT", 140)

    async def handle(job):
        children = await spawn_all(job, map(str, range(150)))
        await attempts.crash_on(job, 1)
        return await job.wait_all(children, as_type=int)

    await attempts.parent()
    await attempts.next(handle)
    await asyncio.gather(*map(attempts.echo, await attempts.children()))
    assert await attempts.last(handle) == [*range(150)]


async def test_wait_any_gives_the_first_to_finish_on_every_resume(attempts):
    async def handle(job):
        children = await spawn_all(job, "abc")
        first = await job.wait_any(children)
        await attempts.crash_on(job, 2)
        return [first, await job.wait_any(children[:2])]

    await attempts.parent()
    assert await attempts.next(handle) == "waits"
    a, b, c = await attempts.children()
    await attempts.echo(c)
    assert await attempts.next(handle) == "crashed"
    await attempts.echo(b, a)
    assert await attempts.next(handle) == [[2, "c"], [1, "b"]]


async def test_a_wait_ends_beside_a_running_step_and_does_not_cut_it_off(attempts):
    is_awake = asyncio.Event()

    async def sleeper(job):
        await job.sleep(0.05)
        is_awake.set()

    async def handle(job):
        return await asyncio.gather(job.step("long", is_awake.wait), sleeper(job))

    await attempts.parent()
    assert await attempts.next(handle) == [True, None]


async def test_a_wait_that_could_never_end_is_refused(attempts, client):
    async def handle(job):
        child = await job.spawn("work", "child", key="k")
        with pytest.raises(InvalidError, match="cannot wait for itself"):
            await job.wait_all([job.handle])
        with pytest.raises(InvalidError, match="at least one"):
            await job.wait_any([])
        with pytest.raises(InvalidError, match="another namespace"):
            await job.wait_all([client.namespace("other").job(child.id)])
        with pytest.raises(TypeError, match="a list of jobs"):
            await job.wait_all(child)
        with pytest.raises(ValueError, match="finite"):
            await job.sleep(float("nan"))
        await job.wait_all([child])

    await attempts.parent(key="k")
    ending = await attempts.next(handle)
    assert (ending[:5], "behind it with the key k" in ending) == ("dead:", True), ending


async def test_signals_are_taken_in_order_whether_they_come_early_or_late(attempts):
    async def handle(job):
        return [await job.wait_signal("number") for _ in range(3)]

    job = await attempts.parent()
    await job.signal("number", 1)
    await job.signal("other", 0)
    assert await job.signal("number", 2, idempotency_key="two")
    assert await attempts.next(handle) == "waits"
    assert not await job.signal("number", 2, idempotency_key="two")
    with pytest.raises(DivergentError):
        await job.signal("number", 5, idempotency_key="two")
    await job.signal("number", 3)
    assert await attempts.next(handle) == [1, 2, 3]
    with pytest.raises(ConflictError, match="succeeded"):
        await job.signal("number", 4)


async def test_a_time_out_stays_a_time_out(attempts):
    async def handle(job):
        with pytest.raises(TimeoutError):
            await job.wait_signal("approval", timeout=0)
        await attempts.crash_on(job, *([] if attempts.ran else [job.attempt]))
        return await job.wait_signal("approval")

    job = await attempts.parent()
    assert await attempts.last(handle) == "crashed"
    attempts.ran.append("the crash")
    await job.signal("approval", "late")
    assert await attempts.next(handle) == "late"


async def wait_in_vain(job):
    await job.wait_signal("approval", 0)


@pytest.mark.parametrize("handle", [wait_in_vain, lambda job: job.wait_signal("approval", 0)])
async def test_a_time_out_that_is_not_handled_is_permanent(attempts, handle):
    await attempts.parent()
    expected = "dead: TimeoutError: the signal approval did not come in time"
    assert await attempts.last(handle) == expected


async def test_a_signal_between_the_last_look_and_the_verdict_wakes_the_job(attempts):
    async def handle(job):
        try:
            return await job.wait_signal("go")
        except asyncio.CancelledError:
            await job.handle.signal("go", True)

    await attempts.parent()
    assert [await attempts.next(handle) for _ in range(2)] == ["waits", True]


@pytest.mark.parametrize("is_early", [False, True])
async def test_the_loser_of_a_race_leaves_its_signal_to_the_next_wait(attempts, is_early):
    async def handle(job):
        racers = [asyncio.create_task(job.wait_signal(name)) for name in ("go", "stop")]
        (winner,), (loser,) = await asyncio.wait(racers, return_when=asyncio.FIRST_COMPLETED)
        loser.cancel()
        return [winner.result(), await job.wait_signal("stop")]

    job = await attempts.parent()
    assert await attempts.next(handle) == "waits"
    await job.signal("go", "went")
    if not is_early:
        assert await attempts.next(handle) == "waits"
    await job.signal("stop", "now")
    assert await attempts.next(handle) == ["went", "now"]


async def test_the_first_wait_to_end_wins_a_race_however_late_the_job_resumes(attempts):
    async def handle(job):
        racers = [asyncio.create_task(job.wait_signal(name)) for name in ("late", "early")]
        (winner,), _ = await asyncio.wait(racers, return_when=asyncio.FIRST_COMPLETED)
        return winner.result()

    job = await attempts.parent()
    assert await attempts.next(handle) == "waits"
    for name in ("early", "late"):
        await job.signal(name, name)
    assert await attempts.next(handle) == "early"


async def test_a_wait_that_asyncio_times_out_is_withdrawn(attempts):
    async def expire(job, limit):
        while not (await job.handle.info()).waits:
            pass
        limit.reschedule(0)

    async def handle(job):
        with suppress(TimeoutError):
            async with asyncio.timeout(None) as limit:
                beside = asyncio.create_task(job.step("expire", expire, job, limit))
                await job.wait_signal("go")
        await beside
        await job.handle.signal("go", "second")
        return await job.wait_signal("go")

    await attempts.parent()
    assert await attempts.next(handle) == "second"


async def test_cancelling_a_job_quietly_cancels_what_it_spawned(attempts, client, caplog):
    caplog.set_level(logging.WARNING)
    started = asyncio.Semaphore(0)

    async def stream_tokens(job):
        await job.output.append("first")
        started.release()
        while True:
            await job.output.append("token")

    async def child(job):
        await (job.step("talk", stream_tokens, job) if job.payload() == "a" else stream_tokens(job))

    async def handle(job):
        await job.output.link("linked", "elsewhere")
        await job.wait_all(await spawn_all(job, "ab"))

    job, children = await attempts.parent(), client.queue("children")
    assert await attempts.next(handle) == "waits"
    async with WorkerPool(children, child, workers=2):
        for _ in "ab":
            await started.acquire()
        await job.cancel()
    assert ((await children.info()).counts.cancelled, caplog.text) == (2, "")
    assert (await client.stream("elsewhere").info()).state == "open"
    await job.cancel(cascade=True)
    assert await client.stream("elsewhere").outcome() == Cancelled()


async def test_a_successor_keeps_the_steps_and_the_signals_of_a_dead_job(attempts):
    async def handle(job):
        await job.output.append("once")
        plan = await job.step("plan", attempts.call, "plan")
        if job.id == job.origin:
            raise JobError("a bug", permanent=True)
        return [plan, await job.wait_signal("early"), await job.wait_signal("late")]

    first = await attempts.parent()
    await first.signal("early", 1)
    assert await attempts.next(handle) == "dead: a bug"
    second = await first.retry()
    await first.signal("late", 2)
    assert (await first.info()).successor == second.id
    assert await attempts.next(handle) == ["plan", 1, 2]
    assert (attempts.ran, await shown(second)) == (["plan"], [])


async def test_a_wait_beside_a_step_hears_its_signal_after_the_server_has_restarted(own_server):
    is_signalled = asyncio.Event()

    async def restart(job):
        while not (await job.handle.info()).waits:
            pass
        await own_server.restart()
        await job.handle.signal("go")
        return await is_signalled.wait()

    async def handle(job):
        step = asyncio.create_task(job.step("restart", restart, job))
        await job.wait_signal("go")
        is_signalled.set()
        return await step

    async with Client(own_server.url) as client:
        attempts = Attempts(client)
        await attempts.parent()
        assert await attempts.next(handle) is True


async def test_output_that_was_refused_unseen_fails_the_job_in_place_of_its_wait(attempts):
    async def handle(job):
        waiting = asyncio.create_task(job.sleep(LONG))
        await job.step("ask", attempts.call, "a")
        job.output.append("x" * (5 << 20))
        await waiting

    await attempts.parent(max_attempts=1)
    assert "max-record-bytes" in await attempts.next(handle)


async def test_the_metrics_count_steps_and_waiting_jobs(own_server):
    async def handle(job):
        await job.step("first", int)
        await job.wait_signal("go")

    async with Client(own_server.url) as client:
        attempts = Attempts(client)
        await attempts.parent()
        assert await attempts.next(handle) == "waits"
    with await asyncio.to_thread(urlopen, f"{own_server.url}/metrics") as reply:
        metrics = reply.read().decode().splitlines()
    assert 'anabranch_job_journal_entries_total{shard="0",event="finished"} 1' in metrics
    assert 'anabranch_queue_jobs{namespace="default",queue="work",state="waiting"} 1' in metrics
