"""The TypeScript SDK in one Node process, beside ioredis, BullMQ and Restate."""

import json
from collections.abc import Callable
from functools import partial
from typing import Any

from . import durable, peers, queues, restate
from .api import Api
from .rounds import Comparison
from .secured import Secured
from .servers import Anabranch, Lab, Redis, output, require

RECORD_BYTES = 256
TOKEN_BYTES = 20
LARGE_BYTES = 1 << 20
PUSHED_JOBS = 40_000

Log = type[Anabranch | Redis]


def _run(program: str, server: Anabranch | Redis, *arguments: object) -> Any:
    library = "ioredis" if isinstance(server, Redis) else durable.compiled_sdk(server.lab)
    path = peers.with_npm_packages(program)
    return json.loads(output([*server.admitting(), "node", path, library, server.url, *arguments]))


def appends(
    system: Log, lab: Lab, work: str = "pipeline", size: int = RECORD_BYTES, streams: int = 1_000
) -> float:
    with system(lab) as server:
        measured = _run("node-logs.js", server, work, lab.seconds, size, streams)
        if isinstance(server, Anabranch):
            server.crash()
        require(server.records() == measured["count"], "some acknowledged records are missing")
        return float(measured["per_second"])


def catch_up(
    system: Log, lab: Lab, records: int = 1_000_000, size: int = RECORD_BYTES, streams: int = 17
) -> float:
    """We read from our files after a restart, and Redis from its memory."""
    tree = (lab.scaled(records), size, streams)
    with system(lab) as server:
        _run("node-logs.js", server, "write", *tree)
        if isinstance(server, Anabranch):
            server.crash()
        return float(_run("node-logs.js", server, "read", *tree)["per_second"])


def jobs(lab: Lab, system: type[Anabranch] = Anabranch) -> float:
    return _jobs(system(lab), "node-jobs.js", lab.seconds)


def pushes(lab: Lab) -> float:
    return _jobs(Anabranch(lab), "node-push.js", lab.scaled(PUSHED_JOBS), RECORD_BYTES)


def _jobs(server: Anabranch, program: str, *load: float) -> float:
    with server:
        measured = _run(program, server, *load)
        server.crash()
        with Api(server) as api:
            api.require_counts("bench-1", succeeded=measured["count"])
        return float(measured["per_second"])


def _beside_ioredis(
    what: str, measure: Callable[..., float], goal: float | None = None, **load: object
) -> Comparison:
    ours, theirs = (partial(measure, system, **load) for system in (Anabranch, Redis))
    return Comparison(f"TypeScript: {what}", "/s", ours, "ioredis", theirs, goal)


def _steps(what: str, at_once: int, goal: float) -> Comparison:
    ours = partial(durable.steps_a_second, language="TypeScript", at_once=at_once)
    theirs = partial(restate.steps, at_once=at_once)
    return Comparison(f"TypeScript: steps, {what}", "/s", ours, "Restate", theirs, goal)


ROWS = {
    "node-jobs": Comparison("TypeScript: jobs", "/s", jobs, "BullMQ", queues.bullmq, 3),
    "node-pipelined": _beside_ioredis("pipelined appends", appends, 1.5),
    "node-follow": _beside_ioredis("catching up", catch_up, 1.5),
    "node-steps": _steps("64 jobs at once", 64, 5),
    "node-steps-one": _steps("one job at a time", 1, 3),
    "node-scattered": _beside_ioredis(
        "awaited appends, each to another stream", appends, work="scatter"
    ),
    "node-tokens": _beside_ioredis(
        "tokens piped to one stream", appends, work="pipe", size=TOKEN_BYTES, streams=1
    ),
    "node-large": _beside_ioredis("1 MiB appends", appends, size=LARGE_BYTES),
    "node-follow-wide": _beside_ioredis(
        "catching up on tokens in 1,000 streams", catch_up, size=TOKEN_BYTES, streams=1_000
    ),
    "node-follow-large": _beside_ioredis(
        "catching up on 1 MiB records", catch_up, records=500, size=LARGE_BYTES
    ),
    "node-pipelined-tls": Comparison(
        "TypeScript: pipelined appends, with a token and TLS",
        "/s",
        partial(appends, Secured),
        "with neither",
        partial(appends, Anabranch),
        None,
    ),
    "node-jobs-tls": Comparison(
        "TypeScript: jobs, with a token and TLS",
        "/s",
        partial(jobs, system=Secured),
        "with neither",
        jobs,
        None,
    ),
    "node-push": Comparison(
        "TypeScript: push deliveries", "/s", pushes, "BullMQ", queues.bullmq, None
    ),
}
