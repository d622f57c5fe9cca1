"""A model whose calls are steps, and whose tokens are their output."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from typing import Any

from agents import Handoff, Model, ModelBehaviorError, ModelProvider, ModelResponse, Usage
from agents.items import TResponseStreamEvent
from agents.models._response_terminal import (
    response_error_event_failure_error,
    response_terminal_failure_error,
)
from openai.types.responses import Response, ResponseCompletedEvent
from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from .runs import Run, current_run

_DELTAS = {
    "response.output_text.delta": "text",
    "response.refusal.delta": "refusal",
    "response.reasoning_summary_text.delta": "reasoning",
}
_ENDINGS = ("response.completed", "response.incomplete", "response.failed")
_ERRORS = ("error", "response.error")
_ARGUMENTS = ("arguments", "input", "action", "operation")
"""Where each kind of tool call has what the model asked for."""
_PASSED_ON = (
    "close",
    "get_default_model_settings",
    "get_retry_advice",
    "_cleanup_on_run_end",
    "_get_request_settings",
    "_supports_default_prompt_cache_key",
)
"""What else the SDK's runner asks of a model."""


class StepModel(Model):
    def __init__(self, model: Model) -> None:
        self._model = model
        for name in _PASSED_ON:
            if hasattr(model, name):
                setattr(self, name, getattr(model, name))

    async def get_response(self, *args: Any, **kwargs: Any) -> ModelResponse:
        if (run := current_run()) is None:
            return await self._model.get_response(*args, **kwargs)

        async def call() -> Any:
            response = await self._model.get_response(*args, **kwargs)
            stored = _store(response.response_id, response.output, response.usage, response)
            for item in stored["output"]:
                for part in item["content"] if item.get("type") == "message" else ():
                    kind = "refusal" if "refusal" in part else "text"
                    await run.write(kind, delta=part.get(kind))
            await _write_calls(run, stored["output"], _handoffs(args, kwargs))
            return stored | {"request_id": response.request_id, "raw_usage": response.raw_usage}

        stored = await run.model_step(call)
        return ModelResponse(
            output=Response.construct(output=stored["output"]).output,
            usage=Usage(**{"requests": 1, **(stored["usage"] or {})}),
            response_id=stored["id"],
            request_id=stored.get("request_id"),
            raw_usage=stored.get("raw_usage"),
            **stored["decision"],
        )

    async def stream_response(
        self, *args: Any, **kwargs: Any
    ) -> AsyncIterator[TResponseStreamEvent]:
        """The runner gets the last event only once it is stored, and in a replay gets no other."""
        if (run := current_run()) is None:
            async for passing in self._model.stream_response(*args, **kwargs):
                yield passing
            return
        events: asyncio.Queue[TResponseStreamEvent | None] = asyncio.Queue()
        ending: Any = None

        async def call() -> Any:
            nonlocal ending
            ending, output = await _relay(run, self._model.stream_response(*args, **kwargs), events)
            response = ending.response
            stored = _store(response.id, output, response.usage, _decision_of(ending))
            await _write_calls(run, stored["output"], _handoffs(args, kwargs))
            return stored

        step = asyncio.create_task(run.model_step(call))
        step.add_done_callback(lambda _: events.put_nowait(None))
        try:
            while (event := await events.get()) is not None:
                yield event
        finally:
            step.cancel()
            await asyncio.gather(step, return_exceptions=True)
        stored = step.result()
        yield ending or _ending_from(stored)


class StepProvider(ModelProvider):
    def __init__(self, provider: ModelProvider) -> None:
        self._provider = provider

    def get_model(self, model_name: str | None) -> Model:
        model: Model = with_steps(self._provider.get_model(model_name))
        return model


def with_steps(model: Any) -> Any:
    """A model's name is left as it is, since a `StepProvider` looks that up."""
    is_plain = isinstance(model, Model) and not isinstance(model, StepModel)
    return StepModel(model) if is_plain else model


async def _relay(
    run: Run, stream: AsyncIterator[Any], events: asyncio.Queue[Any]
) -> tuple[Any, list[Any]]:
    """Passes on all but the last event, and gives that and the response's output.

    A response that the runner would refuse raises here, so that the job's retry asks again.
    """
    ending, done = None, []
    try:
        async for event in stream:
            if event.type in _ENDINGS or event.type in _ERRORS:
                ending = event
                continue
            if kind := _DELTAS.get(event.type):
                await run.write(kind, delta=event.delta)
            elif event.type == "response.output_item.done":
                done.append(event.item)
            events.put_nowait(event)
    finally:
        if isinstance(stream, AsyncGenerator):
            await stream.aclose()
    if ending is None:
        raise ModelBehaviorError("the model's stream ended before its response was complete")
    if ending.type in _ERRORS:
        raise response_error_event_failure_error(ending.type, ending)
    decision = _decision_of(ending)
    is_whole = ending.type == "response.completed" or getattr(decision, "checkpoint_reason", None)
    if not is_whole or getattr(decision, "rejected", False):
        raise response_terminal_failure_error(ending.type, ending.response)
    # Some providers leave the output out of the last event.
    return ending, ending.response.output or done


def _decision_of(ending: object) -> object:
    """What `Model.with_turn_decision` has attached to a stream's last event, if anything."""
    return getattr(ending, "_agents_control", None)


def _store(
    id: str | None, output: Sequence[Any], usage: object, decision: object
) -> dict[str, Any]:
    """A provider's response also repeats the instructions, which the job's readers must not see."""
    return {
        "id": id,
        "output": [*map(_as_json, output)],
        "usage": _as_json(usage),
        "decision": {
            name: getattr(decision, name, None) for name in ("end_turn", "checkpoint_reason")
        },
    }


def _as_json(value: object) -> Any:
    """OpenAI's client does not validate what it parses, so a field may belie its type."""
    if isinstance(value, BaseModel):
        return value.model_dump(mode="json", by_alias=True, exclude_unset=True, warnings=False)
    return to_jsonable_python(value)


def _ending_from(stored: dict[str, Any]) -> ResponseCompletedEvent:
    response = Response.construct(id=stored["id"], output=stored["output"], usage=stored["usage"])
    ending = ResponseCompletedEvent(type="response.completed", response=response, sequence_number=0)
    return Model.with_turn_decision(ending, **stored["decision"])


def _handoffs(args: Sequence[Any], kwargs: dict[str, Any]) -> list[Handoff[Any, Any]]:
    """Both of a model's methods take them as their sixth argument."""
    handoffs: list[Handoff[Any, Any]] = kwargs["handoffs"] if "handoffs" in kwargs else args[5]
    return handoffs


async def _write_calls(
    run: Run, output: list[dict[str, Any]], handoffs: list[Handoff[Any, Any]]
) -> None:
    targets = {handoff.tool_name: handoff.agent_name for handoff in handoffs}
    calls = [item for item in output if item.get("type", "").endswith("_call")]
    for call in calls:
        if call.get("name") not in targets:
            await run.write(
                "tool_call",
                call_id=call.get("call_id") or call.get("id"),
                name=call.get("name") or call["type"],
                arguments=next((call[key] for key in _ARGUMENTS if key in call), None),
            )
    # The runner follows only the first of several handoffs.
    if handoff := next((call for call in calls if call.get("name") in targets), None):
        await run.write("handoff", to=targets[handoff["name"]])
