"""Jobs that are both enqueued and completed."""

import json
import selectors
import time
from contextlib import ExitStack

from . import peers
from .api import HOUR_MS, Api
from .servers import START_SECONDS, Anabranch, Lab, Redis, System, output, require

BACKLOG_JOBS = 300_000
JOBS_PER_CALL = 1_000


def jobs(lab: Lab) -> float:
    with Anabranch(lab) as server:
        measured = server.bench(f"jobs --seed 1 --seconds {lab.seconds}")
        server.crash()
        counts = json.loads(output(server.client("queue show bench-1")))["counts"]
        require(counts["succeeded"] == measured["count"], "a crash changed the number of jobs")
        return float(measured["per_second"])


def cpu_for_a_job(system: System, lab: Lab, claimers: int) -> float:
    """The server's microseconds for each job, when a job is enqueued once the last is complete."""
    with system(lab) as server, ExitStack() as stack, selectors.DefaultSelector() as waiting:
        for _ in range(claimers):
            claimer = stack.enter_context(Api(server))
            claimer.send("claim", queue="idle", wait_ms=HOUR_MS)
            waiting.register(claimer.connection.sock, selectors.EVENT_READ, claimer)
        _wait_for_claimers(server, claimers)

        api = stack.enter_context(Api(server))
        count, before, end = 0, server.cpu_seconds(), time.monotonic() + lab.seconds
        while time.monotonic() < end:
            api.post("enqueue", queue="idle", jobs=[{"data": count}])
            answered = waiting.select(START_SECONDS)
            require(len(answered) == 1, f"{len(answered)} claims were answered for one job")
            claimer = answered[0][0].data
            jobs = claimer.answer()["jobs"]
            # It claims again first, so that even a lone claimer is waiting when the next job comes.
            claimer.send("claim", queue="idle", wait_ms=HOUR_MS)
            api.complete("idle", jobs)
            count += 1
        seconds = server.cpu_seconds() - before
        api.require_counts("idle", succeeded=count)
        _wait_for_claimers(server, claimers)
    return seconds / count * 1e6


def claim_among_groups(lab: Lab, groups: int) -> float:
    """The server's microseconds to claim and complete one job of a backlog that is in groups."""
    backlog, groups = lab.scaled(BACKLOG_JOBS), max(lab.scaled(groups), 1)
    with Anabranch(lab) as server, Api(server) as api:
        for first in range(0, backlog, JOBS_PER_CALL):
            numbers = range(first, min(first + JOBS_PER_CALL, backlog))
            jobs = [{"data": number, "group": f"tenant-{number % groups}"} for number in numbers]
            api.post("enqueue", queue="fair", jobs=jobs)

        count, before, end = 0, server.cpu_seconds(), time.monotonic() + lab.seconds
        while count < backlog and time.monotonic() < end:
            jobs = api.post("claim", queue="fair")["jobs"]
            require([job["data"] for job in jobs] == [count], "a group missed its turn")
            api.complete("fair", jobs)
            count += 1
        seconds = server.cpu_seconds() - before
    return seconds / count * 1e6


def _wait_for_claimers(server: Anabranch, claimers: int) -> None:
    deadline = time.monotonic() + START_SECONDS
    while (waiting := server.metric("waiting_calls")) != claimers:
        require(time.monotonic() < deadline, f"{waiting:.0f} of {claimers} claims are waiting")
        time.sleep(0.05)


def bullmq(lab: Lab) -> float:
    with Redis(lab) as redis:
        return float(output(["node", peers.bullmq(), redis.port, lab.seconds]))


def chasquimq(lab: Lab) -> float:
    with Redis(lab) as redis:
        return float(output([peers.chasquimq_load(), redis.port, lab.seconds]))
