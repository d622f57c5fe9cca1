"""A proxy that speaks HTTP/2, and so can answer in the server's place as real ones do."""

import asyncio
from contextlib import suppress

from h2 import events
from h2.config import H2Configuration
from h2.connection import H2Connection
from h2.exceptions import H2Error
from h2.settings import SettingCodes, Settings
from hyperframe.frame import GoAwayFrame


class Gateway:
    def __init__(self, server):
        self.answer = None
        """Headers with which to answer new calls, which are then not passed on."""
        self.answered = asyncio.Event()
        self.body_limit = 1 << 30
        self.calls_at_once = 100
        self.calls_per_connection = 1 << 30
        self.connections = 0
        self._server, self._links = server, set()

    async def __aenter__(self):
        self._listener = await asyncio.start_server(self._serve, "127.0.0.1", 0)
        self.url = f"http://127.0.0.1:{self._listener.sockets[0].getsockname()[1]}"
        return self

    async def __aexit__(self, *exception):
        self._listener.close()
        await self.cut()

    async def cut(self):
        links = list(self._links)
        for link in links:
            link.cancel()
        await asyncio.gather(*links)

    async def _serve(self, reader, writer):
        self.connections += 1
        self._links.add(asyncio.current_task())
        writers, pumps = [writer], []
        with suppress(OSError, asyncio.CancelledError):
            replies, requests = await asyncio.open_connection("127.0.0.1", self._server.port)
            writers.append(requests)
            link = _Link(self, writer, requests)
            pumps.append(asyncio.create_task(link.pump(reader, link.front, link.from_client)))
            pumps.append(asyncio.create_task(link.pump(replies, link.back, link.from_server)))
            await asyncio.wait(pumps, return_when=asyncio.FIRST_COMPLETED)
        self._links.remove(asyncio.current_task())
        for pump in pumps:
            pump.cancel()
        for each in writers:
            each.transport.abort()


class _Link:
    """It keeps no queue for flow control, so a call may carry at most 64 KiB at a time."""

    def __init__(self, gateway, client, server):
        self._gateway, self._client, self._server = gateway, client, server
        self.front = H2Connection(H2Configuration(client_side=False))
        limit = {SettingCodes.MAX_CONCURRENT_STREAMS: gateway.calls_at_once}
        self.front.local_settings = Settings(client=False, initial_values=limit)
        self.back = H2Connection()
        self._body_sizes, self._replying = {}, set()
        self._last_id = 2 * gateway.calls_per_connection - 1
        self.front.initiate_connection()
        self.back.initiate_connection()
        self._flush()

    async def pump(self, reader, side, handle):
        with suppress(OSError):
            while chunk := await reader.read(1 << 16):
                for event in side.receive_data(chunk):
                    if isinstance(event, events.DataReceived):
                        side.acknowledge_received_data(len(event.data), event.stream_id)
                    with suppress(H2Error):
                        handle(event, getattr(event, "stream_id", 0))
                self._flush()

    def from_client(self, event, id):
        match event:
            case events.RequestReceived() if id > self._last_id:
                pass
            case events.RequestReceived() if self._gateway.answer:
                self._gateway.answered.set()
                self.front.send_headers(id, self._gateway.answer.items(), end_stream=True)
            case events.RequestReceived():
                self._body_sizes[id] = 0
                self.back.send_headers(id, event.headers)
                if id == self._last_id:
                    self._flush()
                    self._client.write(GoAwayFrame(last_stream_id=id).serialize())
            case _ if id not in self._body_sizes:
                pass
            case events.DataReceived():
                self._pass_on(event.data, id)
            case events.StreamEnded():
                self.back.end_stream(id)
            case events.StreamReset():
                self.back.reset_stream(id)

    def _pass_on(self, data, id):
        self._body_sizes[id] += len(data)
        if self._body_sizes[id] <= self._gateway.body_limit:
            self.back.send_data(id, data)
            return
        del self._body_sizes[id]
        self.back.reset_stream(id)
        if id in self._replying:
            self.front.reset_stream(id, 2)
        else:
            self.front.send_headers(id, [(":status", "413")], end_stream=True)

    def from_server(self, event, id):
        match event:
            case events.ResponseReceived() | events.TrailersReceived():
                self._replying.add(id)
                self.front.send_headers(id, event.headers, end_stream=bool(event.stream_ended))
            case events.DataReceived():
                self.front.send_data(id, event.data)

    def _flush(self):
        for writer, side in ((self._client, self.front), (self._server, self.back)):
            if not writer.is_closing():
                writer.write(side.data_to_send())
