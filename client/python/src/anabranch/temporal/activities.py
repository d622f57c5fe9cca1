"""The producer of an activity's attempt."""

import asyncio
from contextlib import suppress
from contextvars import ContextVar
from functools import partial
from typing import TYPE_CHECKING, Any

import temporalio.client
from temporalio import activity
from temporalio.exceptions import ApplicationError
from temporalio.worker import ActivityInboundInterceptor, ExecuteActivityInput

from ..blocking import blocking, wait_for
from ..client import Client
from ..errors import AnabranchError, ClosedError, InvalidError
from ..producer.stream_producer import StreamProducer
from ..stream_ref import StreamRef
from .runs import NOTHING, Run

if TYPE_CHECKING:
    from ..sync import SyncStreamProducer

LOCAL_NUMBER_HEADER = "anabranch-local-activity"
"""Tells a run's local activities apart, since their ids can change from one attempt to the next."""


async def activity_producer(*, own: bool = False) -> StreamProducer:
    """This activity's producer on its workflow's stream or, with `own`, on a stream of its own.

    It supersedes what earlier attempts wrote there. The activity completes only once all that it
    has queued is on disk.
    """
    return await _current().producer(own)


def sync_activity_producer(*, own: bool = False) -> "SyncStreamProducer":
    """As `activity_producer`, for an activity that is a plain function. Its calls block."""
    attempt = _current()
    producer = wait_for(partial(attempt.producer, own), attempt.loop)
    return blocking(producer, lambda: attempt.loop)  # type: ignore[no-any-return]


class _Producer(StreamProducer):
    async def __aexit__(self, *exception: object) -> None:
        """The stream stays open, since the workflow or a retry may have more to write."""


class _Attempt:
    def __init__(
        self, client: Client, temporal: temporalio.client.Client, input: ExecuteActivityInput
    ) -> None:
        self.loop = asyncio.get_running_loop()
        self._producers: dict[bool, StreamProducer] = {}
        self._client, self._temporal = client, temporal
        self._info, self._headers = activity.info(), input.headers
        self._opening = asyncio.Lock()
        self.is_used = False

    async def producer(self, own: bool) -> StreamProducer:
        self.is_used = True
        async with self._opening:
            if own not in self._producers:
                self._producers[own] = await self._open(own)
        return self._producers[own]

    async def _open(self, own: bool) -> StreamProducer:
        info = self._info
        if info.workflow_id and info.workflow_run_id:
            run = await Run.load(self._temporal, info.workflow_id, info.workflow_run_id)
            stream = await run.find_stream(self._client, info.activity_id if own else None)
            await run.supersede_failed_runs(stream)
        elif own and info.activity_run_id:
            stream = self._client.stream(StreamRef(info.activity_id, info.activity_run_id))
        else:
            message = "this activity has no workflow: ask for its stream with `own=True`"
            raise ApplicationError(message, non_retryable=True)
        id, attempt, earlier = self._producer_id(), info.attempt, None
        if attempt > 1 or info.is_local:
            earlier = (await stream.producer_info(id)).attempt
        if earlier is not None and info.is_local:
            # Temporal counts a local activity's attempts afresh when its worker has died.
            attempt = max(attempt, earlier + 1)
        producer = _Producer(stream._caller, stream.name, id, attempt, 0)
        if earlier is not None:
            await producer.append(NOTHING)
        return producer

    def _producer_id(self) -> str:
        info = self._info
        run_id = info.workflow_run_id or info.activity_run_id
        if info.is_local:
            return f"{run_id}/local {self._headers[LOCAL_NUMBER_HEADER].data.decode()}"
        # A workflow may use an activity's id again once that activity has finished.
        return f"{run_id}/{info.activity_id} {info.scheduled_time.timestamp():.6f}"

    async def flush(self) -> None:
        for producer in self._producers.values():
            await producer.flush()


_attempt: ContextVar[_Attempt] = ContextVar("anabranch_activity_attempt")


def _current() -> _Attempt:
    if (attempt := _attempt.get(None)) is None:
        raise InvalidError(
            "this needs an activity whose worker has the AnabranchPlugin, and that runs on the "
            "worker's event loop or on a thread"
        )
    return attempt


class ActivityInterceptor(ActivityInboundInterceptor):
    def __init__(
        self, next: ActivityInboundInterceptor, client: Client, temporal: temporalio.client.Client
    ) -> None:
        super().__init__(next)
        self._client, self._temporal = client, temporal

    async def execute_activity(self, input: ExecuteActivityInput) -> Any:
        attempt = _Attempt(self._client, self._temporal, input)
        _attempt.set(attempt)
        try:
            result = await super().execute_activity(input)
            await attempt.flush()
        except Exception as error:
            if not (isinstance(error, AnabranchError) and error.retryable):
                with suppress(AnabranchError):
                    await attempt.flush()
            if attempt.is_used and isinstance(error, ClosedError):
                raise final(error) from error
            raise
        return result


def final(error: AnabranchError) -> ApplicationError:
    """By default Temporal retries an activity for ever, which is no use after this refusal."""
    return ApplicationError(str(error), type=type(error).__name__, non_retryable=True)
