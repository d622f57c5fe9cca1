"""Carries a job's trace to its handler, its steps and its children. See docs/tracing.md.

The SDK never imports OpenTelemetry first. Only once the program has is `spans` loaded.
"""

import re
import sys
from collections.abc import Coroutine
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, TypeVar

from .values import Data

if TYPE_CHECKING:
    from .spans import Attempt

T = TypeVar("T")

_OPEN_TELEMETRY = "opentelemetry.trace"
_HEADERS = ("traceparent", "tracestate")
_PARENT = re.compile(
    # A later version may have more fields, and is passed on as the one that is known.
    r"(?!ff|00.{53}-)[0-9a-f]{2}(-(?!0{32})[0-9a-f]{32}-(?!0{16})[0-9a-f]{16}-[0-9a-f]{2})(-|\Z)"
)
_STATE = re.compile(r"[\t -~]+")
_MAX_STATE_CHARACTERS = 512
"""W3C Trace Context asks that this much of a `tracestate` be passed on."""

_job_trace: ContextVar[dict[str, str] | None] = ContextVar("anabranch_job_trace", default=None)
"""That of the job whose handler the running code belongs to."""


def read_trace(payload: Data) -> dict[str, str] | None:
    """The trace context in a job's payload, unless it has none or a malformed one."""
    parent = _PARENT.match(payload.header("traceparent") or "")
    if parent is None:
        return None
    trace, state = {"traceparent": f"00{parent[1]}"}, payload.header("tracestate") or ""
    if len(state) > _MAX_STATE_CHARACTERS:
        state = state[: _MAX_STATE_CHARACTERS + 1].rpartition(",")[0]
    return trace | {"tracestate": state} if _STATE.fullmatch(state) else trace


def in_current_trace(payload: Data) -> Data:
    """Puts a new job in the active span's trace, or else in that of the job that enqueues it.

    A payload that has trace headers keeps them.
    """
    trace = _job_trace.get()
    if _OPEN_TELEMETRY in sys.modules:
        from . import spans

        trace = spans.active_trace() or trace
    if trace is None or any(name in _HEADERS for name, _ in payload.headers):
        return payload
    return Data(payload.bytes, payload.content_type, (*payload.headers, *trace.items()))


def traced_attempt(
    handler: Coroutine[Any, Any, T], payload: Data, attempt: "Attempt"
) -> Coroutine[Any, Any, T]:
    """Call it in the handler's own task, which it puts in the job's trace."""
    trace = read_trace(payload) if payload.headers else None
    # The task may have inherited the trace of an earlier job, or of one that runs a pool.
    if trace is not _job_trace.get():
        _job_trace.set(trace)
    if _OPEN_TELEMETRY not in sys.modules:
        return handler
    from . import spans

    return spans.around_attempt(handler, trace, attempt)


def traced_step(work: Coroutine[Any, Any, T], key: str) -> Coroutine[Any, Any, T]:
    if _OPEN_TELEMETRY not in sys.modules:
        return work
    from . import spans

    return spans.around_step(work, key)
