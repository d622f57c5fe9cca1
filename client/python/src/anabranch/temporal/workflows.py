"""A workflow's stream, as its own code sees it."""

import asyncio
from datetime import timedelta
from typing import Any, Self

from temporalio import workflow
from temporalio.api.common.v1 import Payload
from temporalio.common import RetryPolicy
from temporalio.exceptions import (
    ActivityError,
    ApplicationError,
    FailureError,
    is_cancelled_exception,
)
from temporalio.worker import (
    StartChildWorkflowInput,
    StartLocalActivityInput,
    WorkflowInboundInterceptor,
    WorkflowOutboundInterceptor,
)

from ..encoding import encode_entries
from ..entries import Cancelled, Completed, Failed, Join, Outcome, StreamLink
from ..errors import ClosedError, InvalidError
from ..producer.ledger import Ack
from ..reasons import describe, printable
from ..stream_ref import StreamRef
from .activities import LOCAL_NUMBER_HEADER
from .writes import HEARTBEAT_SECONDS, QUEUE_SUFFIX, WRITE, Ending, Write

HAS_PLUGIN = "anabranch"
"""The name under which the plugin shows itself to workflow code."""

_Child = workflow.ChildWorkflowHandle[Any, Any]
_STARTED_WITH = "_anabranch_started_with"
_RETRY = RetryPolicy(maximum_interval=timedelta(seconds=10))


class WorkflowStream:
    """Writes to the workflow's stream from workflow code. Each batch is stored exactly once.

    A batch is an activity in the workflow's history, so a replay writes nothing. Batches land in
    the order of the calls, and cancelling a call does not take its batch back.

    Put `async with` around the whole of the workflow's run. It closes the stream as the workflow
    ends, and leaves it open for a retry, a cron's next run or a continue-as-new.
    """

    def __init__(self) -> None:
        if HAS_PLUGIN not in workflow.extern_functions():
            raise InvalidError("a WorkflowStream needs a worker that has the AnabranchPlugin")
        self._turn = asyncio.Lock()
        self._children: list[_Child] = []
        """Those that are linked, and whose streams may still be open."""
        self._is_closed = False

    async def append(self, *entries: object) -> Ack:
        """Writes one batch, of the entries that a producer takes, and waits for the disk."""
        if not entries:
            raise InvalidError("a batch needs at least one entry")
        ack = await self._write(entries)
        assert ack
        return ack

    async def link(self, name: str, child: _Child, *, patience: float | None = None) -> Ack:
        """Brings the stream of a child workflow into the view, under `name`."""
        link = StreamLink(name, _stream_of(child), patience=patience)
        self._children.append(child)
        return await self.append(link)

    async def join(self, name: str) -> Ack:
        """Holds back the rest of this stream, in the view, until that child's stream has closed."""
        return await self.append(Join(name))

    async def complete(self, result: object) -> Ack:
        """Closes the stream as completed, with a result for its readers."""
        return await self.append(Completed(result))

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        outcome: Outcome | None
        if error is None:
            outcome = None if workflow.info().cron_schedule else Completed()
        elif isinstance(error, workflow.ContinueAsNewError):
            outcome = None
        elif is_cancelled_exception(error) and workflow.cancellation_reason() is not None:
            outcome = Cancelled()
        elif workflow.is_failure_exception(error):
            outcome = None if _runs_again(error) else Failed(error)
        else:
            # Only this task of the workflow has failed, or the worker is dropping it from memory.
            return
        try:
            await self._write(() if outcome is None else (outcome,), is_leaving=True)
        except ActivityError as refusal:
            # A reader may have cancelled the stream, which need not change the workflow's result.
            if getattr(refusal.cause, "type", None) != ClosedError.__name__:
                raise

    async def _write(self, entries: tuple[object, ...], is_leaving: bool = False) -> Ack | None:
        encoded = encode_entries(entries, "")
        is_last = bool(entries) and isinstance(entries[-1], Outcome)
        return await asyncio.shield(self._write_in_turn(encoded, is_last, is_leaving))

    async def _write_in_turn(self, entries: bytes, is_last: bool, is_leaving: bool) -> Ack | None:
        async with self._turn:
            if is_leaving and self._is_closed:
                entries = b""
            children = self._take_ended_children(is_leaving)
            if not (entries or children):
                return None
            ack: Ack | None = await workflow.execute_activity(
                WRITE,
                args=[Write(children, is_last), entries],
                result_type=Ack if entries else None,
                task_queue=workflow.info().task_queue + QUEUE_SUFFIX,
                start_to_close_timeout=timedelta(hours=1),
                heartbeat_timeout=timedelta(seconds=5 * HEARTBEAT_SECONDS),
                retry_policy=_RETRY,
            )
            self._is_closed |= is_last
            return ack

    def _take_ended_children(self, is_leaving: bool) -> dict[str, Ending]:
        endings = [(child, _ending_of(child, is_leaving)) for child in self._children]
        self._children = [child for child, ending in endings if ending is None]
        return {str(_stream_of(child)): ending for child, ending in endings if ending}


def _stream_of(child: _Child) -> StreamRef:
    if not isinstance(child, workflow.ChildWorkflowHandle):
        raise InvalidError(
            f"a link takes what `start_child_workflow` gave, and not {child!r}: "
            "append a StreamLink for any other stream"
        )
    assert child.first_execution_run_id
    return StreamRef(child.id, child.first_execution_run_id)


def _ending_of(child: _Child, is_leaving: bool) -> Ending | None:
    """This is `None` while the child may yet write."""
    started: StartChildWorkflowInput = getattr(child, _STARTED_WITH)
    if child.done():
        error = asyncio.CancelledError() if child.cancelled() else child.exception()
        if error is None:
            return Ending("completed")
        if not is_cancelled_exception(error):
            return Ending("failed", printable(describe(error)))
        waits = workflow.ChildWorkflowCancellationType.WAIT_CANCELLATION_COMPLETED
        if started.cancellation_type == waits:
            return Ending("cancelled")
    if is_leaving and started.parent_close_policy == workflow.ParentClosePolicy.TERMINATE:
        return Ending("cancelled")
    return None


def _runs_again(error: BaseException) -> bool:
    """Whether Temporal's server starts another run after this failure, by the server's own rule."""
    info = workflow.info()
    policy = info.retry_policy
    if info.cron_schedule:
        return True
    if policy is None or 0 < policy.maximum_attempts <= info.attempt:
        return False
    if isinstance(error, ApplicationError):
        if error.non_retryable:
            return False
        name = error.type
    else:
        name = None if isinstance(error, FailureError) else type(error).__name__
    return name not in (policy.non_retryable_error_types or ())


class WorkflowInterceptor(WorkflowInboundInterceptor):
    """It adds no command, so a workflow that began without the plugin still replays."""

    def init(self, outbound: WorkflowOutboundInterceptor) -> None:
        super().init(_Outbound(outbound))


class _Outbound(WorkflowOutboundInterceptor):
    _local_activities = 0

    def start_local_activity(self, input: StartLocalActivityInput) -> workflow.ActivityHandle[Any]:
        self._local_activities += 1
        number = Payload(metadata={"encoding": b"json/plain"}, data=b"%d" % self._local_activities)
        input.headers = {**input.headers, LOCAL_NUMBER_HEADER: number}
        return super().start_local_activity(input)

    async def start_child_workflow(self, input: StartChildWorkflowInput) -> _Child:
        child = await super().start_child_workflow(input)
        setattr(child, _STARTED_WITH, input)
        return child
