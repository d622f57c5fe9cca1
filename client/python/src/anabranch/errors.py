"""What can go wrong, grouped by what the caller should do about it."""

from typing import ClassVar

from .entries import Outcome


class AnabranchError(Exception):
    """The base class of the SDK's errors. Match on the class, since messages can change."""

    retryable: ClassVar[bool] = False
    """Whether the same request may succeed later. The SDK has already retried."""
    may_have_written: ClassVar[bool] = False
    """Whether the request may have taken effect in spite of this error."""


# Correct the request.


class InvalidError(AnabranchError, ValueError):
    """The request is malformed or not allowed, so repeating it cannot help."""


class TooLargeError(AnabranchError):
    """The request is past a limit, which the message names."""


class BadPositionError(AnabranchError):
    """The position cannot be resumed, so drop it and follow from the start.

    It is damaged, it comes from another store, or the items before it have changed.
    """


class UnauthenticatedError(AnabranchError):
    """The token is missing, bad or expired."""


class DeniedError(AnabranchError):
    """The token does not allow this."""


# The log is not as the caller thought.


class NotFoundError(AnabranchError):
    """There is no such stream, job, queue or consumer."""


class DeletedError(AnabranchError):
    """The stream was deleted. A new stream of the same name counts as another stream."""


class TrimmedError(AnabranchError):
    """The records that were asked for have been trimmed. The oldest left is at offset `floor`."""

    floor: int


class ClosedError(AnabranchError):
    """The stream has closed, so it takes no more records. `outcome` says how it ended.

    Waiting for the result of a stream or a job that failed or was cancelled raises this too.
    """

    outcome: Outcome


class MovedError(AnabranchError):
    """An append's `expected_offset` was wrong, and `next` is the stream's real next offset."""

    next: int


class ConflictError(AnabranchError):
    """The state has changed: someone else has saved the consumer, or the job has finished."""


class BlockedError(AnabranchError):
    """A consumer or a job still needs what a trim or delete would remove."""


# The producer or worker must stop.


class FencedError(AnabranchError):
    """A newer attempt of this producer, numbered `attempt`, has taken over. Stop writing."""

    attempt: int


class DivergentError(AnabranchError):
    """A batch with other content is already stored under this sequence or idempotency key."""


class GapError(AnabranchError):
    """The batch's sequence number skips ahead of the one that the server `expected`."""

    expected: int


class TooOldError(AnabranchError):
    """A batch with this sequence was stored and then trimmed, so the two cannot be compared."""

    may_have_written = True


class StoppedError(AnabranchError):
    """This batch was not stored, because an earlier batch of the same producer was refused.

    Await that batch or call `flush` to get its error, and then send again from there.
    """


class LeaseLostError(AnabranchError):
    """This attempt no longer holds the job, so its output and its result are refused."""


# Try again.


class UnavailableError(AnabranchError):
    """A temporary failure, such as a server that is down. Nothing was written."""

    retryable = True


class IndeterminateError(AnabranchError):
    """A temporary failure after which the write may or may not be stored.

    It is safe to send it again through the same producer, or with the same idempotency key.
    """

    retryable = True
    may_have_written = True


# Call the operator.


class CorruptError(AnabranchError):
    """Stored data failed its checks."""


class UnusableError(AnabranchError):
    """The client has been closed, or the store cannot be opened."""
