"""Finds the part of a step's result that JSON would lose, and names it by its path."""

import dataclasses
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from pydantic_core import to_jsonable_python

_MISSING = object()


def find_secret(value: object, path: str = "result") -> str | None:
    if hasattr(type(value), "get_secret_value"):
        return path
    for name, part in (_fields(value) or _items(value) or {}).items():
        if found := find_secret(part, path + name):
            return found
    return None


def find_change(original: object, read: object, path: str = "result") -> str | None:
    """An annotation may ask for another type, such as `Any` for a date, and that is no change."""
    # Some values, such as arrays, have no plain answer to `==`. An iterator has been used up.
    with suppress(Exception):
        if isinstance(original, Iterator) or original == read:
            return None
    for parts_of in (_fields, _items):
        before, after = parts_of(original), parts_of(read)
        if before is not None and after is not None:
            for name, part in before.items():
                if found := find_change(part, after.get(name, _MISSING), path + name):
                    return found
            return None
    if read is _MISSING or hasattr(type(original), "get_secret_value"):
        return path
    if isinstance(original, Mapping) and _fields(read) is not None:
        # The function has left the making of its model to the annotation.
        return None
    with suppress(ValueError):
        if _plain(original) == _plain(read):
            return None
    return path


def _plain(value: object) -> object:
    return to_jsonable_python(value, by_alias=True)


def _fields(value: Any) -> dict[str, object] | None:
    """The fields of a dataclass or of a pydantic model."""
    if dataclasses.is_dataclass(type(value)):
        names = [field.name for field in dataclasses.fields(value)]
        return {f".{name}": getattr(value, name, None) for name in names}
    if hasattr(type(value), "__pydantic_fields_set__"):
        fields = {name: vars(value).get(name) for name in type(value).model_fields}
        return {f".{name}": part for name, part in (fields | (value.model_extra or {})).items()}
    return None


def _items(value: object) -> dict[str, object] | None:
    """A mapping's keys are spelled as in JSON, where the number 1 becomes a string."""
    if isinstance(value, Mapping):
        keys: Any = _plain(dict.fromkeys(value))
        return {f"[{key!r}]": part for key, part in zip(keys, value.values(), strict=False)}
    if isinstance(value, list | tuple | deque):
        return {f"[{index}]": part for index, part in enumerate(value)}
    return None
