"""Copies of tools whose calls are steps."""

import copy
import inspect
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from types import SimpleNamespace
from typing import Any

from agents import (
    ApplyPatchResult,
    ApplyPatchTool,
    ComputerTool,
    CustomTool,
    FunctionTool,
    ItemHelpers,
    LocalShellTool,
    ShellResult,
    ShellTool,
    Tool,
)
from agents.tool import (
    _DEFAULT_FAILURE_HANDLED_ATTR,
    _FailureHandlingFunctionToolInvoker,
    _invoke_function_tool_with_metadata,
    invoke_function_tool,
)
from agents.tool_context import ToolContext

from ..jobs.durable.results import result_type
from ..values import Data, to_json, validate
from .context import apply, changes_since, snapshot
from .runs import Run, current_run, tool_call_id, unsupported

_HAS_STEPS = "_anabranch_has_steps"
"""An attribute of a copy. It survives the further copies that the SDK makes."""


def with_steps(original: Tool) -> Tool:
    """A tool that the model's provider runs is part of the model's step, and is left as it is."""
    if hasattr(original, _HAS_STEPS):
        return original
    if isinstance(original, ComputerTool):
        raise unsupported("a ComputerTool", "a replay cannot bring back its screen")
    tool: Any = copy.copy(original)
    match original:
        case FunctionTool():
            tool.on_invoke_tool = _Invoker(original)
            if not original._is_agent_tool:
                # The time-out is kept within the step, so that a replay gets the same message.
                tool.timeout_seconds = None
        case CustomTool(on_invoke_tool=invoke):
            tool.on_invoke_tool = partial(_call_custom, original.name, invoke)
        case ShellTool(executor=execute) | LocalShellTool(executor=execute) if execute:
            tool.executor = partial(_call_shell, original.name, execute)
        case ApplyPatchTool(editor=editor):
            methods = ("create_file", "update_file", "delete_file")
            tool.editor = SimpleNamespace(
                **{name: partial(_call_editor, name, getattr(editor, name)) for name in methods}
            )
        case _:
            return original
    setattr(tool, _HAS_STEPS, True)
    return tool  # type: ignore[no-any-return]


class _Invoker(_FailureHandlingFunctionToolInvoker):
    """Only for this class does the SDK check that `needs_approval` saw the real arguments."""

    def __init__(self, tool: FunctionTool) -> None:
        self._tool = tool

    def __agents_bind_function_tool__(self, function_tool: FunctionTool) -> "_Invoker":
        return self

    def _get_wrapped_callable(self) -> object:
        return self._tool.__wrapped__

    def prepare_arguments(self, input: str, tool_name: str) -> Any:
        prepare = getattr(self._tool.on_invoke_tool, "prepare_arguments", None)
        return prepare(input, tool_name) if prepare else None

    async def __call__(self, ctx: ToolContext[Any], input: str) -> Any:
        if (run := current_run()) is None:
            return await invoke_function_tool(
                function_tool=self._tool, context=ctx, arguments=input
            )
        entered = tool_call_id.set(ctx.tool_call_id)
        try:
            if self._tool._is_agent_tool:
                return await self._call_agent(ctx, input)
            return await self._call_function(run, ctx, input)
        finally:
            tool_call_id.reset(entered)

    async def _call_agent(self, context: ToolContext[Any], input: str) -> Any:
        """The sub-agent's calls are steps, and the whole is not, since it may stop for approval."""
        output = await self._tool.on_invoke_tool(context, input)
        if output is not None:
            shown = _shown(self._tool, _store(self._tool, context, output))
            await _call(self._tool.name, context.tool_call_id, lambda: shown)
        return output

    async def _call_function(self, run: Run, context: ToolContext[Any], input: str) -> Any:
        tool, is_replayed = self._tool, True

        async def work() -> Any:
            nonlocal is_replayed
            is_replayed, before = False, snapshot(context.context)
            result = await _invoke_function_tool_with_metadata(
                function_tool=tool, context=context, arguments=input
            )
            stored = _store(tool, context, result.output)
            stored["is_error"] = result.is_sdk_generated_error
            stored["context"] = changes_since(before, context.context)
            await run.write(
                "tool_result", call_id=context.tool_call_id, output=_shown(tool, stored)
            )
            return stored

        stored = await run.step(f"{tool.name} {context.tool_call_id}", work)
        if is_replayed:
            apply(stored["context"], context.context)
        # This tells the runner not to hold an error's message to the tool's output schema.
        setattr(context, _DEFAULT_FAILURE_HANDLED_ATTR, stored["is_error"])
        return _restore(tool, stored)


def _store(tool: FunctionTool, context: ToolContext[Any], output: object) -> dict[str, Any]:
    """Keeps the value if JSON gives it back, and otherwise what the model would be told of it."""
    for is_typed in (False, True):
        with suppress(ValueError):
            stored = {"value": Data.of([output]).value[0], "is_typed": is_typed}
            restored = _restore(tool, stored)
            if restored == output and str(restored) == str(output):
                return stored
    assert context.tool_call
    told = ItemHelpers.tool_call_output_item(
        context.tool_call, output, output_json_schema=tool.output_json_schema
    )["output"]
    if isinstance(told, str):
        return {"value": told, "is_typed": False}
    # A tool's `image` is a model's `input_image`, and so on.
    parts = [{**part, "type": part["type"].removeprefix("input_")} for part in told]
    return {"value": parts, "is_typed": False}


def _shown(tool: FunctionTool, stored: dict[str, Any]) -> object:
    """A tool's output guardrails have yet to see its output, and may refuse it."""
    return None if tool.tool_output_guardrails else stored["value"]


def _restore(tool: FunctionTool, stored: dict[str, Any]) -> object:
    as_type = result_type(getattr(tool, "__wrapped__", None)) if stored["is_typed"] else None
    return stored["value"] if as_type is None else validate(to_json(stored["value"]), as_type, True)


async def _call_custom(
    name: str, invoke: Callable[..., Any], context: ToolContext[Any], input: str
) -> Any:
    async def text() -> str:
        return str(await _awaited(invoke(context, input)))

    return await _call(name, context.tool_call_id, text)


async def _call_shell(name: str, execute: Callable[..., Any], request: Any) -> Any:
    return await _call(name, request.data.call_id, partial(execute, request), str | ShellResult)


async def _call_editor(name: str, edit: Callable[..., Any], operation: Any) -> Any:
    returns = ApplyPatchResult | str | None
    return await _call(name, operation.call_id, partial(edit, operation), returns)


async def _call(name: str, call_id: str, call: Callable[[], Any], returns: object = Any) -> Any:
    if (run := current_run()) is None:
        return await _awaited(call())

    async def work() -> Any:
        output = await _awaited(call())
        await run.write("tool_result", call_id=call_id, output=output)
        return output

    work.__annotations__["return"] = returns
    return await run.step(f"{name} {call_id}", work)


async def _awaited(result: Any) -> Any:
    return await result if inspect.isawaitable(result) else result
