"""A step's result in the journal, and the type that it is read back as."""

import inspect
import sys
import typing
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from contextlib import suppress
from functools import lru_cache, partial
from types import FunctionType, SimpleNamespace
from typing import Any

import pydantic_core

from ...values import JSON, Data, adapter, validate
from ..error import JobError
from .losses import find_change, find_secret

_PLAIN = (None, type(None), Any, object, str, int, bool, dict, list)
"""JSON gives these as they are."""
_MASK = b"**********"
"""What pydantic writes in place of a secret."""


def store_result(key: str, result: object, function: Callable[..., object]) -> Data:
    try:
        data = Data.of(result)
        if data is not result and data.content_type == JSON:
            data = _faithful(result, data, result_type(function))
    except ValueError as error:
        raise JobError(f"the result of {key} cannot be stored: {error}", permanent=True) from None
    if not data.headers:
        return data
    # The engine's own headers would be taken for those of the record.
    headers = tuple(each for each in data.headers if not each[0].startswith("anabranch-"))
    return Data(data.bytes, data.content_type, headers)


def _faithful(result: object, usual: Data, as_type: Any) -> Data:
    """The result in a form that is read back as it was. Raises `ValueError` if it has none."""
    if usual.bytes.find(_MASK) >= 0 and (secret := find_secret(result)):
        raise ValueError(f"{secret} is a secret, which would come back as asterisks")
    if as_type is None or as_type is Data:
        return usual
    change = None
    for form in _forms(result, usual.bytes):
        with suppress(ValueError):
            if not (change := find_change(result, validate(form, as_type, by_name=True))):
                return Data(form, JSON)
    if change:
        raise ValueError(f"{change} would not come back from JSON as it was")
    # Reading it will fail. It is stored all the same, since the annotation may be what is wrong.
    return usual


def _forms(result: object, usual: bytes) -> Iterator[bytes]:
    """`round_trip` leaves out computed fields. A field's alias for writing may not be read back."""
    yield usual
    for by_alias in (True, False):
        with suppress(ValueError):
            yield pydantic_core.to_json(result, by_alias=by_alias, round_trip=True)


def read_result(key: str, data: Data, function: Callable[..., object]) -> Any:
    as_type = result_type(function)
    if as_type is Data:
        return data
    try:
        if as_type is None or data.content_type != JSON:
            return data.value
        return validate(data.bytes, as_type, by_name=True)
    except ValueError as error:
        message = f"the result of {key} does not fit its function's return annotation: {error}"
        raise JobError(message, permanent=True) from None


def result_type(function: Any) -> Any:
    """What the function is annotated to return, if JSON can be read as that."""
    while isinstance(function, partial):
        function = function.func
    if isinstance(function, FunctionType):
        annotation: Any = function.__annotations__.get("return")
    elif isinstance(function, type):
        annotation = function
    else:
        if not (inspect.isroutine(function) or hasattr(function, "__wrapped__")):
            function = type(function).__call__
        annotation = getattr(function, "__annotations__", {}).get("return")
    if annotation in _PLAIN:
        return None
    try:
        return _resolve(annotation, getattr(function, "__module__", ""))
    except TypeError:  # The annotation cannot be hashed.
        return None


@lru_cache(maxsize=256)
def _resolve(annotation: object, module: str) -> Any:
    holder = SimpleNamespace(__annotations__={"return": annotation})
    try:
        names = vars(sys.modules[module]) if module in sys.modules else {}
        as_type = typing.get_type_hints(holder, names, include_extras=True)["return"]
        if typing.get_origin(as_type) in (Awaitable, Coroutine):
            as_type = typing.get_args(as_type)[-1]
        if as_type in _PLAIN:
            return None
        adapter(as_type)
    except Exception:
        # It names something that exists only for type checkers, or that has no form in JSON.
        return None
    return as_type
