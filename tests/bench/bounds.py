"""What must stay flat or small, however long the server runs and however much it holds."""

import json
import random
import signal
import subprocess
import time
from collections.abc import Callable, Iterator
from functools import partial
from statistics import mean, median

from . import (
    bulk,
    cluster,
    console,
    durable,
    fan_in,
    feed,
    finding,
    forks,
    interfaces,
    stores,
    views,
    web,
)
from .figures import FLAT, MIB, Figure, peak_memory
from .logs import TREE, appends
from .secured import Secured
from .servers import Anabranch, Lab, disk_bytes, output, require

# Three times the payloads that the long run retains.
LONG_RUN_DISK_MIB = 3_000
IDLE_FOLLOWERS = 10_000
# Two whole rounds of heartbeats.
IDLE_SECONDS = 40


def long_run(lab: Lab, minutes: int = 10) -> Iterator[Figure]:
    with Anabranch(lab) as server:
        command = server.client(f"bench append --seconds {60 * minutes} --retain 4000000 --keep")
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as load:
            disk = 0.0
            while load.poll() is None:
                disk = max(disk, disk_bytes(server.data) / MIB)
                time.sleep(2)
            printed = load.communicate()[0]
        require(load.returncode == 0, "the long run failed")
        seconds = json.loads(printed.splitlines()[-1])["each_second"]
        rates = [sum(seconds[60 * minute :][:60]) / 60 for minute in range(minutes)]
        yield Figure("Long run: first minute", rates[0], "/s")
        yield Figure(
            "Long run: worst minute to first", min(rates) / rates[0], "times", at_least=0.8
        )
        yield Figure("Long run: peak disk use", disk, "MiB", at_most=LONG_RUN_DISK_MIB)
        yield peak_memory(server, "in the long run")


def _restart(server: Anabranch, when: str) -> Figure:
    """Killed under load, so that there is a journal to replay, and timed until a write lands."""
    seed = random.getrandbits(32)
    with subprocess.Popen(server.client(f"bench append --seed {seed} --seconds 60")) as load:
        time.sleep(2)
        seen = server.records(f"bench-{seed}-")
        server.kill()
        load.kill()
    server.drop_page_cache()
    start = time.monotonic()
    server.start()
    output(server.client("append restarted"), stdin="1\n")
    elapsed = time.monotonic() - start
    require(0 < seen <= server.records(f"bench-{seed}-"), "a restart lost records")
    return Figure(f"Restart after kill -9, {when}", elapsed, "s", at_most=2)


def big_store(lab: Lab) -> Iterator[Figure]:
    with Anabranch(lab) as server:
        yield _restart(server, "new store")
        server.bench("append --streams 1000000 --size 5400 --count 1000000")
        yield peak_memory(server, "with 1,000,000 streams and 5 GiB")
        yield _restart(server, f"{disk_bytes(server.data) / MIB / 1024:.1f} GiB store")


def _cpu_in_a_second(server: Anabranch) -> float:
    before = server.cpu_seconds()
    time.sleep(1)
    return server.cpu_seconds() - before


def idle_followers(lab: Lab) -> Iterator[Figure]:
    targets = [f"/v1/follow?stream=bench-1-{index}" for index in range(IDLE_FOLLOWERS)]
    with Anabranch(lab) as server:
        server.bench(f"append --seed 1 --streams {IDLE_FOLLOWERS} --count {IDLE_FOLLOWERS}")
        # Otherwise the followers would be given memory that the appends had freed.
        server.crash()
        before = server.memory("VmRSS")
        with web.following(server, targets):
            time.sleep(1)
            cpu = [_cpu_in_a_second(server) for _ in range(IDLE_SECONDS)]
            each = (server.memory("VmRSS") - before) / IDLE_FOLLOWERS
            require(server.metric("followers") == IDLE_FOLLOWERS, "some followers were dropped")
    yield Figure("10,000 idle SSE followers: memory each", each / 1024, "KiB", at_most=32)
    yield Figure("Their CPU in the median second", 100 * median(cpu), "% of a core", at_most=0.1)
    yield Figure("Their CPU with heartbeats", 100 * mean(cpu), "% of a core", at_most=1)


def _median_ms(server: Anabranch, words: str) -> float:
    return float(server.bench(words)["latency_ms"]["p50"])


def resume(lab: Lab) -> Iterator[Figure]:
    with Anabranch(lab) as server:
        server.bench(f"{TREE} --stage write")
        # Both depths are packed. Newer records are still in memory, and cheaper.
        at_depth = f"{TREE} --stage resume --depth"
        shallow, deep = (_median_ms(server, f"{at_depth} {depth}") for depth in (0, 750_000))
    yield Figure("Resume at the start, median", shallow, "ms")
    yield Figure("Resume 750,000 records in", deep, "ms").relative_to(shallow, "to that", FLAT)


def scale(lab: Lab) -> Iterator[Figure]:
    for streams in (100, 10_000):
        yield Figure(
            f"Appends over {streams:,} streams", appends(lab, f"--streams {streams}"), "/s"
        )


def claim(lab: Lab) -> Iterator[Figure]:
    with Anabranch(lab) as server:
        time_claims = f"claim --seconds {lab.seconds}"
        empty = _median_ms(server, time_claims)
        yield Figure("Claim from a new queue, median", empty, "ms")
        jobs = lab.scaled(bulk.JOBS)
        for state in ("finished", "delayed"):
            full = _median_ms(server, f"{time_claims} --{state} {jobs}")
            yield Figure(f"With {jobs:,} {state} jobs", full, "ms").relative_to(
                empty, "to that", FLAT
            )
        yield peak_memory(server, f"with those {2 * jobs:,} jobs")


def failover(lab: Lab) -> Iterator[Figure]:
    faults = {"killed": signal.SIGKILL, "silent": signal.SIGSTOP, "stopped": signal.SIGTERM}
    for word, fault in faults.items():
        yield Figure(
            f"Next ack once the owner is {word}", cluster.outage(lab, fault), "s", at_most=10
        )


MIGRATION = "migration"
BOUNDS: dict[str, Callable[[Lab], Iterator[Figure]]] = {
    "resume": resume,
    "wide": views.wide_tree,
    "chat": views.long_chat,
    "late": views.late_joiner,
    "filter": views.filtered,
    "scale": scale,
    "claim": claim,
    "steps": durable.steps,
    "resumes": durable.resumes,
    "waiting": durable.waiting,
    "idle": idle_followers,
    "sweeps": partial(bulk.sweeps, Anabranch),
    "expiry": partial(bulk.expiry, Anabranch),
    "delays": partial(bulk.delays, Anabranch),
    "fan-in": partial(fan_in.removals, Anabranch),
    "feed": feed.feed,
    "forks": forks.forks,
    "finding": finding.finding,
    "interfaces": partial(interfaces.rates, Anabranch),
    "interfaces-tls": partial(interfaces.rates, Secured),
    "console": console.huge_runs,
    "upkeep": stores.upkeep_of_jobs,
    "tokens": stores.token_events,
    "prose": stores.token_prose,
    MIGRATION: stores.migration,
    "big": big_store,
    "long": long_run,
    "cluster-failover": failover,
    "cluster-sweeps": partial(bulk.sweeps, cluster.one_server),
    "cluster-expiry": partial(bulk.expiry, cluster.one_server),
    "cluster-fan-in": partial(fan_in.removals, cluster.one_server),
    "cluster-delays": partial(bulk.delays, cluster.one_server),
}
# These are short enough to repeat on two builds.
QUICK_BOUNDS = ("resume", "scale", "claim", "idle", "cluster-failover")
# The first release cannot run these, so they are never set against a baseline.
NEW_BUILD_ONLY = (
    "wide",
    "chat",
    "late",
    "filter",
    "steps",
    "resumes",
    "waiting",
    "fan-in",
    "cluster-fan-in",
    "feed",
    "forks",
    "finding",
    "interfaces",
    "interfaces-tls",
    "console",
    "tokens",
    "prose",
    MIGRATION,
)
