"""The Python SDK beside redis-py, ChasquiMQ, Restate and DBOS. The programs are in python/."""

import json
from collections.abc import Callable
from functools import partial
from typing import Any

from . import durable, peers, restate
from .cluster import Postgres
from .rounds import Comparison
from .servers import Anabranch, Lab, Redis, output, require

DBOS_STORED = """SELECT count(*) FROM dbos.operation_outputs JOIN dbos.workflow_status
    USING (workflow_uuid) WHERE status = 'SUCCESS'"""


def run(program: str, *arguments: object, is_peer: bool = False) -> Any:
    python = peers.python() if is_peer else durable.PYTHON
    return json.loads(output([python, "-m", f"{__package__}.python.{program}", *arguments]))


def _redis_url(server: Redis) -> str:
    return f"redis://127.0.0.1:{server.port}"


def events(lab: Lab, work: str) -> float:
    with Anabranch(lab) as server:
        measured = run("events", server.url, work, lab.seconds)
        server.crash()
        require(server.records() == measured["count"], "a crash changed the number of records")
        return float(measured["per_second"])


def redis_events(lab: Lab, work: str) -> float:
    with Redis(lab) as server:
        return float(run("events", _redis_url(server), work, lab.seconds)["per_second"])


def jobs(lab: Lab, flags: str = "") -> float:
    with Anabranch(lab) as server:
        measured = run("jobs", server.url, lab.seconds, *flags.split())
        server.crash()
        counts = json.loads(output(server.client("queue show bench-1")))["counts"]
        require(counts["succeeded"] == measured["count"], "a crash changed the number of jobs")
        return float(measured["per_second"])


def chasquimq(lab: Lab) -> float:
    with Redis(lab) as server:
        measured = run("chasqui_jobs", _redis_url(server), lab.seconds, is_peer=True)
        return float(measured["per_second"])


def dbos(lab: Lab, at_once: int) -> float:
    with Postgres(lab) as server:
        url = server.store.replace("postgres:", "postgresql:", 1)
        measured = run("dbos_steps", url, at_once, restate.STEPS, lab.seconds, is_peer=True)
        stored = int(server.tool("psql", "-XAtc", DBOS_STORED))
        require(stored == measured["jobs"] * restate.STEPS, "DBOS lacks steps that it finished")
        return float(measured["per_second"])


def _beside_redis(work: str, what: str, goal: float | None = None) -> Comparison:
    ours, theirs = (partial(side, work=work) for side in (events, redis_events))
    return Comparison(f"Python: {what}", "/s", ours, "redis-py", theirs, goal)


def _steps(
    at_once: int, peer: str, theirs: Callable[..., float], goal: float | None = None
) -> Comparison:
    what = f"{at_once} jobs at once" if at_once > 1 else "one job at a time"
    ours = partial(durable.steps_a_second, language="Python", at_once=at_once)
    return Comparison(
        f"Python: steps, {what}", "/s", ours, peer, partial(theirs, at_once=at_once), goal
    )


ROWS = {
    "python-jobs": Comparison("Python: jobs", "/s", jobs, "ChasquiMQ", chasquimq, 2),
    "python-jobs-sync": Comparison(
        "Python: jobs, plain handlers",
        "/s",
        partial(jobs, flags="--plain"),
        "ChasquiMQ",
        chasquimq,
        None,
    ),
    "python-append": _beside_redis("append", "one awaited append", 1),
    "python-append-sync": _beside_redis("append-sync", "one blocking append", 1),
    "python-producers": _beside_redis("producers", "64 producers, awaiting each"),
    "python-pipelined": _beside_redis("pipelined", "pipelined appends"),
    "python-pipelined-sync": _beside_redis("pipelined-sync", "pipelined appends, blocking"),
    "python-batches": _beside_redis("batches", "batches of 100"),
    "python-follow": _beside_redis("follow", "catching up", 2),
    "python-follow-sync": _beside_redis("follow-sync", "catching up, blocking", 2),
    "python-steps": _steps(64, "Restate", restate.steps, 5),
    "python-steps-one": _steps(1, "Restate", restate.steps, 3),
    "python-steps-dbos": _steps(64, "DBOS", dbos),
    "python-steps-one-dbos": _steps(1, "DBOS", dbos),
}
