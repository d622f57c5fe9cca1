from datetime import UTC, datetime, timedelta, timezone

import pytest
from harness import collect, values

from anabranch import BlockedError, InvalidError, StreamRef, TrimmedError


async def test_a_stream_is_created_once_with_its_settings_and_first_batch(client):
    stream = client.stream("run")
    when = datetime(2099, 1, 1, tzinfo=timezone(timedelta(hours=2)))
    created = await stream.create(1, 2, content_type="application/json", expires_at=when)
    assert not created.existed
    assert (created.info.content_type, created.info.expires) == ("application/json", when)
    assert (await stream.create(3)).existed
    assert await values(stream) == [1, 2]

    idle = await client.stream("idle").create(idle_expiry=3600)
    assert idle.info.expires > datetime.now(UTC) + timedelta(minutes=50)
    with pytest.raises(ValueError, match="not both"):
        await stream.create(expires_at=when, idle_expiry=1)


async def test_reads_and_listings_run_through_every_page(client):
    stream = client.stream("long")
    producer = stream.producer()
    for start in range(0, 15_000, 5000):
        await producer.append(*range(start, start + 5000))
    assert await values(stream) == list(range(15_000))
    page = await stream.read_page(10, limit=2)
    assert ([record.offset for record in page.records], page.next) == ([10, 11], 12)

    names = [f"run-{number:04}" for number in range(1100)]
    for pending in [client.stream(name).producer().append(1) for name in names]:
        await pending
    assert [info.stream.workflow async for info in client.streams("run-")] == names


async def test_a_trim_or_delete_stops_at_a_job_unless_forced(client):
    stream = client.stream("run")
    producer = stream.producer()
    await producer.append(0)
    await producer.enqueue("email", 1)
    await producer.append(2)

    trimmed = await stream.trim(3)
    assert (trimmed.floor, "job" in trimmed.stopped_by) == (1, True)
    with pytest.raises(TrimmedError) as gone:
        await collect(stream.read(0))
    assert gone.value.floor == 1
    with pytest.raises(BlockedError):
        await stream.delete()
    await stream.delete(force=True)
    assert await collect(client.streams()) == []


async def test_a_workflow_a_prefix_and_a_namespace_are_deleted_and_nothing_more(client):
    for name in ("a", "a/logs", "ab", "b1", "b2"):
        await client.stream(name).producer().append(1)
    await client.stream("c").producer().enqueue("email", 1)

    assert (await client.delete_workflow("a")).streams == 2
    assert (await client.delete_prefix("b")).streams == 2
    with pytest.raises(InvalidError):
        await client.delete_prefix("")
    assert [info.stream.workflow async for info in client.streams()] == ["ab", "c"]
    deleted = await client.delete_namespace()
    assert (deleted.kept, len(deleted.stopped_by)) == (1, 1)
    await client.delete_namespace(force=True)
    assert await collect(client.streams()) == []


async def test_age_limits_are_set_listed_and_removed(client):
    stream = client.stream("run")
    await stream.producer().append(1)
    await client.set_max_age(86_400)
    await stream.set_max_age(3600.5)
    limits = {limit.stream: limit.max_age async for limit in client.age_limits()}
    assert limits == {None: 86_400, StreamRef("run"): 3600.5}

    await client.set_max_age(None)
    await stream.set_max_age(None)
    assert await collect(client.age_limits()) == []


async def test_namespaces_are_apart_and_an_empty_name_is_not_the_default_one(client):
    await client.stream("run").producer().append(1)
    assert await collect(client.namespace("untouched").streams()) == []
    with pytest.raises(InvalidError):
        client.namespace("")
