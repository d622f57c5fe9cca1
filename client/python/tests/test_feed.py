import pytest
from harness import collect

from anabranch import BlockedError, InvalidError


async def test_the_feed_is_in_commit_order_and_can_be_narrowed_or_resumed(client):
    for stream, value in [("a-1/usage", 1), ("b", {"n": 2}), ("a-2", 3)]:
        await client.stream(stream).producer().append(value)

    async def data(**options):
        return [item.data.value async for item in client.feed(wait=False, **options)]

    first, second, _ = await collect(client.feed(wait=False))
    assert (str(first.stream), first.path) == ("a-1/usage", ())
    assert await data(topic="usage") == [1]
    assert await data(prefix="a-") == [1, 3]
    assert await data(where={"n": 2}) == [{"n": 2}]
    assert await data(after=first.position) == [{"n": 2}, 3]
    assert await data(since=second.record.time) == [{"n": 2}, 3]
    assert await data(now=True) == []
    with pytest.raises(InvalidError, match="no last"):
        await data(last=1)

    await client.stream("b").delete()
    told, _ = await collect(client.feed(wait=False, after=first.position))
    assert (str(told.stream), told.report.reason) == ("b/events", "deleted")


async def test_a_consumer_of_the_feed_keeps_its_scope_and_holds_back_what_it_has_not_read(client):
    usage, bills = client.stream("run/usage"), client.stream("bills").producer()
    await usage.producer().append(1, 2)
    consumer = await client.feed_consumer("billing", topic="usage")
    async with consumer.follow() as follower:
        await consumer.save_with((await anext(follower)).position, bills, "billed")
    [info] = await collect(client.feed_consumers())
    assert (str(info.stream), info.name, info.lag, info.topic) == ("/feed", "billing", 1, "usage")
    with pytest.raises(BlockedError, match="billing"):
        await usage.delete()

    consumer = await client.feed_consumer("billing")
    assert [item.data.value async for item in consumer.follow(wait=False)] == [2]
    await consumer.delete()
    await usage.delete()
