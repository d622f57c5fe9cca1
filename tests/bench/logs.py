"""Appends and replays: ours over gRPC, Redis Streams under redis-benchmark, and the bare disk."""

import mmap
import os
import random
import tempfile
import time

from .servers import Anabranch, Lab, Redis, require

RECORD_BYTES = 256
LARGE_RECORD_BYTES = 16 << 10
TREE = "follow --seed 1 --streams 17 --records 1000000"
XRANGE_PAGE = 1_000

# redis-benchmark puts a random number of the same length in place of each mark.
MARK = "__rand_int__"
PAYLOAD = 2 * MARK + random.Random(1).randbytes(RECORD_BYTES // 2 - len(MARK)).hex()
XADD = ["XADD", f"stream:{MARK}", "*", "data", PAYLOAD]


def appends(lab: Lab, flags: str = "") -> float:
    with Anabranch(lab) as server:
        return float(server.bench(f"append --seconds {lab.seconds} {flags}")["per_second"])


def appends_over_many_streams(lab: Lab) -> float:
    return appends(lab, "--streams 100000")


def append_latency(lab: Lab) -> float:
    with Anabranch(lab) as server:
        measured = server.bench(f"append --seconds {lab.seconds} --in-flight 1")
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
        server.kill()
        if not cached:
            server.drop_page_cache()
        server.start()
        return float(server.bench(f"{TREE} --stage replay")["per_second"])


def xranges(lab: Lab) -> float:
    """redis-benchmark cannot page, so Redis serves each stream's first page again and again."""
    with Redis(lab) as redis:
        _xadd(redis, 1_000_000, "-r 17 -c 16 -P 256")
        xrange = ["XRANGE", f"stream:{MARK}", "-", "+", "COUNT", str(XRANGE_PAGE)]
        return float(redis.benchmark("-n 1000 -r 17 -c 1 -P 4", xrange)["rps"]) * XRANGE_PAGE


def large_records(lab: Lab) -> float:
    return appends(lab, f"--size {LARGE_RECORD_BYTES}") * LARGE_RECORD_BYTES / 1e6


def disk(lab: Lab) -> float:
    """The better of buffered and direct writes to a new file, synced every 4 MiB."""
    return max(_write_rate(lab, flags) for flags in (0, os.O_DIRECT))


def _write_rate(lab: Lab, flags: int) -> float:
    # A mapping is aligned, as direct writes need.
    with tempfile.NamedTemporaryFile(dir=lab.folder) as file, mmap.mmap(-1, 4 << 20) as block:
        block.write(random.Random(1).randbytes(len(block)))
        descriptor = os.open(file.name, os.O_WRONLY | flags)
        start, written = time.monotonic(), 0
        while (elapsed := time.monotonic() - start) < lab.seconds / 2:
            written += os.write(descriptor, block)
            os.fdatasync(descriptor)
        os.close(descriptor)
    return written / elapsed / 1e6
