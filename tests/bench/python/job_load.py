"""The load of jobs that both systems get, from one process that enqueues them and runs them."""

import asyncio
import json
import random
import time
from collections.abc import Awaitable, Callable

HANDLERS = 256
IN_FLIGHT = 4096
BULK = 256
PAYLOAD_CHARACTERS = 254
PAUSE_SECONDS = 0.002
PATIENCE_SECONDS = 60


class Load:
    def __init__(self) -> None:
        self._random = random.Random(1)
        self._enqueued = self._handled = 0

    def handle(self, payload: str) -> None:
        if len(payload) == PAYLOAD_CHARACTERS:
            self._handled += 1

    async def run(
        self,
        enqueue: Callable[[list[str]], Awaitable[object]],
        unfinished: Callable[[], Awaitable[int]],
        seconds: float,
    ) -> None:
        """Prints the jobs a second, from the first enqueue until the last completion is stored."""
        start = time.monotonic()
        async with asyncio.timeout(seconds + PATIENCE_SECONDS):
            while time.monotonic() - start < seconds:
                if self._enqueued - self._handled + BULK > IN_FLIGHT:
                    await asyncio.sleep(PAUSE_SECONDS)
                else:
                    self._enqueued += BULK
                    await enqueue([self._payload() for _ in range(BULK)])
            while await unfinished():  # noqa: ASYNC110
                await asyncio.sleep(PAUSE_SECONDS)
        elapsed = time.monotonic() - start
        if self._handled != self._enqueued:
            raise SystemExit(f"{self._enqueued} jobs were enqueued, and {self._handled} handled")
        print(json.dumps({"count": self._handled, "per_second": self._handled / elapsed}))

    def _payload(self) -> str:
        return self._random.randbytes(PAYLOAD_CHARACTERS // 2).hex()
