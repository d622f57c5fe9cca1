"""One HTTP/2 connection and the calls on it. It runs on its event loop alone, with no thread."""

import asyncio
import os
from contextlib import suppress
from typing import Any

from h2 import events
from h2.errors import ErrorCodes
from h2.exceptions import H2Error, StreamClosedError

from ..ambient import outside_handlers
from ..errors import AnabranchError, IndeterminateError, UnavailableError
from .call import Call
from .failures import Headers, read_headers, read_status
from .http2 import CONNECTION_WINDOW_BYTES, Http2

_LAST_STREAM_ID = (1 << 31) - 1
_MORE_ROOM = (events.WindowUpdated, events.RemoteSettingsChanged)


class Channel(asyncio.Protocol):
    def __init__(self, url: str, keepalive: float) -> None:
        self.loop = asyncio.get_running_loop()
        self.failure: str | None = None
        """Why the connection has ended."""
        self.settled = asyncio.Event()
        """Set once the peer has taken our settings, or the connection has ended."""
        self.closed = asyncio.Event()
        self._url, self._keepalive = url, keepalive
        self._http = Http2()
        self._calls: dict[int, Call] = {}
        self._held_up: dict[int, Call] = {}
        """The calls that have more to send than the peer has room for."""
        self._next_id = 1
        self._is_draining = False
        self._window_used = 0
        self._heard, self._pinged = self.loop.time(), False
        self._has_written = False
        """Whether anything has been written in this round of the event loop."""
        self._context = outside_handlers()

    @property
    def has_room(self) -> bool:
        """A long silence means that the loop stood still, and the peer may have hung up unseen."""
        return (
            not (self.failure or self._is_draining)
            and len(self._calls) < self._http.remote_settings.max_concurrent_streams
            and self.loop.time() - self._heard < 2 * self._keepalive
        )

    def open(self, headers: Headers) -> Call:
        """Starts a call, whose headers leave with its first message."""
        call = self._calls[self._next_id] = Call(self, self._next_id)
        self._next_id += 2
        self._is_draining |= self._next_id > _LAST_STREAM_ID
        self._http.send_headers(call.id, headers)
        return call

    def transmit(self, call: Call) -> None:
        """Sends as much of what the call has queued as the peer has room for."""
        http, unsent = self._http, call.unsent
        # The stream may have been closed by a frame whose event is still to be handled.
        try:
            while unsent:
                room = min(http.local_flow_control_window(call.id), http.max_outbound_frame_size)
                if room <= 0:
                    self._held_up[call.id] = call
                    break
                part = unsent.popleft()
                if len(part) > room:
                    unsent.appendleft(part[room:])
                http.send_data(call.id, part[:room], call.has_sent_all and not unsent)
                if len(part) > room:
                    # A frame at a time, the copies of a large message stay small.
                    self._write()
        except StreamClosedError:
            pass
        self._flush()

    def widen(self, call: Call, size: int) -> None:
        with suppress(StreamClosedError):
            self._http.increment_flow_control_window(size, call.id)
        self._flush()

    def end(self, call: Call, error: AnabranchError | None) -> None:
        del self._calls[call.id]
        self._held_up.pop(call.id, None)
        call.on_end(error)
        stream = self._http.streams.get(call.id)
        if stream is not None and not stream.closed and not self.failure:
            self._http.reset_stream(call.id, ErrorCodes.CANCEL)
            self._flush()
        self._close_if_drained()

    def close(self, reason: str) -> None:
        if self.failure:
            return
        self._write()
        self.failure = reason
        self.settled.set()
        self._timer.cancel()
        self._transport.abort()
        for call in list(self._calls.values()):
            self.end(call, IndeterminateError(f"the connection to {self._url} failed: {reason}"))

    def disown(self) -> None:
        """For a forked child, which must neither write to its parent's socket nor keep it open.

        Closing the descriptor would let its number be reused while the transport still knows it.
        """
        self.failure = self.failure or "the process has forked"
        for call in self._calls.values():
            call.is_ended = True
        socket = self._transport.get_extra_info("socket")
        if socket is not None and socket.fileno() >= 0:
            with open(os.devnull, "rb") as nothing:
                os.dup2(nothing.fileno(), socket.fileno(), inheritable=False)

    def connection_made(self, transport: Any) -> None:
        self._transport: asyncio.Transport = transport
        self._timer = self.loop.call_later(self._keepalive, self._check_silence)
        self._flush()

    def connection_lost(self, error: Exception | None) -> None:
        self.close(str(error or "") or "the other end closed it")
        self.closed.set()

    def data_received(self, data: bytes) -> None:
        self._heard, self._pinged = self.loop.time(), False
        if not self.settled.is_set() and data.startswith(b"HTTP/1"):
            self.close("it answers in HTTP/1, and gRPC needs HTTP/2")
            return
        try:
            for event in self._http.receive_data(data):
                self._handle(event)
        except H2Error as error:
            self.close(f"it does not keep to HTTP/2: {error!r}")
        self._flush()

    def _handle(self, event: events.Event) -> None:
        if isinstance(event, events.DataReceived):
            self._take_data(event)
        elif isinstance(event, _MORE_ROOM):
            held_up, self._held_up = self._held_up, {}
            for waiting in held_up.values():
                self.transmit(waiting)
        elif isinstance(event, events.SettingsAcknowledged):
            self.settled.set()
        elif isinstance(event, events.ConnectionTerminated):
            self._drain(event.last_stream_id or 0)
        elif call := self._calls.get(getattr(event, "stream_id", 0)):
            self._advance(call, event)

    def _take_data(self, event: events.DataReceived) -> None:
        self._window_used += event.flow_controlled_length
        if self._window_used >= CONNECTION_WINDOW_BYTES // 2:
            self._http.increment_flow_control_window(self._window_used)
            self._window_used = 0
        if call := self._calls.get(event.stream_id):
            call.on_data(event.data, event.flow_controlled_length)

    def _advance(self, call: Call, event: events.Event) -> None:
        match event:
            case events.ResponseReceived():
                if error := read_headers(dict(event.headers), self._url):
                    self.end(call, error)
            case events.TrailersReceived():
                self.end(call, read_status(dict(event.headers), self._url))
            case events.StreamReset(error_code=ErrorCodes.REFUSED_STREAM):
                self.end(call, self._not_taken())
            case events.StreamReset() | events.StreamEnded():
                self.end(call, IndeterminateError(f"the call to {self._url} was cut off"))

    def _drain(self, last_taken: int) -> None:
        self._is_draining = True
        for call in list(self._calls.values()):
            if call.id > last_taken:
                self.end(call, self._not_taken())
        self._close_if_drained()

    def _close_if_drained(self) -> None:
        if self._is_draining and not self._calls:
            self.close("the other end closed it")

    def _not_taken(self) -> AnabranchError:
        return UnavailableError(f"{self._url} did not take the call")

    def _check_silence(self) -> None:
        wait = self._heard + self._keepalive - self.loop.time()
        if wait <= 0:
            if self._pinged:
                self.close(f"a ping had no answer for {self._keepalive:g} s")
                return
            self._http.ping(bytes(8))
            self._flush()
            self._pinged, wait = True, self._keepalive
        self._timer = self.loop.call_later(wait, self._check_silence)

    def _flush(self) -> None:
        """A lone call leaves at once, and those behind it in the same round share one write."""
        if not self._has_written and self._write():
            self._has_written = True
            self.loop.call_soon(self._end_round, context=self._context)

    def _end_round(self) -> None:
        self._has_written = False
        self._write()

    def _write(self) -> bool:
        data = self._http.data_to_send()
        if data and not self.failure and not self._transport.is_closing():
            self._transport.write(data)
        return bool(data)
