"""Which handler, and which of its steps, the running code belongs to."""

from contextvars import Context, ContextVar, copy_context
from typing import Any

handler_scope: ContextVar[Any] = ContextVar("anabranch_handler_scope", default=None)
"""A `Scope`, or `None` outside handlers. Tasks inherit it, and so does `asyncio.to_thread`."""


def outside_handlers() -> Context:
    """The context for a task of the SDK's own, which must outlive the handler that started it."""
    context = copy_context()
    context.run(handler_scope.set, None)
    return context
