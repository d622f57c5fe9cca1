"""One server's address, and the channel to it."""

import re
from functools import cached_property
from urllib.parse import urlsplit

import grpc

from ..errors import InvalidError, UnavailableError

CONNECT_SECONDS = 3


class Server:
    def __init__(self, url: str, ca_certificates: bytes | None, keepalive: float) -> None:
        self.url = url
        self._target, self._secure = _parse(url)
        self._ca_certificates = ca_certificates
        self._keepalive_ms = max(round(keepalive * 1000), 1)

    @cached_property
    def channel(self) -> grpc.aio.Channel:
        """Made on first use, since it belongs to the event loop that makes it."""
        options = {
            "grpc.max_receive_message_length": -1,
            "grpc.keepalive_time_ms": self._keepalive_ms,
            "grpc.keepalive_timeout_ms": self._keepalive_ms,
            "grpc.http2.ping_timeout_ms": self._keepalive_ms,
            "grpc.keepalive_permit_without_calls": 1,
            "grpc.http2.max_pings_without_data": 0,
            "grpc.initial_reconnect_backoff_ms": 100,
            "grpc.max_reconnect_backoff_ms": 500,
            # In spite of its name, this is how long one try to connect may take.
            "grpc.min_reconnect_backoff_ms": CONNECT_SECONDS * 1000,
            # A server that comes back may have another address.
            "grpc.dns_min_time_between_resolutions_ms": 1000,
            # Only this SDK knows which calls are safe to repeat.
            "grpc.enable_retries": 0,
            "grpc.enable_http_proxy": 0,
            "grpc.use_local_subchannel_pool": 1,
        }.items()
        if not self._secure:
            return grpc.aio.insecure_channel(self._target, list(options))
        credentials = grpc.ssl_channel_credentials(self._ca_certificates)
        return grpc.aio.secure_channel(self._target, credentials, list(options))

    @property
    def is_connected(self) -> bool:
        return self.channel.get_state() == grpc.ChannelConnectivity.READY

    def probe(self) -> "grpc.aio.UnaryUnaryCall[bytes, bytes]":
        """Connects with a call that changes nothing.

        gRPC fails a write that it could not send just as it does one that was cut off. This is
        how the first is known to have written nothing.
        """
        check: grpc.aio.UnaryUnaryMultiCallable[bytes, bytes]
        check = self.channel.unary_unary("/grpc.health.v1.Health/Check")
        return check(b"", timeout=CONNECT_SECONDS)

    def check_probe(self, status: grpc.aio.AioRpcError) -> None:
        """Any answer will do, a refusal included."""
        if status.code() in (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.DEADLINE_EXCEEDED):
            raise UnavailableError(
                f"cannot connect to a server at {self.url} (is `anabranch serve` running there?): "
                f"{status.details()}"
            )

    async def close(self) -> None:
        if "channel" in vars(self):
            await self.channel.close(None)


def _parse(url: str) -> tuple[str, bool]:
    """gRPC's name for the address, and whether it takes TLS."""
    try:
        parts = urlsplit(url)
        host, port = parts.hostname, parts.port
    except ValueError:
        host = None
    if (
        not host
        or parts.scheme not in ("http", "https")
        or parts.path not in ("", "/")
        or parts.query
        or parts.fragment
        or "@" in parts.netloc
    ):
        # A password or a token may be anywhere before an @, or after a ? or a #.
        shown = re.sub(r"(?s).*@|(?<=[?#]).*", "...", url)
        raise InvalidError(f"{shown!r} is not a server's URL, which is written http(s)://HOST:PORT")
    secure = parts.scheme == "https"
    if port is None:
        port = 443 if secure else 80
    return f"dns:///[{host}]:{port}" if ":" in host else f"dns:///{host}:{port}", secure
