"""A replay takes the path that the first run took, and gives what that run was given."""

import asyncio
from contextlib import suppress
from datetime import date, timedelta
from typing import Any

import pytest
import uvloop
from attempts import LONG, Attempts, events, shown, spawn_all
from pydantic import BaseModel, Field, Json, SecretStr, computed_field

from anabranch import Client, JobError


@pytest.mark.parametrize("wait", ["wait_all", "wait_any"])
async def test_a_deployment_may_add_a_wait_for_children_before_another(attempts, client, wait):
    async def handle(job):
        added = [await getattr(job, wait)(["new"])] if job.attempt > 1 else []
        return [*added, await getattr(job, wait)(await spawn_all(job, "ab"))]

    await client.stream("new").producer().complete("new")
    job = await attempts.parent()
    assert await attempts.next(handle) == "waits"
    a, b = await attempts.children()
    key = f"{wait[5:]}:job:{a.id}%2Fevents..job:{b.id}%2Fevents*2#1"
    assert [each.key for each in (await job.info()).waits] == [key]
    await attempts.echo(a, b)
    expected = [["new"], ["a", "b"]] if wait == "wait_all" else [[0, "new"], [0, "a"]]
    assert await attempts.last(handle) == expected


async def test_output_that_a_replay_writes_in_another_order_shows_once(attempts):
    async def handle(job):
        second_may_start, first_may_end = asyncio.Event(), asyncio.Event()

        async def work(name):
            (second_may_start if name == "a" else first_may_end).set()
            await first_may_end.wait()

        async def branch(name):
            if name == "b":
                await second_may_start.wait()
            await job.output.append(f"start {name}")
            await job.step(name, work, name)
            await job.output.append(f"done {name}")
            second_may_start.set()

        await asyncio.gather(branch("a"), branch("b"))
        await job.wait_signal("go")
        await job.output.append("done a")

    job = await attempts.parent()
    assert await attempts.next(handle) == "waits"
    await job.signal("go")
    await attempts.next(handle)
    assert await shown(job) == ["start a", "start b", "done b", "done a", "done a"]


async def test_a_run_does_not_mute_what_it_has_itself_written_before(attempts):
    async def handle(job):
        for _ in range(2):
            await job.output.append("again")
            await job.wait_signal("go")

    job = await attempts.parent()
    for _ in range(2):
        await job.signal("go")
    assert (await attempts.next(handle), await shown(job)) == (None, ["again"] * 2)


@pytest.mark.parametrize("is_wrapped", [False, True])
async def test_a_job_that_died_of_a_time_out_waits_afresh_when_it_is_retried(attempts, is_wrapped):
    async def handle(job):
        try:
            return await job.wait_signal("ok", timeout=0 if job.id == job.origin else LONG)
        except TimeoutError as error:
            if is_wrapped:
                raise JobError("nobody approved", permanent=True) from error
            raise

    job = await attempts.parent()
    assert (await attempts.last(handle)).startswith("dead:")
    await job.retry()
    await job.signal("ok", 1)
    assert await attempts.next(handle) == 1


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda job: job.step("a\nb", int), "step cannot hold the control character '\\n'"),
        (lambda job: job.step("", int), "step cannot be empty"),
        (lambda job: job.step(7, int), "step is a string"),
        (lambda job: job.spawn("children", 1, name="a\nb"), "control character"),
        (lambda job: job.wait_signal("a\nb"), "signal cannot hold the control character"),
    ],
    ids=["step", "empty", "number", "spawn", "signal"],
)
async def test_a_name_that_cannot_be_a_key_is_a_permanent_error(attempts, call, cause):
    await attempts.parent()
    ending = await attempts.next(call)
    assert (ending[:5], cause in ending) == ("dead:", True), ending


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda job: job.wait_all([job.id]), "looks like a job's id"),
        (lambda job: job.wait_any([asyncio.Future()]), "await each spawn first"),
        (lambda job: job.spawn(object(), 1), "spawn takes the name of a queue"),
        (lambda job: job.spawn("children", 1, link="a"), "unknown option 'link'"),
        (lambda job: job.spawn("children", 1, group=7), "group is a string, and not 7"),
        (lambda job: job.spawn("children", 1, priority="1"), "priority is a whole number"),
        (lambda job: job.spawn("children", 1, max_attempts=-1), "max_attempts cannot be -1"),
        (lambda job: job.spawn("children", 1, delay="5s"), "a number of seconds, and not '5s'"),
        (lambda job: job.sleep(timedelta(days=1)), "a number of seconds, and not datetime"),
    ],
    ids=["id", "unawaited", "queue", "link", "group", "priority", "attempts", "delay", "sleep"],
)
async def test_a_wrong_argument_is_refused_by_name(attempts, call, cause):
    async def handle(job):
        await call(job)

    await attempts.parent()
    assert cause in await attempts.next(handle)


async def test_a_signal_may_be_awaited_for_an_infinite_time(attempts):
    job = await attempts.parent()
    await job.signal("ok", 1)
    assert await attempts.next(lambda job: job.wait_signal("ok", float("inf"))) == 1


async def time_out_charge(attempts, job):
    """The step's time is up as soon as it has started, in the first attempt."""

    async def charge():
        await attempts.call("charge")
        if job.attempt == 1:
            limit.reschedule(0)
            await asyncio.Future()
        return "charged"

    async with asyncio.timeout(None) as limit:
        return await job.step("charge", charge)


@pytest.mark.parametrize("goes_on_to", ["step", "wait"])
async def test_a_step_that_was_timed_out_stays_so_once_the_handler_goes_on(attempts, goes_on_to):
    async def handle(job):
        waiting = asyncio.create_task(job.wait_signal("go"))
        try:
            return await time_out_charge(attempts, job)
        except TimeoutError as error:
            await job.output.enqueue("children", "apology")
            if goes_on_to == "step":
                await job.step("fallback", attempts.crash_on, job, 1)
            await waiting
            return str(error)

    job = await attempts.parent()
    assert await attempts.next(handle) == ("crashed" if goes_on_to == "step" else "waits")
    await job.signal("go")
    assert await attempts.next(handle) == "step:charge#1 was cancelled in an earlier run"
    assert (attempts.ran, len(await attempts.children())) == (["charge"], 1)


@pytest.mark.parametrize("cleans_up", [False, True])
@pytest.mark.parametrize("is_nested", [False, True])
async def test_a_step_whose_time_out_ends_the_attempt_runs_again(attempts, cleans_up, is_nested):
    async def handle(job):
        try:
            if is_nested:
                return await job.step("outer", time_out_charge, attempts, job)
            return await time_out_charge(attempts, job)
        finally:
            if cleans_up:
                await job.step("clean", int)

    await attempts.parent()
    assert (await attempts.next(handle)).startswith("retry: TimeoutError")
    assert await attempts.next(handle) == "charged"


async def test_the_step_that_lost_a_race_loses_it_again(attempts):
    async def slow():
        await attempts.call("slow")
        await asyncio.Future()

    async def handle(job):
        racers = job.step("slow", slow), job.step("quick", attempts.call, "quick")
        tasks = map(asyncio.create_task, racers)
        (winner,), (loser,) = await asyncio.wait([*tasks], return_when=asyncio.FIRST_COMPLETED)
        loser.cancel()
        await job.step("next", attempts.crash_on, job, 1)
        return [winner.result(), loser.cancelled()]

    job = await attempts.parent()
    assert await attempts.next(handle) == "crashed"
    assert "caught" in await events(job)
    assert (await attempts.next(handle), attempts.ran) == (["quick", True], ["slow", "quick"])


@pytest.mark.parametrize("crashes", [0, 1])
async def test_a_step_that_a_task_group_cancelled_runs_again_with_the_one_that_failed(
    attempts, crashes
):
    async def beside(job):
        return await (asyncio.Future() if job.attempt == 1 else attempts.call("beside"))

    async def handle(job):
        work = attempts.fail if job.attempt == 1 else attempts.call
        try:
            async with asyncio.TaskGroup() as group:
                calls = job.step("beside", beside, job), job.step("flaky", work, "flaky")
                tasks = [*map(group.create_task, calls)]
        finally:
            await job.step("clean", attempts.crash_on, job, crashes)
        return [task.result() for task in tasks]

    await attempts.parent()
    for ending in [*["crashed"] * crashes, "retry: flaky broke", ["beside", "flaky"]]:
        assert await attempts.next(handle) == ending


async def test_a_time_out_of_asyncio_around_a_wait_fires_and_is_not_sat_out_again(attempts):
    async def expire(job, limit):
        while not job._journal.has_had_timers:
            await job.handle.info()
        limit.reschedule(0)

    async def handle(job):
        with suppress(TimeoutError):
            async with asyncio.timeout(LONG) as limit:
                if job.attempt == 1:
                    tasks.append(asyncio.create_task(expire(job, limit)))
                return await job.wait_signal("go")
        return ["late", await job.wait_signal("go")]

    job, tasks = await attempts.parent(), []
    assert await attempts.next(handle) == "waits"
    assert [wait.key for wait in (await job.info()).waits] == ["signal:go#2"]
    for number in (1, 2):
        await job.signal("go", number)
    assert await attempts.next(handle) == ["late", 1]


async def test_a_branch_that_pauses_beside_a_wait_goes_on(attempts):
    async def ask(job):
        await asyncio.sleep(0.2)
        await job.step("ask", job.handle.signal, "answer", "yes")

    async def handle(job):
        return await asyncio.gather(ask(job), job.wait_signal("answer"))

    await attempts.parent()
    assert await attempts.next(handle) == [None, "yes"]


@pytest.mark.parametrize("run", [asyncio.run, uvloop.run], ids=["asyncio", "uvloop"])
def test_every_pause_of_a_branch_that_gets_on_keeps_the_worker(server, request, run):
    async def ask(job):
        # A job with nothing but waits is suspended well within one such pause.
        await asyncio.sleep(0.2)
        await asyncio.sleep(0.3)
        for _ in range(2):
            await job.step("poll", int)
            await asyncio.sleep(0.3)
        await job.step("ask", job.handle.signal, "answer", "yes")

    async def handle(job):
        return await asyncio.gather(ask(job), job.wait_signal("answer"))

    async def with_a_cancelled_timer(job):
        async with asyncio.timeout(LONG):
            await job.step("first", int)
        await job.wait_signal("never")

    async def attempt_both():
        async with Client(server.url, namespace=request.node.name) as client:
            attempts, endings = Attempts(client), []
            for handler in (handle, with_a_cancelled_timer):
                await attempts.parent()
                endings.append(await attempts.next(handler))
            return endings

    assert run(attempt_both()) == [[None, "yes"], "waits"]


async def test_a_timer_from_a_step_does_not_keep_the_worker(attempts):
    timers = []

    async def connect():
        timers.append(asyncio.get_running_loop().call_later(LONG, int))

    async def handle(job):
        await job.step("connect", connect)
        await job.wait_signal("go")

    await attempts.parent()
    assert await attempts.next(handle) == "waits"
    timers[0].cancel()


async def test_a_loop_that_polls_beside_a_wait_goes_on_and_is_warned_of(
    attempts, monkeypatch, caplog
):
    monkeypatch.setattr("anabranch.jobs.durable.run._TIMER_CHECKS_BEFORE_WARNING", 3)

    async def ask_when_warned(job):
        while "keeps its worker while it waits" not in caplog.text:  # noqa: ASYNC110
            await asyncio.sleep(0.01)
        await job.step("ask", job.handle.signal, "answer", "yes")

    async def handle(job):
        return await asyncio.gather(ask_when_warned(job), job.wait_signal("answer"))

    await attempts.parent()
    assert await attempts.next(handle) == [None, "yes"]


class Aliased(BaseModel):
    both: int = Field(0, alias="Both")
    written: int = Field(0, serialization_alias="Written")
    read: int = Field(0, validation_alias="Read")


class Computed(BaseModel, extra="forbid"):
    side: int
    raw: Json[list[int]]

    @computed_field
    def area(self) -> int:
        return self.side**2


class Login(BaseModel):
    key: SecretStr


class Hidden(BaseModel):
    cost: int | None = Field(None, exclude=True)


class Larger(Hidden):
    more: int


def returning(result, annotation):
    async def work():
        return result

    work.__annotations__["return"] = annotation
    return work


@pytest.mark.parametrize(
    ("result", "annotation", "expected"),
    [
        ([Aliased(Both=1, written=2, Read=3)], list[Aliased], None),
        (Computed(side=2, raw="[1]"), Computed, None),
        ({"Both": 1}, Aliased, Aliased(Both=1)),
        ({1: (date(2030, 1, 1),)}, dict[str, Any], {"1": ["2030-01-01"]}),
        ("**********", str, None),
    ],
    ids=["aliases", "computed", "made by the annotation", "any", "asterisks"],
)
async def test_a_model_comes_back_as_it_was(attempts, result, annotation, expected):
    results = []

    async def handle(job):
        results.append(await job.step("make", returning(result, annotation)))
        await attempts.crash_on(job, 1)

    await attempts.parent()
    assert [await attempts.next(handle) for _ in range(2)] == ["crashed", None]
    assert results == [expected or result] * 2


@pytest.mark.parametrize(
    ("result", "annotation", "field"),
    [
        (Login(key="hunter"), Login, "result.key is a secret"),
        ({"users": [Login(key="hunter")]}, None, "result['users'][0].key is a secret"),
        ([Hidden(cost=5)], list[Hidden], "result[0].cost would not come back"),
        (Larger(more=1), Hidden, "result.more would not come back"),
    ],
    ids=["secret", "secret with no annotation", "excluded", "subclass"],
)
async def test_a_field_that_json_would_lose_is_refused_by_name(attempts, result, annotation, field):
    await attempts.parent()
    ending = await attempts.next(lambda job: job.step("make", returning(result, annotation)))
    assert (ending[:5], field in ending, "hunter" in ending) == ("dead:", True, False), ending
