"""The h2 library's state machine, set up for a client that keeps many long calls open."""

from typing import Any

from h2.config import H2Configuration
from h2.connection import H2Connection
from h2.events import ConnectionTerminated, Event
from h2.settings import SettingCodes
from hyperframe.frame import DataFrame

from .headers import HeaderDecoder, HeaderEncoder

CALL_WINDOW_BYTES = 2 << 20
"""How much of a reply may wait unread, beyond its first message."""
CONNECTION_WINDOW_BYTES = 1 << 30
_FRAME_BYTES = 256 << 10
_HEADER_BYTES = 1 << 20


class Http2(H2Connection):
    def __init__(self) -> None:
        # The SDK writes every header itself, and reads only those that it knows.
        config = H2Configuration(
            validate_outbound_headers=False,
            normalize_outbound_headers=False,
            validate_inbound_headers=False,
            normalize_inbound_headers=False,
        )
        super().__init__(config)
        self.encoder, self.decoder = HeaderEncoder(), HeaderDecoder(_HEADER_BYTES)
        self._sweep_at = 0
        self.initiate_connection()
        self.update_settings(
            {
                SettingCodes.ENABLE_PUSH: 0,
                SettingCodes.INITIAL_WINDOW_SIZE: CALL_WINDOW_BYTES,
                SettingCodes.MAX_FRAME_SIZE: _FRAME_BYTES,
                SettingCodes.MAX_HEADER_LIST_SIZE: _HEADER_BYTES,
            }
        )
        self.increment_flow_control_window(CONNECTION_WINDOW_BYTES)

    @property
    def open_outbound_streams(self) -> int:
        """h2 counts, and drops closed streams, by a pass over them all for each new one.

        That is quadratic in the number of waiting calls. `Channel` keeps to the peer's limit by
        its own count, so here the pass is made only when the streams have doubled.
        """
        if len(self.streams) >= self._sweep_at:
            self._sweep_at = 2 * super().open_outbound_streams + 16
        return 0

    def _receive_frame(self, frame: Any) -> list[Event]:
        """h2 formats each frame for a log that is off, and for data that means a copy."""
        if not isinstance(frame, DataFrame):
            return super()._receive_frame(frame)
        replies, events = self._receive_data_frame(frame)
        self._prepare_for_sending(replies)
        return events

    def _receive_goaway_frame(self, frame: Any) -> tuple[list[Any], list[Event]]:
        """h2 takes no frame after a GOAWAY, but RFC 9113 (6.8) lets the calls under way finish.

        A stopping server sends one, and so does nginx after every 1,000 calls. To drop those calls
        would lose the jobs of any claim among them.
        """
        event = ConnectionTerminated()
        event.last_stream_id = frame.last_stream_id
        return [], [event]
