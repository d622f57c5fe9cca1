"""The rows that set us against something else, by name. A module may bring a table of its own."""

from functools import partial

from . import brokers, cluster, langgraph_rows, logs, python_rows, queues, typescript_rows, web
from .figures import FLAT
from .rounds import Comparison
from .servers import Anabranch, DurableStreams, System


def _idle_claimers(work: str, system: System) -> Comparison:
    many, one = (partial(queues.cpu_for_a_job, system, claimers=count) for count in (5_000, 1))
    return Comparison(work, "µs", many, "one claimer", one, FLAT)


MERGED_VIEW = "/v1/follow?stream=bench-0"

# These run this checkout's SDKs, so by default they are not set against another build.
SDK_COMPARISONS: dict[str, Comparison] = {
    **brokers.ROWS,
    **python_rows.ROWS,
    **langgraph_rows.ROWS,
    **typescript_rows.ROWS,
}

COMPARISONS = {
    "append": Comparison(
        "Appends, 4,096 in flight", "/s", logs.appends, "Redis XADD", logs.xadds, 2.5
    ),
    "latency": Comparison(
        "One append, median", "ms", logs.append_latency, "Redis XADD", logs.xadd_latency, 0.9
    ),
    "http": Comparison(
        "HTTP appends",
        "/s",
        partial(web.appends, Anabranch),
        "durable-streams",
        partial(web.appends, DurableStreams),
        1.5,
    ),
    "replay": Comparison(
        "Merged replay, cold disk",
        "/s",
        partial(logs.replay, cached=False),
        "Redis XRANGE",
        logs.xranges,
        2,
    ),
    "replay-cached": Comparison(
        "Merged replay, cached files",
        "/s",
        partial(logs.replay, cached=True),
        "Redis XRANGE",
        logs.xranges,
        2,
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
        0.75,
    ),
    "jobs": Comparison("Jobs", "/s", queues.jobs, "BullMQ", queues.bullmq, 10),
    "jobs-chasquimq": Comparison("Jobs", "/s", queues.jobs, "ChasquiMQ", queues.chasquimq, 2),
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
        "100,000 streams", "/s", logs.appends_over_many_streams, "1,000 streams", logs.appends, 0.7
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
    **SDK_COMPARISONS,
    "cluster": Comparison(
        "Appends on PostgreSQL", "/s", cluster.appends, "one INSERT each", cluster.inserts, 5
    ),
    "cluster-rocksdb": Comparison(
        "Appends on PostgreSQL", "/s", cluster.appends, "on RocksDB", logs.appends, 0.6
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
        "Jobs on PostgreSQL", "/s", cluster.jobs, "on RocksDB", queues.jobs, 0.5
    ),
    "cluster-claimers": _idle_claimers(
        "CPU for a job on PostgreSQL, 5,000 idle claimers", cluster.one_server
    ),
}
