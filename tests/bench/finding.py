"""Pages and searches among a million runs and a million jobs."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from .api import Api
from .figures import Figure
from .servers import Anabranch, Lab, require

RUNS = 1_000_000
JOBS = 1_000_000
QUEUE = "orders"
OTHER_QUEUES = 100
PER_CALL = 1_000
# One run in this many fails, and one job in this many dies.
RARE = 10_000
PAGE = 50
PAGES = 10
GOAL_MS = 100


def _load_runs(api: Api, count: int) -> None:
    """Nine runs in ten are completed."""

    def append(number: int) -> dict[str, object]:
        close = {"error": "no"} if number % RARE == 0 else {}
        entries = [{"data": number}, *([] if number % 10 == 5 else [{"close": close}])]
        return {"call": "append", "body": {"stream": f"order-{number}", "entries": entries}}

    for first in range(0, count, PER_CALL):
        calls = [append(number) for number in range(first, min(first + PER_CALL, count))]
        answers = api.post("batch", calls=calls)["answers"]
        require(not any("error" in answer for answer in answers), "an append was refused")


def _load_jobs(api: Api, count: int) -> str:
    """Half of the jobs are finished, and the rest stay ready. Gives the id of the last."""
    for number in range(OTHER_QUEUES):
        api.post("configure_queue", queue=f"other-{number}")
    last = ""
    for first in range(0, count, PER_CALL):
        numbers = range(first, min(first + PER_CALL, count))
        jobs = [{"data": number, "unique": f"customer-{number}"} for number in numbers]
        last = api.post("enqueue", queue=QUEUE, jobs=jobs)["jobs"][-1]
    finished = 0
    while finished < count // 2:
        jobs = api.post("claim", queue=QUEUE, max_jobs=min(PER_CALL, count // 2 - finished))["jobs"]
        api.post("finish", queue=QUEUE, attempts=[_verdict(job) for job in jobs])
        finished += len(jobs)
    return last


def _verdict(job: Any) -> dict[str, object]:
    verdict = {"fail": {"error": "no"}} if job["data"] % RARE == 0 else {"complete": {}}
    return {"id": job["id"], "attempt": job["attempt"], **verdict}


def _timed(call: Callable[[], Any]) -> tuple[Any, float]:
    start = time.monotonic()
    return call(), (time.monotonic() - start) * 1e3


def _slowest_page(api: Api, call: str, **fields: object) -> float:
    """Goes through the newest pages of a list, and back."""
    times: list[float] = []
    way: dict[str, str] = {}
    for token, field in (("next", "after"), ("previous", "before")):
        for _ in range(PAGES):
            page, ms = _timed(partial(api.get, call, limit=PAGE, **fields, **way))
            require(bool(page["items"]), f"{call} gave an empty page for {fields}")
            times.append(ms)
            if token not in page:
                break
            way = {field: page[token]}
    return max(times)


def _slowest_search(api: Api, searches: list[tuple[str, str]]) -> float:
    """Each search is a text, and the kind of match that it must give."""
    times = []
    for text, kind in searches:
        matches, ms = _timed(partial(api.get, "search", text=text))
        require(bool(matches[kind]), f"a search for {text} found no {kind}")
        times.append(ms)
    return max(times)


def finding(lab: Lab) -> Iterator[Figure]:
    runs, jobs = lab.scaled(RUNS), lab.scaled(JOBS)
    with Anabranch(lab) as server:
        with Api(server) as api:
            last_job = _load_jobs(api, jobs)
            _load_runs(api, runs)
        searches = [
            ("order-", "workflows"),
            (f"order-{runs // 2}", "workflows"),
            (f"customer-{jobs // 3}", "jobs"),
            (last_job, "jobs"),
            ("other-", "queues"),
        ]
        for when in ("just written", "cold disk"):
            if when == "cold disk":
                server.crash(cold=True)
            with Api(server) as api:
                run_states = ("open,completed,failed,cancelled", "open", "failed")
                job_states = ("ready,succeeded,dead", "ready", "succeeded", "dead")
                slowest = {
                    f"page of {runs:,} runs": max(
                        _slowest_page(api, "list_runs", state=state) for state in run_states
                    ),
                    f"page of {jobs:,} jobs": max(
                        _slowest_page(api, "list_recent_jobs", queue=QUEUE, state=state)
                        for state in job_states
                    ),
                    "search among them": _slowest_search(api, searches),
                }
            for what, ms in slowest.items():
                yield Figure(f"Slowest {what}, {when}", ms, "ms", GOAL_MS)
