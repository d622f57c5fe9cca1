"""The calls that wait. Each is one wait in the engine, whose ending the handler then takes."""

import asyncio
from collections.abc import Coroutine, Iterable
from typing import Any

from ... import wire
from ...entries import Outcome
from ...errors import ClosedError, InvalidError
from ...stream import decode_outcome
from ...stream_ref import StreamLike, StreamRef, check_name, is_same_namespace, to_ref
from ...values import Data
from ..error import JobError, permanent, refused
from ..handle import JobHandle
from .journal import Journal
from .replay import WaitState
from .turns import LAST

Child = JobHandle | StreamLike

_STREAMS_PER_WAIT = 5_000
"""A `wait_all` of more streams is made of several waits in turn, to stay within the limit."""


def sleep(journal: Journal, seconds: float) -> Coroutine[Any, Any, None]:
    wait = {"timeout_ms": _milliseconds(seconds)}
    key = _name(journal, "sleep")

    async def sleep() -> None:
        await _wait(journal, key, wait)

    return sleep()


def wait_signal(
    journal: Journal, name: str, timeout: float | None, as_type: Any
) -> Coroutine[Any, Any, Any]:
    check_name("the name of a signal", name)
    wait: dict[str, object] = {"signal": name}
    if timeout is not None:
        wait["timeout_ms"] = _milliseconds(timeout)
    key = _name(journal, "signal", name)

    async def wait_signal() -> Any:
        if (value := (await _wait(journal, key, wait)).signal) is None:
            raise permanent(TimeoutError(f"the signal {name} did not come in time"))
        try:
            return value.decode(as_type)
        except ValueError as error:
            raise JobError(f"the signal {name}: {error}", permanent=True) from None

    return wait_signal()


def wait_all(
    journal: Journal, children: Iterable[Child], as_type: Any, return_errors: bool
) -> Coroutine[Any, Any, list[Any]]:
    streams = _streams(journal, children)
    starts = range(0, len(streams), _STREAMS_PER_WAIT)
    parts = {_name(journal, "all"): streams[at : at + _STREAMS_PER_WAIT] for at in starts}

    async def wait_all() -> list[Any]:
        outcomes: list[Outcome] = []
        for key, part in parts.items():
            closed = dict((await _wait(journal, key, {"streams": [*map(str, part)]})).closed)
            if len(closed) != len(part):
                raise _changed("wait_all")
            outcomes += (closed[index] for index in range(len(part)))
        pairs = zip(streams, outcomes, strict=True)
        return [_result(stream, outcome, as_type, return_errors) for stream, outcome in pairs]

    return wait_all()


def wait_any(
    journal: Journal, children: Iterable[Child], as_type: Any, return_errors: bool
) -> Coroutine[Any, Any, tuple[int, Any]]:
    if not (streams := _streams(journal, children)):
        raise refused(InvalidError("wait_any needs at least one job or stream"))
    key = _name(journal, "any")

    async def wait_any() -> tuple[int, Any]:
        closed = (await _wait(journal, key, {"streams": [*map(str, streams)], "any": True})).closed
        if not closed or closed[-1][0] >= len(streams):
            raise _changed("wait_any")
        index, outcome = closed[-1]
        return index, _result(streams[index], outcome, as_type, return_errors)

    return wait_any()


def _streams(journal: Journal, children: Iterable[Child]) -> list[StreamRef]:
    if isinstance(children, str) or not isinstance(children, Iterable):
        raise TypeError(f"a wait takes a list of jobs or streams, and not {children!r}")
    streams = []
    for child in children:
        # This also finds the stream of a blocking job handle.
        stream: Any = getattr(child, "stream", child)
        namespace = getattr(stream, "namespace", None)
        if namespace is not None and not is_same_namespace(namespace, journal.namespace.name):
            raise refused(InvalidError(f"a job cannot wait for {child!r}, of another namespace"))
        streams.append(to_ref(stream))
    return streams


def _result(stream: StreamRef, outcome: Outcome, as_type: Any, return_errors: bool) -> Any:
    """Every replay would get the same outcome, so an error here is permanent."""
    try:
        return decode_outcome(stream, outcome, as_type)
    except ClosedError as error:
        if return_errors:
            return permanent(error)
        raise permanent(error) from None
    except ValueError as error:
        raise JobError(f"the result of {stream}: {error}", permanent=True) from None


def _changed(call: str) -> JobError:
    return JobError(f"{call} was given other jobs than it had in an earlier run", permanent=True)


def _milliseconds(seconds: float) -> int:
    """Rounds up, so that no wait ends early. A time that has just passed means now."""
    whole, nanos = wire.split_seconds(max(seconds, 0))
    return whole * 1000 - nanos // -1_000_000


def _name(journal: Journal, kind: str, name: str = "") -> str:
    if step := journal.current_scope().key:
        raise refused(InvalidError(f"a job cannot wait inside a step, as it does in {step}"))
    return journal.name_call(journal.outside, kind, name)


async def _wait(journal: Journal, key: str, wait: object) -> WaitState:
    journal.check_running()
    call, outside = journal.replay.call(key), journal.outside
    journal.open_waits += 1
    try:
        with journal:
            await journal.reach(outside, call)
            if call.wait is None:
                await journal.start()
                call.wait = WaitState()
                await journal.record(outside, key, "waiting", Data.of(wait))
        if call.stands is None:
            if call.wait.ended_at is None:
                await _block(journal, key)
            with journal:
                # Of several waits that ended while the job had no worker, the first wins a race.
                await journal.turns.take(call.wait.ended_at or LAST)
                # The ending gets its place among the results only now, since the worker may learn
                # of it late.
                await journal.record(outside, key, "finished")
        return call.wait
    except BaseException:
        # Left alone, the loser of a race would take the signal that is meant for the next wait.
        if call.wait is not None:
            journal.dropped.append(key)
        raise
    finally:
        journal.open_waits -= 1
        del journal.replay.calls[key]


async def _block(journal: Journal, key: str) -> None:
    journal.check_running()
    ended = journal.blocked[key] = asyncio.get_running_loop().create_future()
    try:
        if journal.on_change:
            journal.on_change()
        if error := await ended:
            raise refused(error)
    finally:
        journal.blocked.pop(key, None)
