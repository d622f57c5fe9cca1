"""Temporal's own worker, on its development server."""

import asyncio
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
import temporal_flows as flows
import temporalio.client
from examples import Example, Reader
from harness import ROOT, environment
from temporalio import activity
from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.workflowservice.v1 import ResetWorkflowExecutionRequest
from temporalio.client import WorkflowFailureError
from temporalio.common import RetryPolicy
from temporalio.worker import Replayer, Worker

from anabranch import Cancelled, Client, Completed, Failed, InvalidError
from anabranch.temporal import (
    AnabranchPlugin,
    activity_producer,
    stream_of,
    sync_activity_producer,
)

REPORT = "temporal/report.py"
THRICE = RetryPolicy(
    timedelta(milliseconds=1), maximum_attempts=3, non_retryable_error_types=["no"]
)


@pytest.fixture(scope="module")
def address():
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [ROOT / "scripts/brokers", "run", "temporal", "server", "start-dev", "--headless"]
    command += ["--ip", "127.0.0.1", "--port", str(port), "--log-level", "never"]
    command += ["--disable-config-file", "--disable-config-env"]
    for setting in (
        "frontend.enableServerVersionCheck=false",
        'history.timerProcessorMaxTimeShift="5ms"',
    ):
        command += ["--dynamic-config-value", setting]
    with subprocess.Popen(
        command,
        env=environment(TEMPORAL_VERSION_CHECK_DISABLED="1"),
        stdin=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as server:
        assert any(line.startswith("Temporal Server:") for line in server.stderr)
        yield f"127.0.0.1:{port}"


@activity.defn
async def say(words: str):
    await (await activity_producer()).send(words)


class Flows:
    """One test's task queue. Its workflows all have the same id."""

    def __init__(self, client, temporal, name):
        self.client, self.temporal, self.id = client, temporal, name

    def worker(self, workflows, *activities, **options):
        return Worker(
            self.temporal,
            task_queue=self.id,
            workflows=workflows,
            activities=[say, *activities],
            plugins=[AnabranchPlugin(self.client)],
            **options,
        )

    async def start(self, workflow, *arguments, **options):
        """Gives the workflow's handle and its stream."""
        handle = await self.temporal.start_workflow(
            workflow.run, args=arguments, id=self.id, task_queue=self.id, **options
        )
        return handle, await self.stream()

    def stream(self, **options):
        return stream_of(self.client, self.temporal, self.id, **options)


@pytest.fixture
async def temporal(address, client, request):
    return Flows(client, await temporalio.client.Client.connect(address), request.node.name)


async def test_killing_the_worker_and_the_server_repeats_no_finished_call(own_server, address):
    settings = {"ANABRANCH_URL": own_server.url, "TEMPORAL_ADDRESS": address}
    temporal = await temporalio.client.Client.connect(address)
    async with Client(own_server.url) as client:
        async with Example(REPORT, "Why?", **settings) as undisturbed:
            printed = await undisturbed.printed()
        assert printed[-1] == "In short: history says so and science says so"
        expected = await Reader(await stream_of(client, temporal, "report")).end()
        assert expected["science"] == ["science", "says", "so"]
        assert len(printed) == 1 + sum(map(len, expected.values()))

        report = await temporal.start_workflow("Report", "Why?", id="report", task_queue="reports")
        reader = Reader(await stream_of(client, temporal, "report"))
        async with Example(REPORT, stall_at="and", **settings) as first:
            await first.stalled()
            await reader.sees("short:")
        await own_server.restart()
        async with Example(REPORT, **settings) as second:
            assert await reader.end() == expected
            assert await report.result() == printed[-1]
    assert reader.dropped >= 2
    assert (sorted(first.calls), second.calls) == (sorted(undisturbed.calls), [printed[-1]])


@pytest.mark.parametrize("kind", ["async", "sync", "local", "own"])
async def test_an_activitys_retry_supersedes_its_own_output_and_no_other(temporal, kind):
    def fail_twice(output):
        assert output.attempt == activity.info().attempt
        if output.attempt < 3:
            raise ConnectionError

    @activity.defn(name="draft")
    async def draft(number: int):
        async with await activity_producer(own=kind == "own") as output:
            await output.send([number, output.attempt])
            fail_twice(output)

    @activity.defn(name="draft")
    def plain_draft(number: int):
        with sync_activity_producer() as output:
            output.send([number, output.attempt])
            fail_twice(output)

    with ThreadPoolExecutor() as threads:
        options = {"activity_executor": threads, "max_concurrent_activities": 2}
        async with temporal.worker(
            [flows.Calls], plain_draft if kind == "sync" else draft, **options
        ):
            handle, _ = await temporal.start(flows.Calls, "draft", 2, kind == "local")
            reader = Reader(await temporal.stream(activity_id="draft" if kind == "own" else None))
            await handle.result()
    assert (await reader.end(), reader.dropped) == ({"": [[0, 3], [1, 3]]}, 4)


async def test_a_retry_that_writes_nothing_still_supersedes(temporal):
    @activity.defn
    async def draft(number: int):
        output = await activity_producer()
        if output.attempt == 1:
            await output.send("half")
            raise ConnectionError

    async with temporal.worker([flows.Calls], draft):
        _, stream = await temporal.start(flows.Calls, "draft", 1, False)
        reader = Reader(stream)
        assert (await reader.end(), reader.dropped) == ({}, 1)


async def test_a_local_activity_supersedes_even_if_temporal_counts_it_afresh(temporal):
    @activity.defn
    async def draft(number: int):
        attempts.append(activity.info().attempt)
        await (await activity_producer()).append(len(attempts))
        if len(attempts) == 1:
            # A signal that comes in the workflow's last task makes Temporal run that task again.
            await temporal.temporal.get_workflow_handle(temporal.id).signal("anything")

    attempts = []
    async with temporal.worker([flows.Local], draft):
        handle, stream = await temporal.start(flows.Local)
        await handle.result()
    await stream.cancel()
    assert (attempts, await Reader(stream).end()) == ([1, 1], {"": [2]})


async def test_replays_append_nothing_and_a_reused_id_has_a_stream_of_its_own(temporal):
    # With no cache, each of a workflow's tasks replays it from its start.
    async with temporal.worker([flows.Appends], max_cached_workflows=0):
        for word in ("first", "second"):
            handle, stream = await temporal.start(flows.Appends, word)
            (job,) = await handle.result()
            assert (await temporal.client.job(job).info()).queue == "mail"
    history = await handle.fetch_history()
    replayer = Replayer(workflows=[flows.Appends], plugins=[AnabranchPlugin(temporal.client)])
    await replayer.replay_workflow(history)
    written = ["second 0", "second 1", "second 2", "abandoned", b"\xff"]
    assert await Reader(stream).end() == {"": written}
    assert await stream.result() == {"word": "second"}
    assert await temporal.client.queue("mail").len() == 2


async def test_continue_as_new_goes_on_and_a_retry_supersedes_only_the_failed_runs(temporal):
    async with temporal.worker([flows.Laps]):
        handle, stream = await temporal.start(flows.Laps, 1, retry_policy=THRICE)
        reader = Reader(stream)
        await handle.result()
    kept = [(1, 1), (2, 3), (3, 1)]
    lines = [
        f"{who} {lap}, attempt {attempt}" for lap, attempt in kept for who in ("lap", "activity")
    ]
    assert (await reader.end(), reader.dropped) == ({"": lines}, 2)
    assert (await temporal.stream()).name == stream.name


async def test_what_a_failed_runs_activity_writes_late_is_superseded_too(temporal):
    is_running, is_outrun, has_written = asyncio.Event(), asyncio.Event(), asyncio.Event()

    @activity.defn
    async def straggle():
        output = await activity_producer()
        is_running.set()
        await is_outrun.wait()
        await output.append("late")
        has_written.set()

    @activity.defn
    async def await_straggler():
        await is_running.wait()

    @activity.defn
    async def outrun():
        await (await activity_producer()).append("retry")
        is_outrun.set()
        await has_written.wait()

    async with temporal.worker([flows.Straggles], straggle, await_straggler, outrun):
        _, stream = await temporal.start(flows.Straggles, retry_policy=THRICE)
        assert await Reader(stream).end() == {"": ["retry"]}


async def test_the_stream_closes_as_the_workflow_ends_and_no_sooner(temporal):
    async with temporal.worker([flows.Ends]):
        for how, last_attempt in [("again", 3), ("no", 1), ("final", 1)]:
            handle, stream = await temporal.start(flows.Ends, how, retry_policy=THRICE)
            with pytest.raises(WorkflowFailureError):
                await handle.result()
            assert await Reader(stream).end() == {"": [last_attempt]}
            assert "broke" in (await stream.outcome()).error.to_text()

        handle, stream = await temporal.start(flows.Ends, "cancel")
        await Reader(stream).sees(1)
        await handle.cancel()
        assert await stream.outcome() == Cancelled()


async def test_a_cancelled_stream_fails_the_next_write_without_retries(temporal):
    @activity.defn
    async def draft(number: int):
        output = await activity_producer()
        await output.append(1)
        await temporal.client.stream(output).cancel()
        await output.send(2)

    async with temporal.worker([flows.Calls, flows.Ends], draft):
        handle, _ = await temporal.start(flows.Calls, "draft", 1, False)
        with pytest.raises(WorkflowFailureError) as in_activity:
            await handle.result()

        handle, stream = await temporal.start(flows.Ends, "cancel")
        await Reader(stream).sees(1)
        await stream.cancel()
        await handle.signal("go_on")
        with pytest.raises(WorkflowFailureError) as in_workflow:
            await handle.result()
    assert in_activity.value.cause.cause.type == in_workflow.value.cause.cause.type == "ClosedError"


async def test_a_parent_closes_the_streams_of_children_that_cannot(temporal):
    async with temporal.worker([flows.Parent, flows.Unaware, flows.Ends]):
        handle, stream = await temporal.start(flows.Parent)
        abandoned = temporal.temporal.get_workflow_handle(await handle.result())
        await abandoned.signal("go_on")
        items = [item async for item in stream.follow()]
    values = [item.data.value for item in items if item.data]
    assert values[:4] == ["succeed", "after succeed", "fail", "after fail"]
    assert values[-1] == "told"
    endings = {item.path: type(item.record.body) for item in items if item.record}
    assert endings == {
        (): Completed,
        ("succeed",): Completed,
        ("fail",): Failed,
        ("hang",): Cancelled,
        ("outlive",): Completed,
    }


async def test_a_reset_of_a_finished_workflow_writes_to_a_new_stream(temporal):
    async with temporal.worker([flows.Laps]):
        handle, first = await temporal.start(flows.Laps, 3)
        await handle.result()
        request = ResetWorkflowExecutionRequest(
            namespace="default",
            workflow_execution=WorkflowExecution(workflow_id=temporal.id),
            workflow_task_finish_event_id=4,
            request_id="once",
        )
        await temporal.temporal.workflow_service.reset_workflow_execution(request)
        second = await temporal.stream()
        assert await Reader(second).end() == await Reader(first).end()
    assert first.name != second.name == (await temporal.stream()).name
    assert (await temporal.stream(run_id=handle.first_execution_run_id)).name == first.name


async def test_a_missing_plugin_is_named(temporal):
    with pytest.raises(InvalidError, match="AnabranchPlugin"):
        await activity_producer()
    options = {"task_queue": temporal.id, "workflow_failure_exception_types": [Exception]}
    async with Worker(temporal.temporal, workflows=[flows.Ends], **options):
        handle, _ = await temporal.start(flows.Ends, "cancel")
        with pytest.raises(WorkflowFailureError) as failure:
            await handle.result()
    assert "AnabranchPlugin" in failure.value.cause.message
