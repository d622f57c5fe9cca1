"""An adapter's example as a process of its own, which a test can kill in the middle of a call.

An example has `main(*arguments)`, and `pause(before)`, which it awaits before each word that its
stand-in model says. It prints `calling NAME` on standard error as it begins a paid call.
"""

import asyncio
import sys
from asyncio.subprocess import PIPE
from collections import defaultdict

from harness import ROOT, environment

from anabranch import apply_superseded

LAUNCHER = """
import asyncio, importlib, sys

folder, name, stall_at, *arguments = sys.argv[1:]
sys.path.insert(0, folder)
example = importlib.import_module(name)

async def pause(before):
    if before == stall_at:
        print("stalled", file=sys.stderr, flush=True)
        await asyncio.Future()

example.pause = pause
asyncio.run(example.main(*arguments))
"""


class Example:
    """Its model takes no time, and stops for ever before the word `stall_at`."""

    def __init__(self, path, *arguments, stall_at="", **settings):
        path = ROOT / "examples" / path
        self._arguments = [path.parent, path.stem, stall_at, *arguments]
        self._environment = environment(**settings)
        self._errors = []

    @property
    def calls(self):
        """The paid calls that it has begun."""
        lines = (line for line in self._errors if line.startswith("calling "))
        return [line.removeprefix("calling ") for line in lines]

    async def __aenter__(self):
        command = [sys.executable, "-W", "error", "-c", LAUNCHER, *self._arguments]
        self._process = await asyncio.create_subprocess_exec(
            *command, env=self._environment, stdout=PIPE, stderr=PIPE
        )
        return self

    async def __aexit__(self, *exception):
        """Kills it, with no chance to clean up."""
        if self._process.returncode is None:
            self._process.kill()
        await self._end()

    async def stalled(self):
        while (line := await self._process.stderr.readline()) != b"stalled\n":
            assert line, "\n".join(self._errors)
            self._errors.append(line.decode().rstrip())

    async def printed(self):
        """Waits for it to succeed, and gives the lines of its standard output."""
        output = await self._end()
        assert self._process.returncode == 0, "\n".join(self._errors)
        return output

    async def _end(self):
        output, errors = await self._process.communicate()
        self._errors += errors.decode().splitlines()
        return output.decode().splitlines()


class Reader:
    """Follows a view from now to its end, through any restart of the server."""

    def __init__(self, stream):
        self._kept = []
        self.dropped = 0
        """How many items have been superseded."""
        self._changed = asyncio.Event()
        self._following = asyncio.create_task(self._follow(stream))
        self._following.add_done_callback(lambda _: self._changed.set())

    async def _follow(self, stream):
        async for item in stream.follow():
            before = len(self._kept)
            apply_superseded(self._kept, item)
            self.dropped += before - len(self._kept)
            self._kept.append(item)
            self._changed.set()

    def values(self):
        """The data that it is left with, under each path. Branches interleave in any order."""
        values = defaultdict(list)
        for item in self._kept:
            if item.data:
                values["/".join(item.path)].append(item.data.value)
        return dict(values)

    async def sees(self, value):
        while not any(value in each for each in self.values().values()):
            assert not self._following.done(), self._following.result()
            self._changed.clear()
            await self._changed.wait()

    async def end(self):
        await self._following
        return self.values()
