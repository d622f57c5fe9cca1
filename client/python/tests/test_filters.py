import pytest
from harness import collect

from anabranch import InvalidError, StreamLink


async def test_last_where_and_under_narrow_a_follow(client):
    one, two = {"id": "1", "tool": {"n": 1}}, {"id": 1, "tool": {"n": 2}}
    run = client.stream("run")
    await run.producer().append(one, "plan", StreamLink("a/b", "child"))
    await client.stream("child").producer().append(two, "think")

    async def data(**options):
        return [item.data.value async for item in run.follow(wait=False, **options) if item.data]

    assert await data(last=3) == ["plan", two, "think"]
    assert await data(last=0) == []
    assert await data(where={"id": "1"}) == [one]
    assert await data(where={"id": 1.0, "tool.n": 2}, last=5) == [two]
    assert await data(under=["a/b"]) == [two, "think"]
    first = await anext(run.follow(where={"id": "1"}))
    assert await data(after=first.position) == ["plan", two, "think"]
    child = await collect(run.follow(where={"id": 1}, wait=False))
    assert await data(after=child[-1].position) == ["think"]
    with pytest.raises(InvalidError, match="empty part"):
        await data(where={"a..b": 1})
    with pytest.raises(TypeError, match="list of names"):
        await data(under="a/b")
    with pytest.raises(ValueError, match="now or last"):
        await data(now=True, last=1)


async def test_a_position_moves_on_while_nothing_matches_and_a_resume_keeps_the_filter(client):
    run = client.stream("run")
    producer = run.producer()
    await producer.append({"n": 1}, {"n": 1})
    async with run.follow(where={"n": 1}, last=1) as follower:
        assert (await anext(follower)).record.offset == 1
        await producer.append("hidden")
        while await collect(run.follow(after=follower.position, wait=False)):
            assert await follower.advance() == []
        await follower.aclose()
        await producer.append({"n": 1}, "hidden", {"n": 1})
        assert [(await anext(follower)).record.offset for _ in range(2)] == [3, 5]


async def test_a_consumer_says_when_its_place_was_trimmed(client):
    run = client.stream("run")
    await run.producer().append(1, 2, 3)
    consumer = await run.consumer("audit")
    await consumer.save((await collect(run.follow(wait=False)))[0].position)
    assert not (await consumer.info()).trimmed
    await run.trim(3, force=True)
    assert [(info.trimmed, info.lag) async for info in run.consumers()] == [(True, 0)]


@pytest.mark.parametrize(
    ("call", "argument", "value"),
    [
        ("follow", "where", "n=1"),
        ("follow", "where", {1: 1}),
        ("follow", "last", -1),
        ("follow", "max_depth", -1),
        ("read", "last", -1),
        ("read", "last", "3"),
        ("read", "from_offset", -1),
        ("read", "since", 1.8e9),
    ],
)
async def test_a_bad_argument_is_named(client, call, argument, value):
    with pytest.raises((TypeError, ValueError), match=f"^{argument} "):
        await collect(getattr(client.stream("run"), call)(**{argument: value}))
