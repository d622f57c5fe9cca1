"""The same work on us and on a peer, in alternating rounds."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from statistics import median
from typing import TypeVar

from . import cluster, logs, queues, web
from .figures import FLAT, is_more_better
from .servers import Anabranch, DurableStreams, Lab, System

Measure = Callable[[Lab], float]
T = TypeVar("T")


def take_turns(one: Callable[[], T], other: Callable[[], T], rounds: int) -> list[list[T]]:
    """Gives the results of each side. The side that goes first changes with every round."""
    results: list[list[T]] = [[], []]
    sides = list(zip((one, other), results, strict=True))
    for _ in range(rounds):
        for measure, measured in sides:
            measured.append(measure())
        sides.reverse()
    return results


@dataclass(frozen=True)
class Comparison:
    work: str
    unit: str
    ours: Measure
    peer: str
    theirs: Measure
    goal: float

    @property
    def is_latency(self) -> bool:
        return not is_more_better(self.unit)

    def run(self, lab: Lab, rounds: int) -> "Outcome":
        return Outcome(self, *take_turns(lambda: self.ours(lab), lambda: self.theirs(lab), rounds))


@dataclass(frozen=True)
class Outcome:
    comparison: Comparison
    ours: list[float]
    theirs: list[float]

    @property
    def ratio(self) -> float:
        return median(self.ours) / median(self.theirs)

    @property
    def is_met(self) -> bool:
        goal = self.comparison.goal
        return self.ratio <= goal if self.comparison.is_latency else self.ratio >= goal


def _idle_claimers(work: str, system: System) -> Comparison:
    many, one = (partial(queues.cpu_for_a_job, system, claimers=count) for count in (5_000, 1))
    return Comparison(work, "µs", many, "one claimer", one, FLAT)


MERGED_VIEW = "/v1/follow?stream=bench-0"

COMPARISONS = {
    "append": Comparison(
        "Appends, 4,096 in flight", "/s", logs.appends, "Redis XADD", logs.xadds, 1.5
    ),
    "latency": Comparison(
        "One append, median", "ms", logs.append_latency, "Redis XADD", logs.xadd_latency, 1.5
    ),
    "http": Comparison(
        "HTTP appends",
        "/s",
        partial(web.appends, Anabranch),
        "durable-streams",
        partial(web.appends, DurableStreams),
        1,
    ),
    "replay": Comparison(
        "Merged replay, cold disk",
        "/s",
        partial(logs.replay, cached=False),
        "Redis XRANGE",
        logs.xranges,
        1,
    ),
    "replay-cached": Comparison(
        "Merged replay, cached files",
        "/s",
        partial(logs.replay, cached=True),
        "Redis XRANGE",
        logs.xranges,
        1,
    ),
    "sse": Comparison(
        "1,000 SSE readers, p99",
        "ms",
        partial(web.delivery, Anabranch),
        "durable-streams",
        partial(web.delivery, DurableStreams),
        1,
    ),
    "sse-view": Comparison(
        "1,000 merged views, p99",
        "ms",
        partial(web.delivery, Anabranch, target=MERGED_VIEW),
        "durable-streams",
        partial(web.delivery, DurableStreams),
        1,
    ),
    "jobs": Comparison("Jobs", "/s", queues.jobs, "BullMQ", queues.bullmq, 5),
    "claimers": _idle_claimers("CPU for a job, 5,000 idle claimers", Anabranch),
    "groups": Comparison(
        "CPU for a job, 100,000 groups",
        "µs",
        partial(queues.claim_among_groups, groups=100_000),
        "one group",
        partial(queues.claim_among_groups, groups=1),
        FLAT,
    ),
    "streams": Comparison(
        "100,000 streams", "/s", logs.appends_over_many_streams, "1,000 streams", logs.appends, 0.5
    ),
    # Long enough that compactions of the streams' rows are part of it.
    "streams-sustained": Comparison(
        "100,000 streams, sustained",
        "/s",
        partial(logs.appends_over_many_streams, times=4),
        "1,000 streams",
        partial(logs.appends, times=4),
        0.5,
    ),
    "large": Comparison("16 KiB records", "MB/s", logs.large_records, "the disk", logs.disk, 0.25),
    "cluster": Comparison(
        "Appends on PostgreSQL", "/s", cluster.appends, "one INSERT each", cluster.inserts, 5
    ),
    "cluster-rocksdb": Comparison(
        "Appends on PostgreSQL", "/s", cluster.appends, "on RocksDB", logs.appends, 0.25
    ),
    "cluster-forwarded": Comparison(
        "Forwarded appends",
        "/s",
        partial(cluster.appends, servers=3),
        "direct",
        cluster.appends,
        0.5,
    ),
    "cluster-jobs": Comparison(
        "Jobs on PostgreSQL", "/s", cluster.jobs, "on RocksDB", queues.jobs, 0.25
    ),
    "cluster-claimers": _idle_claimers(
        "CPU for a job on PostgreSQL, 5,000 idle claimers", cluster.one_server
    ),
}
