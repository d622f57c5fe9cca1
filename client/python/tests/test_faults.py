import asyncio
import logging
import socket

import pytest
from harness import Proxy, collect, values

from anabranch import (
    Client,
    IndeterminateError,
    InvalidError,
    JobError,
    UnavailableError,
    UnusableError,
    WorkerPool,
)


@pytest.mark.parametrize("how", ["kill", "terminate"])
async def test_restarts_under_producers_and_a_follower_lose_and_repeat_nothing(own_server, how):
    async with Client(own_server.url) as client:
        parent, child = client.stream("run").producer(), client.stream("child").producer()
        await parent.link("child", child)
        over = asyncio.Event()

        async def write(producer):
            count = 0
            async with producer:
                while not over.is_set():
                    batches = [producer.append(count + index) for index in range(50)]
                    count += len(batches)
                    await batches[0]
                    await asyncio.sleep(0)
                    await batches[25]
            return count

        writers = asyncio.gather(write(parent), write(child))
        seen, restarts = [], 0
        follower = client.stream("run").follow()
        # Each restart comes once the follower has seen records that are newer than the last.
        restart_at = 300
        async for item in follower:
            seen.append(item)
            if not over.is_set() and item.depth == 0 and item.record.offset >= restart_at:
                if restarts == 3:
                    over.set()
                    continue
                await own_server.restart(how)
                restarts += 1
                restart_at = (await client.stream("run").info()).next + 300

        for depth, count in enumerate(await writers):
            shown = [item.data.value for item in seen if item.data and item.depth == depth]
            assert shown == list(range(count))
        assert (restarts, follower.end) == (3, "finished")
        assert await collect(client.stream("run").follow()) == seen


@pytest.mark.parametrize(("fails", "state"), [(False, "succeeded"), (True, "dead")])
async def test_a_verdict_outlasts_an_outage_longer_than_the_retry_time(own_server, fails, state):
    gave_up = asyncio.Event()

    def notice(record):
        if "the outcome of" in record.getMessage():
            gave_up.set()

    async def handle(job):
        if job.attempt == 1:
            await asyncio.to_thread(own_server.stop)
        if fails:
            raise JobError("no such user", permanent=True)

    log = logging.getLogger("anabranch")
    log.addFilter(notice)
    async with Client(own_server.url, retry_time=0) as hasty, Client(own_server.url) as client:
        job = await client.queue("work").enqueue(1)
        async with WorkerPool(hasty.queue("work"), handle):
            await gave_up.wait()
            log.removeFilter(notice)
            await asyncio.to_thread(own_server.start)
            await job.outcome()
        info = await job.info()
        assert (info.state, info.attempts) == (state, 1)


async def test_batches_whose_answers_were_lost_are_stored_once(client, proxy, proxied):
    producer = proxied.stream("run").producer()
    await producer.append(0)
    proxy.lose_replies()
    batches = [producer.append(number) for number in range(1, 101)]
    await client.stream("run").read_page(100, wait=60)
    await proxy.cut()

    acks = [await batch for batch in batches]
    assert [(ack.first, ack.duplicate) for ack in acks] == [(n, True) for n in range(1, 101)]
    assert await values(client.stream("run")) == list(range(101))


async def test_a_job_whose_enqueue_lost_its_answer_is_enqueued_once(client, proxy, proxied):
    proxy.lose_replies()
    enqueuing = asyncio.create_task(proxied.queue("work").enqueue(1))
    (job,) = await client.queue("work").claim(wait=60)
    await proxy.cut()
    assert (await enqueuing).id == job.id
    assert await client.queue("work").len() == 1


async def test_a_connection_that_falls_silent_is_noticed_and_replaced(proxy):
    async with Client(proxy.url, namespace="silent", keepalive=0.5) as client:
        producer, follower = client.stream("run").producer(), client.stream("run").follow()
        await producer.append(1)
        await anext(follower)
        proxy.fall_silent()
        await producer.append(2)
        assert (await anext(follower)).data.value == 2


async def test_a_client_with_several_addresses_moves_on_from_one_that_fails(server, proxy):
    async with Proxy(server) as second, Proxy(server) as down:
        await down.stop()
        async with Client([down.url, proxy.url, second.url], namespace="several") as client:
            producer, follower = client.stream("run").producer(), client.stream("run").follow()
            await producer.append(1)
            await anext(follower)
            proxy.lose_replies()
            producer.append(2)
            await proxy.stop()
            await producer.close()
            assert [item.record.offset async for item in follower] == [1, 2]


async def test_a_server_that_is_down_is_named_and_nothing_is_in_doubt(proxy):
    await proxy.stop()
    with pytest.raises(UnavailableError, match=f"{proxy.url}.*anabranch serve") as down:
        await Client(proxy.url).__aenter__()
    assert (down.value.retryable, down.value.may_have_written) == (True, False)

    client = Client(proxy.url, retry_time=0.1)
    stream = client.stream("run")
    for call in (stream.producer().append(1), client.queue("q").enqueue(1), anext(stream.follow())):
        with pytest.raises(UnavailableError, match=r"gave up after 0\.1 s"):
            await call
    await client.close()


async def test_an_address_that_accepts_and_says_nothing_is_given_up_on():
    with socket.create_server(("127.0.0.1", 0)) as mute:
        url = f"http://127.0.0.1:{mute.getsockname()[1]}"
        with pytest.raises(UnavailableError, match=url):
            await Client(url, retry_time=0).__aenter__()


async def test_an_append_in_doubt_says_so_and_its_resend_is_a_duplicate(own_server):
    async with Proxy(own_server) as proxy, Client(own_server.url) as direct:
        client = await Client(proxy.url, retry_time=0.5).connect()
        producer = client.stream("run").producer()
        await producer.append(0)
        proxy.lose_replies()
        batch = producer.append(1)
        await direct.stream("run").read_page(1, wait=60)
        await asyncio.to_thread(own_server.stop)
        with pytest.raises(IndeterminateError) as doubt:
            await batch
        assert doubt.value.may_have_written

        own_server.start()
        await client.connect()
        assert (await producer.append(1)).duplicate
        await client.close()


async def test_closing_a_client_stores_what_was_queued_and_ends_its_calls(server, client):
    closing = await Client(server.url, namespace=client.stream("run").namespace).connect()
    stream = closing.stream("run")
    producer, follower = stream.producer(), closing.stream("idle").follow()
    await closing.stream("idle").create()
    await follower.started()
    waiting = asyncio.gather(anext(follower), stream.outcome(), return_exceptions=True)
    for number in range(100):
        producer.append(number)
    await closing.close()

    assert await values(client.stream("run")) == list(range(100))
    assert [type(error) for error in await waiting] == [UnusableError, UnusableError]
    with pytest.raises(UnusableError, match="closed"):
        await producer.append("late")


WITH_SECRETS = ["http://me:hidden@h", "http://me:hidden/x@h", "http://h?token=hidden"]


@pytest.mark.parametrize("url", ["", "localhost:7420", "http://h:port", [], *WITH_SECRETS])
def test_a_malformed_url_is_refused_without_showing_a_secret(url):
    with pytest.raises(InvalidError, match="URL") as refusal:
        Client(url)
    assert "hidden" not in str(refusal.value)


async def test_the_environment_gives_the_addresses(server, proxy, monkeypatch):
    await proxy.stop()
    monkeypatch.setenv("ANABRANCH_URL", f"{proxy.url}, {server.url}/\r\n")
    async with Client(namespace="environment") as client:
        assert (await client.stream("run").producer().append(1)).next == 1
