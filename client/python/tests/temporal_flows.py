"""The workflows of test_temporal.py. Temporal's sandbox imports this file again for each run."""

import asyncio
from contextlib import suppress
from datetime import timedelta

from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ApplicationError, ChildWorkflowError

from anabranch import JobSpec
from anabranch.temporal import WorkflowStream

SOON = RetryPolicy(initial_interval=timedelta(milliseconds=1))


def do(activity, *arguments, execute=workflow.execute_activity, **options):
    options = {"start_to_close_timeout": timedelta(minutes=1), "retry_policy": SOON} | options
    return execute(activity, args=arguments, **options)


@workflow.defn
class Calls:
    """Calls one activity, as often as it is told, and always under the same id."""

    @workflow.run
    async def run(self, activity: str, times: int, is_local: bool):
        async with WorkflowStream():
            for number in range(times):
                if is_local:
                    # A longer pause than this is a timer, after which the activity has a new id.
                    threshold = {"local_retry_threshold": timedelta(microseconds=1)}
                    await do(activity, number, execute=workflow.execute_local_activity, **threshold)
                else:
                    await do(activity, number, activity_id="draft")


@workflow.defn
class Local:
    @workflow.run
    async def run(self):
        await do("draft", 0, execute=workflow.execute_local_activity)


@workflow.defn
class Appends:
    @workflow.run
    async def run(self, word: str):
        async with WorkflowStream() as stream:
            await asyncio.gather(*(stream.append(f"{word} {number}") for number in range(3)))
            abandoned = asyncio.create_task(stream.append("abandoned"))
            await asyncio.sleep(0)
            abandoned.cancel()
            ack = await stream.append(b"\xff", JobSpec("mail", word))
            await stream.complete({"word": word})
            return ack.jobs


@workflow.defn
class Laps:
    """Continues as new twice. The first two attempts of its second run fail."""

    @workflow.run
    async def run(self, lap: int):
        attempt = workflow.info().attempt
        async with WorkflowStream() as stream:
            if (lap, attempt) != (2, 2):
                await stream.append(f"lap {lap}, attempt {attempt}")
                await do("say", f"activity {lap}, attempt {attempt}")
            if lap == 2 and attempt < 3:
                raise ApplicationError("tripped")
            if lap < 3:
                workflow.continue_as_new(lap + 1)


@workflow.defn
class Straggles:
    """Its first attempt fails, and leaves an activity running."""

    @workflow.run
    async def run(self):
        async with WorkflowStream():
            if workflow.info().attempt == 1:
                do("straggle", execute=workflow.start_activity)
                await do("await_straggler")
                raise ApplicationError("tripped")
            await do("outrun")


@workflow.defn
class Ends:
    @workflow.run
    async def run(self, how: str):
        async with WorkflowStream() as stream:
            await stream.append(workflow.info().attempt)
            if how in ("cancel", "outlive"):
                await workflow.wait_condition(lambda: hasattr(self, "is_told"))
                return await stream.append("told")
            raise ApplicationError("broke", type=how, non_retryable=how == "final")

    @workflow.signal
    def go_on(self):
        self.is_told = True


@workflow.defn
class Unaware:
    @workflow.run
    async def run(self, how: str):
        await do("say", how)
        if how == "hang":
            await asyncio.Future()
        if how == "fail":
            raise ApplicationError("broke")


@workflow.defn
class Parent:
    @workflow.run
    async def run(self):
        async with WorkflowStream() as stream:
            for how in ("succeed", "fail"):
                child = await self._start(Unaware.run, how)
                await stream.link(how, child)
                await stream.join(how)
                with suppress(ChildWorkflowError):
                    await child
                await stream.append(f"after {how}")
            await stream.link("hang", await self._start(Unaware.run, "hang"))
            abandon = workflow.ParentClosePolicy.ABANDON
            child = await self._start(Ends.run, "outlive", parent_close_policy=abandon)
            await stream.link("outlive", child)
            return child.id

    def _start(self, run, how, **options):
        id = f"{workflow.info().workflow_id}/child"
        return workflow.start_child_workflow(run, how, id=id + how[0], **options)
