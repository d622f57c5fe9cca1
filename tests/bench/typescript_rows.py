"""The TypeScript SDK in one Node process, beside ioredis, BullMQ and Restate."""

import json
import secrets
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from . import durable, peers, queues, restate
from .api import Api
from .rounds import Comparison
from .servers import Anabranch, Lab, Redis, output, require

RECORD_BYTES = 256
TOKEN_BYTES = 20
LARGE_BYTES = 1 << 20
PUSHED_JOBS = 40_000

Log = type[Anabranch | Redis]


class Secured(Anabranch):
    """It needs a token and TLS until it crashes, after which its records can be counted plainly."""

    def __init__(self, lab: Lab) -> None:
        super().__init__(lab)
        self.url = self.url.replace("http:", "https:")
        self.with_secret = ["env", f"ANABRANCH_SECRET={secrets.token_hex(32)}"]
        self.certificate, self.key = (Path(lab.folder, name) for name in ("tls.pem", "tls.key"))
        make = "openssl req -x509 -nodes -newkey rsa:2048 -subj /CN=bench -addext"
        files = ["-out", self.certificate, "-keyout", self.key]
        output([*make.split(), "subjectAltName=IP:127.0.0.1", *files])

    def command(self) -> Sequence[object]:
        tls = ["--tls-cert", self.certificate, "--tls-key", self.key]
        is_secured = self.url.startswith("https:")
        return [*self.with_secret, *super().command(), *tls] if is_secured else super().command()

    def crash(self, *, cold: bool = False) -> None:
        self.url = self.url.replace("https:", "http:")
        super().crash(cold=cold)

    def admitting_node(self) -> list[str]:
        token = output([*self.with_secret, self.lab.binary, "token"]).strip()
        return ["env", f"NODE_EXTRA_CA_CERTS={self.certificate}", f"BENCH_TOKEN={token}"]


def _run(program: str, server: Anabranch | Redis, *arguments: object) -> Any:
    library = "ioredis" if isinstance(server, Redis) else durable.compiled_sdk(server.lab)
    settings = server.admitting_node() if isinstance(server, Secured) else []
    path = peers.with_npm_packages(program)
    return json.loads(output([*settings, "node", path, library, server.url, *arguments]))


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
    return _jobs(Anabranch(lab), "node-push.js", lab.scaled(PUSHED_JOBS))


def _jobs(server: Anabranch, program: str, amount: float) -> float:
    with server:
        measured = _run(program, server, amount)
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
