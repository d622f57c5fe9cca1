"""The activity that does a workflow's writes, since workflow code can do no I/O."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass

from temporalio import activity

from ..client import Client
from ..entries import Cancelled, Completed, Failed, Outcome
from ..errors import ClosedError, InvalidError, TooLargeError
from ..producer.ledger import Ack
from ..stream import StreamHandle
from ..stream_ref import StreamRef
from ..values import Data
from .activities import final
from .runs import Run

WRITE = "anabranch.write"
QUEUE_SUFFIX = ":anabranch"
"""Writes have a task queue of their own, so that they never wait behind slow activities."""
HEARTBEAT_SECONDS = 1


@dataclass
class Ending:
    """How a stream is to be closed, in a form that Temporal's history can hold."""

    state: str
    error: str = ""

    def outcome(self) -> Outcome:
        if self.state == "failed":
            return Failed(Data.text(self.error))
        return Completed() if self.state == "completed" else Cancelled()


@dataclass
class Write:
    children: dict[str, Ending]
    """The streams of children that have ended. One that was terminated has not closed its own."""
    is_last: bool
    """Whether the batch closes the stream."""


class Writer:
    def __init__(self, client: Client) -> None:
        self._client = client

    @activity.defn(name=WRITE)
    async def write(self, write: Write, entries: bytes) -> Ack | None:
        beating = asyncio.create_task(_beat())
        try:
            return await self._write(write, entries)
        except (ClosedError, InvalidError, TooLargeError) as error:
            raise final(error) from error
        finally:
            beating.cancel()

    async def _write(self, write: Write, entries: bytes) -> Ack | None:
        info = activity.info()
        assert info.workflow_id
        assert info.workflow_run_id
        key = f"{info.workflow_run_id}/{info.activity_id}"
        for child, ending in write.children.items():
            await self._close_all(self._client.stream(child), key, ending.outcome())
        if not entries:
            return None
        run = await Run.load(activity.client(), info.workflow_id, info.workflow_run_id)
        stream = await run.find_stream(self._client)
        # If the stream is closed, the batch finds out whether it was this write that closed it.
        with suppress(ClosedError):
            await run.supersede_failed_runs(stream, again=write.is_last)
        try:
            return await stream.producer_at(key, 1, 0)._queue(((), entries, None))
        finally:
            if write.is_last:
                await self._close_activities(stream.name, key)

    async def _close_all(self, stream: StreamHandle, key: str, outcome: Outcome) -> None:
        with suppress(ClosedError):
            await stream.append_once(key, outcome)
        await self._close_activities(stream.name, key)

    async def _close_activities(self, workflow: StreamRef, key: str) -> None:
        """An activity cannot close its own stream, since it may always be retried."""
        async for info in self._client.streams(f"{workflow}/"):
            if info.state == "open":
                with suppress(ClosedError):
                    await self._client.stream(info.stream).append_once(key, Completed())


async def _beat() -> None:
    while True:
        await asyncio.sleep(HEARTBEAT_SECONDS)
        activity.heartbeat()
