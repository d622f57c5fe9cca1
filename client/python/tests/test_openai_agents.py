"""The OpenAI Agents SDK's own runner, on stand-in models."""

import asyncio
import itertools
import json
import random
from dataclasses import dataclass
from datetime import date

import httpx2
import pytest
from agents import (
    Agent,
    ApplyPatchTool,
    ComputerTool,
    CustomTool,
    GuardrailFunctionOutput,
    ModelProvider,
    ModelRetrySettings,
    ModelSettings,
    OpenAIChatCompletionsModel,
    OpenAIResponsesModel,
    RunConfig,
    RunContextWrapper,
    RunHooks,
    Runner,
    ShellCommandOutput,
    ShellResult,
    ShellTool,
    SQLiteSession,
    ToolGuardrailFunctionOutput,
    ToolOutputImage,
    Usage,
    function_tool,
    handoff,
    input_guardrail,
    set_tracing_disabled,
    tool_output_guardrail,
)
from agents.mcp import MCPServer
from agents.testing import ModelStep, ScriptedModel, assistant_message, function_call
from examples import Example, Reader
from harness import collect, values
from mcp import types as mcp
from openai import AsyncOpenAI
from openai.types.responses import (
    Response,
    ResponseApplyPatchToolCall,
    ResponseCustomToolCall,
    ResponseFailedEvent,
    ResponseFunctionShellToolCall,
    ResponseTextDeltaEvent,
)
from pydantic import BaseModel

from anabranch import Client, UnavailableError, WorkerPool
from anabranch.openai_agents import AnabranchSession, run

set_tracing_disabled(True)

TRIP = "openai-agents/trip.py"


def model(*replies):
    """It gives each reply once, so a call that ran again would spoil all that follow."""
    return ScriptedModel(
        [[assistant_message(each)] if type(each) is str else each for each in replies]
    )


def call(name, id=None, **arguments):
    return function_call(name, arguments, call_id=id or name)


def text(agent, delta):
    return {"type": "text", "agent": agent, "delta": delta}


def told(scripted):
    """The tools' outputs, as the model was given them in its last call."""
    return [item["output"] for item in scripted.last_call.input if "output" in item]


def crash_before_turn(attempts, job, turn):
    """Hooks that end the first attempt before a model call."""

    class Hooks(RunHooks):
        calls = 0

        async def on_llm_start(self, *arguments):
            self.calls += 1
            if self.calls == turn:
                await attempts.crash_on(job, 1)

    return Hooks()


async def resumed(attempts, agent, turn, **options):
    """Runs the agent with a crash before that model call, and gives its result and its view."""
    results = []

    async def handler(job):
        hooks = crash_before_turn(attempts, job, turn)
        results.append(await run(job, agent, "Hi", hooks=hooks, **options))

    job = await attempts.parent()
    assert await attempts.next(handler) == "crashed"
    assert await attempts.next(handler) is None
    return results[0], await Reader(job.stream).end()


async def test_killing_the_worker_and_the_server_repeats_no_finished_call(own_server):
    settings = {"ANABRANCH_URL": own_server.url}
    async with Client(own_server.url) as client:
        async with Example(TRIP, "Where to?", **settings) as undisturbed:
            printed = await undisturbed.printed()
        assert printed[-1] == "{'city': 'Porto', 'advice': 'Take an umbrella'}"
        (first,) = [info async for info in client.queue("trips").jobs()]
        expected = await Reader(client.job(first.id).stream).end()
        assert list(expected) == ["", "Guide (guide)"]
        assert len(printed) == 1 + sum(map(len, expected.values()))

        job = await client.queue("trips").enqueue(["again", "Where to?"], backoff=0.001)
        reader, calls = Reader(job.stream), []
        for word, last_seen in [("wet", text("Guide", " is")), ("an", text("Planner", ' "Take'))]:
            async with Example(TRIP, stall_at=word, **settings) as worker:
                await worker.stalled()
                await reader.sees(last_seen)
            await own_server.restart()
            calls += worker.calls
        async with Example(TRIP, **settings) as worker:
            assert await reader.end() == expected
        assert reader.dropped == 2 + 4
        assert sorted(calls + worker.calls) == sorted([*undisturbed.calls, "guide 2", "planner 2"])
        assert await job.result() == {"city": "Porto", "advice": "Take an umbrella"}
        (chat,) = await collect(client.streams("chat-"))
        history = await AnabranchSession(client, chat.stream.workflow).get_items()
        assert len(history) == 9
        assert await AnabranchSession(client, "again").get_items() == history


@pytest.mark.parametrize("stream", [True, False])
async def test_a_resume_gives_the_result_and_usage_of_an_undisturbed_run(attempts, stream):
    class Forecast(BaseModel):
        day: date

    @function_tool
    async def look(place: str) -> str:
        return await attempts.call(place)

    def agents():
        usage = Usage(requests=1, input_tokens=3, output_tokens=4, total_tokens=7)
        replies = model([call("look", place="sky"), call("ask", input="?")], '{"day":"2030-01-02"}')
        helper = Agent("Helper", model=model("No idea"))
        tools = [look, helper.as_tool("ask", None)]
        expert = Agent("Expert", model=replies, tools=tools, output_type=Forecast)
        desk = Agent("Desk", model=model([call("transfer_to_expert")]), handoffs=[handoff(expert)])
        for each in (helper, expert, desk):
            each.model.set_default_usage(usage)
        return desk

    plain = await Runner.run(agents(), "Hi")
    result, view = await resumed(attempts, agents(), turn=3, stream=stream)
    assert attempts.ran == ["sky", "sky"]
    assert result.final_output == plain.final_output == Forecast(day=date(2030, 1, 2))
    assert result.last_agent.name == "Expert"
    assert result.to_input_list() == plain.to_input_list()
    assert result.context_wrapper.usage.total_tokens == 28
    assert view["Helper (ask)"] == [text("Helper", "No idea")]
    assert view[""][0] == {"type": "handoff", "agent": "Desk", "to": "Expert"}
    kinds = [event["type"] for event in view[""][1:]]
    assert kinds == ["tool_call", "tool_call", "tool_result", "tool_result", "text"]


async def test_parallel_calls_keep_their_own_results_when_only_some_have_finished(attempts):
    async def handler(job):
        is_stored = asyncio.Event()

        class Hooks(RunHooks):
            async def on_tool_end(self, *arguments):
                is_stored.set()

        @function_tool
        async def look(place: str) -> str:
            if place == "slow":
                await is_stored.wait()
                await attempts.crash_on(job, 1)
            return await attempts.call(place)

        await run(job, Agent("A", model=scripted, tools=[look]), "Hi", hooks=Hooks())

    scripted = model([call("look", "1", place="slow"), call("look", "2", place="fast")], "Done")
    await attempts.parent()
    assert await attempts.next(handler) == "crashed"
    assert await attempts.next(handler) is None
    assert (attempts.ran, told(scripted)) == (["fast", "slow"], ["slow", "fast"])


async def test_many_calls_of_one_sub_agent_at_once_each_have_their_own_stream(attempts):
    def echo(asked):
        return [assistant_message(asked.input[0]["content"])]

    ids = [str(number) for number in range(30)]
    helper = Agent("Helper", model=ScriptedModel([ModelStep.respond(echo) for _ in ids]))
    scripted = model([call("ask", id, input=f"about {id}") for id in ids], "Done")
    tool = helper.as_tool("ask", None, on_stream=lambda event: None)
    _, view = await resumed(attempts, Agent("A", model=scripted, tools=[tool]), turn=2)
    assert told(scripted) == [f"about {id}" for id in ids]
    assert len(view.pop("")) == 2 * len(ids) + 1
    assert view == {f"Helper ({id})": [text("Helper", f"about {id}")] for id in ids}
    children = [info async for info in attempts.client.streams("job:")]
    assert [info.state for info in children] == ["completed"] * (1 + len(ids))


@dataclass
class Seat:
    row: int
    day: date


class Opaque:
    def __str__(self):
        return "something else"


async def test_the_model_is_told_of_any_output_what_it_would_be_told_without_a_job(attempts):
    seat = Seat(3, date(2030, 1, 2))
    image = ToolOutputImage(image_url="data:image/png;base64,AAAA")
    outputs = [None, 1.5, {"a": [1]}, {1: (2,)}, seat, Opaque(), b"\xff", float("nan"), [image]]

    @function_tool
    def give(index: int):
        attempts.ran.append(index)
        return outputs[index]

    @function_tool
    async def book() -> Seat:
        return seat

    @function_tool(output_type=Seat)
    async def broken():
        raise ValueError(await attempts.call("broken"))

    @function_tool(timeout=0.01)
    async def slow():
        await attempts.call("slow")
        await asyncio.Future()

    def agent():
        calls = [call("give", f"give {index}", index=index) for index in range(len(outputs))]
        replies = model([call("book"), call("broken"), call("slow"), *calls], "Done")
        return Agent("A", model=replies, tools=[give, book, broken, slow])

    await Runner.run(plain := agent(), "Hi")
    attempts.ran.clear()
    result, _ = await resumed(attempts, durable := agent(), turn=2)
    assert told(durable.model) == told(plain.model)
    assert len(attempts.ran) == len(outputs) + 2
    assert next(item.output for item in result.new_items if hasattr(item, "output")) == seat


@dataclass
class Booking:
    notes: list[str]
    seat: Seat | None = None
    lines: object = None
    _token: str = ""


@pytest.mark.parametrize("kind", ["object", "dict"])
async def test_a_replay_makes_a_finished_tools_changes_to_the_context(attempts, kind):
    @function_tool
    async def book(run: RunContextWrapper, note: str) -> str:
        fields = run.context if kind == "dict" else vars(run.context)
        fields["notes"].append(await attempts.call(note))
        fields.update(seat=[3] if kind == "dict" else Seat(3, date(2030, 1, 2)), _token="secret")
        fields.pop("spare", None)
        return "Booked"

    async def handler(job):
        notes = []
        booking = Booking(notes, lines=iter(["unread"]))
        context = vars(booking) | {"spare": 1} if kind == "dict" else booking
        await run(job, agent, "Hi", context=context, hooks=crash_before_turn(attempts, job, 3))
        fields = context if kind == "dict" else vars(context)
        return [notes, repr(fields["seat"]), *fields["lines"], "spare" in fields]

    scripted = model([call("book", "1", note="a")], [call("book", "2", note="b")], "Done")
    agent, job = Agent("A", model=scripted, tools=[book]), await attempts.parent()
    assert await attempts.next(handler) == "crashed"
    seat = "[3]" if kind == "dict" else repr(Seat(3, date(2030, 1, 2)))
    assert await attempts.next(handler) == [["a", "b"], seat, "unread", False]
    assert attempts.ran == ["a", "b"]
    assert "secret" not in str(await collect(job.stream.read()))


@pytest.mark.parametrize("is_nested", [False, True])
async def test_a_change_to_the_context_that_a_replay_would_get_wrong_is_refused(
    attempts, is_nested
):
    @function_tool
    async def book(run: RunContextWrapper) -> str:
        run.context["seat"] = Seat(3, date(2030, 1, 2))
        return "Booked"

    async def handler(job):
        await run(job, agent, "Hi", context={})

    agent = Agent("Clerk", model=model([call("book")], "Done"), tools=[book])
    if is_nested:
        tools, scripted = [agent.as_tool("ask", None)], model([call("ask", input="?")])
        agent = Agent("A", model=scripted, tools=tools, tool_use_behavior="stop_on_first_tool")
    await attempts.parent()
    assert (await attempts.next(handler)).startswith("dead: a tool changed the context's 'seat'")


async def test_shell_patch_custom_and_mcp_tools_are_steps(attempts):
    class Server(MCPServer):
        name = "files"
        connect = cleanup = list_prompts = get_prompt = None

        async def list_tools(self, *arguments):
            return [mcp.Tool(name="find", input_schema={"type": "object", "properties": {}})]

        async def call_tool(self, name, arguments, meta=None):
            found = mcp.TextContent(type="text", text=await attempts.call(name))
            return mcp.CallToolResult(content=[found])

    class Editor:
        create_file = update_file = None

        async def delete_file(self, operation):
            return await attempts.call(operation.path)

    async def shell(request):
        return ShellResult([ShellCommandOutput(await attempts.call("shell"))])

    def agent():
        done = {"status": "completed", "id": "item"}
        calls = [
            call("find"),
            ResponseCustomToolCall(type="custom_tool_call", name="raw", input="raw", call_id="1"),
            ResponseFunctionShellToolCall(
                type="shell_call", action={"commands": ["ls"]}, call_id="2", **done
            ),
            ResponseApplyPatchToolCall(
                type="apply_patch_call",
                operation={"type": "delete_file", "path": "old"},
                call_id="3",
                **done | {"id": "other"},
            ),
        ]
        raw = CustomTool("raw", "", lambda context, input: attempts.call(input))
        tools = [raw, ShellTool(executor=shell), ApplyPatchTool(editor=Editor())]
        return Agent("A", model=model(calls, "Done"), tools=tools, mcp_servers=[Server()])

    await Runner.run(plain := agent(), "Hi")
    attempts.ran.clear()
    await resumed(attempts, durable := agent(), turn=2, stream=False)
    assert sorted(attempts.ran) == ["find", "old", "raw", "shell"]
    assert told(durable.model) == told(plain.model)


def chat_completion(is_first):
    look = {"index": 0, "id": "1", "function": {"name": "look", "arguments": "{}"}}
    deltas = [{"tool_calls": [look]}] if is_first else [{"content": "It "}, {"content": "rains"}]
    chunks = [{"choices": [{"index": 0, "delta": delta}]} for delta in deltas]
    chunks.append({"choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}]})
    usage = {"prompt_tokens": 1, "completion_tokens": 2, "total_tokens": 3}
    head = {"id": "chat", "created": 1, "model": "small", "object": "chat.completion.chunk"}
    return [head | chunk for chunk in [*chunks, {"choices": [], "usage": usage}]]


def responses_stream(is_first):
    thought = {"type": "reasoning", "id": "r", "summary": [], "encrypted_content": "sealed"}
    output = (
        [thought, call("look").to_dict()] if is_first else [assistant_message("It rains").to_dict()]
    )
    usage = {"input_tokens": 1, "output_tokens": 2, "total_tokens": 3}
    whole = {"id": "id", "status": "completed", "output": output, "usage": usage}
    words = [] if is_first else ["It ", "rains"]
    deltas = [{"type": "response.output_text.delta", "delta": word} for word in words]
    return [*deltas, {"type": "response.completed", "response": whole | {"instructions": "secret"}}]


@pytest.mark.parametrize(
    ("kind", "events"),
    [(OpenAIChatCompletionsModel, chat_completion), (OpenAIResponsesModel, responses_stream)],
)
async def test_the_openai_client_is_sent_what_it_would_be_without_a_job(attempts, kind, events):
    def serve(request):
        asked.append(json.loads(request.content))
        body = "".join(f"data: {json.dumps(each)}\n\n" for each in events(len(asked) % 2))
        return httpx2.Response(200, text=body, headers={"content-type": "text/event-stream"})

    class Provider(ModelProvider):
        def get_model(self, name):
            return kind(name, openai)

    @function_tool
    def look() -> str:
        return "rain"

    asked, http = [], httpx2.AsyncClient(transport=httpx2.MockTransport(serve))
    async with AsyncOpenAI(api_key="none", base_url="http://127.0.0.1", http_client=http) as openai:
        agent = Agent("A", instructions="secret", model="small", tools=[look])
        config = RunConfig(model_provider=Provider())
        result, view = await resumed(attempts, agent, turn=2, run_config=config)
        await collect(Runner.run_streamed(agent, "Hi", run_config=config).stream_events())
    assert (result.final_output, result.context_wrapper.usage.total_tokens) == ("It rains", 6)
    assert asked[:2] == asked[2:]
    assert view[""][2:] == [text("A", "It "), text("A", "rains")]
    (job,) = await collect(attempts.queue.jobs())
    assert "secret" not in str(await collect(attempts.client.job(job.id).stream.read()))


async def test_an_output_that_a_guardrail_may_refuse_is_not_shown(attempts):
    @tool_output_guardrail
    def refuse(data):
        return ToolGuardrailFunctionOutput.reject_content("refused")

    @function_tool(tool_output_guardrails=[refuse])
    def look() -> str:
        return "private"

    scripted = model([call("look")], "Done")
    _, view = await resumed(attempts, Agent("A", model=scripted, tools=[look]), turn=2)
    assert (told(scripted), view[""][1]["output"]) == (["refused"], None)


async def test_a_cancel_stops_the_sub_agents_model(attempts):
    async def hang(asked):
        await job.cancel()
        try:
            await asyncio.Future()
        finally:
            is_stopped.set()

    async def handler(job):
        await run(job, Agent("A", model=scripted, tools=[helper.as_tool("ask", None)]), "Hi")

    helper, is_stopped = Agent("Helper", model=model(ModelStep.respond(hang))), asyncio.Event()
    scripted, job = model([call("ask", input="?")], "Done"), await attempts.parent()
    async with WorkerPool(attempts.queue, handler):
        await is_stopped.wait()
    assert len(scripted.calls) == 1
    assert {info.state async for info in attempts.client.streams("job:")} == {"cancelled"}


async def test_a_replay_skips_the_tries_that_the_retry_policy_got_past(attempts):
    @function_tool
    def look() -> str:
        return "rain"

    error = ConnectionError()
    retry = ModelRetrySettings(
        max_retries=1, backoff={"initial_delay": 0}, policy=lambda asked: asked.error is error
    )
    scripted = model(ModelStep.raise_error(error), [call("look")], "Done")
    agent = Agent("A", model=scripted, tools=[look], model_settings=ModelSettings(retry=retry))
    result, _ = await resumed(attempts, agent, turn=2)
    assert (result.final_output, told(scripted), len(scripted.calls)) == ("Done", ["rain"], 3)


async def test_a_response_that_fails_midway_is_asked_for_again_and_superseded(attempts):
    half = ResponseTextDeltaEvent.construct(type="response.output_text.delta", delta="Half")
    failed = ResponseFailedEvent.construct(type="response.failed", response=Response.construct())
    agent = Agent("A", model=model(ModelStep.stream([half, failed]), "Whole"))

    async def handler(job):
        return (await run(job, agent, "Hi", session=session)).final_output

    job, session = await attempts.parent(), AnabranchSession(attempts.client, "chat")
    assert "response.failed" in await attempts.next(handler)
    assert await attempts.next(handler) == "Whole"
    assert await Reader(job.stream).end() == {"": [text("A", "Whole")]}
    assert [item["role"] for item in await session.get_items()] == ["user", "assistant"]


async def test_an_outage_within_a_sub_agent_is_not_passed_off_as_its_answer(attempts):
    helper = Agent("Helper", model=model(ModelStep.raise_error(UnavailableError("down")), "Yes"))
    scripted = model([call("ask", input="?")], "Done")
    agent = Agent("A", model=scripted, tools=[helper.as_tool("ask", None)])

    async def handler(job):
        await run(job, agent, "Hi")

    await attempts.parent()
    assert "down" in await attempts.next(handler)
    assert await attempts.next(handler) is None
    assert told(scripted) == ["Yes"]


async def test_a_guardrails_agent_is_a_child_and_its_verdict_is_final(attempts):
    judge = Agent("Judge", model=model("no"))

    @input_guardrail(run_in_parallel=False)
    async def check(context, agent, input):
        verdict = (await Runner.run(judge, input)).final_output
        return GuardrailFunctionOutput(None, tripwire_triggered=verdict == "no")

    async def handler(job):
        await run(job, Agent("A", model=model(), input_guardrails=[check]), "Hi")

    job = await attempts.parent()
    assert (await attempts.next(handler)).startswith("dead: InputGuardrailTripwireTriggered")
    assert await Reader(job.stream).end() == {"Judge": [text("Judge", "no")]}


@pytest.mark.parametrize("is_nested", [False, True])
async def test_an_approval_can_wait_for_a_signal(attempts, is_nested):
    @function_tool(needs_approval=True)
    async def pay() -> str:
        return await attempts.call("pay")

    agent = Agent("Clerk", model=model([call("pay")], "Paid"), tools=[pay])
    if is_nested:
        tools = [agent.as_tool("ask", None)]
        agent = Agent("A", model=model([call("ask", input="?")], "Paid"), tools=tools)

    async def handler(job):
        result = await run(job, agent, "Hi", session=session)
        while result.interruptions:
            state = result.to_state()
            for request in result.interruptions:
                (state.approve if await job.wait_signal("approval") else state.reject)(request)
            result = await run(job, agent, state, session=session)
        await attempts.crash_on(job, 2)
        return result.final_output

    job, session = await attempts.parent(), AnabranchSession(attempts.client, "chat")
    assert (await attempts.next(handler), attempts.ran) == ("waits", [])
    await job.signal("approval", True)
    assert await attempts.next(handler) == "crashed"
    assert (await attempts.next(handler), attempts.ran) == ("Paid", ["pay"])
    view = await Reader(job.stream).end()
    assert len(view) == 1 + is_nested
    for events in view.values():
        assert [event["type"] for event in events] == ["tool_call", "tool_result", "text"]
    assert len(await session.get_items()) == 4


async def test_an_approval_policy_is_not_trusted_with_arguments_that_it_did_not_see(attempts):
    async def is_large(context, arguments, call_id):
        return arguments.get("amount", 0) > 100

    @function_tool(needs_approval=is_large, strict_mode=False)
    async def pay(amount: int = 1000) -> str:
        return await attempts.call(f"pay {amount}")

    async def handler(job):
        calls = [call("pay", "small", amount=1), call("pay", "default")]
        result = await run(job, Agent("A", model=model(calls), tools=[pay]), "Hi")
        return [request.call_id for request in result.interruptions]

    await attempts.parent()
    assert (await attempts.next(handler), attempts.ran) == (["default"], ["pay 1"])


async def test_a_plain_tool_may_run_an_agent_on_its_own_thread(attempts):
    @function_tool
    def ask() -> str:
        return asyncio.run(Runner.run(helper, "?")).final_output

    helper, scripted = Agent("Helper", model=model("Yes")), model([call("ask")], "Done")
    await resumed(attempts, Agent("A", model=scripted, tools=[ask]), turn=2)
    assert told(scripted) == ["Yes"]


async def test_the_programs_agents_are_unchanged_and_still_run_outside_a_job(attempts):
    first = Agent("A\n", model=model([call("to_b")], "Outside"))
    second = Agent("B", model=model("Inside", "Copy"), handoffs=[first])
    first.handoffs.append(handoff(second, tool_name_override="to_b"))
    before = dict(vars(first))
    result, _ = await resumed(attempts, first, turn=2)
    assert (result.final_output, vars(first)) == ("Inside", before)
    assert (await Runner.run(first, "Hi")).final_output == "Outside"
    assert (await Runner.run(result.last_agent, "Hi")).final_output == "Copy"


async def test_what_a_replay_could_not_restore_is_refused_by_name(attempts):
    agent = Agent("A", model=model("Done"))
    state = (await Runner.run(agent, "Hi")).to_state()
    browsing = agent.clone(tools=[ComputerTool(lambda run_context: None)])
    asking = Agent(
        "B", model=model([call("ask", input="?")]), tools=[browsing.as_tool("ask", None)]
    )
    for named, handler in [
        ("ComputerTool", lambda job: run(job, asking, "Hi")),
        ("ComputerTool", lambda job: run(job, browsing, "Hi")),
        ("RunState", lambda job: run(job, agent, state)),
        ("'turns'", lambda job: run(job, agent, "Hi", turns=1)),
    ]:

        async def awaited(job, handler=handler):
            await handler(job)

        await attempts.parent()
        ending = await attempts.next(awaited)
        assert ending.startswith("dead: ")
        assert named in ending


@pytest.mark.parametrize("kind", ["anabranch", "sqlite"])
async def test_a_replay_sees_the_history_that_the_first_run_saw(attempts, kind):
    @function_tool
    async def look() -> str:
        await session.add_items([{"role": "user", "content": "Meanwhile"}])
        return "rain"

    is_ours = kind == "anabranch"
    session = AnabranchSession(attempts.client, "a/b") if is_ours else SQLiteSession("chat")
    scripted = model("Hello", [call("look")], "Done")
    agent = Agent("A", model=scripted, tools=[look])
    await Runner.run(agent, "First", session=session)
    await resumed(attempts, agent, turn=2, session=session)
    assert len(scripted.last_call.input) == 5
    history = await session.get_items()
    assert [item["content"] for item in history if item.get("role") == "user"] == [
        "First",
        "Hi",
        "Meanwhile",
    ]
    assert len(history) == 7
    if not is_ours:
        session.close()


async def test_items_that_landed_just_before_a_crash_are_not_added_again(attempts, monkeypatch):
    add_once = AnabranchSession._add_once

    async def handler(job):
        async def add_and_crash(*arguments):
            await add_once(*arguments)
            await attempts.crash_on(job, 1)

        monkeypatch.setattr(AnabranchSession, "_add_once", add_and_crash)
        await run(job, agent, "Hi", session=session)

    agent, session = Agent("A", model=model("Done")), AnabranchSession(attempts.client, "chat")
    await attempts.parent()
    assert await attempts.next(handler) == "crashed"
    assert await attempts.next(handler) is None
    assert [item["role"] for item in await session.get_items()] == ["user", "assistant"]


class ListSession:
    """It stores one item at a time and calls `on_add` around each. It keeps the last `most`."""

    session_id = "chat"

    def __init__(self, items, most):
        self.items, self._most = items[-most:], most

    async def get_items(self, limit=None):
        return self.items[-(limit or self._most) :]

    async def add_items(self, items):
        for item in items:
            await self.on_add()
            self.items = [*self.items, json.loads(json.dumps(item))][-self._most :]
            await self.on_add()


@pytest.mark.parametrize(("earlier_turns", "most"), [(0, 99), (1, 99), (10, 99), (10, 6)])
@pytest.mark.parametrize("is_shared", [False, True])
async def test_any_session_has_each_item_once_wherever_an_add_is_cut_off(
    attempts, earlier_turns, most, is_shared
):
    @function_tool
    async def look() -> str:
        return "rain"

    async def play(crash_at):
        async def handler(job):
            async def on_add():
                if next(moments) == crash_at:
                    await attempts.crash_on(job, 1)

            session.on_add = on_add
            await run(job, agent, "Hi", session=session)

        session, moments = ListSession(earlier, most), itertools.count()
        agent = Agent("A", model=model([call("look")], "Done"), tools=[look])
        await attempts.parent()
        if crash_at is not None:
            assert await attempts.next(handler) == "crashed"
            session.items = (session.items + [other] * is_shared)[-most:]
        assert await attempts.next(handler) is None
        return [item for item in session.items if item != other]

    # The earlier turns end with the same question, which must not pass for this run's.
    asked, other = {"content": "Hi", "role": "user"}, {"content": "Meanwhile", "role": "user"}
    earlier = [it for turn in range(earlier_turns) for it in [{"content": turn}] * 3 + [asked]]
    expected = await play(None)
    assert expected[-4] == asked
    for crash_at in range(8):
        assert await play(crash_at) == expected[-(most - is_shared) :], crash_at


async def test_a_session_behaves_as_the_sdks_own_under_random_calls(client):
    ours, theirs = AnabranchSession(client, "chat"), SQLiteSession("chat")
    chance = random.Random(7)
    for number in range(200):
        items = [{"content": f"{number}.{each}"} for each in range(chance.randrange(4))]
        calls = [("add_items", items), ("pop_item",), ("get_items", chance.randrange(6))]
        name, *arguments = chance.choices([*calls, ("clear_session",)], [10, 10, 8, 1])[0]
        assert await getattr(ours, name)(*arguments) == await getattr(theirs, name)(*arguments)
        assert await ours.get_items() == await theirs.get_items()
    theirs.close()


async def test_a_session_keeps_to_its_limit_and_forgets_what_is_cleared(client):
    session = AnabranchSession(client, "chat", {"limit": 2})
    items = [{"content": number} for number in range(8)]
    await session.add_items(items)
    assert (await session.get_items(), await session.get_items(-1)) == (items[-2:], [])
    popped = await asyncio.gather(*(session.pop_item() for _ in range(5)))
    assert sorted(item["content"] for item in popped) == [3, 4, 5, 6, 7]
    await session.stream.trim(2)
    assert await session.get_items(100) == [items[2]]
    await session.clear_session()
    assert not any("content" in value for value in await values(session.stream))
