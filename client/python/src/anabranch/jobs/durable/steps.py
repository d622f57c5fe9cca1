"""Steps and spawns: the calls that do something once."""

import asyncio
from collections.abc import Callable, Coroutine, Iterator
from functools import partial
from typing import Any

from ...ambient import handler_scope
from ...entries import JobSpec
from ...errors import InvalidError
from ...threads import Submit, is_async, is_awaitable, result_of, start_on_thread
from ...trace import traced_step
from ...values import Data
from ..error import permanent
from ..handle import JobHandle
from .journal import NO_DATA, Journal
from .results import read_result, store_result
from .scope import Scope
from .stored_errors import store_error


def step(
    journal: Journal, name: str, work: partial[Any], submit: Submit | None
) -> Coroutine[Any, Any, Any]:
    """The step is named at once, so that its key does not depend on when it is first awaited.

    If `work` is not async, `submit` has it run on a thread.
    """
    scope = journal.current_scope()
    return _step(journal, scope, journal.name_call(scope, "step", name), work, submit)


async def _step(
    journal: Journal, scope: Scope, key: str, work: partial[Any], submit: Submit | None
) -> Any:
    journal.check_running()
    call = journal.replay.calls.pop(key, None)
    if call is not None:
        await journal.reach(scope, call)
    if call is None or call.stands is None:
        own = journal.replay.take_scope(key)
        own.outer = (*scope.outer, scope)
        try:
            with journal:
                result = await _run(journal, own, work, submit)
        except asyncio.CancelledError as error:
            journal.note_cancellation(scope, key, error, has_calls=bool(own.calls))
            raise
    elif call.stands == "error":
        raise journal.replay_error(key, call)
    else:
        result = call.data
    # A result is always read back from its stored form, so a first run gets what a replay would.
    return read_result(key, result, work.func)


async def _run(journal: Journal, own: Scope, work: partial[Any], submit: Submit | None) -> Data:
    scope, key = own.outer[-1], own.key
    await journal.start()
    try:
        returned = await traced_step(_call(journal, own, work, submit), key)
        result = store_result(key, returned, work.func)
    except Exception as error:
        within = journal.steps_within_that_raised(key, error) if own.calls else []
        await journal.record(scope, key, "raised", store_error(error, within))
        journal.raised.append(key)
        journal.note_error(key, error)
        raise
    await journal.record(scope, key, "finished", result)
    return result


async def _call(journal: Journal, own: Scope, work: partial[Any], submit: Submit | None) -> object:
    task = journal.turns.current_task() if len(own.outer) == 1 else None
    if task is not None:
        journal.stepping.add(task)
    entered = handler_scope.set(own)
    is_handlers = entered.old_value is journal.outside
    journal.handlers_steps += is_handlers
    try:
        if is_async(work):
            result = work()
        else:
            result = await result_of(start_on_thread(partial(_call_plain, own, work), submit))
        # A lambda, or a decorator that is not async itself, may give something to await.
        while is_awaitable(result):
            result = await result
        return result
    finally:
        # An abandoned coroutine is closed in the context of whoever collects it.
        try:  # noqa: SIM105, since `suppress` is slow
            handler_scope.reset(entered)
        except ValueError:
            pass
        journal.stepping.discard(task)
        journal.handlers_steps -= is_handlers
        if own.calls:
            journal.drop_cancellations_within(own.key)


def _call_plain(own: Scope, work: Callable[[], object]) -> object:
    own.is_plain = True
    try:
        result = work()
        # A generator does its work as it is read, which must not be on the event loop.
        return list(result) if isinstance(result, Iterator) else result
    finally:
        own.is_plain = False


def spawn(journal: Journal, job: JobSpec) -> Coroutine[Any, Any, JobHandle]:
    scope = journal.current_scope()
    return _spawn(journal, scope, journal.name_call(scope, "spawn", job.link or ""), job)


async def _spawn(journal: Journal, scope: Scope, key: str, job: JobSpec) -> JobHandle:
    journal.check_running()
    if (call := journal.replay.calls.pop(key, None)) is not None:
        await journal.reach(scope, call)
        if not call.spawned:
            raise permanent(InvalidError(f"the journal's record of {key} names no child job"))
        return JobHandle(journal.namespace, call.spawned)
    with journal:
        await journal.start()
        ack = await journal.record(scope, key, "finished", NO_DATA, job)
    return JobHandle(journal.namespace, ack.jobs[0])
