"""Each common piece of work through each interface, on the smallest records and on large ones.

Each interface but the command line has a program that takes URL WORK COUNT SIZE, and prints how
many records or jobs it came to and in how many seconds. A record is a JSON string of SIZE bytes.

  read, follow   all of the stream `narrow`
  follow-wide    the view of `wide`, whose records lie in its children in turn
  feed           the records of both
  append         pipelined, to the stream `written`
  output         as the output of one job
  jobs           as payloads, each enqueued and completed

Push delivery has only jobs, which are enqueued before it is timed.
"""

import json
import random
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from . import durable
from .api import Api
from .figures import Figure
from .servers import COMMAND_SECONDS, Anabranch, Lab, output, require

WORKS = ("read", "follow", "follow-wide", "feed", "append", "output", "jobs")
BATCH_BYTES = 512 << 10
WORKERS = 64
# The command line starts a process for each job.
MOST_COMMAND_JOBS = 2_000


@dataclass(frozen=True)
class Shape:
    name: str
    size: int
    records: int
    jobs: int
    children: int

    def rate(self, what: str, count: int, seconds: float) -> Figure:
        if self.size < 1 << 20:
            return Figure(what, count / seconds, "/s")
        return Figure(what, count * self.size / seconds / 1e6, "MB/s")


SHAPES = (Shape("20 bytes", 20, 300_000, 30_000, 1_000), Shape("1 MiB", 1 << 20, 200, 200, 100))

# Takes the words that run a client of the server, the work, the count and the size.
Interface = Callable[[Anabranch, list[str], str, int, int], tuple[int, float]]


def _texts(count: int, size: int) -> Iterator[str]:
    noise = random.Random(1)
    return (noise.randbytes(size // 2 - 1).hex() for _ in range(count))


def _load(server: Anabranch, shape: Shape, count: int) -> None:
    children = [f"child-{number}" for number in range(shape.children)]
    entries = [{"data": text} for text in _texts(count, shape.size)]
    at_once = min(max(BATCH_BYTES // shape.size, 1), len(children))
    with Api(server) as api:
        links = [{"open": {"name": child, "stream": child}} for child in children]
        api.post("append", stream="wide", entries=links)
        for first in range(0, count, at_once):
            part = entries[first : first + at_once]
            api.post("append", stream="narrow", entries=part)
            bodies = [
                {"stream": children[number % len(children)], "entries": [entry]}
                for number, entry in enumerate(part, first)
            ]
            if len(bodies) == 1:
                api.post("append", **bodies[0])
            else:
                api.post("batch", calls=[{"call": "append", "body": body} for body in bodies])


def _program(
    command: Callable[[Lab], Sequence[object]],
    server: Anabranch,
    settings: list[str],
    *load: object,
) -> tuple[int, float]:
    measured = json.loads(output([*settings, *command(server.lab), server.url, *load]))
    return measured["count"], measured["seconds"]


def _command_line(
    server: Anabranch, settings: list[str], work: str, count: int, size: int
) -> tuple[int, float]:
    """Its output goes to a file, in which the records are counted afterwards."""
    count = min(count, MOST_COMMAND_JOBS) if work == "jobs" else count
    lines, printed = server.lab.folder / "lines.jsonl", server.lab.folder / "printed.jsonl"
    lines.write_text("".join(f'"{text}"\n' for text in _texts(count, size)))
    commands = {
        "read": ["read narrow"],
        "follow": ["follow narrow --no-wait"],
        "follow-wide": ["follow wide --no-wait"],
        "feed": ["feed --no-wait"],
        "append": [f"append written {lines}"],
        "output": ["enqueue output", f"work output --until-empty -- cat {lines}"],
        "jobs": [
            f"enqueue jobs {lines}",
            f"work jobs --until-empty --concurrency {WORKERS} -- wc -c",
        ],
    }[work]
    start = time.monotonic()
    for words in commands:
        with printed.open("wb") as out:
            command = [*settings, *server.client(words)]
            subprocess.run(command, input=b"0\n", stdout=out, check=True, timeout=COMMAND_SECONDS)
    seconds = time.monotonic() - start
    is_read = work not in ("append", "output", "jobs")
    return printed.read_bytes().count(b'"data":"') if is_read else count, seconds


def _python(*arguments: str) -> Interface:
    return partial(_program, lambda _: [durable.PYTHON, "-m", *arguments])


def _node(program: str) -> Callable[..., tuple[int, float]]:
    return partial(
        _program, lambda lab: ["node", durable.HERE / program, durable.compiled_sdk(lab)]
    )


INTERFACES: dict[str, Interface] = {
    "Command line": _command_line,
    "HTTP": _python(f"{__package__}.python.over_http"),
    "Python": _python(f"{__package__}.python.over_sdk", "async"),
    "Python, blocking": _python(f"{__package__}.python.over_sdk", "blocking"),
    "TypeScript": _node("node-works.js"),
}


def _require_stored(server: Anabranch, counts: dict[str, int]) -> None:
    server.crash()
    with Api(server) as api:
        appended = api.get("get_stream", stream="written")["next"]
        require(appended == counts["append"], "some acknowledged records are missing")
        api.require_counts("jobs", succeeded=counts["jobs"])
        (job,) = api.get("list_jobs", queue="output", state="succeeded")["items"]
        written = api.get("get_stream", stream=f"job:{job['id']}")["next"]
        require(written > counts["output"], "some of a job's output is missing")


def _pushes(kind: type[Anabranch], lab: Lab, shape: Shape) -> Figure:
    with kind(lab) as server:
        jobs = lab.scaled(shape.jobs)
        count, seconds = _node("node-push.js")(server, server.admitting(), jobs, shape.size)
        server.crash()
        with Api(server) as api:
            api.require_counts("bench-1", succeeded=jobs)
    return shape.rate(f"Push delivery: jobs, {shape.name}", count, seconds)


def rates(kind: type[Anabranch], lab: Lab) -> Iterator[Figure]:
    for shape in SHAPES:
        records, jobs = lab.scaled(shape.records), lab.scaled(shape.jobs)
        with Anabranch(lab) as loaded:
            _load(loaded, shape, records)
            loaded.stop()
            for name, interface in INTERFACES.items():
                with loaded.copy_as(kind) as server:
                    settings, counts = server.admitting(), {}
                    for work in WORKS:
                        wanted = {"feed": 2 * records, "jobs": jobs}.get(work, records)
                        counts[work], seconds = interface(
                            server, settings, work, wanted, shape.size
                        )
                        require(
                            work == "jobs" or counts[work] == wanted, f"{name}: {work} fell short"
                        )
                        yield shape.rate(f"{name}: {work}, {shape.name}", counts[work], seconds)
                    _require_stored(server, counts)
        yield _pushes(kind, lab, shape)
