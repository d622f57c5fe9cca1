import asyncio

import pytest
from harness import collect, values

from anabranch import (
    Cancelled,
    ClosedError,
    Completed,
    DeletedError,
    DivergentError,
    Failed,
    FencedError,
    GapError,
    JobRecord,
    JobSpec,
    Join,
    MovedError,
    StoppedError,
    StreamLink,
    StreamRef,
    TooLargeError,
    apply_superseded,
)
from anabranch.producer import pipeline


async def test_values_links_and_jobs_land_as_one_batch(client):
    stream = client.stream("run")
    ack = await stream.producer().append(
        "plan", StreamLink("research", "child"), JobSpec("email", {"to": 1}), Join("research")
    )

    assert (ack.first, ack.next, ack.duplicate) == (0, 4, False)
    plan, link, job, join = [record.body async for record in stream.read()]
    assert plan.value == "plan"
    assert link == StreamLink("research", "child", from_offset=0)
    assert isinstance(job, JobRecord)
    assert ([job.id], job.queue, job.payload.value) == (ack.jobs, "email", {"to": 1})
    assert join == Join("research")


async def test_a_link_to_anything_but_a_workflows_stream_raises_value_error(client):
    producer = client.stream("run").producer()
    activity = StreamRef("child", activity="search")
    elsewhere = client.namespace("other").stream("child")
    for target in (activity, "child/events/search", client.stream(activity), client.queue("q"), 7):
        with pytest.raises(ValueError, match=r"activity's|not a stream"):
            producer.link("child", target)
    with pytest.raises(ValueError, match="namespace"):
        producer.link("child", elsewhere)
    assert await collect(client.streams()) == []


async def test_pipelined_batches_of_many_producers_land_in_order(client):
    async def write(stream):
        producer = stream.producer()
        for number in range(500):
            await producer.send(number)
        await producer.flush()

    streams = [client.stream(f"run-{number}") for number in range(8)]
    await asyncio.gather(*map(write, streams))
    for stream in streams:
        assert await values(stream) == list(range(500))


async def test_sessions_that_end_for_idleness_at_any_moment_lose_no_batch(client, monkeypatch):
    monkeypatch.setattr(pipeline, "_IDLE_SECONDS", 0)
    stream = client.stream("run")
    producer = stream.producer()
    for number in range(30):
        await producer.append(number)
        for _ in range(number % 10):
            await asyncio.sleep(0)
    assert await values(stream) == list(range(30))


async def test_large_and_small_batches_keep_their_order(client):
    written = [b"a", b"b" * (3 << 20), b"c", b"d" * (4 << 20), b"e" * (2 << 20), b"f"]
    stream = client.stream("run")
    async with stream.producer() as producer:
        for value in written:
            await producer.send(value)
    assert await values(stream) == written
    assert [item.data.bytes async for item in stream.follow() if item.data] == written


@pytest.mark.parametrize("megabytes", [5, 40])
async def test_a_batch_past_a_limit_is_refused_and_harms_no_other_producer(client, megabytes):
    refused = client.stream("big").producer().append(bytes(megabytes << 20))
    other = client.stream("small").producer().append(1)
    with pytest.raises(TooLargeError, match=r"max-(record|batch)-bytes"):
        await refused
    assert (await other).next == 1


async def test_a_refused_batch_stops_those_behind_it_until_it_has_been_seen(client):
    stream = client.stream("run")
    producer = stream.producer()
    producer.append("first")
    producer.append("misplaced", expected_offset=7)
    behind = producer.append("behind")
    with pytest.raises(StoppedError):
        await behind
    with pytest.raises(StoppedError):
        await producer.send("unaware")
    with pytest.raises(MovedError) as refusal:
        await producer.flush()

    await producer.append("second", expected_offset=refusal.value.next)
    assert await values(stream) == ["first", "second"]


async def test_a_block_closes_its_stream_as_completed(client):
    async with client.stream("run").producer() as producer:
        producer.append(1)
    assert await client.stream("run").outcome() == Completed()
    assert await client.stream("run").result() is None


async def test_a_block_that_raises_closes_its_stream_as_failed_behind_its_output(client):
    async def agent():
        async with client.stream("run").producer() as producer:
            producer.append(1)
            raise KeyError("model")

    with pytest.raises(KeyError):
        await agent()
    with pytest.raises(ClosedError, match="failed: KeyError: 'model'") as closed:
        await client.stream("run").result()
    assert isinstance(closed.value.outcome, Failed)
    assert await values(client.stream("run")) == [1]


async def test_a_block_whose_output_was_refused_does_not_close_as_completed(client):
    with pytest.raises(MovedError):
        async with client.stream("run").producer() as producer:
            producer.append(1, expected_offset=5)
    assert isinstance(await client.stream("run").outcome(), Failed)


async def test_a_block_whose_task_is_cancelled_closes_its_stream_as_cancelled(client):
    async def agent():
        async with client.stream("run").producer() as producer:
            producer.append(1)
            await asyncio.Future()

    task = asyncio.create_task(agent())
    await anext(client.stream("run").follow())
    task.cancel()
    await asyncio.wait([task])
    assert task.cancelled()
    assert await client.stream("run").outcome() == Cancelled()


async def test_producers_learn_of_a_cascading_cancel(client):
    parent, child = client.stream("run").producer(), client.stream("child").producer()
    await parent.link("child", child)
    assert (await client.stream("run").cancel(cascade=True)).streams == 2
    for producer in (parent, child):
        with pytest.raises(ClosedError) as closed:
            await producer.append("late")
        assert closed.value.outcome == Cancelled()


async def test_a_new_attempt_fences_and_supersedes_the_old_one(client):
    stream = client.stream("run")
    old = await stream.restart_producer("model")
    await old.append("stale", StreamLink("child", "child"))
    await stream.producer().append("unrelated")
    await (await stream.restart_producer("model")).append("fresh")
    await (await stream.resume_producer("model")).append("more")

    with pytest.raises(FencedError) as fenced:
        await old.append("late")
    assert fenced.value.attempt == 2
    for reader in (stream.follow(wait=False), stream.read()):
        kept = []
        async for newest in reader:
            kept.append(newest)
            apply_superseded(kept, newest)
        assert [each.data.value for each in kept if each.data] == ["unrelated", "fresh", "more"]


async def test_a_repeat_under_one_identity_is_stored_once(client):
    stream = client.stream("run")
    first, again = await stream.append_once("key", 1), await stream.append_once("key", 1)
    assert (first.duplicate, again.duplicate, again.first) == (False, True, first.first)
    with pytest.raises(DivergentError):
        await stream.append_once("key", 2)
    with pytest.raises(GapError) as gap:
        await stream.producer_at("key", 1, 5).append(3)
    assert gap.value.expected == 1
    assert await values(stream) == [1]


async def test_a_producer_does_not_write_to_a_new_stream_of_the_same_name(client):
    stream = client.stream("run")
    producer = stream.producer()
    await producer.append("old")
    await stream.delete()
    await stream.producer().append("new")
    with pytest.raises(DeletedError):
        await producer.append("stray")
    assert await values(stream) == ["new"]
