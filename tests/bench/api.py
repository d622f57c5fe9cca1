"""Calls the JSON API, which every build speaks alike."""

import json
from http.client import HTTPConnection
from typing import Any, Self
from urllib.parse import urlencode

from .servers import COMMAND_SECONDS, Anabranch, require

HOUR_MS = 3_600_000


class Api:
    """One connection. The server closes it if it is left idle for long."""

    def __init__(self, server: Anabranch) -> None:
        self.connection = HTTPConnection("127.0.0.1", server.port, timeout=COMMAND_SECONDS)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.connection.close()

    def post(self, call: str, **fields: object) -> Any:
        self.send(call, **fields)
        return self.answer()

    def get(self, call: str, **fields: object) -> Any:
        self.connection.request("GET", f"/v1/{call}?{urlencode(fields)}")
        return self.answer()

    def send(self, call: str, **fields: object) -> None:
        body = json.dumps(fields).encode()
        self.connection.request("POST", f"/v1/{call}", body, {"Content-Type": "application/json"})

    def answer(self) -> Any:
        reply = self.connection.getresponse()
        body = reply.read()
        require(reply.status == 200, f"a call was answered {reply.status}: {body[:300]!r}")
        return json.loads(body)

    def complete(self, queue: str, jobs: list[Any]) -> None:
        attempts = [
            {"id": job["id"], "attempt": job["attempt"], "complete": {"data": 1}} for job in jobs
        ]
        answers = self.post("finish", queue=queue, attempts=attempts)["answers"]
        require(not any(answer.get("error") for answer in answers), "a completion was refused")

    def counts(self, queue: str) -> dict[str, int]:
        """Of the states that some job is in."""
        counts = self.get("get_queue", queue=queue)["counts"]
        return {state: count for state, count in counts.items() if count}

    def require_counts(self, queue: str, **expected: int) -> None:
        counts = self.counts(queue)
        require(counts == expected, f"the queue {queue} has {counts}, and should have {expected}")
