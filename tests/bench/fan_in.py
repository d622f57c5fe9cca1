"""A trim and a delete of one stream that very many others link, which must hold up nothing else."""

import time
from collections.abc import Iterator
from functools import partial

from . import probes
from .api import Api
from .figures import Figure
from .servers import Anabranch, Lab, System, require
from .views import follow

PARENTS = 100_000
# One parent in this many has been followed, and one in the second number has a consumer.
FOLLOWED_SHARE, CONSUMED_SHARE = 10, 100
CALLS_PER_BATCH = 1_000
SHARED = "shared"
RECORDS = 10


def _append_records(api: Api, count: int) -> None:
    api.post("append", stream=SHARED, entries=[{"data": {"n": number}} for number in range(count)])


def _load(server: Anabranch, parents: list[str]) -> None:
    link = [{"open": {"name": SHARED, "stream": SHARED}}]
    calls = [{"call": "append", "body": {"stream": parent, "entries": link}} for parent in parents]
    with Api(server) as api:
        _append_records(api, RECORDS)
        for first in range(0, len(calls), CALLS_PER_BATCH):
            api.post("batch", calls=calls[first : first + CALLS_PER_BATCH])


def _read_on(server: Anabranch, positions: dict[str, str], records: int) -> None:
    """Moves each position to the end of its view. An empty one starts from the beginning."""
    for parent, position in positions.items():
        followed = follow(server, parent, after=position) if position else follow(server, parent)
        require(followed.records == records, f"{parent} gave {followed.records} records")
        positions[parent] = followed.position


def _timed(server: Anabranch, call: str, **fields: object) -> float:
    with Api(server) as api:
        start = time.monotonic()
        answer = api.post(call, stream=SHARED, **fields)
        require(answer.get("floor") == fields.get("before"), f"a {call} was answered {answer}")
        return time.monotonic() - start


def removals(system: System, lab: Lab) -> Iterator[Figure]:
    parents = [f"parent-{number}" for number in range(lab.scaled(PARENTS))]
    positions = dict.fromkeys(parents[::FOLLOWED_SHARE], "")
    consumed = parents[::CONSUMED_SHARE]
    with system(lab) as server:
        _load(server, parents)
        _read_on(server, positions, RECORDS)
        with Api(server) as api:
            for parent in consumed:
                place = {"position": positions[parent], "version": 0}
                api.post("save_consumer", stream=parent, name="reader", **place)
        what = f"of a stream that {len(parents):,} others link"
        trim = partial(_timed, server, "trim", before=RECORDS)
        yield from probes.beside(server, f"A trim {what}", trim)

        with Api(server) as api:
            _append_records(api, 1)
            # The probes count on a stream of their own that begins empty.
            api.post("delete", stream=probes.PROBE)
        _read_on(server, positions, 1)
        delete = partial(_timed, server, "delete", force=True)
        yield from probes.beside(server, f"A forced delete {what}", delete)
