"""The count of bytes that a client's producers have queued and had no answer for."""

import asyncio


class Backlog:
    def __init__(self) -> None:
        self.bytes = 0
        self._shrunk = asyncio.Event()

    def remove(self, size: int) -> None:
        self.bytes -= size
        self._shrunk.set()

    async def at_most(self, limit: int) -> None:
        while self.bytes > limit:
            self._shrunk.clear()
            await self._shrunk.wait()
