"""An exception as the text that a failed stream or job keeps."""

import traceback
from collections.abc import Iterator

_MAX_ERRORS = 16
"""How many members of a group, and how many causes of each, are named."""
_TRACEBACK_CHARACTERS = 8 << 10
"""The server keeps the first 16 KiB of a job's error, and a traceback's end matters most."""


def leaves(error: BaseException) -> Iterator[BaseException]:
    """The error itself or, for an exception group, its members at any depth."""
    pending = [error]
    while pending:
        error = pending.pop()
        if isinstance(error, BaseExceptionGroup):
            pending += reversed(error.exceptions)
        else:
            yield error


def within(error: BaseException) -> Iterator[BaseException]:
    """The error, the members of a group and the causes that `raise ... from` gave, at any depth."""
    pending, seen = [error], set()
    while pending:
        if id(error := pending.pop()) in seen:
            continue
        seen.add(id(error))
        yield error
        if isinstance(error, BaseExceptionGroup):
            pending += error.exceptions
        if error.__cause__ is not None:
            pending.append(error.__cause__)


def describe(error: BaseException) -> str:
    """The type and message of an error, or of each in a group, and those of their causes."""
    reasons = list(dict.fromkeys(summary(leaf) + causes(leaf) for leaf in leaves(error)))
    if len(reasons) > _MAX_ERRORS:
        reasons[_MAX_ERRORS:] = [f"and {len(reasons) - _MAX_ERRORS} more"]
    return "; ".join(reasons)


def message(error: BaseException) -> str:
    try:
        return str(error)
    except Exception:
        return "(its message cannot be printed)"


def summary(error: BaseException) -> str:
    name, text = type(error).__name__, message(error)
    return f"{name}: {text}" if text else name


def causes(error: BaseException) -> str:
    """The errors that `raise ... from` has put behind this one, to follow its own text."""
    chain = [error]
    while (cause := chain[-1].__cause__) is not None and len(chain) <= _MAX_ERRORS:
        if any(cause is seen for seen in chain):
            break
        chain.append(cause)
    named = (", ".join(map(summary, leaves(cause))) for cause in chain[1:])
    return "".join(f" (caused by {text})" for text in named)


def stack(error: BaseException) -> str:
    """The traceback, as Python prints it."""
    text = "".join(traceback.format_exception(error)).rstrip()
    return text if len(text) <= _TRACEBACK_CHARACTERS else f"...{text[-_TRACEBACK_CHARACTERS:]}"


def printable(text: str) -> str:
    """Spells out any lone surrogate, such as Python makes of a file name that is not UTF-8."""
    return text.encode(errors="backslashreplace").decode()
