"""What a failed call means for its caller: may it be retried, and was anything written?"""

import grpc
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

_REFUSALS = {
    grpc.StatusCode.OUT_OF_RANGE: (
        errors.TooLargeError,
        "takes no request far past its limit (max-batch-bytes)",
    ),
    grpc.StatusCode.UNIMPLEMENTED: (
        errors.InvalidError,
        "does not offer this call, and may need an upgrade",
    ),
    grpc.StatusCode.UNAUTHENTICATED: (errors.UnauthenticatedError, "wants a valid token"),
    grpc.StatusCode.PERMISSION_DENIED: (errors.DeniedError, "does not allow this call"),
}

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


def explain(status: grpc.aio.AioRpcError, url: str) -> AnabranchError:
    """A failure of the transport leaves a write in doubt; `overall` lifts that from a read."""
    if error := _server_error(status):
        return error
    if refusal := _REFUSALS.get(status.code()):
        kind, problem = refusal
        return kind(f"the server at {url} {problem}: {status.details()}")
    return IndeterminateError(f"the connection to {url} failed: {status.details()}")


def _server_error(status: grpc.aio.AioRpcError) -> AnabranchError | None:
    trailer = (status.trailing_metadata() or grpc.aio.Metadata()).get("grpc-status-details-bin")
    if not isinstance(trailer, bytes):
        return None
    message = errors_pb2.Error()
    try:
        found = any(detail.Unpack(message) for detail in Status.FromString(trailer).details)
    except DecodeError:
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
