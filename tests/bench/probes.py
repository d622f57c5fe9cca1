"""Small calls that go on beside some large work, to see how long that work holds them up."""

import gc
import multiprocessing
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from multiprocessing.connection import Connection

from .api import HOUR_MS, Api
from .figures import Figure, peak_memory
from .servers import COMMAND_SECONDS, Anabranch, BenchError, require

# A probe rests this long between calls, so it can miss this much of a stall and no more.
PAUSE_SECONDS = 0.005
DELAY_MS = 100
PROBE = "probe"

Probe = Callable[[Api, int], float]


def _append(api: Api, number: int) -> float:
    producer = {"id": PROBE, "attempt": 1, "sequence": number}
    sent = time.monotonic()
    ack = api.post("append", stream=PROBE, producer=producer, entries=[{"data": number}])
    seconds = time.monotonic() - sent
    require(ack["first"] == number, "the probe's append landed at the wrong offset")
    return seconds


def _delayed_job(api: Api, number: int) -> float:
    """How late a worker has the job, whose delay counts from when its enqueue was sent."""
    due = time.monotonic() + DELAY_MS / 1e3
    api.post("enqueue", queue=PROBE, jobs=[{"data": number, "delay_ms": DELAY_MS}])
    # The job is left running, since a stall during its finish would go unseen.
    while not (jobs := api.post("claim", queue=PROBE, wait_ms=20_000, lease_ms=HOUR_MS)["jobs"]):
        require(time.monotonic() < due + COMMAND_SECONDS, "the probe's job never started")
    late = time.monotonic() - due
    require([job["data"] for job in jobs] == [number], "the probe was given the wrong job")
    return late


def _repeat(probe: Probe, server: Anabranch, parent: Connection) -> None:
    # A collection of all that the parent had made would count as the server's time.
    gc.disable()
    with Api(server) as api:
        # The first call makes the connection and the stream or queue, and is not counted.
        probe(api, 0)
        parent.send("ready")
        seconds = [probe(api, 1)]
        while not parent.poll(PAUSE_SECONDS):
            seconds.append(probe(api, len(seconds) + 1))
    parent.send(seconds)


@contextmanager
def _repeating(probe: Probe, server: Anabranch) -> Iterator[list[float]]:
    """The probe has a process of its own, so that it never waits for this one's interpreter.

    The list is filled with its sorted times when the block ends.
    """
    ours, theirs = multiprocessing.Pipe()
    forking = multiprocessing.get_context("fork")
    process = forking.Process(target=_repeat, args=(probe, server, theirs))
    process.start()
    theirs.close()
    seconds: list[float] = []
    try:
        ours.recv()
        yield seconds
        ours.send("stop")
        seconds += sorted(ours.recv())
    except (EOFError, BrokenPipeError) as error:
        raise BenchError("a probe failed") from error
    finally:
        process.kill()
        process.join()


def beside(server: Anabranch, what: str, work: Callable[[], float]) -> list[Figure]:
    """Probes from before `work` is called until it returns the seconds that the work took."""
    server.reset_peak_memory()
    with _repeating(_append, server) as appends, _repeating(_delayed_job, server) as starts:
        seconds = work()
    p99 = appends[len(appends) * 99 // 100]
    return [
        Figure(what, seconds, "s"),
        Figure("Beside it, the slowest append", appends[-1] * 1e3, "ms", at_most=100),
        Figure("Beside it, the p99 of appends", p99 * 1e3, "ms"),
        Figure("Beside it, the latest start of a delayed job", starts[-1] * 1e3, "ms", at_most=500),
        peak_memory(server, "during it"),
    ]
