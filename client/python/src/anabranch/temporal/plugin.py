"""What a Temporal worker needs in order to write to streams."""

from collections.abc import Awaitable, Callable
from dataclasses import replace

import temporalio.client
from temporalio.plugin import SimplePlugin
from temporalio.worker import (
    ActivityInboundInterceptor,
    Interceptor,
    Worker,
    WorkerConfig,
    WorkflowInterceptorClassInput,
    WorkflowRunner,
)
from temporalio.worker.workflow_sandbox import SandboxedWorkflowRunner

from ..blocking import unwrap
from ..client import Client
from .activities import ActivityInterceptor
from .workflows import HAS_PLUGIN, WorkflowInterceptor
from .writes import QUEUE_SUFFIX, Writer


class AnabranchPlugin(SimplePlugin):
    """Give it to a `Worker`, or to the Temporal client that workers use, in `plugins`."""

    def __init__(self, client: Client) -> None:
        self._client: Client = unwrap(client)
        super().__init__("anabranch", interceptors=[_ForWorkflows()], workflow_runner=_pass_through)

    def configure_worker(self, config: WorkerConfig) -> WorkerConfig:
        config = super().configure_worker(config)
        interceptor = _ForActivities(self._client, config["client"])
        config["interceptors"] = [*config.get("interceptors", ()), interceptor]
        return config

    async def run_worker(self, worker: Worker, next: Callable[[Worker], Awaitable[None]]) -> None:
        """Beside a worker that has workflows, another does their writes."""
        has_workflows = worker.config(active_config=True).get("workflows")
        if not has_workflows or worker.task_queue.endswith(QUEUE_SUFFIX):
            return await next(worker)
        queue = worker.task_queue + QUEUE_SUFFIX
        async with Worker(worker.client, task_queue=queue, activities=[Writer(self._client).write]):
            return await next(worker)


class _ForActivities(Interceptor):
    def __init__(self, client: Client, temporal: temporalio.client.Client) -> None:
        self._client, self._temporal = client, temporal

    def intercept_activity(self, next: ActivityInboundInterceptor) -> ActivityInboundInterceptor:
        return ActivityInterceptor(next, self._client, self._temporal)


class _ForWorkflows(Interceptor):
    def workflow_interceptor_class(
        self, input: WorkflowInterceptorClassInput
    ) -> type[WorkflowInterceptor]:
        input.unsafe_extern_functions[HAS_PLUGIN] = lambda: None
        return WorkflowInterceptor


def _pass_through(runner: WorkflowRunner | None) -> WorkflowRunner:
    """The sandbox would otherwise import the whole SDK again for each run of a workflow."""
    runner = runner or SandboxedWorkflowRunner()
    if not isinstance(runner, SandboxedWorkflowRunner):
        return runner
    return replace(runner, restrictions=runner.restrictions.with_passthrough_modules("anabranch"))
