"""Has the SDK's own runner run an agent, and every agent within that one, on a job's steps."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, Unpack

from agents import (
    Agent,
    InputGuardrailTripwireTriggered,
    MaxTurnsExceeded,
    ModelBehaviorError,
    ModelRefusalError,
    MultiProvider,
    OutputGuardrailTripwireTriggered,
    RunConfig,
    RunResult,
    RunResultStreaming,
    RunState,
    ToolInputGuardrailTripwireTriggered,
    ToolOutputGuardrailTripwireTriggered,
    TResponseInputItem,
)
from agents.run import AgentRunner, get_default_agent_runner, set_default_agent_runner
from agents.run_config import RunOptions

from ..errors import InvalidError
from ..jobs.error import permanent
from ..jobs.job import Job
from . import models
from .copies import Copies, is_copy
from .runs import Run, Tree, current_run, running, tool_call_id, unsupported
from .session_steps import StepSession

Input = str | list[TResponseInputItem] | RunState[Any]

_VERDICTS = (
    InputGuardrailTripwireTriggered,
    OutputGuardrailTripwireTriggered,
    ToolInputGuardrailTripwireTriggered,
    ToolOutputGuardrailTripwireTriggered,
    MaxTurnsExceeded,
    ModelBehaviorError,
    ModelRefusalError,
)
"""The runner's judgements of results that are stored, which every retry would repeat."""


async def run(
    job: Job,
    agent: Agent[Any],
    input: Input,
    *,
    stream: bool = True,
    **options: Unpack[RunOptions[Any]],
) -> RunResult | RunResultStreaming:
    """As `Runner.run`, with each model call, tool call and use of the session as a step of `job`.

    Tokens, tool calls and handoffs go to the job's output. An agent that is run within this one,
    as a tool is, writes to a linked child. Turn `stream` off for a model that cannot stream.
    """
    if not isinstance(job, Job) or job._must_block():
        raise permanent(InvalidError("an agent is run with the `Job` of an async handler"))
    if not isinstance(runner := get_default_agent_runner(), _NestingRunner):
        set_default_agent_runner(runner := _NestingRunner(runner))
    if unknown := options.keys() - RunOptions.__annotations__.keys():
        raise permanent(TypeError(f"`Runner.run` has no option {min(unknown)!r}"))
    tree = Tree(job, stream, MultiProvider())
    try:
        result = await runner.run_to_end(Run(tree, agent.name), agent, input, dict(options))
    except Exception as error:
        # The SDK may have wrapped a fault in an error of its own, or swallowed it.
        if tree.fault and tree.fault is not error:
            raise tree.fault from None
        if isinstance(error, _VERDICTS) and not job._journal.calls_that_raised(error):
            permanent(error)
        raise
    finally:
        await tree.provider.aclose()
    if tree.fault:
        raise tree.fault
    return result


class _NestingRunner(AgentRunner):
    """`Agent.as_tool` calls `Runner` by itself, so only the SDK's default runner can see that run.

    Outside a durable run, this one leaves everything to the runner whose place it took.
    """

    def __init__(self, runner: AgentRunner) -> None:
        self._runner = runner

    async def run(self, starting_agent: Agent[Any], input: Input, **options: Any) -> Any:
        if (child := _begin_child(starting_agent)) is None:
            return await self._runner.run(starting_agent, input, **options)
        with child.tree.stopping_at_faults():
            result = await self.run_to_end(child, starting_agent, input, options)
        # After an error the stream is left open, for the job's retry to supersede its last step.
        child.output.close()
        return result

    def run_streamed(
        self, starting_agent: Agent[Any], input: Input, **options: Any
    ) -> RunResultStreaming:
        if (child := _begin_child(starting_agent)) is None:
            return self._runner.run_streamed(starting_agent, input, **options)

        def close(loop: asyncio.Task[Any]) -> None:
            if not loop.cancelled() and loop.exception() is None:
                child.output.close()

        with (
            child.tree.stopping_at_faults(),
            _within(child, starting_agent, input, options) as agent,
        ):
            result = self._runner.run_streamed(agent, input, **options)
        assert result.run_loop_task
        result.run_loop_task.add_done_callback(close)
        return result

    def run_sync(self, starting_agent: Agent[Any], input: Input, **options: Any) -> RunResult:
        return self._runner.run_sync(starting_agent, input, **options)

    async def run_to_end(
        self, run: Run, original: Agent[Any], input: Input, options: dict[str, Any]
    ) -> RunResult | RunResultStreaming:
        with _within(run, original, input, options) as agent:
            if not run.tree.stream:
                return await self._runner.run(agent, input, **options)
            result = self._runner.run_streamed(agent, input, **options)
        async for _ in result.stream_events():
            pass
        return result


def _begin_child(agent: Agent[Any]) -> Run | None:
    if (parent := current_run()) is None:
        return None
    call_id = tool_call_id.get()
    return Run(parent.tree, f"{agent.name} ({call_id})" if call_id else agent.name, parent)


@contextmanager
def _within(
    run: Run, agent: Agent[Any], input: Input, options: dict[str, Any]
) -> Iterator[Agent[Any]]:
    """Gives the agent's copy, and puts in `options` a configuration and a session with steps."""
    if isinstance(input, RunState) and not is_copy(input._current_agent):
        why = "take it from the result of an earlier `run` in the same handler"
        raise unsupported("a RunState that was made elsewhere", why)
    options["run_config"] = _with_steps(options.get("run_config") or {}, run.tree)
    if (session := options.get("session")) is not None:
        options["session"] = StepSession(run, session)
    copy = Copies().of(agent)
    outer_run, outer_call = running.set(run), tool_call_id.set("")
    try:
        yield copy
    finally:
        running.reset(outer_run)
        tool_call_id.reset(outer_call)


def _with_steps(config: RunConfig | dict[str, Any], tree: Tree) -> RunConfig:
    if isinstance(config, dict):
        config = RunConfig(**{"model_provider": tree.provider, **config})
    if config.input_queue is not None:
        raise unsupported("an input_queue", "a replay cannot tell when its messages came")
    provider = models.StepProvider(config.model_provider)
    return replace(config, model=models.with_steps(config.model), model_provider=provider)
