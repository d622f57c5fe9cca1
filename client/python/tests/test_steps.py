"""What a step gives, and when it runs again."""

import asyncio
import functools
import json
import sys
import threading
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime

import pydantic
import pytest
from attempts import Attempts, events, shown

from anabranch import Client, Data, InvalidError, JobError, SyncClient, TooLargeError
from anabranch.jobs.durable.stored_errors import read_error, store_error


async def test_a_finished_step_never_runs_again(own_server):
    async def handle(job):
        first = await job.step("ask", attempts.call, "a")
        await attempts.crash_on(job, 1)
        second = await job.step("ask", attempts.call, name="b")
        await attempts.crash_on(job, 2)
        return first + second

    async with Client(own_server.url) as client:
        attempts = Attempts(client)
        await attempts.parent()
        assert await attempts.next(handle) == "crashed"
        await own_server.restart()
        assert [await attempts.next(handle) for _ in range(2)] == ["crashed", "ab"]
    assert attempts.ran == ["a", "b"]


async def test_a_deployment_may_add_move_and_remove_steps(attempts):
    async def handle(job):
        names = ["a", "gone", "b"] if job.attempt == 1 else ["b", "new", "a"]
        results = [await job.step(name, attempts.call, name) for name in names]
        await attempts.crash_on(job, 1)
        return "".join(results)

    await attempts.parent()
    assert [await attempts.next(handle) for _ in range(2)] == ["crashed", "bnewa"]
    assert attempts.ran == ["a", "gone", "b", "new"]


async def test_a_step_within_an_unfinished_one_keeps_its_result_under_the_shared_key(attempts):
    async def outer(job, name):
        inner = await asyncio.create_task(job.step("in/ner%", attempts.call, name))
        if name == "y":
            await attempts.crash_on(job, 1)
        return inner

    async def handle(job):
        return await job.step("outer", outer, job, "x") + await job.step("outer", outer, job, "y")

    job = await attempts.parent()
    assert [await attempts.next(handle) for _ in range(2)] == ["crashed", "xy"]
    assert attempts.ran == ["x", "y"]
    authors = [record.author.producer async for record in job.stream.read() if record.author]
    assert "worker/step:outer#2/step:in%2Fner%25#1" in authors


async def test_a_step_is_named_at_its_call_and_not_when_it_is_awaited(attempts):
    async def handle(job):
        calls = [job.step("ask", attempts.call, name) for name in "ab"]
        order = [1, 0] if job.attempt == 1 else [0, 1]
        results = {index: await calls[index] for index in order}
        await attempts.crash_on(job, 1)
        return results[0] + results[1]

    await attempts.parent()
    assert [await attempts.next(handle) for _ in range(2)] == ["crashed", "ab"]


@pytest.mark.parametrize(("slow_lines", "quick_lines"), [(0, 0), (3, 0), (0, 3), (1, 2)])
@pytest.mark.parametrize("detours", [0, 20])
async def test_branches_keep_their_own_results_whichever_finished_first(
    attempts, slow_lines, quick_lines, detours
):
    quick_is_done = asyncio.Event()

    async def fetch(name):
        if name == "slow":
            await quick_is_done.wait()
        return await attempts.call(name)

    async def branch(job, name, lines):
        fetching = job.step("fetch", fetch, name)
        # Each of these makes the result take another round of the loop, with no task in between.
        for _ in range(detours if name == "quick" else 0):
            fetching = asyncio.shield(fetching)
        page = await fetching
        quick_is_done.set()
        for line in range(lines):
            await job.output.append(f"{name} {line}")
        return await job.step("summarise", attempts.call, f"about {page}")

    async def handle(job):
        branches = branch(job, "slow", slow_lines), branch(job, "quick", quick_lines)
        results = await asyncio.gather(*branches)
        await attempts.crash_on(job, 1)
        return results

    job = await attempts.parent()
    await attempts.next(handle)
    assert await attempts.next(handle) == ["about slow", "about quick"]
    assert sorted(attempts.ran) == ["about quick", "about slow", "quick", "slow"]
    assert len(await shown(job)) == slow_lines + quick_lines


async def test_a_task_that_polls_for_a_step_does_not_keep_it_from_its_turn(attempts):
    async def handle(job):
        step = asyncio.create_task(job.step("ask", attempts.call, "a"))
        while not step.done():  # noqa: ASYNC110
            await asyncio.sleep(0)
        return step.result()

    await attempts.parent()
    assert await attempts.next(handle) == "a"


@dataclass
class Plan:
    topics: tuple[str, ...]
    made: datetime


class Note(pydantic.BaseModel):
    text: str


PLAN = Plan(("rivers",), datetime(2030, 1, 1, tzinfo=UTC))


async def plan() -> Plan:
    return PLAN


def notes(text) -> "list[Note] | None":
    return [Note(text=text)]


def opaque() -> threading.Thread:
    return (1, 2)


class Planner:
    async def __call__(self) -> Plan:
        return PLAN


@pytest.mark.parametrize(
    ("fn", "expected"),
    [
        (plan, PLAN),
        (Planner(), PLAN),
        (functools.partial(notes, "a"), [Note(text="a")]),
        (functools.partial(Note, text="a"), Note(text="a")),
        (lambda: plan(), {"topics": ["rivers"], "made": "2030-01-01T00:00:00Z"}),
        (opaque, [1, 2]),
        (lambda: b"\xff", b"\xff"),
        (lambda: (number for number in range(2)), [0, 1]),
        (lambda: None, None),
    ],
    ids=["dataclass", "object", "model", "class", "lambda", "opaque", "bytes", "iterator", "none"],
)
async def test_a_result_has_the_same_type_on_the_first_run_as_later(attempts, fn, expected):
    results = []

    async def handle(job):
        results.append(await job.step("make", fn))
        await attempts.crash_on(job, 1)

    await attempts.parent()
    assert [await attempts.next(handle) for _ in range(2)] == ["crashed", None]
    assert results == [expected, expected]


async def test_a_plain_step_runs_on_a_thread_and_owns_what_it_does_there(attempts):
    loop, loop_is_free = asyncio.get_running_loop(), threading.Event()

    def work(job):
        loop.call_soon_threadsafe(loop_is_free.set)
        assert loop_is_free.wait(60)
        job.logger.info("line %d", job.attempt)
        assert not job.output.append(f"data {job.attempt}").duplicate
        if job.attempt == 1:
            raise OSError("again")
        return job.step("inner", threading.get_ident) == threading.get_ident()

    async def handle(job):
        return await job.step("work", work, job)

    job = await attempts.parent()
    assert [await attempts.next(handle) for _ in range(2)] == ["retry: OSError: again", True]
    assert await shown(job) == ["line 2", "data 2"]


class DeclinedError(Exception):
    def __init__(self, *, code, response):
        super().__init__(f"declined with {code}")
        self.code, self.response = code, response


class TellingError(DeclinedError):
    def __str__(self):
        return f"the answer was {type(self.response).__name__}"


async def test_a_caught_error_stands_once_its_fallback_starts(attempts):
    async def charge():
        await attempts.call("charge")
        raise DeclinedError(code=402, response=object())

    async def invoice(job):
        await attempts.crash_on(job, 1)
        return await attempts.call("invoice")

    async def handle(job):
        try:
            return await job.step("charge", charge)
        except DeclinedError as error:
            return [await job.step("invoice", invoice, job), str(error), error.code]

    await attempts.parent()
    assert await attempts.next(handle) == "crashed"
    assert await attempts.next(handle) == ["invoice", "declined with 402", 402]
    assert attempts.ran == ["charge", "invoice"]


def raised_by(fn, *args):
    try:
        fn(*args)
    except Exception as error:
        return error


def local_error():
    class LocalError(KeyError):
        pass

    return LocalError("model")


@pytest.mark.parametrize(
    "error",
    [
        KeyError("model"),
        FileNotFoundError(2, "No such file", "notes.txt"),
        JobError("slow down", retry_after=3, permanent=True),
        TellingError(code=1, response=object()),
        local_error(),
        raised_by(json.loads, "{"),
        raised_by(b"\xff".decode),
        ValueError(object()),
    ],
    ids=lambda error: type(error).__name__,
)
def test_an_error_is_rebuilt_with_its_class_its_message_and_its_plain_attributes(error):
    rebuilt = read_error(store_error(error))
    assert (isinstance(rebuilt, type(error)), str(rebuilt)) == (True, str(error))
    for name in ("errno", "filename", "retry_after", "permanent", "code", "lineno"):
        assert getattr(rebuilt, name, None) == getattr(error, name, None)


def test_a_group_and_a_models_error_are_caught_by_the_same_clause_on_a_replay():
    group = ExceptionGroup("two", [KeyError("a"), raised_by(Note.model_validate, {})])
    first, second = read_error(store_error(group)).exceptions
    assert (type(first), type(second)) == (KeyError, pydantic.ValidationError)
    assert "Field required" in str(second)


def test_stored_data_imports_nothing_and_makes_nothing_but_an_exception():
    stored = store_error(KeyError("a")).value
    stored["python"]["classes"][:1] = ["this:Error", "builtins:dict", "builtins:SystemExit"]
    assert isinstance(read_error(Data.of(stored)), LookupError)
    assert "this" not in sys.modules

    foreign = read_error(Data.of({"error": "busy", "permanent": False, "retry_after_ms": 1500}))
    assert (type(foreign), str(foreign), foreign.retry_after) == (JobError, "busy", 1.5)


def as_it_is(error):
    raise error


def as_a_cause(error):
    raise JobError("flaky broke") from error


def in_a_group(error):
    raise ExceptionGroup("all", [ExceptionGroup("some", [error])])


@pytest.mark.parametrize("throw", [as_it_is, as_a_cause, in_a_group])
async def test_the_error_that_ends_an_attempt_is_forgotten(attempts, throw):
    async def flaky(job):
        await job.output.append(f"try {job.attempt}")
        return await (attempts.fail if job.attempt < 3 else attempts.call)("flaky")

    async def handle(job):
        (result,) = await asyncio.gather(job.step("flaky", flaky, job), return_exceptions=True)
        # From the second attempt on, the error has been made to stand before it ends the attempt.
        if job.attempt > 1:
            await job.step("other", attempts.call, "other")
        return throw(result) if isinstance(result, Exception) else result

    job = await attempts.parent()
    for _ in range(2):
        assert (await attempts.next(handle)).startswith("retry: flaky broke")
    assert await attempts.next(handle) == "flaky"
    assert attempts.ran == ["flaky", "flaky", "other", "flaky"]
    assert await shown(job) == ["try 3"]


async def test_an_error_that_passed_through_nested_steps_is_forgotten_in_all(attempts):
    async def outer(job):
        return await job.step(
            "inner", attempts.fail if job.attempt == 1 else attempts.call, "inner"
        )

    async def handle(job):
        (result,) = await asyncio.gather(job.step("outer", outer, job), return_exceptions=True)
        await job.step("other", attempts.call, "other")
        await attempts.crash_on(job, 1)
        if isinstance(result, Exception):
            raise result
        return result

    await attempts.parent()
    for ending in ("crashed", "retry: inner broke", "inner"):
        assert await attempts.next(handle) == ending


async def test_collected_errors_stand_only_if_the_handler_goes_on_from_them(attempts):
    async def handle(job):
        steps = (job.step(name, attempts.fail, name) for name in "ab")
        await asyncio.gather(*steps, return_exceptions=True)
        if job.attempt > 1:
            await job.step("fallback", attempts.call, "fallback")
        raise JobError("unrelated")

    await attempts.parent()
    assert [await attempts.next(handle) for _ in range(3)] == ["retry: unrelated"] * 3
    assert attempts.ran == ["a", "b", "a", "b", "fallback"]


async def test_a_failed_fallback_runs_again_and_the_step_before_it_does_not(attempts):
    async def handle(job):
        try:
            await job.step("charge", attempts.fail, "charge")
        except JobError:
            work = attempts.fail if job.attempt == 1 else attempts.call
            return await job.step("invoice", work, "invoice")

    await attempts.parent()
    assert [await attempts.next(handle) for _ in range(2)] == ["retry: invoice broke", "invoice"]
    assert attempts.ran == ["charge", "invoice", "invoice"]


async def test_a_step_does_not_outlive_the_attempt_that_another_has_failed(attempts):
    async def endless():
        try:
            await asyncio.Future()
        finally:
            attempts.ran.append("cancelled")

    async def handle(job):
        await asyncio.gather(job.step("endless", endless), job.step("fail", attempts.fail, "a"))

    await attempts.parent()
    assert await attempts.next(handle) == "retry: a broke"
    assert attempts.ran == ["a", "cancelled"]


async def test_a_step_that_was_told_to_stop_is_not_recorded_whatever_it_returns(attempts):
    async def work(job):
        try:
            await attempts.crash_on(job, 1)
        except asyncio.CancelledError:
            return "half"
        return "whole"

    async def handle(job):
        return await job.step("work", work, job)

    await attempts.parent()
    assert [await attempts.next(handle) for _ in range(2)] == ["crashed", "whole"]


async def test_a_long_journal_with_large_results_is_replayed_whole(attempts):
    def result(number):
        return str(number) * (100_000 if number % 100 == 7 else 1)

    async def work(number):
        await attempts.call("")
        return result(number)

    async def handle(job):
        results = await asyncio.gather(*(job.step("part", work, each) for each in range(1200)))
        await attempts.crash_on(job, 1)
        return results == [*map(result, range(1200))]

    await attempts.parent()
    assert [await attempts.next(handle) for _ in range(2)] == ["crashed", True]
    assert len(attempts.ran) == 1200


async def test_a_result_whose_answer_is_lost_is_recorded_once(client, proxy, proxied):
    async def work(job):
        await job.output.append("0")
        proxy.lose_replies()
        job.output.append("1")
        return await attempts.call("a")

    async def handle(job):
        return await job.step("ask", work, job)

    attempts = Attempts(proxied)
    job = client.job((await attempts.parent()).id)
    running = asyncio.create_task(attempts.next(handle))
    async for item in job.stream.follow():
        if item.job_event and item.job_event.kind == "finished":
            break
    await proxy.cut()
    assert (await running, await shown(job), attempts.ran) == ("a", ["0", "1"], ["a"])
    assert (await events(job)).count("finished") == 1


@pytest.mark.parametrize("has_fallback", [True, False])
async def test_a_result_in_doubt_starts_no_fallback_and_spends_no_attempt(
    attempts, proxy, request, has_fallback
):
    async def cut_once_stored():
        async for item in parent.stream.follow():
            if item.job_event and item.job_event.kind == "finished":
                break
        await proxy.cut()

    async def charge(job):
        await job.output.append("charging")
        proxy.lose_replies()
        return await attempts.call("charge")

    async def handle(job):
        try:
            return await job.step("charge", charge, job)
        except Exception:
            with suppress(Exception):
                return has_fallback and await job.step("invoice", attempts.call, "invoice")

    parent = await attempts.parent(max_attempts=1)
    async with Client(proxy.url, namespace=request.node.name, retry_time=0) as hasty:
        queue = hasty.queue("work")
        (job,) = await queue.claim()
        await asyncio.gather(queue.run(job, handle), cut_once_stored())
    assert (attempts.ran, (await parent.info()).state) == (["charge"], "ready")
    assert (await attempts.next(handle), attempts.ran) == ("charge", ["charge"])


async def test_a_step_whose_result_is_too_large_ends_the_job_though_that_is_caught(attempts):
    async def handle(job):
        with suppress(Exception):
            await job.step("huge", lambda: "x" * (5 << 20))
        await job.step("next", attempts.call, "next")

    await attempts.parent()
    ending = await attempts.next(handle)
    assert (ending[:5], "max-record-bytes" in ending, attempts.ran) == ("dead:", True, []), ending


@pytest.mark.parametrize("is_child", [False, True])
async def test_a_step_does_not_finish_if_another_steps_refusal_dropped_its_output(
    attempts, is_child
):
    async def handle(job):
        output = job.output.child("tool") if is_child else job.output
        queued, refused = asyncio.Event(), asyncio.Event()

        async def dump():
            huge = output.append("x" * (5 << 20))
            queued.set()
            with suppress(TooLargeError):
                await huge
            refused.set()

        async def talk():
            await queued.wait()
            await output.send("word")
            await refused.wait()

        await asyncio.gather(job.step("talk", talk), job.step("dump", dump))

    parent = await attempts.parent()
    ending = await attempts.next(handle)
    assert (ending[:5], "max-record-bytes" in ending) == ("dead:", True), ending
    assert "finished" not in await events(parent)


def no_plan() -> Plan:
    return "none"


async def send_too_much(job):
    await job.output.send("x" * (5 << 20))


@pytest.mark.parametrize(
    ("misuse", "cause"),
    [
        (lambda job: job.sleep(1), "cannot wait inside a step, as it does in step:outer#1"),
        (lambda job: object(), "the result of step:outer#1 cannot be stored"),
        (lambda job: "x" * (5 << 20), "max-record-bytes"),
        (lambda job: job.step("plan", no_plan), "step:plan#1 does not fit"),
        (send_too_much, "max-record-bytes"),
    ],
    ids=["wait", "unknown type", "huge", "annotation", "huge output"],
)
async def test_a_misused_step_is_refused_by_name_and_the_job_is_kept(attempts, misuse, cause):
    async def handle(job):
        await job.step("outer", misuse, job)

    await attempts.parent()
    ending = await attempts.next(handle)
    assert (ending[:5], cause in ending) == ("dead:", True), ending


async def test_a_step_needs_a_function_a_name_and_a_handler_that_is_being_run(attempts):
    await attempts.parent()
    (job,) = await attempts.queue.claim()
    with pytest.raises(TypeError, match="a function and its arguments"):
        job.step("ask", "a result")
    with pytest.raises(ValueError, match="control character"):
        job.step("a\nb", attempts.call, "a")
    with pytest.raises(InvalidError, match=r"queue\.run"):
        await job.step("ask", attempts.call, "a")
    await attempts.queue.run(job, lambda job: job.step("ask", attempts.call, "b"))
    with pytest.raises(InvalidError, match="has been run already"):
        await attempts.queue.run(job, lambda job: None)
    assert await job.handle.result() == "b"


async def test_a_plain_handler_runs_its_steps_on_its_own_thread_and_keeps_their_errors(attempts):
    own = threading.local()

    def charge():
        attempts.ran.append(f"charge in {own.attempt}")
        raise TimeoutError("the bank is slow")

    def invoice():
        attempts.ran.append(f"invoice in {own.attempt}")
        return 1 // (own.attempt - 1)

    def handle(job):
        own.attempt = job.attempt
        try:
            return job.step("charge", charge)
        except TimeoutError as error:
            return [job.step("invoice", invoice), str(error)]

    await attempts.parent()
    assert (await attempts.next(handle)).startswith("retry: ZeroDivisionError")
    assert await attempts.next(handle) == [1, "the bank is slow"]
    assert attempts.ran == ["charge in 1", "invoice in 1", "invoice in 2"]


async def test_a_sync_client_runs_a_job_that_it_has_claimed(server, request):
    with SyncClient(server.url, namespace=request.node.name) as sync:
        queue = sync.queue("work")
        job = queue.enqueue(2)
        queue.run(queue.claim()[0], lambda job: job.step("double", lambda: 2 * job.payload()))
        assert job.result() == 4
