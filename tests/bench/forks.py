"""What a fork costs behind a long stream, and what a read costs behind a long chain of forks."""

import time
from collections.abc import Iterator
from statistics import median

from .api import Api
from .figures import FLAT, Figure
from .servers import Anabranch, Lab, require

SHORT, LONG = 100, 1_000_000
FORKS = 200
CHAIN = 1_000
RECORDS_PER_TURN = 100
BATCH = 10_000


def _entries(count: int) -> list[dict[str, object]]:
    return [{"data": {"token": number}} for number in range(count)]


def _fill(api: Api, stream: str, records: int) -> None:
    for first in range(0, records, BATCH):
        api.post("append", stream=stream, entries=_entries(min(BATCH, records - first)))


def _fork_ms(api: Api, source: str, stream: str) -> float:
    start = time.monotonic()
    api.post("fork_stream", source=source, stream=stream)
    return (time.monotonic() - start) * 1e3


def _read_ms(api: Api, stream: str, records: int) -> float:
    start, offset = time.monotonic(), 0
    while offset < records:
        page = api.get("read", stream=stream, limit=BATCH, **{"from": offset})
        require(page["next"] > offset, f"{stream} ends at offset {offset} of {records}")
        offset = page["next"]
    return (time.monotonic() - start) * 1e3


def forks(lab: Lab) -> Iterator[Figure]:
    long, chain = lab.scaled(LONG), lab.scaled(CHAIN)
    records = chain * RECORDS_PER_TURN
    with Anabranch(lab) as server:
        with Api(server) as api:
            _fill(api, "turn-0", RECORDS_PER_TURN)
            for turn in range(1, chain):
                source, entries = f"turn-{turn - 1}", _entries(RECORDS_PER_TURN)
                api.post("fork_stream", source=source, stream=f"turn-{turn}", entries=entries)
            for stream, count in [("plain", records), ("short", SHORT), ("long", long)]:
                _fill(api, stream, count)
        server.crash()
        with Api(server) as api:
            last = f"turn-{chain - 1}"
            rounds = [
                [_fork_ms(api, source, f"{source}-{number}") for source in ("short", "long", last)]
                for number in range(FORKS)
            ]
            reads = [[_read_ms(api, name, records) for name in ("plain", last)] for _ in range(5)]
    of_short, of_long, of_chain = map(median, zip(*rounds, strict=True))
    plain, chained = map(median, zip(*reads, strict=True))
    yield Figure(f"A fork of {SHORT} records", of_short, "ms")
    words = f"to one of {SHORT}"
    yield Figure(f"A fork of {long:,} records", of_long, "ms").relative_to(of_short, words, FLAT)
    yield Figure(f"A fork at the end of a chain of {chain:,}", of_chain, "ms")
    read = Figure(f"A read of {records:,} records through {chain:,} forks", chained, "ms")
    yield read.relative_to(plain, "to one of a plain stream", FLAT)
