"""What a client keeps for one event loop. Sockets, tasks and futures can serve no other."""

import asyncio
from collections.abc import AsyncGenerator, Coroutine
from contextlib import suppress
from typing import Any
from weakref import WeakKeyDictionary, WeakSet

from ..ambient import outside_handlers
from ..threads import after_fork
from .backlog import Backlog
from .channel import Channel
from .server import CONNECT_SECONDS, Server

_homes: "WeakSet[Home]" = WeakSet()
_inherited: "list[Home]" = []
"""A forked child keeps these for ever, since freeing them would run its parent's clean-up."""


class Home:
    """It is closed with its client, at the end of `asyncio.run`, or when it is forgotten."""

    def __init__(self) -> None:
        self.loop: asyncio.AbstractEventLoop | None = asyncio.get_running_loop()
        """`None` once this is closed, and in a forked child."""
        self.is_inherited = False
        self.backlog = Backlog()
        self.fetching_token = asyncio.Lock()
        self.by_namespace: WeakKeyDictionary[object, Any] = WeakKeyDictionary()
        self._channels: dict[Server, list[Channel]] = {}
        self._connecting: dict[Server, asyncio.Task[str | None]] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._watcher: AsyncGenerator[None, None] | None = None
        _homes.add(self)

    async def channel(self, server: Server) -> Channel:
        """One with room for another call. A proxy allows few on each, so there may be several."""
        while True:
            for channel in self._channels.get(server, ()):
                if channel.has_room:
                    return channel
            task = self._connecting.get(server)
            if task is None or task.done():
                task = asyncio.create_task(self._connect(server), context=outside_handlers())
                self._connecting[server] = task
            await asyncio.wait([task])
            problem = "the try was cancelled" if task.cancelled() else task.result()
            if problem:
                raise server.unreachable(problem)

    async def _connect(self, server: Server) -> str | None:
        """Says what went wrong, if anything did."""
        try:
            channel = await server.connect()
        except OSError as error:
            return str(error) or f"it was silent for {CONNECT_SECONDS} s"
        others = [each for each in self._channels.get(server, ()) if not each.closed.is_set()]
        self._channels[server] = [*others, channel]
        return None

    def spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Runs work that ends by itself once its calls fail."""
        task = asyncio.create_task(work, context=outside_handlers())
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    def close_with_loop(self) -> None:
        """A loop has one hook for its end: having cancelled its tasks, it closes its generators."""
        if self._watcher is None:
            self._watcher = self._watch()
            _step(self._watcher.asend(None))

    async def _watch(self) -> AsyncGenerator[None, None]:
        try:
            yield
        finally:
            if self.loop is not None:
                await self.backlog.at_most(0)
                await self.close()

    async def close(self) -> None:
        self.loop = None
        for task in self._connecting.values():
            task.cancel()
        channels = self._all_channels()
        for channel in channels:
            channel.close("the client has been closed")
        if self._watcher is not None:
            with suppress(RuntimeError):  # It is the watcher that is closing this.
                _step(self._watcher.aclose())
        if tasks := [*self._tasks, *self._connecting.values()]:
            await asyncio.wait(tasks)
        for channel in channels:
            await channel.closed.wait()

    def close_soon(self, loop: asyncio.AbstractEventLoop) -> None:
        """Closes this from another thread than its loop's."""

        def start() -> None:
            self._closing = asyncio.create_task(self.close())

        with suppress(RuntimeError):  # The loop has closed.
            loop.call_soon_threadsafe(start)

    def _all_channels(self) -> list[Channel]:
        return [channel for channels in self._channels.values() for channel in channels]


def _step(step: Coroutine[Any, Any, None]) -> None:
    """Runs a step of a generator that is known not to wait."""
    with suppress(StopIteration):
        step.send(None)


async def flush_every_client() -> None:
    """Waits for the answers to all the appends that are queued on the running loop."""
    for home in list(_homes):
        if home.loop is asyncio.get_running_loop():
            await home.backlog.at_most(0)


def _disown_all() -> None:
    for home in list(_homes):
        home.loop, home.is_inherited = None, True
        for channel in home._all_channels():
            channel.disown()
        _inherited.append(home)
    _homes.clear()


after_fork(_disown_all)
