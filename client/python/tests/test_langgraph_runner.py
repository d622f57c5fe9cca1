"""Graphs as jobs: what runs again after a crash, and what a reader is left with."""

import asyncio
import itertools
import operator
from typing import Annotated, TypedDict

import pytest
from examples import Example, Reader
from harness import collect
from langchain_core.language_models import GenericFakeChatModel
from langgraph.channels import DeltaChannel
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.config import get_config, get_stream_writer
from langgraph.func import entrypoint, task
from langgraph.graph import START, StateGraph
from langgraph.types import Send, interrupt

from anabranch import Client, WorkerPool
from anabranch.jobs.durable.journal import Journal
from anabranch.langgraph import AnabranchSaver, run_graph
from anabranch.langgraph.log import Log
from anabranch.langgraph.output import Output

NEWSROOM = "langgraph/newsroom.py"
THREAD = {"configurable": {"thread_id": "t"}}


class State(TypedDict):
    said: Annotated[list, operator.add]


@pytest.fixture
def saver(client):
    return AnabranchSaver(client)


def chain(*nodes, state=State):
    builder = StateGraph(state).add_sequence(nodes)
    return builder.add_edge(START, nodes[0][0])


class Call(str):
    """Its `task` is the id of the task that made it."""


def pay(attempts, word):
    """Stands for a paid call."""
    attempts.ran.append(call := Call(word))
    call.task = get_config()["metadata"]["langgraph_checkpoint_ns"].rpartition(":")[2]
    get_stream_writer()(word)
    return word


def says(attempts, word):
    def node(state):
        return {"said": [pay(attempts, word)]}

    return word, node


def calls(subgraph):
    return lambda state: subgraph.invoke({"said": []})


def running(graph, config=(), **options):
    async def handler(job):
        own_thread = {"configurable": {"thread_id": job.origin}}
        return await run_graph(job, graph, {"said": []}, own_thread | dict(config), **options)

    return handler


def custom(node, data):
    return {"type": "custom", "node": node, "data": data}


async def shown(job):
    """An interrupt's id differs from thread to thread."""
    values = await Reader(job.stream).end()
    return {
        path: [{**it, "id": None} if "id" in it else it for it in values[path]] for path in values
    }


async def test_killing_the_worker_and_the_server_repeats_no_finished_call(own_server):
    def token(node, number, word):
        data = {"id": f"message {number}", "content": f"{word} "}
        return {"type": "messages", "node": node, "data": data}

    def words(values):
        """A message that no model wrote has a random id."""
        return {
            path: [
                (it["type"], it.get("node"), it["type"] == "updates" or it["data"]) for it in each
            ]
            for path, each in values.items()
        }

    settings = {"ANABRANCH_URL": own_server.url}
    async with Client(own_server.url) as client:
        async with Example(NEWSROOM, "the flood", **settings) as undisturbed:
            printed = await undisturbed.printed()
        assert printed[0] == "research reporter: The "
        assert printed[5] == "Print this? The archive blames the rain "
        assert printed[-1] == "Rain bursts river banks"
        (first,) = await collect(client.queue("stories").jobs())
        expected = await Reader(client.job(first.id).stream).end()

        job = await client.queue("stories").enqueue("the flood", backoff=0.001)
        await job.signal("resume", "Yes")
        reader, paid = Reader(job.stream), []
        kills = [
            ("blames", token("reporter", 3, "archive")),
            ("banks", token("writer", 5, "river")),
        ]
        for word, last_seen in kills:
            async with Example(NEWSROOM, stall_at=word, **settings) as worker:
                await worker.stalled()
                await reader.sees(last_seen)
            await own_server.restart()
            paid += worker.calls
        async with Example(NEWSROOM, **settings) as worker:
            assert words(await reader.end()) == words(expected)
        assert reader.dropped == 2 + 3
        assert sorted(paid + worker.calls) == sorted([*undisturbed.calls, "reporter 3", "writer 5"])
        assert await job.result() == "Rain bursts river banks"


def with_subgraphs(attempts, saver):
    def asks(state):
        return {"said": [interrupt("first?"), interrupt("second?")]}

    deep = chain(says(attempts, "deep"), ("asks", asks)).compile()
    inner = chain(says(attempts, "inner"), ("deeper", calls(deep))).compile()
    builder = chain(("outer", inner), says(attempts, "last"))
    return builder.compile(saver), ["one", "two"]


def with_breakpoints(attempts, saver):
    def extend(items, batches):
        return [*items, *itertools.chain(*batches)]

    class Deltas(TypedDict):
        said: Annotated[list, DeltaChannel(extend)]

    inner = chain(says(attempts, "a"), says(attempts, "b")).compile(interrupt_after=["a"])
    builder = chain(("inner", inner), says(attempts, "c"), state=Deltas)
    return builder.compile(saver, interrupt_before=["c"]), [None, None]


def with_functions(attempts, saver):
    @task
    async def say(word):
        return pay(attempts, word)

    @entrypoint(saver)
    async def flow(input):
        return [await say("a"), interrupt("well?"), await say("b")]

    return flow, ["yes"]


def with_a_fallback(attempts, saver, checkpointer=None):
    def fails(state):
        raise RuntimeError("overloaded")

    def falls_back(word):
        return StateGraph(State).add_node(fails, error_handler=says(attempts, word)[1])

    inner = falls_back("inner").add_edge(START, "fails").compile(checkpointer)
    builder = falls_back("outer").add_node("inner", inner)
    builder.add_edge(START, "inner").add_edge("inner", "fails")
    return builder.compile(saver), []


class Crash:
    """Ends an attempt just after its write of some number, to the thread or to the job's journal.

    LangGraph goes on saving while it is cancelled. A killed process does not, so those writes fail.
    """

    def __init__(self, attempts, monkeypatch):
        self._attempts = attempts
        for kind, name in ((Log, "_store"), (Journal, "record")):
            monkeypatch.setattr(kind, name, self._counted(getattr(kind, name)))

    def _counted(self, write):
        async def counted(*arguments):
            if self._is_dead:
                raise asyncio.CancelledError
            self.writes += 1
            is_last = self.writes == self._after
            result = await write(*arguments)
            if arguments[3:4] == ("finished",):
                self.finished += [it for it in self._attempts.ran if it.task in arguments[2]][-1:]
            if is_last:
                self._is_dead = True
                self._attempts._crashed.set()
            if self._is_dead:
                await self._stopped.wait()
                raise asyncio.CancelledError
            return result

        return counted

    async def play(self, graph, answers, after, run_job=None):
        """Gives the job's result, what a reader is left with, and how many calls were repeated.

        Each call must finish once, and never be made again after that.
        """

        async def handler(job):
            self._is_dead, self._stopped = False, asyncio.Event()
            run = asyncio.create_task((run_job or running(graph))(job))
            try:
                return await asyncio.shield(run)
            finally:
                run.cancel()
                self._stopped.set()
                await asyncio.wait([run])

        attempts, unsent = self._attempts, list(answers)
        self.writes, self._after, self.finished, attempts.ran = 0, after, [], []
        job = await attempts.parent()
        while (ending := await attempts.next(handler)) in ("waits", "crashed"):
            if ending == "waits":
                await job.signal("resume", unsent.pop(0))
        assert not unsent, ending
        last_calls = {call: call for call in attempts.ran}.values()
        assert sorted(map(id, self.finished)) == sorted(map(id, last_calls)), after
        return ending, await shown(job), len(attempts.ran) - len(last_calls)


@pytest.mark.parametrize(
    "build", [with_subgraphs, with_breakpoints, with_functions, with_a_fallback]
)
async def test_a_crash_at_any_write_repeats_only_a_call_that_it_cuts_off(
    attempts, saver, monkeypatch, build
):
    (graph, answers), crash = build(attempts, saver), Crash(attempts, monkeypatch)
    *expected, repeats = await crash.play(graph, answers, after=0)
    assert repeats == 0
    for write in range(1, crash.writes + 1):
        *ending, repeats = await crash.play(graph, answers, after=write)
        assert ending == expected, write
        assert repeats <= 1


@pytest.mark.parametrize("is_edited", [False, True])
async def test_a_crash_repeats_no_finished_call_of_a_run_from_an_earlier_checkpoint(
    attempts, saver, monkeypatch, is_edited
):
    async def play(after):
        thread = {"configurable": {"thread_id": str(after)}}
        with monkeypatch.context() as patched:
            await graph.ainvoke({"said": []}, thread)
            history = await collect(graph.aget_state_history(thread))
            (start,) = [state.config for state in history if state.next == ("inner",)]
            if is_edited:
                start = await graph.aupdate_state(start, {"said": ["edit"]})
            crash = Crash(attempts, patched)
            played = await crash.play(
                graph, [], after, lambda job: run_graph(job, graph, None, start)
            )
        return *played, crash.writes

    inner = chain(says(attempts, "a"), says(attempts, "b")).compile()
    graph = chain(says(attempts, "first"), ("inner", inner)).compile(saver)
    *expected, repeats, writes = await play(after=0)
    assert expected[0]["said"][-3:] == ["edit" if is_edited else "first", "a", "b"]
    assert repeats == 0
    for write in range(1, writes + 1):
        *ending, repeats, _ = await play(after=write)
        assert ending == expected, write
        assert repeats <= 1


async def test_each_subgraph_has_a_stream_and_a_parallel_node_that_has_finished_is_kept(
    attempts, saver, monkeypatch
):
    has_finished = asyncio.Event()

    async def slow(state):
        get_stream_writer()("slow")
        await has_finished.wait()
        await attempts.crash_on(jobs[-1], 1)
        return {}

    async def handler(job):
        jobs.append(job)
        return await running(graph, stream_mode="custom")(job)

    jobs = []
    unsaved = chain(says(attempts, "unsaved")).compile(checkpointer=False)
    remembering = chain(says(attempts, "deep")).compile(checkpointer=True)
    inner = chain(("nested", remembering)).compile()
    builder = StateGraph(State).add_node("inner", inner).add_node(*says(attempts, "sent"))
    builder.add_node("both", chain(("plain", unsaved), ("slow", slow)).compile(checkpointer=False))
    builder.add_conditional_edges(START, lambda _: ["inner", "both", Send("sent", {})])
    graph, job = builder.compile(saver), await attempts.parent()

    async def finish(output, id):
        """Has `slow` go on once both of the nodes beside it have finished."""
        node = output._tasks[id].node if id in output._tasks else None
        await finishing(output, id)
        unfinished.discard(node)
        if not unfinished:
            has_finished.set()

    finishing, unfinished = Output._finish, {"inner", "sent"}
    monkeypatch.setattr(Output, "_finish", finish)
    assert await attempts.next(handler) == "crashed"
    assert await attempts.next(handler) == {"said": ["unsaved", "deep", "sent"]}
    assert sorted(attempts.ran) == ["deep", "sent", "unsaved", "unsaved"]
    assert await shown(job) == {
        "": [custom("sent", "sent")],
        "inner > nested": [custom("deep", "deep")],
        "both > plain": [custom("unsaved", "unsaved")],
        "both": [custom("slow", "slow")],
    }


async def test_a_failed_node_runs_again_on_the_retry_and_its_tokens_are_superseded(attempts, saver):
    def flaky(state):
        reply = GenericFakeChatModel(messages=iter([f"try {len(attempts.ran)}"])).invoke("?").text
        attempts.ran.append("flaky")
        if len(attempts.ran) == 2:
            raise RuntimeError("overloaded")
        return {"said": [reply]}

    graph = chain(says(attempts, "first"), ("flaky", flaky)).compile(saver)
    job, handler = await attempts.parent(), running(graph, stream_mode=["messages"])
    assert (await attempts.next(handler)).startswith("retry: RuntimeError: overloaded")
    assert await attempts.next(handler) == {"said": ["first", "try 2"]}
    assert attempts.ran == ["first", "flaky", "flaky"]
    assert [it["data"]["content"] for it in (await shown(job))[""]] == ["try", " ", "2"]


@pytest.mark.parametrize("checkpointer", [None, False, True])
async def test_an_error_handlers_output_is_shown_as_a_nodes_is(attempts, saver, checkpointer):
    def output(word):
        node = "__error_handler__fails"
        return [custom(node, word), {"type": "updates", "node": node, "data": {"said": [word]}}]

    graph, job = with_a_fallback(attempts, saver, checkpointer)[0], await attempts.parent()
    assert await attempts.next(running(graph)) == {"said": ["inner", "outer"]}
    view = await shown(job)
    assert view["inner"] == output("inner")
    assert [it for it in view[""] if it["node"] != "inner"] == output("outer")


async def test_a_finished_error_handler_does_not_run_again_after_an_interrupt(attempts, saver):
    def work(name):
        if name == "asks":
            return {"said": [interrupt("?")]}
        raise RuntimeError("overloaded")

    def fall_back(name):
        return {"said": [pay(attempts, name)]}

    builder = StateGraph(State).add_node(work, error_handler=fall_back)
    builder.add_conditional_edges(START, lambda _: [Send("work", it) for it in ("a", "asks", "b")])
    job, handler = await attempts.parent(), running(builder.compile(saver))
    assert await attempts.next(handler) == "waits"
    await job.signal("resume", "yes")
    assert await attempts.next(handler) == {"said": ["a", "yes", "b"]}
    assert sorted(attempts.ran) == ["a", "b"]


async def test_parallel_interrupts_are_answered_by_id_or_in_turn_and_hold_no_worker(
    attempts, saver
):
    def ask(question):
        attempts.ran.append(question)
        return {"said": [[question, interrupt(question)]]}

    builder = StateGraph(State).add_node(ask)
    builder.add_conditional_edges(START, lambda _: [Send("ask", it) for it in "abc"])
    job, handler = await attempts.parent(), running(builder.compile(saver))
    assert await attempts.next(handler) == "waits"
    ids = {it.data.value["data"]: it.data.value["id"] async for it in job.stream.read() if it.data}
    for answer in ({ids["b"]: None}, {ids["b"]: "a second click"}, {"approved": True}):
        await job.signal("resume", answer)
    assert await attempts.next(handler) == "waits"
    await job.signal("resume", "last")
    said = [["a", {"approved": True}], ["b", None], ["c", "last"]]
    assert await attempts.next(handler) == {"said": said}
    assert sorted(attempts.ran) == list("aabbcc")


async def test_a_replay_gets_a_large_result_although_the_thread_has_gone_on(attempts, saver):
    graph = chain(("large", lambda state: {"said": [b"\xff" * (5 << 20)]})).compile(saver)

    async def handler(job):
        first, second = [await running(graph, THREAD)(job) for _ in range(2)]
        await job.wait_signal("go")
        return [[len(it) for it in state["said"]] for state in (first, second)]

    job = await attempts.parent()
    assert await attempts.next(handler) == "waits"
    await job.signal("go")
    assert await attempts.next(handler) == [[5 << 20], [5 << 20] * 2]
    assert [sorted(it) for it in (await shown(job))[""]] == [["node", "omitted", "type"]] * 2


async def test_a_worker_that_was_replaced_cannot_change_the_thread(attempts, saver, monkeypatch):
    is_frozen, may_go_on, store = asyncio.Event(), asyncio.Event(), Log._store

    async def freeze_before_a_checkpoint(log, draft, end):
        if attempts.ran == ["first"] and draft.pages[-1].entries[-1].is_checkpoint:
            monkeypatch.setattr(Log, "_store", store)
            is_frozen.set()
            await may_go_on.wait()
        return await store(log, draft, end)

    monkeypatch.setattr(Log, "_store", freeze_before_a_checkpoint)
    graph = chain(says(attempts, "first"), says(attempts, "second")).compile(saver)
    await attempts.parent()
    (stale,) = await attempts.queue.claim()
    # The stale worker must not hear that it has lost the job, as one that is frozen would not.
    monkeypatch.setattr("anabranch.jobs.attempt.Attempt._lose", lambda *_: None)
    work = asyncio.create_task(attempts.queue.run(stale, running(graph, THREAD)))
    await is_frozen.wait()
    await attempts.queue.release(stale)
    assert await attempts.next(running(graph, THREAD)) == {"said": ["first", "second"]}
    history = await collect(saver.alist(THREAD))
    may_go_on.set()
    await work
    assert await collect(saver.alist(THREAD)) == history
    assert attempts.ran == ["first", "second"]


async def test_jobs_that_overlap_on_one_thread_each_go_on_from_their_own_place(client, saver):
    def ask(state):
        return {"said": [interrupt("?")]}

    async def handler(job):
        return await run_graph(job, graph, {"said": [job.payload()]}, THREAD)

    graph, queue, jobs = chain(("ask", ask)).compile(saver), client.queue("work"), []
    for name in "ab":
        jobs.append(await queue.enqueue(name))
        await queue.run(*await queue.claim(), handler)
    async with WorkerPool(queue, handler):
        await jobs[0].signal("resume", "to a")
        assert await jobs[0].result() == {"said": ["a", "to a"]}
        await jobs[1].signal("resume", "to b")
        assert await jobs[1].result() == {"said": ["a", "b", "to b"]}


async def test_writes_that_cannot_be_stored_fail_the_attempt(attempts, saver):
    class Counted(TypedDict):
        said: Annotated[int, lambda count, new: count + len(new)]

    graph = chain(("odd", lambda state: {"said": [object()]}), state=Counted).compile(saver)
    await attempts.parent()
    assert "not msgpack serializable" in await attempts.next(running(graph))


async def test_what_no_retry_would_mend_makes_the_job_dead_at_once(attempts, saver):
    loop = chain(says(attempts, "again")).add_edge("again", "again")
    asks = chain(("ask", lambda state: interrupt("?"))).compile(saver)
    for handler, reason in [
        (running(loop.compile(saver), {"recursion_limit": 3}), "Recursion limit of 3"),
        (running(loop.compile(InMemorySaver())), "checkpointer=AnabranchSaver(client)"),
        (running(asks, stream_mode="values"), "stream_mode takes messages, updates, custom"),
        (running(asks, {"configurable": {}}), "needs a thread_id"),
        (running(asks, timeout=0), "did not come in time"),
    ]:
        await attempts.parent()
        ending = await attempts.last(handler)
        assert ending.startswith("dead: ")
        assert reason in ending
    assert len(attempts.ran) == 3
