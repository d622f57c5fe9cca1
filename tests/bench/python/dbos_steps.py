"""Workflows of empty steps on DBOS: dbos_steps.py DATABASE_URL AT_ONCE STEPS SECONDS.

Each caller has a thread and calls the workflow directly, which spares DBOS the polling of a queue.
"""

import json
import sys
import time
from concurrent.futures import ThreadPoolExecutor

from dbos import DBOS

url, (at_once, steps), seconds = sys.argv[1], map(int, sys.argv[2:4]), float(sys.argv[4])
DBOS(
    config={
        "name": "bench",
        "system_database_url": url,
        "sys_db_pool_size": max(at_once, 20),
        "enable_otlp": False,
        "log_level": "ERROR",
    }
)


@DBOS.step()
def count(step: int) -> int:
    return step


@DBOS.workflow()
def handle() -> int:
    return sum(count(step) for step in range(steps))


def call() -> None:
    if (total := handle()) != sum(range(steps)):
        raise SystemExit(f"a workflow's steps came to {total}")


def call_until(end: float) -> int:
    done = 0
    while time.monotonic() < end:
        call()
        done += 1
    return done


DBOS.launch()
# The first call connects, and so is not timed.
call()
start = time.monotonic()
with ThreadPoolExecutor(at_once) as threads:
    jobs = sum(threads.map(call_until, [start + seconds] * at_once))
print(json.dumps({"jobs": jobs + 1, "per_second": jobs * steps / (time.monotonic() - start)}))
DBOS.destroy()
