"""Appends and replays: ours over gRPC, Redis Streams under redis-benchmark, and the bare disk."""

import mmap
import os
import random
import tempfile
import time
from collections.abc import Iterator

from .servers import Anabranch, Lab, Redis, require

RECORD_BYTES = 256
LARGE_RECORD_BYTES = 16 << 10
TREE = "follow --seed 1 --streams 17 --records 1000000"
XRANGE_PAGE = 1_000

# redis-benchmark puts a random number of the same length in place of each mark.
MARK = "__rand_int__"
PAYLOAD = 2 * MARK + random.Random(1).randbytes(RECORD_BYTES // 2 - len(MARK)).hex()
XADD = ["XADD", f"stream:{MARK}", "*", "data", PAYLOAD]


def appends(lab: Lab, flags: str = "", times: int = 1) -> float:
    with Anabranch(lab) as server:
        return float(server.appends(f"--seconds {times * lab.seconds} {flags}")["per_second"])


def appends_over_many_streams(lab: Lab, times: int = 1) -> float:
    return appends(lab, "--streams 100000", times)


def append_latency(lab: Lab) -> float:
    with Anabranch(lab) as server:
        measured = server.appends(f"--seconds {lab.seconds} --in-flight 1")
        return float(measured["latency_ms"]["p50"])


def _xadd(redis: Redis, count: float, options: str) -> dict[str, str]:
    measured = redis.benchmark(f"-n {int(count)} {options}", XADD)
    require(redis.records() >= int(count), "Redis lacks records that it acknowledged")
    return measured


def xadds(lab: Lab) -> float:
    with Redis(lab) as redis:
        return float(_xadd(redis, 300_000 * lab.seconds, "-r 1000 -c 16 -P 256")["rps"])


def xadd_latency(lab: Lab) -> float:
    with Redis(lab) as redis:
        return float(_xadd(redis, 3_000 * lab.seconds, "-r 1000 -c 1")["p50_latency_ms"])


def replay(lab: Lab, *, cached: bool) -> float:
    """After a restart, so from the store's files, which the kernel may or may not have cached."""
    with Anabranch(lab) as server:
        server.bench(f"{TREE} --stage write")
        server.crash(cold=not cached)
        return float(server.bench(f"{TREE} --stage replay")["per_second"])


def xranges(lab: Lab) -> float:
    """redis-benchmark cannot page, so Redis serves each stream's first page again and again."""
    with Redis(lab) as redis:
        _xadd(redis, 1_000_000, "-r 17 -c 16 -P 256")
        xrange = ["XRANGE", f"stream:{MARK}", "-", "+", "COUNT", str(XRANGE_PAGE)]
        tries = (redis.benchmark(f"-n 1000 -r 17 -c {clients} -P 4", xrange) for clients in (1, 4))
        return max(float(measured["rps"]) for measured in tries) * XRANGE_PAGE


def large_records(lab: Lab) -> float:
    return appends(lab, f"--size {LARGE_RECORD_BYTES}") * LARGE_RECORD_BYTES / 1e6


def disk(lab: Lab) -> float:
    """The best of buffered and direct writes, new and over old ones, synced every 4 MiB."""
    return max(rate for flags in (0, os.O_DIRECT) for rate in _write_rates(lab, flags))


def _write_rates(lab: Lab, flags: int) -> Iterator[float]:
    # A mapping is aligned, as direct writes need.
    with tempfile.NamedTemporaryFile(dir=lab.folder) as file, mmap.mmap(-1, 4 << 20) as block:
        block.write(random.Random(1).randbytes(len(block)))
        for _ in ("new", "again"):
            descriptor = os.open(file.name, os.O_WRONLY | flags)
            start, written = time.monotonic(), 0
            while (elapsed := time.monotonic() - start) < lab.seconds / 4:
                written += os.write(descriptor, block)
                os.fdatasync(descriptor)
            os.close(descriptor)
            yield written / elapsed / 1e6
