"""The row `interfaces` on the JSON API: over_http.py URL WORK COUNT SIZE.

It has one connection, and sends up to 256 records in a call. It counts what it reads without
parsing it, except for the pages of a `read`, so that the figures are mostly the server's.
"""

import json
import ssl
import time
from http.client import HTTPConnection, HTTPResponse, HTTPSConnection
from typing import Any
from urllib.parse import urlsplit

from .works import AUTHORITY, COUNT, TOKEN, URL, WORK, batches, is_whole, report

HEADERS = {"Content-Type": "application/json"} | (
    {"Authorization": f"Bearer {TOKEN}"} if TOKEN else {}
)
DATA = b'"data":"'
FOLLOWS = {"follow": "follow?stream=narrow&", "follow-wide": "follow?stream=wide&", "feed": "feed?"}

host = urlsplit(URL).netloc
connection = (
    HTTPSConnection(host, context=ssl.create_default_context(cafile=AUTHORITY))
    if AUTHORITY
    else HTTPConnection(host)
)


def ask(target: str, **fields: object) -> HTTPResponse:
    body = json.dumps(fields).encode() if fields else None
    connection.request("POST" if fields else "GET", f"/v1/{target}", body, HEADERS)
    if (reply := connection.getresponse()).status != 200:
        raise SystemExit(f"{target} was answered {reply.status}: {reply.read()!r}")
    return reply


def call(target: str, **fields: object) -> Any:
    return json.loads(ask(target, **fields).read())


def follow() -> int:
    reply, count, tail = ask(f"{FOLLOWS[WORK]}wait=false"), 0, b""
    while piece := reply.read1(1 << 20):
        count += (tail + piece[: len(DATA) - 1]).count(DATA) + piece.count(DATA)
        tail = (tail + piece[-len(DATA) :])[1 - len(DATA) :]
    return count


def read() -> int:
    count = 0
    while records := call(f"read?stream=narrow&from={count}&limit=1000")["records"]:
        count += sum(is_whole(record["data"]) for record in records)
    return count


def append(stream: str, producer: str, attempt: int) -> None:
    for sequence, batch in enumerate(batches()):
        identity = {"id": producer, "attempt": attempt, "sequence": sequence}
        call("append", stream=stream, producer=identity, entries=[{"data": it} for it in batch])


def complete(jobs: list[Any]) -> None:
    attempts = [{"id": job["id"], "attempt": job["attempt"], "complete": {}} for job in jobs]
    call("finish", queue=WORK, attempts=attempts)


def write() -> int:
    if WORK == "append":
        append("written", "bench", 1)
    for payloads in {"jobs": batches(), "output": [[""]]}.get(WORK, []):
        call("enqueue", queue=WORK, jobs=[{"data": payload} for payload in payloads])
        jobs = call("claim", queue=WORK, max_jobs=len(payloads))["jobs"]
        if WORK == "output":
            append(f"job:{jobs[0]['id']}", "worker", jobs[0]["attempt"])
        complete(jobs)
    return COUNT


start = time.monotonic()
report(follow() if WORK in FOLLOWS else read() if WORK == "read" else write(), start)
