"""Opens the largest runs in the console, in headless Chromium."""

import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from .api import Api
from .figures import Figure
from .servers import Anabranch, Lab, output

RECORDS = 1_000_000
CHILDREN = 5_000
STREAMS = 16
BATCH = 1_000
# The browser waits to see this, so every run ends in it.
LAST_WORDS = "the end of the run"
# A frame of a 60 Hz screen takes 16.7 ms, and one that comes late twice that.
SMOOTH_MS = 20

Entry = dict[str, Any]


def _link(api: Api, root: str, children: int) -> list[str]:
    names = [f"{root}-{number}" for number in range(children)]
    for first in range(0, children, BATCH):
        links = [{"open": {"name": name, "stream": name}} for name in names[first:][:BATCH]]
        api.post("append", stream=root, entries=links)
    return names


def _long(api: Api, root: str, records: int, data: Callable[[int], object]) -> None:
    streams = _link(api, root, STREAMS)
    for batch, first in enumerate(range(0, records, BATCH)):
        entries = [{"data": data(number)} for number in range(first, first + BATCH)]
        api.post("append", stream=streams[batch % STREAMS], entries=entries)


def _wide(api: Api, root: str, children: int) -> None:
    entries: list[Entry] = [{"data": {"token": f"word{number} "}} for number in range(10)]
    entries.append({"close": {"result": "done"}})
    streams = _link(api, root, children)
    for first in range(0, children, BATCH):
        bodies = [{"stream": stream, "entries": entries} for stream in streams[first:][:BATCH]]
        api.post("batch", calls=[{"call": "append", "body": body} for body in bodies])


def huge_runs(lab: Lab) -> Iterator[Figure]:
    """Each run is opened for the first time, so the server has no checkpoints of its view."""
    records, children = lab.scaled(RECORDS), lab.scaled(CHILDREN)
    with Anabranch(lab) as server:
        with Api(server) as api:
            _long(api, "events", records, lambda number: {"tool": "search", "call": number})
            _long(api, "tokens", records, lambda number: {"token": f"word{number % 997} "})
            _wide(api, "children", children)
            runs = {"events": records, "tokens": records, "children": children}
            for root in runs:
                api.post("append", stream=root, entries=[{"data": LAST_WORDS}])
        for root, size in runs.items():
            browse = ["node", Path(__file__).with_name("console.js"), server.url, root, LAST_WORDS]
            measured = json.loads(output(browse))
            what = f"Console, {size:,} {root}"
            yield Figure(f"{what}: its end is shown", measured["shown"], "s", at_most=1)
            yield Figure(f"{what}: all is read", measured["read"], "s")
            yield Figure(f"{what}: frame, p95", measured["frame"], "ms", at_most=SMOOTH_MS)
            yield Figure(f"{what}: one child is shown", measured["child"], "s")
            yield Figure(f"{what}: a search is done", measured["search"], "s")
