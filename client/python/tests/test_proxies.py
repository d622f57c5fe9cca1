"""An answer that is not the server's own is not final."""

import asyncio

import pytest
from gateway import Gateway
from harness import values

from anabranch import Client, TooLargeError, UnavailableError, WorkerPool

GRPC = {":status": "200", "content-type": "application/grpc"}
ANSWERS = {
    **{str(status): {":status": str(status)} for status in (301, 400, 401, 403, 404, 429, 502)},
    "a page": {":status": "200", "content-type": "text/html"},
    "no route": GRPC | {"grpc-status": "12"},
    "denied": GRPC | {"grpc-status": "7"},
}


@pytest.fixture
async def gateway(server):
    async with Gateway(server) as gateway:
        yield gateway


@pytest.fixture
def behind(gateway, request):
    """The namespace of `client`, reached through `gateway`. It is not yet connected."""
    return Client(gateway.url, namespace=request.node.name)


async def echo(job):
    return job.payload()


@pytest.mark.parametrize("answer", ANSWERS)
async def test_a_pool_a_follow_and_writes_outlast_a_proxys_own_answers(gateway, behind, answer):
    gateway.answer = ANSWERS[answer]
    stream, queue = behind.stream("run"), behind.queue("work")
    async with WorkerPool(queue, echo):
        calls = asyncio.gather(
            stream.producer().append(1), anext(stream.follow()), queue.enqueue(2)
        )
        for _ in range(4):
            await gateway.answered.wait()
            gateway.answered.clear()
        gateway.answer = None
        ack, item, job = await calls
        assert (ack.next, item.data.value, await job.result()) == (1, 1, 2)
    await behind.close()


async def test_a_proxy_that_keeps_refusing_is_named_and_nothing_is_in_doubt(gateway):
    gateway.answer = ANSWERS["404"]
    async with Client(gateway.url, retry_time=0.1) as client:
        with pytest.raises(UnavailableError, match=r"gave up.*a proxy.*404"):
            await client.queue("work").retry_dead()


async def test_connecting_fails_if_the_proxy_has_no_server_behind_it(gateway, behind):
    gateway.answer = ANSWERS["502"]
    with pytest.raises(UnavailableError, match=r"cannot connect.*502"):
        await behind.__aenter__()


async def test_a_proxys_size_limit_is_named_and_refuses_only_what_is_past_it(
    client, gateway, behind
):
    gateway.body_limit = 8000
    async with behind:
        producer = behind.stream("run").producer()
        small = [producer.append(f"{number:100}") for number in range(300)]
        large = behind.stream("large").producer().append(bytes(9000))
        for call in (large, behind.queue("work").enqueue(bytes(9000))):
            with pytest.raises(TooLargeError, match="proxy's limit") as refusal:
                await call
            assert not refusal.value.may_have_written
        await small[-1]
    assert await values(client.stream("run")) == [f"{number:100}" for number in range(300)]


async def test_a_claim_under_way_is_answered_after_the_proxy_retires_its_connection(
    client, gateway, behind
):
    gateway.calls_per_connection = 1
    job = await client.queue("work").enqueue(1)
    assert [(each.id, each.attempt) for each in await behind.queue("work").claim()] == [(job.id, 1)]
    assert await asyncio.gather(*(behind.queue("work").len() for _ in range(3))) == [1] * 3
    await behind.close()


async def test_waiting_calls_that_fill_a_connection_hold_up_no_other(gateway, behind):
    gateway.calls_at_once = 4
    async with behind:
        await behind.stream("run").create()
        followers = [behind.stream("run").follow() for _ in range(10)]
        await asyncio.gather(*(follower.started() for follower in followers))
        await behind.stream("run").producer().append(1)
        assert [(await anext(follower)).data.value for follower in followers] == [1] * 10
    assert gateway.connections == 3
