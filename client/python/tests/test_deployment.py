"""One client across event loops, threads and forks, and in code that is not async."""

import asyncio
import inspect
import re
import socket
import subprocess
import sys
import threading
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import ROOT, environment, values

from anabranch import (
    Client,
    ClosedError,
    InvalidError,
    MovedError,
    NotFoundError,
    StoppedError,
    StreamLink,
    SyncClient,
    SyncWorkerPool,
    UnusableError,
)


@pytest.fixture
def sync(server, request):
    with SyncClient(server.url, namespace=request.node.name) as client:
        yield client


@pytest.fixture
def unbound(server, request):
    """A client that no event loop has used, and that is never closed."""
    return Client(server.url, namespace=request.node.name)


def stored(stream):
    return [record.data.value for record in stream.read() if record.data]


def run_program(text, server, *arguments):
    command = [sys.executable, "-c", text, *arguments]
    settings = environment(ANABRANCH_URL=server.url)
    done = subprocess.run(command, env=settings, capture_output=True, text=True, timeout=100)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def test_a_client_and_its_handles_work_in_successive_event_loops(unbound):
    stream, queue = unbound.stream("run"), unbound.queue("work")
    producer, follower = stream.producer(), stream.follow()
    for number in range(3):
        # The loop ends with this batch still queued.
        asyncio.run(producer.send(number))
        asyncio.run(queue.enqueue(number))
        assert asyncio.run(follower.next_page())[0].data.value == number
    asyncio.run(producer.flush())
    assert asyncio.run(queue.len()) == 3


def test_each_block_opens_a_client_and_only_the_last_to_end_closes_it(unbound):
    async def write(number):
        async with unbound:
            async with unbound.namespace("other"):
                pass
            await unbound.stream("run").producer().append(number)
            return await values(unbound.stream("run"))

    assert [asyncio.run(write(number)) for number in range(2)] == [[0], [0, 1]]
    with pytest.raises(UnusableError, match="closed"):
        asyncio.run(unbound.stream("run").info())


def test_threads_with_a_loop_each_share_a_client(unbound):
    async def write(name):
        async with unbound.stream(name).producer() as producer:
            for number in range(200):
                await producer.send(number)
        return await values(unbound.stream(name))

    with ThreadPoolExecutor(8) as threads:
        written = threads.map(lambda name: asyncio.run(write(name)), "abcdefgh")
        assert list(written) == [list(range(200))] * 8


async def test_a_producer_that_is_busy_on_one_loop_says_so_on_another(proxy, proxied):
    producer = proxied.stream("run").producer()
    await producer.append(0)
    proxy.lose_replies()
    producer.append(1)
    with pytest.raises(InvalidError, match="another event loop"):
        await asyncio.to_thread(asyncio.run, producer.send(2))
    await proxy.cut()
    await producer.flush()
    await asyncio.to_thread(asyncio.run, producer.send(2))
    assert await values(proxied.stream("run")) == [0, 1, 2]


def test_a_sync_client_has_every_call_and_none_gives_anything_to_await(sync):
    assert dir(sync) == [name for name in dir(Client) if not name.startswith("_")]
    assert "prefix" in inspect.signature(sync.streams).parameters

    child = sync.stream("child")
    with sync.stream("run").producer() as run:
        assert run.append("first", StreamLink("child", child)).next == 2
        run.join("child")
        with child.producer() as producer:
            batches = [producer.send(number) for number in range(600)]
        assert batches[-1].result().next == 600
        run.complete("done")

    assert (stored(child), sync.stream("run").result()) == (list(range(600)), "done")
    shown = ["first", *range(600)]
    assert [item.data.value for item in sync.stream("run").follow() if item.data] == shown
    assert [item.data.value for item in sync.feed(wait=False) if item.data] == shown

    consumer = child.consumer("reader")
    follower = consumer.follow()
    assert [next(follower).data.value for _ in range(3)] == [0, 1, 2]
    consumer.save_with(follower.position, sync.stream("copy").producer(), "saved")
    assert next(child.consumer("reader").follow()).data.value == 3

    queue = sync.queue("work")
    (handle,) = queue.enqueue_all([2])
    (job,) = queue.claim()
    job.output.append("output")
    queue.complete(job, job.payload() * 2)
    assert (handle.result(), stored(handle.stream)) == (4, ["output"])
    with pytest.raises(NotFoundError):
        stored(sync.stream("missing"))


def test_a_sync_block_that_raises_fails_its_stream(sync):
    with pytest.raises(KeyError), sync.stream("run").producer():
        raise KeyError("model")
    with pytest.raises(ClosedError, match="KeyError: 'model'"):
        sync.stream("run").result()


def test_threads_share_a_sync_clients_producer_and_its_follower(sync):
    producer, follower = sync.stream("run").producer(), sync.stream("run").follow()
    with ThreadPoolExecutor(8) as threads:
        offsets = [ack.first for ack in threads.map(producer.append, range(400))]
        seen = threads.map(lambda _: next(follower).data.value, range(400))
        assert (sorted(offsets), sorted(seen)) == (list(range(400)), list(range(400)))


def test_sync_sends_keep_their_order_among_appends_and_each_has_its_answer(sync):
    producer, sent = sync.stream("run").producer(), {}
    for number in range(3000):
        if number % 1000 == 999:
            producer.append(number)
        else:
            sent[number] = producer.send(number)
    with pytest.raises(ValueError, match="NaN"):
        producer.send(float("nan"))
    assert [ack.result().first for ack in sent.values()] == list(sent)
    assert stored(sync.stream("run")) == list(range(3000))


def test_a_refused_sync_send_stops_those_behind_it_and_is_raised(sync):
    producer = sync.stream("run").producer()
    producer.append(0)
    producer.send(1, expected_offset=7)

    def send_on():
        for number in range(1_000_000):
            producer.send(number)

    with pytest.raises(StoppedError):
        send_on()
    with pytest.raises(MovedError):
        producer.flush()
    assert stored(sync.stream("run")) == [0]


def test_a_sync_pool_runs_in_a_block_or_until_another_thread_shuts_it_down(sync):
    queue = sync.queue("work")

    def double(job):
        return sync.stream("run").producer().append(job.payload()).next * 2

    with SyncWorkerPool(queue, double):
        assert queue.enqueue("a").result() == 2
    pool = SyncWorkerPool(queue, double)
    running = threading.Thread(target=pool.run)
    running.start()
    assert queue.enqueue("b").result() == 4
    pool.shutdown()
    running.join()


FORKS = """
import asyncio, multiprocessing, sys
from anabranch import Client, SyncClient

sync = SyncClient(namespace=sys.argv[1])
shared = sync.stream("run").producer()

def start(work):
    children = [multiprocessing.get_context("fork").Process(target=work) for _ in range(3)]
    for child in children:
        child.start()
    return children

async def main():
    async with Client(namespace=sys.argv[1]) as client:
        producer, follower = client.stream("run").producer(), client.stream("run").follow()

        async def write():
            await producer.append("inherited")
            assert (await anext(follower)).data
            async with Client(namespace=sys.argv[1]) as own:
                await own.stream("run").producer().append("own")

        def work():
            asyncio.run(write())
            shared.send("sent as it ends")

        shared.append("before")
        await anext(follower)
        producer.append("queued at the fork")
        for child in start(work):
            await asyncio.to_thread(child.join)
            assert child.exitcode == 0
        await producer.append("inherited")
        while (await anext(follower)).record.offset < 11:
            pass

asyncio.run(main())
shared.send("sent as it ends")
"""


def test_forked_children_use_inherited_clients_and_their_own_and_the_parent_goes_on(server, sync):
    run_program(FORKS, server, sync.stream("run").namespace)
    each = ["inherited", "sent as it ends"]
    expected = ["before", "queued at the fork", *each * 4, *["own"] * 3]
    assert sorted(stored(sync.stream("run"))) == sorted(expected)


SENDS = """
import atexit, multiprocessing, sys, threading
from anabranch import SyncClient

sync = SyncClient(namespace=sys.argv[1])

def write():
    producer = sync.stream("run").producer()
    for number in range(50):
        producer.send(number)

def write_late():
    threading.Thread(target=lambda: (threading.main_thread().join(), write())).start()

def in_child(method, work):
    if __name__ == "__main__":
        child = multiprocessing.get_context(method).Process(target=work)
        child.start()
        child.join()
"""


@pytest.mark.parametrize(
    "ending",
    [
        "sync.queue('mail'); in_child('forkserver', write)",
        "sync.queue('mail'); in_child('fork', write_late)",
        "atexit.register(write); sync.connect()",
        "atexit.register(write)",
    ],
    ids=["fork server", "thread of a child", "exit hook", "first call in an exit hook"],
)
def test_what_is_sent_as_a_process_ends_is_stored(server, sync, tmp_path, ending):
    # The child of a fork server imports the main module, so that must be a file.
    program = tmp_path / "program.py"
    program.write_text(SENDS + ending)
    start = f"import runpy; runpy.run_path({str(program)!r}, run_name='__main__')"
    run_program(start, server, sync.stream("run").namespace)
    assert stored(sync.stream("run")) == list(range(50))


TERMINATED = """
import os, signal, sys, time
from anabranch import SyncClient, SyncWorkerPool

def handle(job):
    while signal.getsignal(signal.SIGTERM) is signal.SIG_DFL:
        time.sleep(0.01)
    os.kill(os.getpid(), signal.SIGTERM)
    while not pool._handle._stopping.is_set():
        time.sleep(0.01)
    return "drained"

pool = SyncWorkerPool(SyncClient(namespace=sys.argv[1]).queue("work"), handle)
with pool:
    pool.wait()
"""


@pytest.mark.parametrize(
    "start", ["", "from gevent import monkey; monkey.patch_all()"], ids=["threads", "gevent"]
)
def test_sigterm_drains_a_sync_pool_that_is_waited_for(server, sync, start):
    job = sync.queue("work").enqueue(1)
    run_program(start + TERMINATED, server, job.stream.namespace)
    assert job.result() == "drained"


def test_an_async_handler_that_blocks_a_sync_pool_keeps_its_lease(sync):
    async def handle(job):
        threading.Event().wait(2 * job.lease_time)
        return job.attempt

    queue = sync.queue("work", lease=1.5)
    with SyncWorkerPool(queue, handle):
        assert queue.enqueue(1, max_attempts=1).result() == 1


APPLICATION = """
import asyncio, os
from anabranch import Client, SyncClient

sync, client = SyncClient(namespace="gunicorn"), Client(namespace="gunicorn")
producer = sync.stream("run").producer()
producer.append("preloaded")
asyncio.run(client.stream("run").info())

def application(environ, start_response):
    producer.append("request")
    asyncio.run(client.queue("work").enqueue(None))
    start_response("200 OK", [])
    return [str(os.getpid()).encode()]
"""


def test_gunicorns_workers_use_the_clients_that_were_preloaded(server, sync, tmp_path):
    (tmp_path / "site_under_test.py").write_text(APPLICATION)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        command = [sys.executable, "-m", "gunicorn", "--preload", "--no-control-socket"]
        command += ["--workers=2", "--threads=4", f"--bind=fd://{listener.fileno()}"]
        gunicorn = subprocess.Popen(
            [*command, "--log-level=warning", "site_under_test"],
            cwd=tmp_path,
            env=environment(ANABRANCH_URL=server.url),
            pass_fds=[listener.fileno()],
            stderr=subprocess.PIPE,
            text=True,
        )

    def get(_):
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as reply:
            return int(reply.read())

    try:
        with ThreadPoolExecutor(8) as threads:
            workers = set(threads.map(get, range(40)))
    finally:
        gunicorn.terminate()
        complaints = gunicorn.communicate()[1]

    assert (gunicorn.returncode, complaints, gunicorn.pid in workers) == (0, "", False)
    written = sync.namespace("gunicorn")
    assert stored(written.stream("run")) == ["preloaded", *["request"] * 40]
    assert written.queue("work").len() == 40


GREENLETS = """
from gevent import monkey
monkey.patch_all()

import sys, gevent
from anabranch import SyncClient

stream = SyncClient(namespace=sys.argv[1]).stream("run")
gevent.joinall([gevent.spawn(stream.producer().append, 1) for _ in range(5)], raise_error=True)
stream.producer().send(2)
"""


def test_a_sync_client_works_under_gevent(server, sync):
    run_program(GREENLETS, server, sync.stream("run").namespace)
    assert stored(sync.stream("run")) == [1] * 5 + [2]


def test_the_packages_readme_runs(own_server):
    (program,) = re.findall(
        r"```python\n(.*?)```", (ROOT / "client/python/README.md").read_text(), re.DOTALL
    )
    assert run_program(program, own_server).splitlines() == ["Planning", "{'step': 1}"]
