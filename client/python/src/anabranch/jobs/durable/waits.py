"""The calls that wait. Each is one wait in the engine, whose ending the handler then takes."""

import asyncio
import inspect
import math
from collections.abc import Coroutine, Iterable
from typing import Any, NamedTuple

from ... import wire
from ...entries import Completed, Outcome
from ...errors import ClosedError, InvalidError
from ...stream import decode_outcome
from ...stream_ref import StreamLike, StreamRef, is_same_namespace, to_ref
from ...values import Data
from ..error import JobError, permanent, refused
from ..handle import JobHandle
from .journal import Journal
from .replay import WaitState
from .turns import LAST

Child = JobHandle | StreamLike

_STREAMS_PER_WAIT = 5_000
"""A `wait_all` of more streams is made of several waits in turn, to stay within the limit."""


class _Ending(NamedTuple):
    key: str
    """The wait that the stream was part of."""
    stream: StreamRef
    outcome: Outcome


def sleep(journal: Journal, seconds: float) -> Coroutine[Any, Any, None]:
    wait = {"timeout_ms": _milliseconds(seconds)}
    key = _name(journal, "sleep")

    async def sleep() -> None:
        await _wait(journal, key, wait)

    return sleep()


def wait_signal(
    journal: Journal, name: str, timeout: float | None, as_type: Any
) -> Coroutine[Any, Any, Any]:
    wait: dict[str, object] = {"signal": name}
    if timeout is not None and timeout != math.inf:
        wait["timeout_ms"] = _milliseconds(timeout)
    key = _name(journal, "signal", name)

    async def wait_signal() -> Any:
        if (value := (await _wait(journal, key, wait)).signal) is None:
            late = permanent(TimeoutError(f"the signal {name} did not come in time"))
            journal.note_error(key, late)
            raise late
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
    slices = (streams[at : at + _STREAMS_PER_WAIT] for at in starts)
    parts = {_name(journal, "all", _span(part)): part for part in slices}

    async def wait_all() -> list[Any]:
        endings: list[_Ending] = []
        for key, part in parts.items():
            closed = dict((await _wait(journal, key, {"streams": [*map(str, part)]})).closed)
            if len(closed) != len(part):
                raise _changed("wait_all")
            endings += (_Ending(key, stream, closed[index]) for index, stream in enumerate(part))
        return _results(journal, endings, as_type, return_errors)

    return wait_all()


def wait_any(
    journal: Journal, children: Iterable[Child], as_type: Any, return_errors: bool
) -> Coroutine[Any, Any, tuple[int, Any]]:
    if not (streams := _streams(journal, children)):
        raise refused(InvalidError("wait_any needs at least one job or stream"))
    key = _name(journal, "any", _span(streams))

    async def wait_any() -> tuple[int, Any]:
        closed = (await _wait(journal, key, {"streams": [*map(str, streams)], "any": True})).closed
        if not closed or closed[-1][0] >= len(streams):
            raise _changed("wait_any")
        index, outcome = closed[-1]
        ending = _Ending(key, streams[index], outcome)
        return index, _results(journal, [ending], as_type, return_errors)[0]

    return wait_any()


def _streams(journal: Journal, children: Iterable[Child]) -> list[StreamRef]:
    if isinstance(children, str) or not isinstance(children, Iterable):
        raise TypeError(f"a wait takes a list of jobs or streams, and not {children!r}")
    streams = []
    for child in children:
        _check_child(child)
        # This also finds the stream of a blocking job handle.
        stream: Any = getattr(child, "stream", child)
        namespace = getattr(stream, "namespace", None)
        if namespace is not None and not is_same_namespace(namespace, journal.namespace.name):
            raise refused(InvalidError(f"a job cannot wait for {child!r}, of another namespace"))
        streams.append(to_ref(stream))
    return streams


def _check_child(child: object) -> None:
    if inspect.isawaitable(child):
        raise permanent(TypeError("a wait takes the handles of jobs, so await each spawn first"))
    # It would be taken for a workflow that has yet to write, and the job would wait for ever.
    if isinstance(child, str) and wire.is_job_id(child):
        raise refused(
            InvalidError(
                f"{child!r} looks like a job's id: wait for that job's handle, or for "
                f"'job:{child}'. If it is a workflow's id, write '{child}/events'"
            )
        )


def _span(streams: list[StreamRef]) -> str:
    """Names a wait after its streams, so that a deployment may add another before it."""
    return f"{streams[0]}..{streams[-1]}*{len(streams)}"


def _results(
    journal: Journal, endings: list[_Ending], as_type: Any, return_errors: bool
) -> list[Any]:
    """If a stream's error ends the attempt, each wait that had such an error is begun afresh."""
    errors: list[ClosedError] = []
    results = []
    for _, stream, outcome in endings:
        results.append(_result(stream, outcome, as_type))
        if not isinstance(outcome, Completed):
            errors.append(results[-1])
            if not return_errors:
                break
    if errors:
        given = ExceptionGroup("the errors of a wait", errors)
        for key in {it.key for it in endings if not isinstance(it.outcome, Completed)}:
            journal.note_error(key, given)
        if not return_errors:
            raise errors[0]
    return results


def _result(stream: StreamRef, outcome: Outcome, as_type: Any) -> Any:
    """Every replay would get the same outcome, so an error here is permanent."""
    try:
        return decode_outcome(stream, outcome, as_type)
    except ClosedError as error:
        return permanent(error)
    except ValueError as error:
        raise JobError(f"the result of {stream}: {error}", permanent=True) from None


def _changed(call: str) -> JobError:
    return JobError(f"{call} was given other jobs than it had in an earlier run", permanent=True)


def _milliseconds(seconds: float) -> int:
    """Rounds up, so that no wait ends early. A time that has just passed means now."""
    whole, nanos = wire.split_seconds(wire.from_now(seconds))
    return whole * 1000 - nanos // -1_000_000


def _name(journal: Journal, kind: str, name: str = "") -> str:
    if step := journal.current_scope().key:
        problem = f"a job cannot wait inside a step, as it does in {step}"
        raise refused(InvalidError(f"{problem}: move the wait out of that step"))
    return journal.name_call(journal.outside, kind, name)


async def _wait(journal: Journal, key: str, wait: object) -> WaitState:
    journal.check_running()
    call, outside = journal.replay.call(key), journal.outside
    journal.open_waits += 1
    try:
        with journal:
            await journal.reach(outside, call)
            if call.stands == "error":
                raise journal.replay_error(key, call)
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
    except BaseException as error:
        # Left alone, the loser of a race would take the signal that is meant for the next wait.
        if call.wait is not None:
            journal.dropped.append(key)
            # A replay must not sit out a time-out of asyncio again, or take a late signal.
            if journal.has_had_timers and isinstance(error, asyncio.CancelledError):
                journal.note_cancellation(outside, key, error)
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
        await ended
        journal.check_running()
    finally:
        journal.blocked.pop(key, None)
