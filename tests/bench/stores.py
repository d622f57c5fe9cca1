"""Whole data folders: their size, and the time to back up, verify, restore and migrate them."""

import json
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

from . import bulk, tokens
from .api import Api
from .figures import MIB, Figure, peak_memory
from .servers import COMMAND_SECONDS, Anabranch, Lab, disk_bytes, output, require

TOKENS = 2_000_000
IDLE_SECONDS = 15


def _timed(lab: Lab, *words: object) -> tuple[float, Any]:
    start = time.monotonic()
    printed = output([lab.binary, "--json", *words])
    return time.monotonic() - start, json.loads(printed.splitlines()[-1])


def _require_found(report: Any, **expected: int) -> None:
    is_whole = not report["problems"] and expected.items() <= report.items()
    require(is_whole, f"a check of the store found {report}, and should have found {expected}")


def _upkeep(server: Anabranch, what: str, **expected: int) -> Iterator[Figure]:
    server.stop()
    lab = server.lab
    with tempfile.TemporaryDirectory(dir=lab.folder) as folder:
        backup, restored = Path(folder) / "backup", Path(folder) / "restored"
        backing_up, _ = _timed(lab, "backup", backup, "--data", server.data)
        yield Figure(f"Backup of {what}", backing_up, "s")
        commands: dict[str, list[object]] = {
            "Verifying the folder": ["verify", "--data", server.data],
            "Restoring the backup": ["restore", backup, "--data", restored],
        }
        for doing, command in commands.items():
            seconds, report = _timed(lab, *command)
            _require_found(report, **expected)
            yield Figure(doing, seconds, "s").relative_to(backing_up, "to the backup", at_most=3)


def upkeep_of_jobs(lab: Lab) -> Iterator[Figure]:
    with Anabranch(lab) as server:
        count = len(bulk.load_linked_jobs(server))
        yield from _upkeep(server, f"{count:,} jobs", jobs=count)


def _append_one_by_one(server: Anabranch, lines: list[str]) -> None:
    """A stream has one append in flight, so no two of its tokens share a commit or a time."""
    with tempfile.NamedTemporaryFile("w", dir=server.lab.folder) as file:
        file.writelines(f"{line}\n" for line in lines)
        file.flush()
        load = f"append --streams {tokens.STREAMS} --in-flight {tokens.STREAMS}"
        server.bench(f"{load} --count {len(lines)}", "--payloads", file.name)


def _append_pipelined(server: Anabranch, lines: list[str]) -> None:
    """For the first release, whose `bench` takes no payloads. Each line is still its own batch."""
    with ExitStack() as stack:
        writers = []
        for index in range(tokens.STREAMS):
            file = stack.enter_context(tempfile.TemporaryFile("w+", dir=server.lab.folder))
            file.writelines(f"{line}\n" for line in lines[index :: tokens.STREAMS])
            file.seek(0)
            writers.append((server.client(f"append bench-{index} --producer model"), file))
        running = [
            stack.enter_context(subprocess.Popen(command, stdin=file, stdout=subprocess.DEVNULL))
            for command, file in writers
        ]
        require(all(writer.wait() == 0 for writer in running), "an append failed")


def _disk_use(server: Anabranch, what: str, lines: list[str]) -> Iterator[Figure]:
    require(server.records() == len(lines), "some tokens are missing")
    time.sleep(IDLE_SECONDS)
    payloads = sum(map(len, lines))
    folder, packed = disk_bytes(server.data), disk_bytes(server.data / "packed")
    yield Figure(f"Payloads of {what}", payloads / MIB, "MiB")
    yield Figure("The data folder, to that", folder / payloads, "times", at_most=0.6)
    yield Figure("Its packed part alone, to that", packed / payloads, "times")


def token_events(lab: Lab) -> Iterator[Figure]:
    lines = list(islice(tokens.events(), lab.scaled(TOKENS)))
    what = f"{len(lines):,} tokens"
    with Anabranch(lab) as server:
        _append_one_by_one(server, lines)
        yield from _disk_use(server, what, lines)
        yield from _upkeep(server, what, records=len(lines))


def token_prose(lab: Lab) -> Iterator[Figure]:
    lines = list(islice(tokens.prose(), lab.scaled(TOKENS)))
    with Anabranch(lab) as server:
        _append_one_by_one(server, lines)
        yield from _disk_use(server, f"{len(lines):,} pieces of prose", lines)


def _migrate(server: Anabranch, lab: Lab, what: str) -> list[Figure]:
    """Starts the build of `lab` on the server's folder, and times it until a write lands."""
    server.stop()
    server.lab = lab
    start = time.monotonic()
    server.start(patience=COMMAND_SECONDS)
    with Api(server) as api:
        api.post("configure_queue", queue="migrated")
    seconds = time.monotonic() - start
    return [Figure(f"Migrating {what}", seconds, "s"), peak_memory(server, "during it")]


def _require_stored(server: Anabranch, **expected: int) -> None:
    server.stop()
    _require_found(_timed(server.lab, "verify", "--data", server.data)[1], **expected)


def migration(lab: Lab) -> Iterator[Figure]:
    assert lab.baseline
    old = replace(lab, binary=lab.baseline)
    lines = list(islice(tokens.events(), lab.scaled(TOKENS)))
    with Anabranch(old) as server:
        _append_pipelined(server, lines)
        what = f"{len(lines):,} tokens that the baseline wrote"
        yield from (replace(figure, at_most=None) for figure in _disk_use(server, what, lines))
        figures = _migrate(server, lab, "those tokens")
        _require_stored(server, records=len(lines))
        yield from figures
    with Anabranch(old) as server:
        count = len(bulk.load_linked_jobs(server))
        figures = _migrate(server, lab, f"{count:,} jobs")
        with Api(server) as api:
            api.require_counts(bulk.QUEUE, ready=count)
        _require_stored(server, jobs=count)
        yield from figures
