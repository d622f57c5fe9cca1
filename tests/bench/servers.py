"""Starts each system on loopback, in an empty folder, with every acknowledgement synced."""

import csv
import json
import os
import re
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, closing
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path
from typing import Any, Self

from . import peers

START_SECONDS = 30
COMMAND_SECONDS = 1800


@dataclass(frozen=True)
class Lab:
    """What every measurement is given."""

    binary: Path
    folder: Path
    seconds: float
    scale: float = 1
    # An older build, if the run is to be set against one.
    baseline: Path | None = None

    def scaled(self, count: int) -> int:
        return round(count * self.scale)


class BenchError(Exception):
    """A system did not do the work, so its figure would mean nothing."""


def require(holds: bool, otherwise: str) -> None:
    if not holds:
        raise BenchError(otherwise)


def output(command: Sequence[object], stdin: str | None = None) -> str:
    words = [str(word) for word in command]
    done = subprocess.run(
        words, input=stdin, capture_output=True, text=True, timeout=COMMAND_SECONDS, check=False
    )
    require(done.returncode == 0, f"{' '.join(words[:5])} failed: {done.stderr}")
    return done.stdout


def disk_bytes(folder: Path) -> int:
    # Files vanish under du, which then complains and still gives the total.
    usage = subprocess.run(["du", "-sk", folder], capture_output=True, text=True, check=False)
    return int(usage.stdout.split()[0]) * 1024


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


class Server:
    process: subprocess.Popen[bytes]

    def __init__(self, lab: Lab) -> None:
        self.lab = lab
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.data = Path(tempfile.mkdtemp(dir=lab.folder))

    def command(self) -> Sequence[object]:
        raise NotImplementedError

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()
        shutil.rmtree(self.data)
        # The next system must not pay for what this one left to write back.
        os.sync()

    def start(self, patience: float = START_SECONDS) -> None:
        own = ("ANABRANCH_", "OTEL_")
        settings = {k: v for k, v in os.environ.items() if not k.startswith(own)}
        words = [str(word) for word in self.command()]
        self.process = subprocess.Popen(words, stdout=subprocess.DEVNULL, env=settings)
        deadline = time.monotonic() + patience
        while self.process.poll() is None and time.monotonic() < deadline:
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", self.port)) == 0:
                    return
            time.sleep(0.005)
        self.kill()
        raise BenchError(f"{words[0]} did not start")

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def stop(self) -> None:
        """Shuts it down cleanly, and leaves its files."""
        self.process.terminate()
        require(self.process.wait(COMMAND_SECONDS) == 0, "a server did not stop cleanly")
        os.sync()

    def crash(self, *, cold: bool = False) -> None:
        """Kills it and starts it again, so that it has only what is in its files."""
        self.kill()
        if cold:
            self.drop_page_cache()
        self.start()

    def files(self) -> list[Path]:
        return [path for path in self.data.rglob("*") if path.is_file()]

    def drop_page_cache(self) -> None:
        os.sync()
        for path in self.files():
            with path.open("rb") as file:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)

    def memory(self, field: str) -> int:
        """In bytes. `VmRSS` is what is resident now, and `VmHWM` the most that ever was."""
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.findall(rf"{field}:\s+(\d+)", status)[0]) * 1024

    def reset_peak_memory(self) -> None:
        """Makes `VmHWM` start over from what is resident now."""
        Path(f"/proc/{self.process.pid}/clear_refs").write_text("5")

    def admitting(self) -> list[str]:
        """The words before a client's command that let it in. An open server needs none."""
        return []

    def cpu_seconds(self) -> float:
        """Of all its threads, those that have ended too."""
        fields = Path(f"/proc/{self.process.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


class Anabranch(Server):
    def command(self) -> Sequence[object]:
        place = ["--data", self.data, "--listen", f"127.0.0.1:{self.port}"]
        return [self.lab.binary, "serve", *place, "--log", "warn"]

    def copy(self) -> AbstractContextManager["Anabranch"]:
        """Runs another server, on a copy of this stopped one's store."""
        return self.copy_as(Anabranch)

    def copy_as(self, kind: type["Anabranch"]) -> "Anabranch":
        copy = kind(self.lab)
        output(["cp", "-aT", self.data, copy.data])
        os.sync()
        return copy

    def client(self, words: str) -> list[str]:
        return [str(self.lab.binary), "--url", self.url, "--json", *words.split()]

    def bench(self, words: str, *unsplit: str) -> Any:
        """Runs a load generator, which fails unless all that was acknowledged reads back."""
        command = [*self.client(f"bench {words} --keep"), *unsplit]
        return json.loads(output(command).splitlines()[-1])

    def records(self, prefix: str = "bench-") -> int:
        streams = output(self.client(f"list {prefix}")).splitlines()
        return sum(json.loads(stream)["next"] for stream in streams)

    def appends(self, words: str) -> Any:
        """Also counts them again after a crash."""
        measured = self.bench(f"append {words}")
        self.crash()
        require(self.records() == measured["count"], "a crash changed the number of records")
        return measured

    def metric(self, name: str) -> float:
        with closing(HTTPConnection("127.0.0.1", self.port)) as connection:
            connection.request("GET", "/metrics")
            text = connection.getresponse().read().decode()
        return sum(map(float, re.findall(rf"^anabranch_{name}\b\S* (\S+)", text, re.MULTILINE)))


# Gives a running server with an empty store.
System = Callable[[Lab], AbstractContextManager[Anabranch]]


class Redis(Server):
    def command(self) -> Sequence[object]:
        durable = "--appendonly yes --appendfsync always"
        # In its favour, it never forks to take a snapshot or to rewrite its log.
        steady = ["--save", "", "--auto-aof-rewrite-percentage", 0]
        place = ["--bind", "127.0.0.1", "--port", self.port, "--dir", self.data]
        return [peers.redis("redis-server"), *place, *durable.split(), *steady]

    def benchmark(self, options: str, command: Sequence[str]) -> dict[str, str]:
        program = [peers.redis("redis-benchmark"), "-p", self.port, "--csv"]
        return next(csv.DictReader(output([*program, *options.split(), *command]).splitlines()))

    def records(self) -> int:
        total = "local n = 0 for _, key in ipairs(redis.call('KEYS', '*')) do "
        total += "n = n + redis.call('XLEN', key) end return n"
        return int(output([peers.redis("redis-cli"), "-p", self.port, "EVAL", total, 0]))


class DurableStreams(Server):
    def command(self) -> Sequence[object]:
        return [peers.durable_streams(), "--port", self.port, "--data-dir", self.data]
