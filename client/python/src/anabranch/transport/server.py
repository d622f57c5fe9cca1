"""One server's address, and how to connect to it."""

import asyncio
import ipaddress
import re
import socket
import ssl
from contextlib import suppress
from functools import lru_cache, partial
from urllib.parse import urlsplit

import certifi

from ..errors import InvalidError, UnavailableError
from ..threads import result_of, start_on_thread
from .channel import Channel
from .failures import Headers

CONNECT_SECONDS = 3
_LOOK_UP_SECONDS = 10


class Server:
    def __init__(self, url: str, ca_certificates: bytes | None, keepalive: float) -> None:
        self.url = url
        self._host, self._port, secure = _parse(url)
        self._tls = _tls_context(ca_certificates) if secure else None
        self._keepalive = keepalive
        host = f"[{self._host}]" if ":" in self._host else self._host
        self._authority = f"{host}:{self._port}".encode()

    def headers(self, path: str, token: str | None) -> Headers:
        headers = [
            (b":method", b"POST"),
            (b":scheme", b"https" if self._tls else b"http"),
            (b":path", path.encode()),
            (b":authority", self._authority),
            (b"content-type", b"application/grpc"),
            (b"te", b"trailers"),
        ]
        if token:
            headers.append((b"authorization", f"Bearer {token}".encode()))
        return headers

    def unreachable(self, problem: str) -> UnavailableError:
        return UnavailableError(
            f"cannot connect to a server at {self.url} (is `anabranch serve` running there?): "
            f"{problem}"
        )

    async def connect(self) -> Channel:
        """Tries each address of the host in turn, and raises the last one's `OSError`."""
        *others, last = await self._addresses()
        for address in others:
            with suppress(OSError):
                return await self._connect_to(address)
        return await self._connect_to(last)

    async def _addresses(self) -> list[str]:
        """They are looked up each time, since a server that comes back may have another."""
        with suppress(ValueError):
            return [str(ipaddress.ip_address(self._host))]
        # The loop's own look-up uses an executor, which takes no work once the process is exiting.
        look_up = partial(socket.getaddrinfo, self._host, self._port, type=socket.SOCK_STREAM)
        try:
            async with asyncio.timeout(_LOOK_UP_SECONDS):
                found = await result_of(start_on_thread(look_up))
        except TimeoutError:
            raise OSError(f"its name was not resolved in {_LOOK_UP_SECONDS} s") from None
        return list(dict.fromkeys(address[0] for *_, address in found))

    async def _connect_to(self, address: str) -> Channel:
        async with asyncio.timeout(CONNECT_SECONDS):
            _, channel = await asyncio.get_running_loop().create_connection(
                partial(Channel, self.url, self._keepalive),
                address,
                self._port,
                ssl=self._tls,
                server_hostname=self._host if self._tls else None,
            )
            try:
                await channel.settled.wait()
                if not channel.has_room:
                    raise ConnectionError(channel.failure or "it takes no calls")
            except BaseException:
                channel.close("it was given up on")
                raise
        return channel


@lru_cache(maxsize=8)
def _tls_context(ca_certificates: bytes | None) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.set_alpn_protocols(["h2"])
    # Any certificate that the user gives is trusted, whether or not it is a root.
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    if ca_certificates is not None:
        try:
            context.load_verify_locations(cadata=ca_certificates.decode("ascii", "ignore"))
        except (ssl.SSLError, ValueError) as error:
            raise InvalidError(f"ca_certificates holds no certificate as PEM: {error}") from None
        return context
    context.load_default_certs()
    if not context.cert_store_stats()["x509_ca"]:
        # Slim containers, and python.org's builds for macOS, come with no roots.
        context.load_verify_locations(certifi.where())
    return context


def _parse(url: str) -> tuple[str, int, bool]:
    """The host, the port, and whether it takes TLS."""
    try:
        parts = urlsplit(url)
        host, port = (parts.hostname or "").encode("idna").decode(), parts.port
    except ValueError:
        host = ""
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
    return host, port, secure
