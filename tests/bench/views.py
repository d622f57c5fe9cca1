"""Merged views as agents make them: wide trees, long chats, late joiners and filters.

Each row runs at a usual size and at ten times that, and reads over SSE, as a browser does.
"""

import json
import socket
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass
from http.client import HTTPConnection
from statistics import median
from typing import Any
from urllib.parse import urlencode

from .api import Api
from .figures import FLAT, MIB, Figure
from .servers import COMMAND_SECONDS, Anabranch, Lab, require

RECORDS_PER_TURN = 15
AGENTS = 40
STALLED_FOLLOWERS = 20
# A stalled merge is folded after a second, and the allocator gives pages back after 10 more.
STALL_SECONDS = 25
# Every record has an offset, and only JSON payloads are written as data.
ANY_RECORD, JSON_DATA = b'"offset":', b'"data":{'


@dataclass(frozen=True)
class Followed:
    seconds: float
    records: int
    # The id of its last event, without the word for its ending.
    position: str


def follow(server: Anabranch, stream: str, kind: bytes = JSON_DATA, **fields: Any) -> Followed:
    """Counts the records of one kind up to the present end of a view."""
    target = f"/v1/follow?{urlencode({'stream': stream, 'wait': 'false', **fields})}"
    with closing(HTTPConnection("127.0.0.1", server.port, timeout=COMMAND_SECONDS)) as connection:
        connection.connect()
        start, records, tail = time.perf_counter(), 0, b""
        connection.request("GET", target, headers={"Accept": "text/event-stream"})
        reply = connection.getresponse()
        require(reply.status == 200, f"a follow was answered {reply.status}")
        while piece := reply.read1(1 << 20):
            seam = tail[1 - len(kind) :] + piece[: len(kind) - 1]
            records += seam.count(kind) + piece.count(kind)
            tail = (tail + piece[-1000:])[-1000:]
        seconds = time.perf_counter() - start
    require(b"event: end" in tail, f"a follow did not end: {tail[-300:]!r}")
    return Followed(seconds, records, json.loads(tail.rpartition(b"data: ")[2])["position"])


def _replay_rate(
    server: Anabranch, stream: str, records: int, kind: bytes = JSON_DATA
) -> tuple[float, str]:
    replays = [follow(server, stream, kind) for _ in range(3)]
    require(all(it.records == records for it in replays), f"{stream} lacks or repeats records")
    return records / median(replay.seconds for replay in replays), replays[0].position


def _memory_of_stalled(server: Anabranch, stream: str) -> float:
    """In MiB for each follower that never reads."""
    request = f"GET /v1/follow?stream={stream} HTTP/1.1\r\nHost: 127.0.0.1:{server.port}\r\n\r\n"
    follow(server, stream)
    time.sleep(STALL_SECONDS / 2)
    before = server.memory("VmRSS")
    with ExitStack() as stack:
        for _ in range(STALLED_FOLLOWERS):
            follower = stack.enter_context(socket.create_connection(("127.0.0.1", server.port)))
            follower.sendall(request.encode())
        time.sleep(STALL_SECONDS)
        require(server.metric("followers") == STALLED_FOLLOWERS, "some followers were dropped")
        return max(0, server.memory("VmRSS") - before) / STALLED_FOLLOWERS / MIB


def wide_tree(lab: Lab) -> Iterator[Figure]:
    records = lab.scaled(1_000_000)
    narrow: dict[str, float] = {}
    for children in (16, 1_000, 10_000):
        tree = f"follow --seed 1 --size 80 --streams {children + 1} --records {records} --stage"
        with Anabranch(lab) as server:
            server.bench(f"{tree} write")
            server.crash()
            by_grpc = median(server.bench(f"{tree} replay")["per_second"] for _ in range(3))
            by_sse, position = _replay_rate(server, "bench-1-0", records + children, ANY_RECORD)
            for way, rate in (("gRPC", by_grpc), ("SSE", by_sse)):
                what = f"Replay of {children:,} children over {way}"
                yield Figure(what, rate, "/s")
                if narrow.setdefault(way, rate) != rate:
                    goal = 0.5 if children == 1_000 else None
                    yield Figure("The same, to 16", rate / narrow[way], "times", at_least=goal)
            yield Figure("Its position", len(position), "characters", at_most=200)
            memory = _memory_of_stalled(server, "bench-1-0")
            yield Figure("Memory of a follower that stops reading", memory, "MiB", at_most=4)


def _tokens(first: int, count: int) -> list[Any]:
    """One in a hundred is a tool call."""
    kinds = ("tool_call" if number % 100 == 99 else "text_delta" for number in range(first, 10**9))
    text = " a few words that make this about as long as a token"
    return [{"data": {"type": next(kinds), "text": text}} for _ in range(count)]


def _write_chat(server: Anabranch, root: str, turns: int, agents: int, per_turn: int) -> None:
    with Api(server) as api:
        for turn in range(turns):
            agent = f"{root}-{turn % agents}"
            end = api.post("append", stream=agent, entries=_tokens(turn * per_turn, per_turn))
            link = {"open": {"name": "turn", "stream": agent}}
            join = {"join": {"name": "turn", "until": end["next"]}}
            api.post("append", stream=root, entries=[link, join])


def long_chat(lab: Lab) -> Iterator[Figure]:
    for turns in (lab.scaled(2_000), lab.scaled(20_000)):
        for agents, whom in ((AGENTS, f"{AGENTS} streams in turn"), (turns, "a new stream each")):
            with Anabranch(lab) as server:
                _write_chat(server, "chat", turns, agents, RECORDS_PER_TURN)
                server.stop()
                server.start()
                rate, _ = _replay_rate(server, "chat", turns * RECORDS_PER_TURN)
            yield Figure(f"Replay of {turns:,} turns that link {whom}", rate, "/s")


def _join_ms(server: Anabranch, stream: str, records: int, **start: Any) -> float:
    joins = [follow(server, stream, **start) for _ in range(51)]
    require(all(it.records == records for it in joins), f"{start} did not give {records} records")
    return 1e3 * median(join.seconds for join in joins)


def late_joiner(lab: Lab) -> Iterator[Figure]:
    starts: dict[str, tuple[int, dict[str, Any]]] = {
        "`now`": (0, {"now": "true"}),
        "`last=10`": (10, {"last": 10}),
    }
    with Anabranch(lab) as server:
        _write_chat(server, "short", turns=1, agents=1, per_turn=10)
        sizes = (lab.scaled(200_000), lab.scaled(2_000_000))
        for records in sizes:
            _write_chat(server, f"long{records}", records // 200, AGENTS, per_turn=200)
        server.crash()
        for records in sizes:
            with ThreadPoolExecutor(20) as pool:
                joins = [
                    pool.submit(follow, server, f"long{records}", now="true") for _ in range(20)
                ]
            slowest = max(join.result().seconds for join in joins)
            yield Figure(f"The first 20 `now` at once, after {records:,} records", slowest, "s")
        server.crash()
        first = follow(server, f"long{sizes[1]}", now="true")
        yield Figure("The first `now` after a restart", 1e3 * first.seconds, "ms")
        for words, (given, start) in starts.items():
            short = _join_ms(server, "short", given, **start)
            yield Figure(f"{words} after 10 records, median", short, "ms")
            for records in sizes:
                long = _join_ms(server, f"long{records}", given, **start)
                yield Figure(f"After {records:,}", long, "ms").relative_to(short, "to that", FLAT)


def filtered(lab: Lab) -> Iterator[Figure]:
    for records in (lab.scaled(100_000), lab.scaled(1_000_000)):
        with Anabranch(lab) as server:
            _write_chat(server, "chat", records // 100, AGENTS, per_turn=100)
            server.crash()
            whole, _ = _replay_rate(server, "chat", records)
            runs = [follow(server, "chat", where="type=tool_call") for _ in range(3)]
            require(
                all(run.records == records // 100 for run in runs),
                "a filter gave the wrong records",
            )
            rate = records / median(run.seconds for run in runs)
            yield Figure(f"`where` that keeps 1% of {records:,} records", rate, "/s")
            yield Figure("The same, to a replay of them all", rate / whole, "times", at_least=1)
            last = _join_ms(server, "chat", 10, where="type=tool_call", last=10)
            yield Figure("The last 10 that match, median", last, "ms")
