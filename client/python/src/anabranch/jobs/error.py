"""How a handler fails an attempt."""

from typing import TypeVar

from .. import reasons, wire
from ..errors import InvalidError, TooLargeError

Error = TypeVar("Error", bound=BaseException)

_PERMANENT = "_anabranch_is_permanent"
"""The attribute by which an error of another class than `JobError` says the same."""


class JobError(Exception):
    """Raise it in a handler to fail the attempt, and to choose what happens next.

    The job is retried after `retry_after` seconds, by default its backoff, if it has attempts left.
    If the error is `permanent`, the job is dead at once. Any other exception also fails the
    attempt, with the usual backoff.
    """

    retry_after: float | None = None
    permanent = False

    def __init__(
        self, message: str, *, retry_after: float | None = None, permanent: bool = False
    ) -> None:
        super().__init__(message)
        wire.delay(retry_after)
        self.retry_after, self.permanent = retry_after, permanent


def as_job_error(error: BaseException) -> JobError:
    """What a handler's exception means for its job. In a group, the strictest member decides."""
    members = list(reasons.leaves(error))
    verdicts = [each for each in members if isinstance(each, JobError)]
    is_decision = len(verdicts) == len(members)
    if is_decision:
        texts = (reasons.message(each) + reasons.causes(each) for each in verdicts)
        text = "; ".join(dict.fromkeys(texts))
    else:
        text = reasons.describe(error)
    # A `JobError` by itself is a decision and not a bug, so its text is all that it says.
    if not is_decision or any(each.__cause__ is not None for each in verdicts):
        text = f"{text}\n\n{reasons.stack(error)}"
    waits = [each.retry_after for each in verdicts if each.retry_after is not None]
    permanent = any(map(_is_permanent, members))
    return JobError(text, retry_after=max(waits, default=None), permanent=permanent)


def permanent(error: Error) -> Error:
    """Marks an error that every replay would meet again, so that a job which it ends is dead."""
    vars(error)[_PERMANENT] = True
    return error


def is_unfit(refusal: BaseException) -> bool:
    """Whether the request itself is at fault, so that any later attempt would be refused too."""
    return isinstance(refusal, InvalidError | TooLargeError)


def refused(error: Error) -> Error:
    """For a step or a wait that was refused. A misuse would be refused again."""
    return permanent(error) if is_unfit(error) else error


def _is_permanent(error: BaseException) -> bool:
    return error.permanent if isinstance(error, JobError) else _PERMANENT in vars(error)
