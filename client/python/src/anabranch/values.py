"""Between Python values and payloads."""

import builtins
import json
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Self, TypeVar, overload

import pydantic_core

T = TypeVar("T")

JSON = "application/json"
TEXT = "text/plain"


@dataclass(slots=True, match_args=False)
class Data:
    """A payload. `case Data(pattern)` matches its `value`."""

    __match_args__ = ("value",)

    bytes: builtins.bytes
    content_type: str = ""
    headers: tuple[tuple[str, str], ...] = ()

    @classmethod
    def of(cls, value: object) -> "Data":
        """Takes `Data` and bytes as they are, and makes JSON of anything else."""
        if isinstance(value, Data):
            return value
        if isinstance(value, _BINARY):
            return cls(bytes(value))
        return cls(to_json(value), JSON)

    @classmethod
    def text(cls, text: str) -> Self:
        return cls(text.encode(errors="backslashreplace"), TEXT)

    @property
    def value(self) -> Any:
        """Parsed JSON, text or bytes, by the content type.

        That type is only its writer's claim, so a payload that belies it is given as bytes: one
        bad record cannot break a reader's `match`.
        """
        kind = self.content_type
        try:
            if kind == JSON or kind.partition(";")[0].strip().lower() == JSON:
                return _from_json(self.bytes)
            return self.bytes.decode() if kind.lower().startswith("text/") else self.bytes
        except (ValueError, RecursionError):
            return self.bytes

    @overload
    def decode(self) -> Any: ...
    @overload
    def decode(self, as_type: type[T]) -> T: ...
    def decode(self, as_type: Any = None) -> Any:
        """Its JSON as a dataclass, a pydantic model or any other type; with none, its `value`.

        Raises `ValueError` if it does not fit.
        """
        return self.value if as_type is None else _adapter(as_type).validate_json(self.bytes)

    def to_text(self) -> str:
        """Its bytes, with any that are not UTF-8 replaced."""
        return self.bytes.decode(errors="replace")

    def header(self, name: str) -> str | None:
        return next((value for key, value in self.headers if key == name), None)


_BINARY = (bytes, bytearray, memoryview)


def _from_json(encoded: bytes) -> Any:
    try:
        return pydantic_core.from_json(encoded)
    except ValueError:
        # Slower, but it takes deep nesting, and the half of an emoji that JavaScript can write.
        return json.loads(encoded)


def to_json(value: object) -> bytes:
    try:
        encoded = pydantic_core.to_json(value)
        # These are not JSON, and readers in other languages would refuse them.
        if b"NaN" in encoded or b"Infinity" in encoded:
            pydantic_core.from_json(encoded, allow_inf_nan=False)
    except pydantic_core.PydanticSerializationError as error:
        raise ValueError(f"the value cannot be made JSON: {error}") from error
    except ValueError as error:
        raise ValueError("the value cannot be made JSON: it holds NaN or infinity") from error
    return encoded


@lru_cache(maxsize=256)
def _adapter(as_type: Any) -> Any:
    # It is slow to import, and many programs never need it.
    from pydantic import TypeAdapter

    return TypeAdapter(as_type)
