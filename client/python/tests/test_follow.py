import asyncio

import pytest
from harness import collect, values

from anabranch import (
    BadPositionError,
    Completed,
    ConflictError,
    Data,
    Done,
    FollowItem,
    IndeterminateError,
    Join,
    NotFoundError,
    Opened,
    Record,
    Skipped,
    StreamLink,
    StreamRef,
    Unavailable,
)
from anabranch.v1.follow_pb2 import FollowPage


async def write_tree(client, root="run"):
    async with client.stream(root).producer() as parent:
        await parent.append({"token": "plan"}, StreamLink("research", "child"), Join("research"))
        await parent.append({"token": "answer"})
        async with client.stream("child").producer() as child:
            await child.append({"token": "search"}, StreamLink("web", "leaf"), Join("web"))
            async with client.stream("leaf").producer() as leaf:
                await leaf.append({"token": "page"})
            await child.complete("found")
    return client.stream(root)


def tokens(items):
    return [item.data.value["token"] for item in items if item.data]


@pytest.mark.parametrize("root", ["run", StreamRef("run", activity="think")], ids=str)
async def test_a_tree_is_one_ordered_view_whose_items_suit_match(client, root):
    live = asyncio.create_task(collect(client.stream(root).follow(max_depth=4, max_open=16)))
    stream = await write_tree(client, root)

    seen = []
    for item in await live:
        match item:
            case FollowItem(Record(Data({"token": token})), path=path):
                seen.append((token, *path))
            case FollowItem(Opened(), depth=depth):
                seen.append(("opened", depth))
            case FollowItem(Done(outcome=Completed(Data(result)))):
                seen.append(("done", result))
    assert seen == [
        ("plan",),
        ("opened", 1),
        ("search", "research"),
        ("opened", 2),
        ("page", "research", "web"),
        ("done", "found"),
        ("answer",),
    ]
    assert await collect(stream.follow()) == live.result()


async def test_every_items_position_resumes_with_exactly_the_rest(client):
    stream = await write_tree(client)
    follower = stream.follow()
    items = []
    async for item in follower:
        items.append(item)
        assert follower.position == item.position
    assert follower.end == "finished"

    for index, item in enumerate(items):
        rest = await collect(stream.follow(after=item.position))
        assert rest == items[index + 1 :]
        if len(rest) > 1:
            assert await collect(stream.follow(after=rest[0].position)) == rest[1:]


async def test_pages_and_single_items_can_be_mixed(client):
    stream = await write_tree(client)
    follower = stream.follow()
    items = [await anext(follower)]
    while page := await follower.next_page():
        items += page
        assert follower.position == page[-1].position
    assert items == await collect(stream.follow())


async def test_a_follower_that_has_not_begun_keeps_the_position_it_was_given(client):
    stream = await write_tree(client)
    position = (await anext(stream.follow())).position
    assert stream.follow(after=position).position == position


async def test_links_past_the_limits_are_reported_as_skipped(client):
    stream = await write_tree(client)
    for limit, reason in (({"max_depth": 1}, "depth"), ({"max_open": 1}, "limit")):
        items = await collect(stream.follow(**limit))
        assert Skipped(reason) in [item.report for item in items]
        assert tokens(items) == ["plan", "search", "answer"]


async def test_a_join_gives_up_on_a_child_that_never_starts(client):
    async with client.stream("run").producer() as parent:
        parent.link("child", "child", patience=0.05)
        parent.join("child")
    reports = [item.report async for item in client.stream("run").follow()]
    assert Unavailable("not_found") in reports


async def test_a_child_that_stays_open_is_shown_turn_by_turn(client):
    parent, child = client.stream("run").producer(), client.stream("child").producer()
    offset = 0
    for turn in "ab":
        await parent.link(turn, child, from_offset=offset)
        await child.append(f"child {turn}")
        offset = await parent.join_at_end(turn, child)
        await parent.append(f"parent {turn}")
    await parent.close()
    shown = [item.data.value async for item in client.stream("run").follow() if item.data]
    assert shown == ["child a", "parent a", "child b", "parent b"]


async def test_a_follow_can_start_now_or_stop_once_caught_up(client):
    stream = client.stream("run")
    with pytest.raises(NotFoundError):
        await collect(stream.follow(wait=False))
    producer = stream.producer()
    await producer.append("before")
    async with stream.follow(now=True) as follower:
        await follower.started()
        await producer.append("after")
        assert (await anext(follower)).data.value == "after"

    follower = stream.follow(wait=False)
    assert [item.data.value for item in await collect(follower)] == ["before", "after"]
    assert follower.end == "caught_up"


async def test_a_read_that_is_cancelled_loses_nothing(client):
    producer, follower = client.stream("run").producer(), client.stream("run").follow()
    seen = []
    for number in range(30):
        reading = asyncio.ensure_future(anext(follower))
        await producer.append(number)
        reading.cancel()
        await asyncio.wait([reading])
        if not reading.cancelled():
            seen.append(reading.result())
    await producer.close()
    seen += await collect(follower)
    assert [item.data.value for item in seen if item.data] == list(range(30))


async def test_leaving_the_loop_hangs_up(client):
    await client.stream("run").producer().append(1)
    follower = client.stream("run").follow()
    await anext(follower)
    call = follower._pages._open[1]
    del follower
    with pytest.raises(IndeterminateError, match="cancelled"):
        await call.read(FollowPage)


async def test_unread_follows_hold_up_nothing_and_later_go_on_without_a_gap(client):
    stream = client.stream("run")
    producer = stream.producer()
    await producer.append(b"")
    followers = [stream.follow() for _ in range(20)]
    for follower in followers:
        await follower.started()
    for _ in range(40):
        await producer.append(bytes(100_000))
    await producer.close()
    for follower in followers:
        assert [item.record.offset async for item in follower] == list(range(42))


async def test_bad_positions_and_options_are_named(client):
    stream = await write_tree(client)
    for position in ("nonsense", ""):
        with pytest.raises(BadPositionError):
            await anext(stream.follow(after=position))
    with pytest.raises(TypeError, match="'depth': the options are after"):
        stream.follow(depth=1)


async def test_a_named_consumer_goes_on_from_its_save_and_loses_a_race_loudly(client):
    stream = await write_tree(client)
    items = await collect(stream.follow())
    consumer, rival = await stream.consumer("ui"), await stream.consumer("ui")
    await consumer.save(items[2].position)
    with pytest.raises(ConflictError):
        await rival.save(items[0].position)

    assert await collect((await rival.reload()).follow()) == items[3:]
    (info,) = await collect(client.consumers())
    assert (info.name, info.lag > 0) == ("ui", True)
    await consumer.delete()
    assert await collect(stream.consumers()) == []


async def test_a_save_and_an_append_land_together_or_not_at_all(client):
    stream, output = await write_tree(client), client.stream("output")
    consumer, rival = await stream.consumer("copy"), await stream.consumer("copy")
    item = await anext(consumer.follow())
    await consumer.save_with(item.position, output.producer(), "mine")
    with pytest.raises(ConflictError):
        await rival.save_with(item.position, output.producer(), "theirs")
    assert await values(output) == ["mine"]
    assert (await consumer.info()).version == 1


async def test_a_position_that_was_kept_in_a_file_resumes(client):
    stream = client.stream("run")
    await stream.producer().append(1, 2)
    first, second = await collect(stream.follow(wait=False))
    assert await collect(stream.follow(after=f"\ufeff{first.position}\r\n", wait=False)) == [second]


async def test_a_read_starts_at_the_last_records_or_at_a_time_and_pages_on_from_there(client):
    stream = client.stream("run")
    await stream.producer().append("old")
    await stream.producer().append(*range(2_500))
    last = await collect(stream.read(last=1_500))
    assert [record.data.value for record in last] == list(range(1_000, 2_500))
    since = await collect(stream.read(since=last[0].time))
    assert [record.data.value for record in since] == list(range(2_500))
