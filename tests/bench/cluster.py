"""Servers on PostgreSQL: appends beside one INSERT for each, and how long a failover takes."""

import json
import re
import signal
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path

from .logs import PAYLOAD
from .servers import START_SECONDS, Anabranch, Lab, Server, output, require

SCRIPT = Path(__file__).resolve().parents[2] / "scripts" / "postgres"
SHARDS = 12
CONNECTIONS = (16, 64)
TABLE = """CREATE TABLE records
    (stream int, position bigserial, data bytea, PRIMARY KEY (stream, position))"""
INSERT = f"""\\set stream random(1, 1000)
INSERT INTO records (stream, data) VALUES (:stream, '{PAYLOAD}');
"""


class Postgres(Server):
    """With its default settings, under which every commit is synced."""

    @property
    def store(self) -> str:
        return f"postgres://postgres@127.0.0.1:{self.port}/postgres"

    def start(self, patience: float = START_SECONDS) -> None:
        # When root runs this, PostgreSQL is another user.
        self.lab.folder.chmod(0o711)
        output([SCRIPT, "init", self.data])
        output(["sync"])
        command = [str(word) for word in (SCRIPT, "run", self.data, self.port)]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL)
        ready = [str(word) for word in (SCRIPT, "tool", self.data, "pg_isready", "-qd", self.store)]
        deadline = time.monotonic() + patience
        while subprocess.run(ready, check=False).returncode:
            is_starting = self.process.poll() is None and time.monotonic() < deadline
            require(is_starting, "PostgreSQL did not start")
            time.sleep(0.05)

    def kill(self) -> None:
        self.process.communicate()

    def tool(self, program: str, *words: object, stdin: str | None = None) -> str:
        return output([SCRIPT, "tool", self.data, program, *words, self.store], stdin)


class Member(Anabranch):
    def __init__(self, postgres: Postgres, database: str = "postgres") -> None:
        super().__init__(postgres.lab)
        self.postgres = postgres
        self.store = f"{postgres.store.rpartition('/')[0]}/{database}"

    def start(self, patience: float = START_SECONDS) -> None:
        super().start(patience)
        # Its port is open before it has joined, and this waits for an answer.
        with closing(HTTPConnection("127.0.0.1", self.port, timeout=patience)) as connection:
            connection.request("GET", "/healthz")
            connection.getresponse()

    def command(self) -> Sequence[object]:
        place = ["--store", self.store, "--listen", f"127.0.0.1:{self.port}"]
        return [self.lab.binary, "serve", *place, "--log", "warn"]

    def owners(self, flags: str = "") -> list[str | None]:
        status = [self.lab.binary, "cluster", "status", "--json", "--store", self.store]
        return [json.loads(line)["server"] for line in output(status + flags.split()).splitlines()]

    @contextmanager
    def copy(self) -> Iterator[Anabranch]:
        self.postgres.tool("psql", "-Xc", "CREATE DATABASE copied TEMPLATE postgres")
        # Otherwise the copy would be written out while the next thing is measured.
        self.postgres.tool("psql", "-Xc", "CHECKPOINT")
        with Member(self.postgres, "copied") as member:
            _wait_for_shares([member])
            yield member
        self.postgres.tool("psql", "-Xc", "DROP DATABASE copied WITH (FORCE)")


def _wait_for_shares(members: list[Member]) -> None:
    share = SHARDS // len(members)
    while any(members[0].owners().count(member.url) != share for member in members):
        time.sleep(0.05)


@contextmanager
def _cluster(lab: Lab, size: int) -> Iterator[list[Member]]:
    """The owner of the default namespace comes first."""
    with ExitStack() as stack:
        postgres = stack.enter_context(Postgres(lab))
        members = [stack.enter_context(Member(postgres)) for _ in range(size)]
        _wait_for_shares(members)
        owner = members[0].owners("--namespace default")[0]
        yield sorted(members, key=lambda member: member.url != owner)


@contextmanager
def one_server(lab: Lab) -> Iterator[Anabranch]:
    with _cluster(lab, 1) as members:
        yield members[0]


def appends(lab: Lab, servers: int = 1) -> float:
    """With more than one server, the appends go through one that forwards them."""
    with _cluster(lab, servers) as members:
        return float(members[-1].bench(f"append --seconds {lab.seconds}")["per_second"])


def jobs(lab: Lab) -> float:
    with one_server(lab) as server:
        return float(server.bench(f"jobs --seconds {lab.seconds}")["per_second"])


def inserts(lab: Lab) -> float:
    """Prepared, with no dedupe, from the number of connections that does best."""
    with Postgres(lab) as postgres:
        postgres.tool("psql", "-Xc", TABLE)
        flags = f"-n -M prepared -f - -j 2 -T {round(lab.seconds)} -c".split()
        reports = [postgres.tool("pgbench", *flags, count, stdin=INSERT) for count in CONNECTIONS]
        return max(float(re.findall(r"tps = ([\d.]+)", report)[0]) for report in reports)


def outage(lab: Lab, fault: signal.Signals) -> float:
    """Seconds from a fault of a loaded owner until a client that was connected to it has an ack."""
    with _cluster(lab, 3) as members:
        client = [str(lab.binary), "--json", "--url", ",".join(member.url for member in members)]
        writing = subprocess.Popen(
            [*client, "append", "probe"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0
        )
        load = [*client, "bench", "append", "--seconds", "3", "--keep"]
        with writing, subprocess.Popen(load, stdout=subprocess.DEVNULL) as loading:
            _append(writing)
            time.sleep(2)
            members[0].process.send_signal(fault)
            start = time.monotonic()
            _append(writing)
            seconds = time.monotonic() - start
        require(loading.returncode == 0, "the load did not read back what was acknowledged")
        return seconds


def _append(writing: subprocess.Popen[bytes]) -> None:
    assert writing.stdin
    assert writing.stdout
    writing.stdin.write(b"1\n")
    require(b"first" in writing.stdout.readline(), "an append failed")
