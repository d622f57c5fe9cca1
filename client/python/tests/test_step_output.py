"""A reader who applies `superseded` sees each piece of a durable job's output once, in order."""

import asyncio
import contextvars
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from attempts import events, shown

from anabranch import Cancelled, InvalidError, JobError, JobSpec, Superseded

PIECES = ["before", "outer 1", "inner", "outer 2", "between", "a line", "last", "after"]


@pytest.mark.parametrize("crash_after", PIECES)
async def test_output_shows_once_and_in_order_wherever_a_crash_comes(attempts, crash_after):
    async def handle(job):
        async def say(piece):
            (job.logger.info if piece == "a line" else job.output.append)(piece)
            if piece == crash_after:
                await attempts.crash_on(job, 1, 2)

        async def outer():
            await say("outer 1")
            await job.step("inner", say, "inner")
            await say("outer 2")

        await say("before")
        await job.step("outer", outer)
        await say("between")
        await say("a line")
        await job.step("last", say, "last")
        await say("after")

    job = await attempts.parent()
    assert [await attempts.next(handle) for _ in range(3)] == ["crashed", "crashed", None]
    assert await shown(job) == PIECES


async def test_what_a_thread_has_sent_comes_first_though_the_loop_has_had_no_round(attempts):
    def send_on_a_thread(job, piece):
        run = contextvars.copy_context().run
        thread = threading.Thread(target=run, args=[lambda: job.output.send(piece)])
        thread.start()
        thread.join()

    async def write(job):
        await job.output.append("first")
        send_on_a_thread(job, "second")
        job.output.append("third")
        send_on_a_thread(job, "last")

    async def handle(job):
        await job.step("write", write, job)
        await attempts.crash_on(job, 1)

    job = await attempts.parent()
    assert [await attempts.next(handle) for _ in range(2)] == ["crashed", None]
    assert await shown(job) == ["first", "second", "third", "last"]


async def test_a_step_beside_a_finished_one_is_superseded_alone_with_its_threads_output(attempts):
    is_done = asyncio.Event()

    async def slow(job):
        await asyncio.to_thread(lambda: job.output.append(f"slow {job.attempt}"))
        await is_done.wait()
        await attempts.crash_on(job, 1)

    async def quick(job):
        await job.step("quick", lambda: job.output.append("quick").first)
        is_done.set()

    async def handle(job):
        await asyncio.gather(job.step("slow", slow, job), quick(job))

    job = await attempts.parent()
    assert [await attempts.next(handle) for _ in range(2)] == ["crashed", None]
    assert await shown(job) == ["quick", "slow 2"]


@pytest.mark.parametrize("is_plain", [False, True])
async def test_words_from_a_thread_without_its_steps_context_do_not_mute_later_ones(
    attempts, is_plain
):
    def say(job, *words):
        output = job.output
        with ThreadPoolExecutor(1) as threads:
            for word in words:
                threads.submit(output.append, word).result()

    def plain(job):
        job.step("ask", say, job, "the", "question")
        job.wait_signal("go")
        job.step("answer", say, job, "the", "answer")

    async def handle(job):
        await job.step("ask", say, job, "the", "question")
        await job.wait_signal("go")
        await job.step("answer", say, job, "the", "answer")

    job = await attempts.parent()
    assert await attempts.next(plain if is_plain else handle) == "waits"
    await job.signal("go")
    await attempts.next(plain if is_plain else handle)
    assert await shown(job) == ["the", "question", "the", "answer"]


async def test_a_resume_after_a_wait_repeats_and_supersedes_nothing(attempts):
    async def beside(job):
        await job.output.append("beside 1")
        await job.output.append("beside 2")

    async def handle(job):
        for _ in range(job.attempt):
            job.logger.info("attempt %d", job.attempt)
        await job.output.append("first")
        enqueued = job.output.enqueue("children", "once")
        await asyncio.gather(job.wait_signal("go"), beside(job))
        job.logger.info("awake")
        await job.output.send("second")
        return (await enqueued).jobs

    job = await attempts.parent()
    assert await attempts.next(handle) == "waits"
    await job.signal("go")
    assert await attempts.next(handle) == [child.id for child in await attempts.children()]
    assert await shown(job) == ["attempt 1", "first", "beside 1", "beside 2", "awake", "second"]
    assert not [each async for each in job.stream.read() if isinstance(each.body, Superseded)]
    assert {"waiting", "sealed", "suspended", "signal", "finished"} < {*await events(job)}


async def test_what_a_generator_yields_is_muted_on_a_resume_too(attempts):
    async def handle(job):
        yield "question"
        yield await job.wait_signal("answer")

    job = await attempts.parent()
    assert await attempts.next(handle) == "waits"
    await job.signal("answer", "yes")
    await attempts.next(handle)
    assert await shown(job) == ["question", "yes"]


async def test_output_that_a_deployment_removed_mutes_nothing_new(attempts):
    async def handle(job):
        if job.attempt == 1:
            await job.output.append("old")
        await job.step("ask", attempts.call, "a")
        await attempts.crash_on(job, 1)
        await job.output.append("new")

    job = await attempts.parent()
    assert [await attempts.next(handle) for _ in range(2)] == ["crashed", None]
    assert await shown(job) == ["old", "new"]


async def test_a_child_stream_ends_with_its_step_or_attempt(attempts, client):
    tools = []

    async def work(job):
        tools.append(job.output.child("tool"))
        await tools[-1].append("tool")
        await attempts.crash_on(job, 2)

    async def handle(job):
        across = job.output.child("across")
        await across.append("across 1")
        await job.step("first", attempts.call, "first")
        await attempts.crash_on(job, 1)
        await job.step("second", work, job)
        async with across:
            await across.append("across 2")
        return across.name.topic

    job = await attempts.parent()
    assert [await attempts.next(handle) for _ in range(3)] == ["crashed", "crashed", "3.1"]
    assert await shown(job) == ["across 1", "tool", "across 2"]
    assert [await client.stream(tool).outcome() for tool in tools] == [Cancelled()] * 2
    assert await client.stream(f"job:{job.id}/3.1").result() is None
    for producer in (tools[0], client.stream("plain").producer()):
        with pytest.raises(InvalidError, match="output"):
            producer.child("further")


async def test_what_a_step_writes_to_a_child_stream_opened_outside_it_is_its_own(attempts):
    is_done = asyncio.Event()

    async def say(tool, piece):
        await tool.append(piece)

    async def slow(job, tool):
        await tool.append(f"slow {job.attempt}")
        await is_done.wait()
        await attempts.crash_on(job, 1)

    async def quick(job, tool):
        await job.step("quick", say, tool, "quick")
        is_done.set()

    async def handle(job):
        async with job.output.child("tool") as tool:
            await asyncio.gather(job.step("slow", slow, job, tool), quick(job, tool))
            await tool.append("outside")

    job = await attempts.parent()
    assert [await attempts.next(handle) for _ in range(2)] == ["crashed", None]
    assert await shown(job) == ["quick", "slow 2", "outside"]


async def test_a_child_streams_block_that_is_cut_short_shows_once(attempts):
    async def work(job):
        async with job.output.child("tool") as tool:
            await tool.append(f"try {job.attempt}")
            await attempts.crash_on(job, 1)
            await (attempts.fail if job.attempt == 2 else attempts.call)("tool")

    job = await attempts.parent()
    for ending in ("crashed", "retry: tool broke", None):
        assert await attempts.next(lambda job: job.step("work", work, job)) == ending
    assert await shown(job) == ["try 3"]


async def test_a_closed_child_stream_shows_once_after_a_crash_and_after_a_retry(attempts, client):
    async def work(job):
        async with job.output.child("tool") as tool:
            await tool.append("beside")
        await job.output.append("own")
        if job.id == job.origin:
            await attempts.crash_on(job, 1)
            raise JobError("a bug", permanent=True)

    run = client.stream("run")
    async with run.producer() as producer:
        (first,) = (await producer.append(JobSpec("work", "job", link="agent"))).jobs
        for ending in ("crashed", "dead: a bug"):
            assert await attempts.next(lambda job: job.step("work", work, job)) == ending
        await client.job(first).retry()
        assert await attempts.next(lambda job: job.step("work", work, job)) is None
    assert await shown(SimpleNamespace(stream=run)) == ["beside", "own"]
