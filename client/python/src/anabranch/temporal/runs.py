"""Which stream a workflow's run writes to, and what its retry takes back.

A stream is named by the workflow's id and by the first run of its execution. So the runs of one
execution share it, and a reused id gets another. Each producer's id begins with that of its run.
"""

import asyncio
from dataclasses import dataclass

import temporalio.client

from ..client import Client
from ..entries import Join
from ..errors import NotFoundError
from ..info import StreamInfo
from ..stream import StreamHandle
from ..stream_ref import StreamRef

NOTHING = Join("(superseded)")
"""An attempt supersedes the earlier ones with its first batch, and a batch needs an entry. A join
that has no link is one which readers pass over."""

_LAST_ATTEMPT = 2**32 - 1
_SUPERSEDES_AT_ONCE = 256


@dataclass(frozen=True)
class Run:
    temporal: temporalio.client.Client
    workflow_id: str
    id: str
    first_id: str
    retry_of: str | None
    is_reset: bool

    @staticmethod
    async def load(temporal: temporalio.client.Client, workflow_id: str, id: str) -> "Run":
        """An activity is told none of this, so it is read from the run's first event."""
        handle = temporal.get_workflow_handle(workflow_id, run_id=id)
        event = await anext(handle.fetch_history_events(page_size=1))
        started = event.workflow_execution_started_event_attributes
        retry_of = started.continued_execution_run_id if started.attempt > 1 else None
        is_reset = started.original_execution_run_id != id
        return Run(temporal, workflow_id, id, started.first_execution_run_id, retry_of, is_reset)

    async def find_stream(self, client: Client, activity_id: str | None = None) -> StreamHandle:
        """A reset can revive an execution whose stream has closed. It then takes a numbered one."""
        stream, number = client.stream(StreamRef(self.workflow_id, self.first_id)), 1
        while await _run_that_closed(stream) not in (None, self.id):
            number += 1
            later = client.stream(StreamRef(self.workflow_id, f"{self.first_id}.{number}"))
            if not (self.is_reset or await _find_info(later)):
                break
            stream = later
        return client.stream(StreamRef(self.workflow_id, stream.name.topic, activity_id))

    async def supersede_failed_runs(self, stream: StreamHandle, *, again: bool = False) -> None:
        """In a workflow's retry, takes back the data of the runs before it. It does so once.

        An activity can outlive its run, and begin to write later. `again` catches those.
        """
        if self.retry_of is None or (not again and await self._has_superseded(stream)):
            return
        failed, run = set(), self
        while run.retry_of is not None:
            failed.add(run.retry_of)
            run = await Run.load(self.temporal, self.workflow_id, run.retry_of)
            if not again and await run._has_superseded(stream):
                break
        producers = await _producers_of(failed, stream)
        for start in range(0, len(producers), _SUPERSEDES_AT_ONCE):
            some = producers[start : start + _SUPERSEDES_AT_ONCE]
            await asyncio.gather(
                *(stream.producer_at(id, _LAST_ATTEMPT, 0).append(NOTHING) for id in some)
            )
        await stream.append_once(self.id, NOTHING)

    async def _has_superseded(self, stream: StreamHandle) -> bool:
        return (await stream.producer_info(self.id)).attempt is not None


async def stream_of(
    client: Client,
    temporal: temporalio.client.Client,
    workflow_id: str,
    *,
    run_id: str | None = None,
    activity_id: str | None = None,
) -> StreamHandle:
    """The stream of a workflow's newest execution, or of the one that has the run `run_id`.

    With `activity_id`, it is that activity's own stream. Either may be followed before it exists.
    """
    run_id = run_id or (await temporal.get_workflow_handle(workflow_id).describe()).run_id
    run = await Run.load(temporal, workflow_id, run_id)
    return await run.find_stream(client, activity_id)


async def _producers_of(runs: set[str], stream: StreamHandle) -> list[str]:
    """Those that have data in the stream."""
    producers: dict[str, None] = {}
    if await _find_info(stream):
        async for record in stream.read():
            if record.data and record.author and _run_of(record.author.producer) in runs:
                producers[record.author.producer] = None
    return [*producers]


async def _run_that_closed(stream: StreamHandle) -> str | None:
    info = await _find_info(stream)
    if info is None or info.state == "open" or info.floor == info.next:
        return None
    (close,) = (await stream.read_page(info.next - 1)).records
    return _run_of(close.author.producer) if close.author else None


def _run_of(producer: str) -> str:
    return producer.partition("/")[0]


async def _find_info(stream: StreamHandle) -> StreamInfo | None:
    try:
        return await stream.info()
    except NotFoundError:
        return None
