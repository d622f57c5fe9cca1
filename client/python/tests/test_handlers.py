"""Whatever a handler is, raises, returns or blocks on, only its own job suffers."""

import asyncio
import functools
import signal
import sys
import threading
from contextlib import suppress

import pytest
from harness import collect, environment, values

from anabranch import ClosedError, JobError, WorkerPool
from anabranch.jobs import attempt


async def result_of(client, handler, **options):
    queue = client.queue("work")
    job = await queue.enqueue(3, **options)
    async with WorkerPool(queue, handler):
        await job.outcome()
    return job


async def test_a_plain_function_runs_once_on_a_thread_with_blocking_calls(client):
    threads = []

    def handle(job):
        threads.append(threading.current_thread())
        job.progress("half")
        job.logger.info("working")
        assert job.output.append("output").duplicate is False
        return job.handle.info().state

    job = await result_of(client, handle)
    assert (await job.result(), await values(job.stream)) == ("running", ["output"])
    events = [record.job_event for record in await collect(job.stream.read())]
    assert [event.kind for event in events if event] == ["started", "progress", "info"]
    assert [thread is threading.main_thread() for thread in threads] == [False]


async def test_what_a_plain_function_sends_and_logs_is_stored_in_order_before_its_end(client):
    def handle(job):
        for number in range(0, 400, 2):
            job.output.send(str(number))
            job.logger.info("%d", number + 1)

    job = await result_of(client, handle)
    await job.result()
    _job, _started, *written, _close = await collect(job.stream.read())
    assert [record.body.value for record in written] == [str(number) for number in range(400)]


async def test_plain_functions_run_side_by_side(client):
    queue, together = client.queue("work"), threading.Barrier(40)
    jobs = await queue.enqueue_all(range(40))
    async with WorkerPool(queue, lambda job: together.wait(60), workers=40):
        assert sorted([await job.result() for job in jobs]) == list(range(40))


async def count(job, start=0):
    for number in range(start, job.payload()):
        await job.progress(number)
        yield number


def count_plainly(job):
    yield from range(job.payload())
    return "counted"


async def count_by_hand(job):
    for number in range(job.payload()):
        await job.output.append(number)
    return "counted"


@pytest.mark.parametrize(
    ("handler", "result"),
    [
        (count, None),
        (functools.partial(count, start=0), None),
        (lambda job: count(job), None),
        (count_plainly, "counted"),
        (lambda job: count_by_hand(job), "counted"),
    ],
    ids=["async", "partial", "lambda", "plain", "lambda of a coroutine"],
)
async def test_what_a_generator_yields_is_the_jobs_output(client, handler, result):
    job = await result_of(client, handler)
    assert (await job.result(), await values(job.stream)) == (result, [0, 1, 2])


class UnprintableError(Exception):
    def __str__(self):
        raise TypeError

    def __bool__(self):
        return False


@pytest.mark.parametrize("plain", [False, True])
async def test_whatever_a_handler_raises_fails_its_own_job_alone(client, plain):
    errors = [SystemExit(3), GeneratorExit(), StopIteration(), UnprintableError()]
    errors += [BaseException("odd"), asyncio.CancelledError(), OSError("\udcff")]
    errors += [KeyboardInterrupt()] * plain
    names = ["SystemExit: 3", "GeneratorExit", "StopIteration", "UnprintableError"]
    names += ["BaseException: odd", "cancelled", r"OSError: \\udcff", "KeyboardInterrupt"]

    def handle(job):
        if job.payload() < len(errors):
            raise errors[job.payload()]
        return "fine"

    async def handle_async(job):
        return handle(job)

    queue = client.queue("work")
    *failing, last = await queue.enqueue_all(range(len(errors) + 1), max_attempts=1)
    async with WorkerPool(queue, handle if plain else handle_async):
        for job, name in zip(failing, names, strict=False):
            with pytest.raises(ClosedError, match=name):
                await job.result()
        assert await last.result() == "fine"


def in_a_group(*errors):
    async def fail(error):
        raise error

    async def handle(job):
        async with asyncio.TaskGroup() as group:
            for error in errors:
                group.create_task(fail(error))

    return handle


async def test_a_permanent_error_in_a_task_group_is_dead_at_once_with_every_reason(client):
    errors = KeyError("model"), JobError("no such user", permanent=True)
    (failure,) = (await (await result_of(client, in_a_group(*errors))).info()).failures
    assert failure.error.splitlines()[0] == "KeyError: 'model'; JobError: no such user"


async def test_an_exit_in_a_handlers_task_fails_its_job_and_the_pool_goes_on(client):
    queue = client.queue("work")
    async with WorkerPool(queue, in_a_group(SystemExit(2))):
        for job in await queue.enqueue_all(range(2), max_attempts=1):
            with pytest.raises(ClosedError, match=r"SystemExit\(2\)"):
                await job.result()


async def test_a_failure_keeps_its_causes_and_its_traceback(client):
    def look_up_the_model(job):
        try:
            return {}["model"]
        except KeyError as error:
            raise RuntimeError("no settings") from error

    (failure,) = (
        await (await result_of(client, look_up_the_model, max_attempts=1)).info()
    ).failures
    reason, _, stack = failure.error.partition("\n\n")
    assert reason == "RuntimeError: no settings (caused by KeyError: 'model')"
    assert "in look_up_the_model" in stack


async def test_a_delay_that_has_passed_means_now(client):
    async def handle(job):
        if job.attempt == 1:
            raise JobError("again", retry_after=-0.005)
        return (await job.output.enqueue("later", 1, delay=-0.005)).jobs

    job = await result_of(client, handle, delay=-0.005, backoff=3600)
    assert [claimed.id for claimed in await client.queue("later").claim(wait=-1)] == (
        await job.result()
    )
    assert [failure.error for failure in (await job.info()).failures] == ["again"]
    with pytest.raises(ValueError, match="finite"):
        await client.queue("work").enqueue(1, delay=float("nan"))


@pytest.mark.parametrize("plain", [False, True])
async def test_a_handler_that_never_ends_frees_its_worker_with_a_warning(
    client, caplog, monkeypatch, plain
):
    monkeypatch.setattr(attempt, "_STOP_SECONDS", 0.1)
    over = threading.Event()

    def block(job):
        return over.wait() if job.payload() == "stuck" else "fine"

    async def ignore_cancels(job):
        while job.payload() == "stuck":
            with suppress(asyncio.CancelledError):
                await asyncio.Future()
        return "fine"

    queue = client.queue("work")
    await queue.configure(timeout=1, max_attempts=1)
    stuck, after = await queue.enqueue_all(["stuck", "after"])
    async with WorkerPool(queue, block if plain else ignore_cancels):
        assert await after.result() == "fine"
    over.set()
    assert f"Job({stuck.id}, attempt 1) is still running" in caplog.text


async def test_a_handler_that_blocks_the_event_loop_costs_no_job_its_lease(client):
    queue, started, unblocked = client.queue("work", lease=1.5), asyncio.Event(), asyncio.Event()

    async def handle(job):
        if job.payload() == "blocks":
            await started.wait()
            threading.Event().wait(2 * job.lease_time)
            unblocked.set()
        started.set()
        await unblocked.wait()
        return job.attempt

    jobs = await queue.enqueue_all(["blocks", "waits"], max_attempts=1)
    async with WorkerPool(queue, handle, workers=2):
        assert [await job.result() for job in jobs] == [1, 1]


WORKER = """
import asyncio, sys, threading
from anabranch import Client, WorkerPool

def handle(job):
    print("started", flush=True)
    return sys.stdin.readline() if job.payload() == "finishes" else threading.Event().wait()

async def main():
    async with Client(namespace=sys.argv[1]) as client:
        pools = [WorkerPool(client.queue(name), handle, grace=2) for name in ("a", "b")]
        await asyncio.gather(*(pool.run() for pool in pools))

asyncio.run(main())
"""


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
async def test_a_signal_drains_every_pool_and_a_stuck_thread_does_not_hold_the_process(
    server, client, number
):
    finishes = await client.queue("a").enqueue("finishes")
    stuck = await client.queue("b").enqueue("stuck")
    worker = await asyncio.create_subprocess_exec(
        *(sys.executable, "-c", WORKER, finishes.stream.namespace),
        env=environment(ANABRANCH_URL=server.url),
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        # A test that runs under nohup would otherwise pass on that the signal is ignored.
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),
    )
    await worker.stdout.readexactly(2 * len("started\n"))
    worker.send_signal(number)
    await worker.communicate(b"done")

    assert (worker.returncode, await finishes.result()) == (0, "done")
    info = await stuck.info()
    assert (info.state, info.failures) == ("ready", [])


INTERRUPTED = """
import asyncio, signal, sys
from anabranch import Client, WorkerPool

async def main():
    async def handle(job):
        signal.raise_signal(signal.SIGINT)
        await pool._stopping.wait()
        signal.raise_signal(signal.SIGINT)

    async with Client(namespace=sys.argv[1]) as client:
        pool = WorkerPool(client.queue("work"), handle, grace=3600)
        await pool.run()

signal.signal(signal.SIGINT, signal.default_int_handler)
asyncio.run(main())
"""


async def test_a_second_ctrl_c_ends_the_grace_and_still_hands_the_job_back(server, client):
    job = await client.queue("work").enqueue(1)
    worker = await asyncio.create_subprocess_exec(
        *(sys.executable, "-c", INTERRUPTED, job.stream.namespace),
        env=environment(ANABRANCH_URL=server.url),
        stderr=asyncio.subprocess.PIPE,
    )
    assert b"KeyboardInterrupt" in (await worker.communicate())[1]
    info = await job.info()
    assert (info.state, info.attempts, info.failures) == ("ready", 1, [])
