"""The spans of attempts and steps, for a program that has imported OpenTelemetry."""

import asyncio
from collections.abc import Callable, Coroutine
from functools import lru_cache
from typing import Any, Protocol, TypeVar
from urllib.parse import unquote

from opentelemetry import context, trace
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

T = TypeVar("T")

_W3C = TraceContextTextMapPropagator()


class Attempt(Protocol):
    """What a span says of a job."""

    id: str
    attempt: int
    _queue: str

    def _is_waiting(self) -> bool: ...


def active_trace() -> dict[str, str]:
    headers: dict[str, str] = {}
    _W3C.inject(headers)
    return headers


def around_attempt(
    handler: Coroutine[Any, Any, T], job_trace: dict[str, str] | None, job: Attempt
) -> Coroutine[Any, Any, T]:
    """The parent is the span that enqueued the job, and never one around the pool."""
    provider = trace.get_tracer_provider()
    # Many libraries import OpenTelemetry in programs that never set it up.
    if job_trace is None and isinstance(provider, trace.ProxyTracerProvider):
        return handler
    attributes: dict[str, str | int] = {
        "messaging.system": "anabranch",
        "messaging.operation.type": "process",
        "messaging.destination.name": job._queue,
        "messaging.message.id": job.id,
        "anabranch.attempt": job.attempt,
    }
    parent = _W3C.extract(job_trace or {}, context.Context())
    name, kind = f"process {job._queue}", trace.SpanKind.CONSUMER
    span = _tracer(provider).start_span(name, parent, kind, attributes)
    return _within(span, parent, handler, job._is_waiting)


def around_step(work: Coroutine[Any, Any, T], key: str) -> Coroutine[Any, Any, T]:
    if not trace.get_current_span().get_span_context().is_valid:
        return work
    name = unquote(key.rpartition("/")[2].removeprefix("step:").rpartition("#")[0])
    tracer = _tracer(trace.get_tracer_provider())
    span = tracer.start_span(f"step {name}", attributes={"anabranch.step": key})
    return _within(span, context.get_current(), work, lambda: False)


@lru_cache(maxsize=1)
def _tracer(provider: trace.TracerProvider) -> trace.Tracer:
    return provider.get_tracer("anabranch")


async def _within(
    span: trace.Span,
    parent: context.Context,
    work: Coroutine[Any, Any, T],
    is_waiting: Callable[[], bool],
) -> T:
    # A tracer that records nothing may give a span that is in no trace, which would lose the job's.
    is_in_trace = span.get_span_context().is_valid
    entered = context.attach(trace.set_span_in_context(span, parent) if is_in_trace else parent)
    is_abandoned = False
    try:
        return await work
    except GeneratorExit:
        # An abandoned coroutine is closed in the context of whoever collects it.
        is_abandoned = True
        raise
    except asyncio.CancelledError:
        if is_waiting():
            span.set_attribute("anabranch.waiting", True)
        raise
    except BaseException as error:
        # An error's text may quote a payload or a secret, so the span gets only its type.
        span.set_attribute("error.type", type(error).__name__)
        span.set_status(trace.StatusCode.ERROR)
        raise
    finally:
        span.end()
        if not is_abandoned:
            context.detach(entered)
