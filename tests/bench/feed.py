"""The feed of a namespace whose streams were written side by side, at two sizes."""

import json
import time
from collections.abc import Iterator
from contextlib import closing
from http.client import HTTPConnection

from .api import Api
from .figures import FLAT, MIB, Figure, peak_memory
from .servers import COMMAND_SECONDS, Anabranch, Lab, require

RECORDS = 300_000
STREAMS = 1_000
MANY_STREAMS = 100_000
QUIET_RECORDS = 100


def _replay(server: Anabranch, namespace: str, records: int) -> float:
    """Reads a whole feed as JSON Lines, and gives the seconds that it took."""
    with closing(HTTPConnection("127.0.0.1", server.port, timeout=COMMAND_SECONDS)) as connection:
        start = time.monotonic()
        connection.request("GET", f"/v1/feed?wait=false&namespace={namespace}")
        reply, lines, tail = connection.getresponse(), 0, b""
        while piece := reply.read(MIB):
            lines, tail = lines + piece.count(b"\n"), (tail + piece)[-1000:]
        seconds = time.monotonic() - start
    require("end" in json.loads(tail.splitlines()[-1]), f"the feed was cut off: {tail!r}")
    require(lines == records + 1, f"the feed gave {lines - 1} of {records} records")
    return seconds


def _measure(lab: Lab, records: int, streams: int) -> list[Figure]:
    with Anabranch(lab) as server:
        with Api(server) as api:
            entries = [{"data": number} for number in range(QUIET_RECORDS)]
            api.post("append?namespace=quiet", stream="quiet", entries=entries)
        server.bench(f"append --streams {streams} --count {records}")
        server.crash(cold=True)
        server.reset_peak_memory()
        rate = records / _replay(server, "default", records)
        quiet = min(_replay(server, "quiet", QUIET_RECORDS) for _ in range(5))
        return [
            Figure(f"Feed of {records:,} records in {streams:,} streams, cold disk", rate, "/s"),
            Figure(f"Beside it, a namespace of {QUIET_RECORDS} records", quiet * 1e3, "ms"),
            peak_memory(server, "during them"),
        ]


def feed(lab: Lab) -> Iterator[Figure]:
    records = lab.scaled(RECORDS)
    usual, larger = _measure(lab, records, STREAMS), _measure(lab, 10 * records, STREAMS)
    yield from (*usual, *larger)
    slowdown = usual[0].value / larger[0].value
    yield Figure("A record of the larger feed, to one of the smaller", slowdown, "times", FLAT)
    yield from _measure(lab, 10 * records, lab.scaled(MANY_STREAMS))
