"""A step's error in the journal, and the exception that a replay raises in its place.

Stored data can only choose among the exception classes that this process has loaded. No module is
imported for it, and no `__new__` or `__init__` of the program's own is called.
"""

import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from pydantic_core import InitErrorDetails, PydanticCustomError, ValidationError

from ... import reasons
from ...values import JSON, Data, to_json
from ..error import JobError, as_job_error

_MAX_TEXT_CHARACTERS = 4 << 10
"""How much is stored of a message, and of each argument and attribute."""
_MAX_PARTS = 16
"""How many of an error's attributes, and of a group's members, are stored."""


def store_error(error: Exception, within: Sequence[str] = (), **fields: object) -> Data:
    """Every SDK reads all fields but `python`. `within` has the inner steps that raised it."""
    verdict = as_job_error(error)
    text = reasons.message(error) if isinstance(error, JobError) else reasons.describe(error)
    stored: dict[str, object] = {"error": _short(text), "permanent": verdict.permanent}
    if verdict.retry_after is not None:
        stored["retry_after_ms"] = max(round(verdict.retry_after * 1000), 0)
    if within:
        stored["within"] = within
    return Data.of({**stored, **fields, "python": _describe(error)})


def store_cancellation(key: str, within: Sequence[str], after: Sequence[str]) -> Data:
    """`after` has the calls whose errors may have made the handler cancel this one."""
    error = TimeoutError(f"{key} was cancelled in an earlier run")
    return store_error(error, within, cancelled_after=after)


def cancelled_after(data: Data) -> list[str] | None:
    """This is `None` unless the stored error stands for a cancellation."""
    return _keys(data, "cancelled_after")


def inner_steps(data: Data) -> list[str]:
    """A replay does not run these, and must still forget their errors along with this one."""
    return _keys(data, "within") or []


def _keys(data: Data, field: str) -> list[str] | None:
    keys = stored.get(field) if isinstance(stored := data.value, dict) else None
    return [*map(str, keys)] if isinstance(keys, list) else None


def read_error(data: Data) -> Exception:
    """An error that another SDK stored, or that cannot be rebuilt, becomes a `JobError`."""
    stored = data.value
    if not isinstance(stored, dict):
        return JobError(data.to_text())
    with suppress(Exception):
        return _rebuild(stored["python"])
    wait = stored.get("retry_after_ms")
    retry_after = wait / 1000 if isinstance(wait, int) else None
    is_permanent = stored.get("permanent") is True
    return JobError(str(stored.get("error")), retry_after=retry_after, permanent=is_permanent)


def _describe(error: BaseException) -> dict[str, object]:
    kind, text = type(error), _short(reasons.message(error))
    classes = [each for each in kind.__mro__ if issubclass(each, Exception)]
    arguments: Any = error.args
    if isinstance(error, OSError):
        # Its `args` leave out the names of its files.
        arguments = OSError.__reduce__(error)[1]
    attributes = [pair for pair in vars(error).items() if _is_plain(pair[1])]
    described: dict[str, object] = {
        "classes": [_name(each) for each in classes if each.__module__ != __name__],
        "text": text,
        "args": arguments if _is_plain([*arguments]) else [text],
        "attributes": dict(attributes[:_MAX_PARTS]),
    }
    if isinstance(error, BaseExceptionGroup):
        members = list(reasons.leaves(error))[:_MAX_PARTS]
        described |= {"args": [_short(error.message)], "members": [*map(_describe, members)]}
    return described


def _rebuild(described: Any) -> Exception:
    """Gives an error of the nearest class that is loaded, and that can be made."""
    text = described["text"]
    if "members" in described:
        return ExceptionGroup(described["args"][0], [*map(_rebuild, described["members"])])
    for kind in filter(None, map(_loaded_class, described["classes"])):
        with suppress(TypeError):
            error = _make(kind, described)
            if kind is ValidationError or reasons.message(error) == text:
                return error
            # Its message is made from something that could not be stored.
            return _make(type(kind.__name__, (kind,), {"__str__": lambda _: text}), described)
    raise LookupError("none of the error's classes is loaded")


def _make(kind: type[Exception], described: Any) -> Exception:
    if kind is ValidationError:
        # A model's answer that does not fit raises this, and only pydantic can make one.
        cause = PydanticCustomError("stored", "{text}", {"text": described["text"]})
        details = InitErrorDetails(type=cause, input=None)
        return ValidationError.from_exception_data("an earlier run", [details], hide_input=True)
    built_in: Any = next(
        each
        for each in kind.__mro__
        if each.__module__ == "builtins" and issubclass(each, Exception)
    )
    error: Exception = built_in.__new__(kind, *described["args"])
    with suppress(TypeError):
        built_in.__init__(error, *described["args"])
    vars(error).update(described["attributes"])
    return error


def _loaded_class(name: str) -> type[Exception] | None:
    module, _, path = name.partition(":")
    found: Any = sys.modules.get(module)
    for part in path.split("."):
        # `getattr` could set off a module's lazy import.
        found = getattr(found, "__dict__", {}).get(part)
    if isinstance(found, type) and issubclass(found, Exception):
        return found
    # A class that was defined in a function has no path, and some are exported from elsewhere.
    pending: list[type[Exception]] = [Exception]
    while pending:
        kind = pending.pop()
        if _name(kind) == name:
            return kind
        pending += type.__subclasses__(kind)
    return None


def _name(kind: type) -> str:
    return f"{kind.__module__}:{kind.__qualname__}"


def _is_plain(value: object) -> bool:
    """Whether JSON gives the value back as it is, and it is small."""
    if not (value is None or type(value) in (bool, int, float, str, list, dict)):
        return False
    try:
        encoded = to_json(value)
        return len(encoded) <= _MAX_TEXT_CHARACTERS and bool(Data(encoded, JSON).value == value)
    except Exception:
        return False


def _short(text: str) -> str:
    return reasons.printable(text[:_MAX_TEXT_CHARACTERS])
