"""Work on a million jobs at once, which must hold up nothing else."""

import random
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial

from . import probes
from .api import HOUR_MS, Api
from .figures import Figure
from .logs import RECORD_BYTES
from .servers import COMMAND_SECONDS, Anabranch, BenchError, Lab, System, require

JOBS = 1_000_000
ROOT = "bulk"
QUEUE = "bulk"
JOBS_PER_CALL = 500
CALLS_AT_ONCE = 4
POLL_SECONDS = 0.1
# A trial with this share of the jobs shows about how long it will take to load them all.
TRIAL_SHARE = 0.05
# How many times that estimate is allowed. A load that is late starts over, with the next of these.
MARGINS = (2, 4, 8, 16)
# The probes start this long before the jobs' time comes.
LEAD_SECONDS = 2

# Adds jobs with these numbers to a queue, so that their time comes at a given moment of
# `time.monotonic`, and gives their ids.
TimedLoad = Callable[[str, float, Api, range], list[str]]


class _LateError(Exception):
    """The jobs' time came before all of them were loaded."""


def _in_parts(server: Anabranch, count: int, part: Callable[[Api, range], list[str]]) -> list[str]:
    def load(first: int) -> list[str]:
        with Api(server) as api:
            return part(api, range(first, min(first + JOBS_PER_CALL, count)))

    with ThreadPoolExecutor(CALLS_AT_ONCE) as pool:
        return [job for jobs in pool.map(load, range(0, count, JOBS_PER_CALL)) for job in jobs]


def _jobs(numbers: range, **options: object) -> list[dict[str, object]]:
    noise = random.Random(numbers.start)
    return [{"text": noise.randbytes(RECORD_BYTES // 2).hex(), **options} for _ in numbers]


def load_linked_jobs(server: Anabranch) -> list[str]:
    """Gives the ids of ready jobs that are all linked from one stream."""

    def link(api: Api, numbers: range) -> list[str]:
        jobs = zip(numbers, _jobs(numbers, queue=QUEUE), strict=True)
        entries = [{"job": {**job, "link": str(number)}} for number, job in jobs]
        return list(api.post("append", stream=ROOT, entries=entries)["jobs"])

    jobs = _in_parts(server, server.lab.scaled(JOBS), link)
    with Api(server) as api:
        api.require_counts(QUEUE, ready=server.lab.scaled(JOBS))
    return jobs


def _wait_until(holds: Callable[[], bool], otherwise: str) -> float:
    """Gives the moment at which it was first seen to hold."""
    deadline = time.monotonic() + COMMAND_SECONDS
    while not holds():
        require(time.monotonic() < deadline, otherwise)
        time.sleep(POLL_SECONDS)
    return time.monotonic()


def _is_gone(api: Api, job: str) -> bool:
    return not api.get("list_streams", prefix=f"job:{job}", limit=1)["items"]


def _first_with_a_stream(api: Api, jobs: set[str]) -> str | None:
    after: dict[str, str] = {}
    while True:
        page = api.get("list_streams", prefix="job:", limit=1_000, **after)
        for item in page["items"]:
            if (job := item["stream"].removeprefix("job:").partition("/")[0]) in jobs:
                return str(job)
        if not page.get("next"):
            return None
        after = {"after": page["next"]}


def _wait_until_gone(api: Api, jobs: set[str]) -> float:
    """A listing steps over all that was deleted, so it is made only once the newest job is gone."""
    watched: str | None = max(jobs)
    while watched:
        gone = _wait_until(partial(_is_gone, api, watched), "the jobs' streams were never deleted")
        watched = _first_with_a_stream(api, jobs)
    api.require_counts(QUEUE)
    return gone


def _require_streams(server: Anabranch, jobs: set[str]) -> None:
    """Shows that `_wait_until_gone` can see the streams that it is to wait for."""
    with Api(server) as api:
        are_seen = not _is_gone(api, max(jobs)) and _first_with_a_stream(api, jobs) == min(jobs)
        require(are_seen, "the jobs' streams are not listed")


def _cascade(server: Anabranch, count: int) -> float:
    with Api(server) as api:
        start = time.monotonic()
        closed = api.post("cancel", stream=ROOT, cascade=True)["streams"]
        seconds = time.monotonic() - start
        require(closed == count + 1, f"the cascade closed {closed} streams")
        api.require_counts(QUEUE, cancelled=count)
    return seconds


def _forced_delete(server: Anabranch, jobs: set[str]) -> float:
    with Api(server) as api:
        start = time.monotonic()
        api.post("delete", stream=ROOT, force=True)
        gone = _wait_until_gone(api, jobs)
        require(not api.get("list_streams", prefix=ROOT)["items"], "the stream was not deleted")
    return gone - start


def sweeps(system: System, lab: Lab) -> Iterator[Figure]:
    """A cascade and a forced delete, each on its own copy of one store."""
    with system(lab) as loaded:
        jobs = set(load_linked_jobs(loaded))
        count = len(jobs)
        _require_streams(loaded, jobs)
        loaded.stop()
        with loaded.copy() as server:
            what = f"A cascade over {count:,} linked jobs"
            yield from probes.beside(server, what, partial(_cascade, server, count))
        with loaded.copy() as server:
            what = f"A forced delete of {count:,} unfinished jobs"
            yield from probes.beside(server, what, partial(_forced_delete, server, jobs))


def _ms_until(moment: float) -> int:
    return max(1, round((moment - time.monotonic()) * 1e3))


def _load_delayed(queue: str, due: float, api: Api, numbers: range) -> list[str]:
    jobs = _jobs(numbers, delay_ms=_ms_until(due))
    return list(api.post("enqueue", queue=queue, jobs=jobs)["jobs"])


def _load_finished(queue: str, expires: float, api: Api, numbers: range) -> list[str]:
    ids = api.post("enqueue", queue=queue, jobs=_jobs(numbers))["jobs"]
    left = len(ids)
    while left:
        jobs = api.post("claim", queue=queue, max_jobs=left, lease_ms=HOUR_MS)["jobs"]
        require(bool(jobs), "a claim got nothing, though jobs were ready")
        # A job is kept for as long as its queue said when the job finished.
        api.post("configure_queue", queue=queue, keep_finished_ms=_ms_until(expires))
        api.complete(queue, jobs)
        left -= len(jobs)
    return list(ids)


def _load_for_one_moment(server: Anabranch, load: TimedLoad, margin: int) -> tuple[set[str], float]:
    """Gives the jobs' ids, and the moment at which the time of them all comes."""
    count, start = server.lab.scaled(JOBS), time.monotonic()
    _in_parts(server, round(count * TRIAL_SHARE), partial(load, "trial", start + COMMAND_SECONDS))
    estimate = (time.monotonic() - start) / TRIAL_SHARE
    moment = time.monotonic() + margin * estimate + 2 * LEAD_SECONDS

    def part(api: Api, numbers: range) -> list[str]:
        jobs = load(QUEUE, moment, api, numbers)
        if time.monotonic() > moment - LEAD_SECONDS:
            raise _LateError
        return jobs

    jobs = set(_in_parts(server, count, part))
    time.sleep(max(0, moment - LEAD_SECONDS - time.monotonic()))
    return jobs, moment


def _at_one_moment(
    system: System,
    lab: Lab,
    load: TimedLoad,
    what: str,
    state: str,
    wait: Callable[[Api, set[str]], float],
) -> list[Figure]:
    """Loads jobs that stay in `state` until one moment, and probes until `wait` gives the end."""

    def work(server: Anabranch, jobs: set[str], moment: float) -> float:
        with Api(server) as api:
            if time.monotonic() > moment:
                raise _LateError
            api.require_counts(QUEUE, **{state: len(jobs)})
            require(not _is_gone(api, max(jobs)), "the jobs' streams are not listed")
            return wait(api, jobs) - moment

    for margin in MARGINS:
        with system(lab) as server, suppress(_LateError):
            jobs, moment = _load_for_one_moment(server, load, margin)
            return probes.beside(server, what, partial(work, server, jobs, moment))
    raise BenchError("the jobs could not be loaded before their time came")


def _wait_until_ready(api: Api, jobs: set[str]) -> float:
    return _wait_until(
        lambda: api.counts(QUEUE) == {"ready": len(jobs)}, "some jobs never became ready"
    )


def _wait_until_expired(api: Api, jobs: set[str]) -> float:
    _wait_until(lambda: not api.counts(QUEUE), "some jobs never expired")
    return _wait_until_gone(api, jobs)


def delays(system: System, lab: Lab) -> Iterator[Figure]:
    what = f"{lab.scaled(JOBS):,} delays that fall due together"
    yield from _at_one_moment(system, lab, _load_delayed, what, "delayed", _wait_until_ready)


def expiry(system: System, lab: Lab) -> Iterator[Figure]:
    what = f"The expiry of {lab.scaled(JOBS):,} finished jobs"
    yield from _at_one_moment(system, lab, _load_finished, what, "succeeded", _wait_until_expired)
