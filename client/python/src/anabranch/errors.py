"""What can go wrong, grouped by what the caller should do about it."""

from typing import ClassVar

from .entries import Outcome


class AnabranchError(Exception):
    """A refusal or a failure. Programs look at its class; the message is for people."""

    retryable: ClassVar[bool] = False
    """Whether the same request may succeed later. The SDK has already retried."""
    may_have_written: ClassVar[bool] = False
    """Whether the request may have taken effect in spite of this error."""


# Correct the request.


class InvalidError(AnabranchError, ValueError):
    """The request makes no sense as it stands."""


class TooLargeError(AnabranchError):
    """The request is past a limit, which the message names."""


class BadPositionError(AnabranchError):
    """The position is damaged or another store's, or the items that it counts have changed."""


class UnauthenticatedError(AnabranchError):
    """The token is missing, bad or expired."""


class DeniedError(AnabranchError):
    """The token does not allow this."""


# The log is not as the caller thought.


class NotFoundError(AnabranchError):
    """There is no such stream, job, queue or consumer."""


class DeletedError(AnabranchError):
    """The stream was deleted, and one of the same name would be another stream."""


class TrimmedError(AnabranchError):
    """The records below `floor` are gone."""

    floor: int


class ClosedError(AnabranchError):
    """The stream takes no more records, or has no result, because it ended with `outcome`."""

    outcome: Outcome


class MovedError(AnabranchError):
    """The stream's `next` offset is not the one that the append expected."""

    next: int


class ConflictError(AnabranchError):
    """Someone else got there first: the consumer was saved, or the job has finished."""


class BlockedError(AnabranchError):
    """A consumer or a job still needs what a trim or delete would remove."""


# The producer or worker must stop.


class FencedError(AnabranchError):
    """The producer has a newer `attempt`."""

    attempt: int


class DivergentError(AnabranchError):
    """This sequence, or idempotency key, landed with other content."""


class GapError(AnabranchError):
    """The sequence is ahead of the one `expected`."""

    expected: int


class TooOldError(AnabranchError):
    """This sequence landed, but it has been trimmed and cannot be compared."""

    may_have_written = True


class StoppedError(AnabranchError):
    """An earlier batch of the same producer was refused."""


class LeaseLostError(AnabranchError):
    """This attempt no longer holds the job."""


# Try again.


class UnavailableError(AnabranchError):
    """A passing failure. Nothing was written."""

    retryable = True


class IndeterminateError(AnabranchError):
    """A passing failure, and the write may have landed. A resend under its identity is safe."""

    retryable = True
    may_have_written = True


# Call the operator.


class CorruptError(AnabranchError):
    """Stored data failed its checks."""


class UnusableError(AnabranchError):
    """The client has been closed, or the store cannot be opened."""
