"""What is said of schedules, by a user and by the server. Times are in seconds."""

from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal, get_args

from .. import wire
from ..entries import JobOptions
from ..transport.caller import Caller
from ..v1 import schedules_pb2 as pb
from ..values import Data

MissedTicks = Literal["once", "all", "skip"]
"""What the ticks that an outage missed get: one job for them all, a job each, or none.

The order of these words is that of their numbers in the protocol.
"""

_TICK_HEADER = "anabranch-tick"


@dataclass(slots=True)
class ScheduleInfo:
    """A schedule's settings, with its next and last ticks."""

    queue: str
    name: str
    cron: str | None
    tz: str | None
    every: float | None
    payload: Data
    options: JobOptions
    missed: MissedTicks
    skip_if_unfinished: bool
    paused: bool
    next_tick: datetime | None
    """When it next enqueues a job, or `None` while it is paused."""
    last_tick: datetime | None
    """The latest tick that got a job or was skipped."""
    last_job: str | None
    """The id of the last job that it enqueued."""
    jobs: int
    """How many jobs it has enqueued."""
    skipped: int
    """How many times it has skipped a tick, or a run of missed ones."""


def write_missed(missed: MissedTicks) -> Any:
    if missed not in get_args(MissedTicks):
        raise ValueError(f"missed is one of {', '.join(get_args(MissedTicks))}, and not {missed!r}")
    return get_args(MissedTicks).index(missed)


def read_schedule_info(info: pb.ScheduleInfo) -> ScheduleInfo:
    spec = info.spec
    return ScheduleInfo(
        queue=info.queue,
        name=info.name,
        cron=wire.optional(spec.timing, "cron"),
        tz=wire.optional(spec.timing, "tz"),
        every=wire.seconds(spec.timing, "every"),
        payload=wire.read_data(spec.payload),
        options=wire.read_fields(spec.options),
        missed=get_args(MissedTicks)[spec.missed],
        skip_if_unfinished=spec.skip_if_unfinished,
        paused=info.paused,
        next_tick=wire.moment(info.next_tick) if info.HasField("next_tick") else None,
        last_tick=wire.moment(info.last_tick) if info.HasField("last_tick") else None,
        last_job=wire.optional(info, "last_job"),
        jobs=info.jobs,
        skipped=info.skipped,
    )


async def list_schedules(caller: Caller, queue: str | None) -> AsyncIterator[ScheduleInfo]:
    request = pb.ListSchedulesRequest(queue=queue)
    async for info in caller.listing("ListSchedules", request, pb.SchedulePage):
        yield read_schedule_info(info)


def read_tick(payload: Data) -> datetime | None:
    """Any producer can write the header, so one that holds no time counts as none."""
    with suppress(ValueError):
        return datetime.fromisoformat(payload.header(_TICK_HEADER) or "")
    return None
