"""What a failed call means for its caller: may it be retried, and was anything written?"""

import base64
import re
from collections.abc import Mapping
from urllib.parse import unquote

from google.protobuf.message import DecodeError
from google.rpc.status_pb2 import Status

from .. import errors, wire
from ..errors import AnabranchError, IndeterminateError, UnavailableError
from ..v1 import errors_pb2

# ERROR_KIND_TOO_LARGE is TooLargeError.
_CLASSES: dict[int, type[AnabranchError]] = {
    number: getattr(errors, name.removeprefix("ERROR_KIND_").title().replace("_", "") + "Error")
    for name, number in errors_pb2.ErrorKind.items()
    if number
}

Headers = list[tuple[bytes, bytes]]

_OK, _DENIED, _OUT_OF_RANGE, _UNIMPLEMENTED, _UNAUTHENTICATED = b"0", b"7", b"11", b"12", b"16"
"""Values of `grpc-status`."""


class ProxyWantsTokenError(UnavailableError):
    """A gateway may check tokens itself, so the next try fetches a fresh one."""


# These never looked at the request, so they do not rule out that an earlier try landed.
_BLIND = (
    UnavailableError,
    errors.UnauthenticatedError,
    errors.DeniedError,
    errors.CorruptError,
    errors.UnusableError,
)


def read_error(message: errors_pb2.Error) -> AnabranchError:
    error = _CLASSES.get(message.kind, AnabranchError)(message.message)
    match error:
        case errors.TrimmedError():
            error.floor = message.floor
        case errors.ClosedError() if outcome := wire.read_outcome(message.outcome):
            error.outcome = outcome
        case errors.MovedError():
            error.next = message.next
        case errors.FencedError():
            error.attempt = message.attempt
        case errors.GapError():
            error.expected = message.expected
    return error


def read_headers(headers: Mapping[bytes, bytes], url: str) -> AnabranchError | None:
    """The failure that the first headers of a reply tell of, if any."""
    if b"grpc-status" in headers:
        return read_status(headers, url)
    status = headers.get(b":status", b"").decode(errors="replace")
    if status == "200" and headers.get(b"content-type", b"").startswith(b"application/grpc"):
        return None
    if status == "413":
        return _past_the_proxys_limit(url)
    problem = f"a proxy, or something else that is not the server, answered {url} with {status}"
    if status == "401":
        return ProxyWantsTokenError(problem)
    # With these a proxy turns a request away. With any other, it may have passed it on first.
    turned_away = status.startswith(("3", "4")) and status not in ("408", "499")
    return (UnavailableError if turned_away else IndeterminateError)(problem)


def read_status(trailers: Mapping[bytes, bytes], url: str) -> AnabranchError | None:
    """Only the server's own answer is final, and it is known by the `Error` in its details.

    A failure of the transport leaves a write in doubt; `overall` lifts that from a read.
    """
    status = trailers.get(b"grpc-status")
    if status == _OK:
        return None
    if error := _server_error(trailers.get(b"grpc-status-details-bin", b"")):
        return error
    details = unquote(trailers.get(b"grpc-message", b""))
    if status == _OUT_OF_RANGE:
        return errors.TooLargeError(
            f"the server at {url} takes no request far past its limit (max-batch-bytes): {details}"
        )
    # Some proxies put their HTTP statuses into gRPC's form.
    if re.search("(payload|entity|content) too large", details, re.IGNORECASE):
        return _past_the_proxys_limit(url)
    if status == _UNIMPLEMENTED:
        return UnavailableError(
            f"{url} does not offer this call, so a proxy has no route to the server, or the server "
            f"needs an upgrade: {details}"
        )
    if status in (_UNAUTHENTICATED, _DENIED):
        return ProxyWantsTokenError(f"a proxy at {url} does not allow this call: {details}")
    return IndeterminateError(f"the connection to {url} failed: {details}")


def _past_the_proxys_limit(url: str) -> AnabranchError:
    return errors.TooLargeError(
        f"a proxy at {url} refused the request for its size (413): raise the proxy's limit on a "
        "request's body, which is client_max_body_size in nginx"
    )


def _server_error(trailer: bytes) -> AnabranchError | None:
    message = errors_pb2.Error()
    try:
        # gRPC leaves out the padding.
        status = Status.FromString(base64.b64decode(trailer + b"=="))
        found = any(detail.Unpack(message) for detail in status.details)
    except (DecodeError, ValueError):
        return None
    return read_error(message) if found else None


def overall(error: AnabranchError, in_doubt: bool) -> AnabranchError:
    """Makes the last try's error speak for all of them. `in_doubt`: any may have landed."""
    if isinstance(error, IndeterminateError) and not in_doubt:
        return UnavailableError(str(error))
    if isinstance(error, _BLIND) and in_doubt:
        return IndeterminateError(f"{error} (an earlier try may have been stored)")
    return error


def closed() -> AnabranchError:
    return errors.UnusableError("the client has been closed")
