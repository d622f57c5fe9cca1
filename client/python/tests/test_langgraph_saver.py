"""The LangGraph checkpointer, under LangGraph's own suite and under real graphs."""

import asyncio
import operator
import random
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated, TypedDict

import pytest
from cryptography.fernet import Fernet
from harness import collect
from langchain_core.messages import AIMessage
from langgraph.channels import DeltaChannel
from langgraph.checkpoint.conformance import checkpointer_test, validate
from langgraph.checkpoint.conformance.test_utils import generate_checkpoint
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.types import Command, interrupt

from anabranch import BlockedError, Client, CorruptError, InvalidError, SyncClient, TrimmedError
from anabranch.langgraph import AnabranchSaver
from anabranch.langgraph.view import View

MIB = 1 << 20


@pytest.fixture
def saver(client):
    return AnabranchSaver(client)


@pytest.fixture
def reads(monkeypatch):
    """The size of each reply to a read."""
    sizes, read = [], View._read

    async def counted(*arguments, **options):
        reply = await read(*arguments, **options)
        sizes.append(reply.ByteSize())
        return reply

    monkeypatch.setattr(View, "_read", counted)
    return sizes


def on(thread, id=None):
    named = {"checkpoint_id": id} if id else {}
    return {"configurable": {"thread_id": thread, "checkpoint_ns": "", **named}}


def put(saver, config, id=None, metadata=None, **values):
    versions = dict.fromkeys(values, 1)
    checkpoint = generate_checkpoint(
        checkpoint_id=id, channel_values=values, channel_versions=versions
    )
    return saver.aput(config, checkpoint, metadata or {}, versions)


async def load(client, config, **options):
    """By a saver that remembers nothing."""
    return (await AnabranchSaver(client, **options).aget_tuple(config)).checkpoint["channel_values"]


async def stored(client):
    streams = [client.stream(info.stream) async for info in client.streams()]
    return b"".join([record.data.bytes for each in streams async for record in each.read()])


def chat(saver, state=MessagesState):
    def reply(state):
        return {"messages": [AIMessage(f"reply {len(state['messages'])}")]}

    return StateGraph(state).add_node(reply).add_edge(START, "reply").compile(saver)


def texts(state):
    return [message.content for message in state["messages"]]


async def test_it_passes_the_whole_conformance_suite(client):
    @checkpointer_test(name="Anabranch")
    async def fresh():
        yield AnabranchSaver(client)

    results = (await validate(fresh)).results.values()
    assert [failure for result in results for failure in result.failures] == []
    assert sum(result.tests_passed for result in results) == 81


def test_a_sync_graph_has_every_call_and_threads_share_one_saver(server):
    with SyncClient(server.url, namespace="sync-graphs") as client:
        graph = chat(saver := AnabranchSaver(client))

        def talk(thread):
            graph.invoke({"messages": ["one"]}, on(thread))
            return texts(graph.invoke({"messages": ["two"]}, on(thread)))

        with ThreadPoolExecutor(4) as pool:
            assert list(pool.map(talk, "abcd")) == [["one", "reply 1", "two", "reply 3"]] * 4
        assert len(list(graph.get_state_history(on("a")))) == 6
        saver.copy_thread("a", "copy")
        saver.prune(["copy"])
        saver.delete_thread("a")
        saver.delete_for_runs(["no such run"])
        assert [len(list(saver.list(on(it)))) for it in ("a", "b", "copy")] == [0, 6, 1]
        # The same saver serves an event loop too.
        assert len(asyncio.run(graph.ainvoke({"messages": ["3"]}, on("copy")))["messages"]) == 6


async def test_any_thread_id_is_a_thread_of_its_own(client, saver):
    long = "é" * 5_000
    ids = [
        "",
        "a",
        "a/b",
        "a%2Fb",
        "a\n",
        "a%0A",
        "\0",
        "job:1",
        "\ud83d",
        "😀" * 200,
        long,
        long + "x",
    ]
    for number, id in enumerate(ids):
        await put(saver, {"configurable": {"thread_id": id, "checkpoint_ns": id}}, number=number)
    listed = [it async for it in AnabranchSaver(client).alist(None)][::-1]
    assert [it.config["configurable"]["thread_id"] for it in listed] == ids
    assert [it.config["configurable"]["checkpoint_ns"] for it in listed] == ids
    for number, id in enumerate(ids):
        (only,) = await collect(saver.alist({"configurable": {"thread_id": id}}))
        assert only.checkpoint["channel_values"] == {"number": number}
        await saver.adelete_thread(id)
    assert await collect(client.streams()) == []


async def test_a_load_reads_as_much_behind_many_checkpoints_as_behind_ten(client, saver, reads):
    costs, config, document = [], on("t"), random.Random(1).randbytes(50_000)
    for first, end in ((0, 10), (10, 10_000)):
        for start in range(first, end, 10):
            ids = [f"{step:05}" for step in range(start, start + 10)]
            await asyncio.gather(*(put(saver, config, id, id_=id, text=document) for id in ids))
        reads.clear()
        assert await load(client, config) == {"id_": f"{end - 1:05}", "text": document}
        costs.append((len(reads), sum(reads)))
    assert costs[1][0] <= costs[0][0]
    assert costs[1][1] < 1.1 * costs[0][1]

    reads.clear()
    assert (await load(client, on("t", "00015")))["id_"] == "00015"
    assert sum(reads) < len(await stored(client)) / 3


async def test_a_state_larger_than_a_batch_is_stored_once_and_edits_share_it(client, saver):
    generator = random.Random(2)
    files = {f"file {number}": generator.randbytes(MIB) for number in range(20)}
    first, original = await put(saver, on("t"), files=files), dict(files)
    await saver.aput_writes(first, [("result", files["file 0"] * 5)], "task")
    config = first
    for name in ("file 3", "file 19", "new"):
        files[name] = files.get(name, b"")[:1000] + b"edited" + files.get(name, b"")[1000:]
        config = await put(saver, config, files=files)
    assert await load(client, on("t")) == {"files": files}
    old = await AnabranchSaver(client).aget_tuple(first)
    assert old.checkpoint["channel_values"] == {"files": original}
    assert old.pending_writes == [("task", "result", files["file 0"] * 5)]
    assert len(await stored(client)) < 25.1 * MIB


@pytest.mark.parametrize("window", [None, 200])
async def test_a_history_takes_space_in_proportion_to_its_length(client, reads, window):
    generator, messages, config, sizes = random.Random(3), [], on("t"), []
    for turn in range(1, 801):
        # Each tenth turn is served by another process.
        if turn % 10 == 1:
            saver = AnabranchSaver(client)
        messages.append({"role": "user", "content": generator.randbytes(500).hex()})
        shown = messages[-window:] if window else messages
        config = await put(saver, config, messages=shown)
        if turn in (400, 800):
            sizes.append(len(await stored(client)))
    assert sizes[1] < 2.3 * sizes[0]
    assert sizes[1] < 5 * 800 * 1000
    reads.clear()
    assert await load(client, on("t")) == {"messages": shown}
    assert len(reads) < 30


async def test_it_agrees_with_the_saver_in_memory_on_seeded_calls_from_two_processes(client):
    generator, model = random.Random(4), InMemorySaver()
    savers, ids, text = [AnabranchSaver(client), AnabranchSaver(client)], [], b""
    for version in range(1, 601):
        # Ids come out of order, and writes come both before their checkpoint and long after.
        saver, id = generator.choice(savers), f"{version + generator.randrange(9):04}.{version}"
        start = generator.randint(0, len(text))
        end = start + generator.choice([0, 0, 10, 3000])
        text = text[:start] + generator.randbytes(generator.choice([1, 200, 900])) + text[end:]
        versions, parent = {"text": version}, generator.choice([None, *ids[-3:]])
        checkpoint = generate_checkpoint(
            checkpoint_id=id, channel_values={"text": text}, channel_versions=versions
        )
        writes = [(generator.choice(["a", "b", "__error__"]), version) for _ in range(2)]
        target = generator.choice([id, generator.choice(ids or [id])])
        task = generator.choice("xyz")
        for each in (saver, model):
            await each.aput_writes(on("t", target), writes, task, f"path {ord(task) % 2}")
            await each.aput(on("t", parent), checkpoint, {"odd": version % 2}, versions)
        ids.append(id)
        if version % 10 == 0:
            for config in (on("t"), on("t", generator.choice(ids)), on("t", "0005")):
                assert await saver.aget_tuple(config) == await model.aget_tuple(config)
    for search in ({}, {"before": on("t", ids[100]), "limit": 7, "filter": {"odd": 1}}):
        expected = await collect(model.alist(on("t"), **search))
        assert await collect(saver.alist(on("t"), **search)) == expected
    asked = {"config": on("t"), "channels": ["a", "text"]}
    expected = await model.aget_delta_channel_history(**asked)
    assert await saver.aget_delta_channel_history(**asked) == expected
    await saver.acopy_thread("t", "copy")
    copied = await collect(saver.alist(on("copy")))
    assert [(it.checkpoint, it.pending_writes) for it in copied] == [
        (it.checkpoint, it.pending_writes) for it in model.list(on("t"))
    ]


async def test_runs_that_overlap_on_one_thread_keep_whole_histories_while_it_is_pruned(client):
    class State(TypedDict):
        name: str
        lines: Annotated[list, operator.add]

    def write(state):
        return {"lines": [f"{state['name']} {len(state['lines'])} " * 50]}

    def graph():
        builder = StateGraph(State).add_node(write).add_edge(START, "write")
        builder.add_conditional_edges("write", lambda it: END if len(it["lines"]) > 20 else "write")
        return builder.compile(AnabranchSaver(client))

    async def prune():
        for _ in range(5):
            await AnabranchSaver(client).aprune(["t"])

    start = await graph().aupdate_state(on("t"), {"name": "", "lines": []}, "write")
    await AnabranchSaver(client).acopy_thread("t", "spare")
    runs = [graph().ainvoke({"name": name}, start, durability="sync") for name in "abc"]
    *results, _ = await asyncio.gather(*runs, prune())
    assert (await graph().aget_state(on("t"))).values in results
    async for state in graph().aget_state_history(on("t")):
        lines, name = state.values["lines"], state.values["name"]
        assert lines == [f"{name} {number} " * 50 for number in range(len(lines))]


async def test_a_saver_forgets_idle_threads_and_they_still_share_bytes(client, saver, monkeypatch):
    monkeypatch.setattr("anabranch.langgraph.store._REMEMBERED_BYTES", 300_000)
    configs, text = [on(number) for number in range(10)], random.Random(5).randbytes(100_000)
    for _ in range(3):
        configs = [await put(saver, config, text=text) for config in configs]
    assert sum(log.recent.size for log, _ in saver._store._logs.values()) <= 300_000
    assert len(await stored(client)) < 11 * len(text)


async def test_a_checkpoint_that_arrives_late_does_not_become_the_latest(client, saver):
    start = await put(saver, on("t"), "1", text="a" * 1000)
    await put(AnabranchSaver(client), start, "3", text="a" * 1000 + "new")
    late = await put(saver, start, "2", text="a" * 1000 + "stale")
    assert await load(client, on("t")) == {"text": "a" * 1000 + "new"}
    assert await load(client, late) == {"text": "a" * 1000 + "stale"}


async def test_a_copy_of_a_checkpoint_has_its_values_while_another_call_reads_its_parent(
    saver, monkeypatch
):
    graph, aput = chat(saver), saver.aput
    state = await graph.ainvoke({"messages": ["one"]}, on("t"))

    async def put_after_a_read(parent, *arguments):
        await saver.aget_tuple(parent)
        return await aput(parent, *arguments)

    monkeypatch.setattr(saver, "aput", put_after_a_read)
    copy = await graph.aupdate_state(on("t"), None, "__copy__")
    assert (await graph.aget_state(copy)).values == state


async def test_a_writer_shares_nothing_with_a_thread_that_was_deleted_under_it(client, saver):
    config, other = await put(saver, on("t"), text="a" * 1000), AnabranchSaver(client)
    await other.adelete_thread("t")
    await put(other, on("t"), text="b" * 1000)
    await put(saver, config, text="a" * 1000)
    assert await load(client, on("t")) == {"text": "a" * 1000}


async def test_a_write_that_is_cut_off_between_its_batches_has_no_effect(
    client, saver, monkeypatch
):
    config = await put(saver, on("t"), text="kept")
    place = type(saver._log(asyncio.get_running_loop(), config).place)
    record_of, allowed = place.record_of, iter(range(8))
    with monkeypatch.context() as patched:
        patched.setattr(
            place, "record_of", lambda *it: (next(allowed, None) + 1) and record_of(*it)
        )
        with pytest.raises(TypeError):
            await put(saver, config, text=bytes(12 * MIB))
    assert len(await stored(client)) > 8 * MIB
    assert await load(client, on("t")) == {"text": "kept"}
    await put(saver, config, text="next")
    assert len(await collect(saver.alist(on("t")))) == 2


async def test_a_prune_frees_the_space_and_keeps_what_a_delta_channel_needs(client, saver):
    def extend(items, batches):
        return [*items, *(item for batch in batches for item in batch)]

    class State(TypedDict):
        messages: Annotated[list, DeltaChannel(extend, snapshot_frequency=8)]
        note: str

    graph = chat(saver, State)
    for turn in range(11):
        before = await graph.ainvoke({"messages": [turn], "note": f"secret {turn}. " * 50}, on("t"))
    assert len(before["messages"]) == 22
    await saver.aprune(["t"])
    assert 1 < len(await collect(saver.alist(on("t")))) < 13
    assert (await chat(AnabranchSaver(client), State).aget_state(on("t"))).values == before
    assert b"secret 1." not in await stored(client)


async def test_a_prune_drops_finished_subgraphs_and_keeps_one_that_is_interrupted(client, saver):
    def ask(state):
        return {"messages": [interrupt("well?")]}

    inner = StateGraph(MessagesState).add_node(ask).add_edge(START, "ask").compile()
    builder = StateGraph(MessagesState).add_sequence([("done", chat(None)), ("asks", inner)])
    graph = builder.add_edge(START, "done").compile(saver)
    await graph.ainvoke({"messages": ["hello"]}, on("t"))
    assert len(await collect(client.streams())) == 3
    await saver.aprune(["t"])
    assert len(await collect(client.streams())) == 2
    assert texts(await graph.ainvoke(Command(resume="yes"), on("t"))) == ["hello", "reply 1", "yes"]


async def test_an_encrypted_thread_shows_nothing_and_still_shares_its_bytes(client):
    class Cipher:
        key = Fernet(Fernet.generate_key())

        def encrypt(self, plaintext):
            return "fernet", self.key.encrypt(plaintext)

        def decrypt(self, name, ciphertext):
            return self.key.decrypt(ciphertext)

    serde, config = EncryptedSerializer(Cipher()), on("t")
    saver, lines = AnabranchSaver(client, serde=serde), ["secret " * 10_000]
    for number in range(20):
        lines.append(f"secret {number}")
        config = await put(saver, config, metadata={"by": "secret"}, lines=lines)
    assert await load(client, on("t"), serde=serde) == {"lines": lines}
    assert b"secret" not in (everything := await stored(client))
    assert len(everything) < 2 * len(lines[0])
    with pytest.raises(InvalidError, match="is encrypted"):
        await load(client, on("t"))


async def test_a_save_outlasts_a_crash_of_the_server_and_is_stored_once(own_server):
    async with Client(own_server.url) as client:
        graph = chat(AnabranchSaver(client))
        await graph.ainvoke({"messages": ["one"]}, on("t"))
        await asyncio.gather(own_server.restart(), graph.ainvoke({"messages": ["two"]}, on("t")))
        history = await collect(chat(AnabranchSaver(client)).aget_state_history(on("t")))
        assert texts(history[0].values) == ["one", "reply 1", "two", "reply 3"]
        assert len(history) == 6


async def test_misuse_and_damage_are_named(client, saver):
    with pytest.raises(TypeError, match="takes a Client"):
        AnabranchSaver("http://127.0.0.1:7420")
    with pytest.raises(InvalidError, match="thread_id"):
        await collect(saver.alist({"configurable": {"thread_id": None}}))
    with pytest.raises(TypeError, match="not one string"):
        await saver.aprune("thread")
    with pytest.raises(InvalidError, match="keep_latest or delete"):
        await saver.aprune(["t"], strategy="all")

    stream = client.stream("langgraph:t/checkpoints")
    await put(saver, await put(saver, on("t"), text="a" * 1000), text="a" * 1000)
    await stream.trim(1)
    with pytest.raises(TrimmedError, match="age limit"):
        await load(client, on("t"))
    await stream.append_once("key", "something else")
    with pytest.raises(CorruptError, match="did not write"):
        await load(client, on("t"))
    follower = stream.follow(wait=False)
    await anext(follower)
    await (await stream.consumer("audit")).save(follower.position)
    await collect(follower)
    with pytest.raises(BlockedError, match="audit"):
        await saver.adelete_thread("t")
