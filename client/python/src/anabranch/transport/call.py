"""One gRPC call's messages, in both directions. Its channel moves the bytes."""

import asyncio
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Protocol, TypeVar

from google.protobuf.message import DecodeError, Message

from ..errors import AnabranchError, IndeterminateError
from .http2 import CALL_WINDOW_BYTES

Reply = TypeVar("Reply", bound=Message)

_PREFIX_BYTES = 5
"""Before each message come a flag for compression, which is never asked for, and its length."""


class Carrier(Protocol):
    """What a call needs of its channel."""

    loop: asyncio.AbstractEventLoop

    def transmit(self, call: "Call") -> None: ...
    def widen(self, call: "Call", size: int) -> None: ...
    def end(self, call: "Call", error: AnabranchError | None) -> None: ...


class Call:
    def __init__(self, channel: Carrier, id: int) -> None:
        self.id, self.loop = id, channel.loop
        self.unsent: deque[memoryview] = deque()
        self.has_sent_all = False
        """Whether the last message is among those queued."""
        self.is_ended = False
        self.on_change: Callable[[], None] | None = None
        """It is called when a message has come or the call has ended, for a reader that polls."""
        self._channel = channel
        self._error: AnabranchError | None = None
        self._partial = bytearray()
        self._messages: deque[bytes] = deque()
        self._window_used = 0
        self._reader: asyncio.Future[None] | None = None

    def send(self, message: Message, *, last: bool = False) -> None:
        """Queues a message. If the call has failed, it is reading that tells why."""
        if not self.is_ended:
            encoded = message.SerializeToString()
            self.unsent.append(memoryview(len(encoded).to_bytes(_PREFIX_BYTES) + encoded))
            self.has_sent_all = last
            self._channel.transmit(self)

    async def read(self, reply: type[Reply]) -> Reply | None:
        """The next message, or `None` once the call has ended well."""
        while not (self._messages or self.is_ended):
            self._reader = self.loop.create_future()
            await self._reader
        return self.poll(reply)

    def poll(self, reply: type[Reply]) -> Reply | None:
        """The next message, if it has come. After the last, it raises any error of the call."""
        if not self._messages:
            if self._error:
                raise self._error
            return None
        encoded = self._messages.popleft()
        self._ask_for_more()
        try:
            return reply.FromString(encoded)
        except DecodeError as error:
            raise IndeterminateError(f"the reply cannot be decoded: {error}") from None

    def cancel(self) -> None:
        if not self.is_ended:
            self._channel.end(self, IndeterminateError("the call was cancelled"))

    def cancel_soon(self) -> None:
        """Any thread may call this, and so may a finalizer."""
        if not self.is_ended:
            with suppress(RuntimeError):  # The loop has closed.
                self.loop.call_soon_threadsafe(self.cancel)

    def on_data(self, data: bytes, window_used: int) -> None:
        partial = self._partial
        partial += data
        self._window_used += window_used
        while len(partial) >= _PREFIX_BYTES:
            end = _PREFIX_BYTES + int.from_bytes(partial[1:_PREFIX_BYTES])
            if len(partial) < end:
                break
            self._messages.append(bytes(memoryview(partial)[_PREFIX_BYTES:end]))
            del partial[:end]
        if self._messages:
            self._wake()
        self._ask_for_more()

    def on_end(self, error: AnabranchError | None) -> None:
        self.is_ended, self._error = True, error
        self.unsent.clear()
        self._wake()

    def _ask_for_more(self) -> None:
        """A reader that falls behind holds up its own call, and no other."""
        if self._window_used >= CALL_WINDOW_BYTES // 4 and not (self._messages or self.is_ended):
            self._channel.widen(self, self._window_used)
            self._window_used = 0

    def _wake(self) -> None:
        if self.on_change is not None:
            self.on_change()
        elif self._reader is not None and not self._reader.done():
            self._reader.set_result(None)
