"""HTTP appends and live SSE, through the Durable Streams protocol, which both servers speak."""

import os
import random
import select
import socket
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from http.client import HTTPConnection

from . import peers
from .logs import RECORD_BYTES
from .servers import Lab, Server, output, require

STREAMS = 1_000
CONNECTIONS = 256
FOLLOWERS = 1_000
PREFIX = "/v1/stream/bench-"
PAUSE_SECONDS = 0.01
TIMEOUT_SECONDS = 10


def _connect(server: Server) -> closing[HTTPConnection]:
    return closing(HTTPConnection("127.0.0.1", server.port, timeout=TIMEOUT_SECONDS))


def _create(connection: HTTPConnection, path: str, content_type: str) -> None:
    connection.request("PUT", path, headers={"Content-Type": content_type})
    _answer(connection)


def _answer(connection: HTTPConnection) -> None:
    reply = connection.getresponse()
    require(reply.read() == b"" and reply.status < 300, f"a write was answered {reply.status}")


def _stored_bytes(connection: HTTPConnection, path: str) -> int:
    offset, total = "-1", 0
    while True:
        connection.request("GET", f"{path}?offset={offset}")
        reply = connection.getresponse()
        total += len(reply.read())
        require(reply.status == 200, f"a read was answered {reply.status}")
        if reply.getheader("Stream-Up-To-Date"):
            return total
        offset = reply.getheader("Stream-Next-Offset", "")


def appends(system: type[Server], lab: Lab) -> float:
    paths = [f"{PREFIX}{index}" for index in range(STREAMS)]
    with system(lab) as server:
        with _connect(server) as connection:
            for path in paths:
                _create(connection, path, "application/octet-stream")
        load = [
            "-t1",
            f"-c{CONNECTIONS}",
            f"-d{round(lab.seconds)}s",
            "-s",
            peers.HERE / "append.lua",
        ]
        summary = output([peers.wrk(), *load, server.url + PREFIX]).splitlines()[-1]
        acknowledged, microseconds, failed = map(int, summary.split())
        require(failed == 0, f"{failed} appends failed")
        server.crash()
        with _connect(server) as connection:
            stored = sum(_stored_bytes(connection, path) for path in paths) // RECORD_BYTES
        # Each connection may have had one more under way when wrk stopped.
        is_exact = acknowledged <= stored <= acknowledged + CONNECTIONS
        require(is_exact, f"{acknowledged} were acknowledged and {stored} stored")
    return acknowledged / microseconds * 1e6


@contextmanager
def following(server: Server, targets: list[str]) -> Iterator[list[socket.socket]]:
    """An SSE connection for each target, open and answered."""
    with ExitStack() as stack:
        followers = []
        for target in targets:
            address = ("127.0.0.1", server.port)
            follower = stack.enter_context(socket.create_connection(address, TIMEOUT_SECONDS))
            headers = f"Host: 127.0.0.1:{server.port}\r\nAccept: text/event-stream"
            follower.sendall(f"GET {target} HTTP/1.1\r\n{headers}\r\n\r\n".encode())
            status = follower.recv(65536)
            require(status.startswith(b"HTTP/1.1 200"), f"a follow was answered {status[:200]!r}")
            followers.append(follower)
        yield followers


def delivery(
    system: type[Server], lab: Lab, target: str = f"{PREFIX}0?offset=now&live=sse"
) -> float:
    """The p99, in ms, from sending an append until each follower of its stream has it."""
    path, numbers = f"{PREFIX}0", random.Random(1)
    with system(lab) as server, _connect(server) as writer, select.epoll() as ready:
        _create(writer, path, "text/plain")
        with following(server, FOLLOWERS * [target]) as followers:
            for follower in followers:
                follower.setblocking(False)
                ready.register(follower, select.EPOLLIN)
            latencies: list[float] = []
            # The slowest few appends decide a p99, so there must be a few hundred.
            end = time.monotonic() + 2 * lab.seconds
            while time.monotonic() < end:
                time.sleep(PAUSE_SECONDS)
                payload = numbers.randbytes(RECORD_BYTES // 2).hex().encode()
                waiting = {follower.fileno(): b"" for follower in followers}
                sent = time.perf_counter()
                writer.request("POST", path, payload, {"Content-Type": "text/plain"})
                latencies += [arrived - sent for arrived in _arrivals(ready, waiting, payload)]
                _answer(writer)
    return sorted(latencies)[len(latencies) * 99 // 100] * 1e3


def _arrivals(ready: select.epoll, waiting: dict[int, bytes], payload: bytes) -> list[float]:
    arrivals = []
    while waiting:
        events = ready.poll(TIMEOUT_SECONDS)
        require(bool(events), f"{len(waiting)} followers never got an append")
        for descriptor, _ in events:
            received = os.read(descriptor, 65536)
            require(bool(received), "the server ended a follow")
            if descriptor in waiting:
                waiting[descriptor] += received
                if payload in waiting[descriptor]:
                    arrivals.append(time.perf_counter())
                    del waiting[descriptor]
    return arrivals
