"""What a worker tells the server at the end of an attempt."""

from collections.abc import Generator

from .. import reasons, wire
from ..errors import AnabranchError, ClosedError, InvalidError, LeaseLostError, TooLargeError
from ..log import log
from ..v1 import jobs_pb2 as pb
from ..values import Data
from .error import JobError, as_job_error, is_unfit
from .job import Job

Verdict = pb.FinishedAttempt
Verdicts = Generator[Verdict, None, None]
"""A verdict, and those that take its place. The refusal of each is thrown in where it was given."""

_SHORT_ERROR_CHARACTERS = 500
"""How much is kept of an error that was refused for its size."""


def completed(job: Job, result: Data | None) -> Verdict:
    verdict = _about(job)
    if result is None:
        verdict.complete.SetInParent()
    else:
        wire.write_data(verdict.complete.result, result)
    return verdict


def failed(job: Job, error: JobError) -> Verdict:
    verdict, text = _about(job), reasons.printable(str(error))
    if error.permanent:
        verdict.fail = text
    else:
        verdict.retry.CopyFrom(pb.Retry(error=text, after=wire.delay(error.retry_after)))
    return verdict


def released(job: Job) -> Verdict:
    verdict = _about(job)
    verdict.release.SetInParent()
    return verdict


def _suspended(job: Job) -> Verdict:
    verdict = _about(job)
    verdict.wait.CopyFrom(pb.Suspend(seen=job._journal.seen))
    return verdict


def _about(job: Job) -> Verdict:
    verdict = Verdict()
    lease = verdict.lease
    lease.job, lease.attempt = job.id, job.attempt
    return verdict


async def store_output(job: Job, verdict: Verdict) -> None:
    """Waits for the job's output. Neither a result nor a wait can stand if any was refused."""
    try:
        await job._flush()
    except AnabranchError:
        if verdict.WhichOneof("verdict") in ("complete", "wait"):
            raise


def judge(job: Job, result: Data | None, error: BaseException | None) -> Verdicts:
    """For a handler that has ended with this result or error."""
    journal = job._journal
    is_suspended = journal.phase == "suspended"
    if journal.is_stopped and not is_suspended:
        # Whatever a handler returns once it was told to stop, its work may be half done.
        yield released(job)
    elif error is None or is_suspended:
        try:
            yield _suspended(job) if is_suspended else completed(job, result)
        except LeaseLostError:
            raise
        except AnabranchError as refusal:
            # The attempt fails, so that the job does not wait out its lease.
            message = f"the job's result or output was not stored: {refusal}"
            yield from _fail(job, JobError(message, permanent=is_unfit(refusal)))
    else:
        # A write is refused like this after a cancel, and so is the verdict. That is no failure.
        refusals = (ClosedError, LeaseLostError)
        may_be_cancelled = any(isinstance(each, refusals) for each in reasons.within(error))
        if not may_be_cancelled:
            log.warning("%r failed", job, exc_info=error)
        yield from _fail(job, as_job_error(error))
        if may_be_cancelled:
            log.warning("%r failed", job, exc_info=error)


def _fail(job: Job, error: JobError) -> Verdicts:
    if not error.permanent and job._has_lost_output():
        # An outage took the output, so the job runs again with its budget unspent.
        yield released(job)
        return
    try:
        yield failed(job, error)
    except (TooLargeError, InvalidError) as refusal:
        short = f"{str(error)[:_SHORT_ERROR_CHARACTERS]} [{refusal}]"
        after = error.retry_after if isinstance(refusal, TooLargeError) else None
        yield failed(job, JobError(short, retry_after=after, permanent=error.permanent))
