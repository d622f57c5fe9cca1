"""The real server, and a proxy that makes the network misbehave."""

import asyncio
import os
import subprocess
from contextlib import suppress
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
BINARY = ROOT / "target/debug/anabranch"


def environment(**settings):
    """The caller's environment without its own Anabranch settings, and then `settings`."""
    own = ("ANABRANCH_", "OTEL_", "TRACE")
    return {k: v for k, v in os.environ.items() if not k.startswith(own)} | settings


class Server:
    """`anabranch serve` on a free port, which it keeps across restarts."""

    def __init__(self, data, *flags, **settings):
        self.port = 0
        self._command = [BINARY, "serve", "--data", data, *flags]
        self._environment = environment(**settings)

    def start(self):
        command = [*self._command, "--listen", f"127.0.0.1:{self.port}"]
        self._process = subprocess.Popen(
            command, env=self._environment, stdout=subprocess.PIPE, text=True
        )
        line = self._process.stdout.readline()
        assert line.startswith("listening on "), "the server ended before it listened"
        self.url = line.split()[2]
        self.port = int(self.url.rpartition(":")[2])
        return self

    def stop(self, how="kill"):
        getattr(self._process, how)()
        self._process.communicate()

    async def restart(self, how="kill"):
        """The event loop runs meanwhile, so clients meet the outage."""
        await asyncio.to_thread(self.stop, how)
        await asyncio.to_thread(self.start)

    def __enter__(self):
        return self.start()

    def __exit__(self, *exception):
        if self._process.returncode is None:
            self.stop()


class Proxy:
    """Forwards connections to a server, until it is told to lose what they carry."""

    def __init__(self, server):
        self._server = server
        self._links = {}

    async def __aenter__(self):
        self._listener = await asyncio.start_server(self._serve, "127.0.0.1", 0)
        self.url = f"http://127.0.0.1:{self._listener.sockets[0].getsockname()[1]}"
        return self

    async def __aexit__(self, *exception):
        await self.stop()

    def lose_replies(self):
        for losing in self._links.values():
            losing.add("replies")

    def fall_silent(self):
        for losing in self._links.values():
            losing.update(("requests", "replies"))

    async def cut(self):
        """Ends the connections there are. New ones work."""
        links = list(self._links)
        for link in links:
            link.cancel()
        await asyncio.gather(*links)

    async def stop(self):
        self._listener.close()
        await self.cut()

    async def _serve(self, reader, writer):
        losing = self._links[asyncio.current_task()] = set()
        writers, pumps = [writer], []

        async def pump(source, sink, direction):
            with suppress(OSError):
                while chunk := await source.read(1 << 16):
                    if direction not in losing:
                        sink.write(chunk)
                        await sink.drain()

        with suppress(OSError, asyncio.CancelledError):
            replies, requests = await asyncio.open_connection("127.0.0.1", self._server.port)
            writers.append(requests)
            pumps.append(asyncio.create_task(pump(reader, requests, "requests")))
            pumps.append(asyncio.create_task(pump(replies, writer, "replies")))
            await asyncio.wait(pumps, return_when=asyncio.FIRST_COMPLETED)
        del self._links[asyncio.current_task()]
        for running in pumps:
            running.cancel()
        for each in writers:
            each.transport.abort()


async def collect(items):
    return [item async for item in items]


async def values(stream):
    """The values of a stream's own data records."""
    return [record.data.value async for record in stream.read() if record.data]
