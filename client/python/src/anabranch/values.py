"""Between Python values and payloads."""

import builtins
import json
import marshal
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Self, TypeVar, cast, overload

import pydantic_core

T = TypeVar("T")

JSON = "application/json"
TEXT = "text/plain"


@dataclass(slots=True, match_args=False)
class Data:
    """A payload: bytes, with a content type and headers. `case Data(pattern)` matches `value`."""

    __match_args__ = ("value",)

    bytes: builtins.bytes
    content_type: str = ""
    headers: tuple[tuple[str, str], ...] = ()

    @classmethod
    def of(cls, value: object) -> "Data":
        """Makes a payload. `Data` and bytes are taken as they are, and all else becomes JSON."""
        if isinstance(value, Data):
            return value
        if isinstance(value, _BINARY):
            return cls(bytes(value))
        return cls(to_json(value), JSON)

    @classmethod
    def text(cls, text: str) -> Self:
        """Makes a plain text payload.

        Text with a lone surrogate, such as half an emoji, has no form in UTF-8, so it is stored as
        a JSON string.
        """
        try:
            return cls(text.encode(), TEXT)
        except UnicodeEncodeError:
            return cls(to_json(text), JSON)

    @property
    def value(self) -> Any:
        """The payload as parsed JSON, text or bytes, according to its content type.

        A payload that does not fit its content type is returned as bytes, so that one bad record
        cannot break a reader.
        """
        kind = self.content_type
        try:
            if kind == JSON or kind.partition(";")[0].strip().lower() == JSON:
                try:
                    return pydantic_core.from_json(self.bytes)
                except ValueError:
                    # Slower, but it takes deep nesting, and the half of an emoji from JavaScript.
                    return json.loads(self.bytes)
            return self.bytes.decode() if kind.lower().startswith("text/") else self.bytes
        except (ValueError, RecursionError):
            return self.bytes

    @overload
    def decode(self) -> Any: ...
    @overload
    def decode(self, as_type: type[T]) -> T: ...
    def decode(self, as_type: Any = None) -> Any:
        """Parses the JSON as `as_type`: a dataclass, a pydantic model or any other type.

        Raises `ValueError` if it does not fit. Without a type, this returns `value`.
        """
        return self.value if as_type is None else validate(self.bytes, as_type)

    def to_text(self) -> str:
        """Decodes the bytes as UTF-8, and replaces any that are invalid."""
        return self.bytes.decode(errors="replace")

    def header(self, name: str) -> str | None:
        """Returns the value of the first header with this name, or `None`."""
        return next((value for key, value in self.headers if key == name), None)


_BINARY = (bytes, bytearray, memoryview)
_N, _I = b"NI"
_HOLD_NO_FLOAT = (str, int)
_ESCAPED_SURROGATE = re.compile(rb"\\u[dD][89a-fA-F]")
_ANY = pydantic_core.SchemaSerializer(pydantic_core.core_schema.any_schema())
_NOT_FINITE = "the value cannot be made JSON: it holds NaN or infinity"
_READ_ONCE = "it holds an iterator, which can be read only once, and {}: make the iterator a list"


def join_text(chunks: Iterable[str]) -> str:
    """Joins chunks of text, and makes whole any emoji that was cut between two of them.

    JavaScript can cut one in half, and Python's own `join` leaves the halves side by side.
    """
    return "".join(chunks).encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")


def validate(encoded: bytes, as_type: Any, by_name: bool | None = None) -> Any:
    """With `by_name`, a field that has an alias may also be given under its own name."""
    try:
        return adapter(as_type).validate_json(encoded, by_name=by_name)
    except ValueError:
        if not _ESCAPED_SURROGATE.search(encoded):
            raise
    # The parser of pydantic refuses half an emoji.
    return adapter(as_type).validate_python(json.loads(encoded), by_name=by_name)


def to_json(value: Any) -> bytes:
    if hasattr(value, "__next__"):
        # The value may have to be written twice.
        value = list(value)
    try:
        encoded = pydantic_core.to_json(value)
    except ValueError as error:
        encoded = _to_json_with_surrogates(value, error)
    if type(value) in _HOLD_NO_FLOAT:
        return encoded
    # Every append comes this way. One byte is quick to find, and `find` costs less than `in`.
    find = encoded.find
    has_nan = _N in encoded and find(b"NaN") >= 0
    if (has_nan or (_I in encoded and find(b"Infinity") >= 0)) and _has_non_finite(encoded):
        raise ValueError(_NOT_FINITE)
    if find(b"null") >= 0 and _hides_non_finite(value, encoded):
        raise ValueError(_NOT_FINITE)
    return encoded


def _to_json_with_surrogates(value: object, refusal: ValueError) -> bytes:
    """JSON can spell half an emoji as an escape, but pydantic's writer does not."""
    try:
        if "surrogates not allowed" in str(refusal):
            return join_text([dump(value)]).encode(errors="backslashreplace")
    except (ValueError, TypeError, RecursionError) as error:
        raise ValueError(f"the value cannot be made JSON: {error}") from error
    raise ValueError(f"the value cannot be made JSON: {refusal}") from refusal


def dump(value: object) -> str:
    """Slow, but it writes surrogates and NaN as they are, wherever in a model they lie."""
    plain = _ANY.to_python(value, by_alias=True, warnings=False)
    if _has_iterator(plain):
        raise ValueError(_READ_ONCE.format("half an emoji, which takes a second reading"))
    default = pydantic_core.to_jsonable_python
    return json.dumps(plain, default=default, ensure_ascii=False, separators=(",", ":"))


def _has_non_finite(encoded: bytes) -> bool:
    """NaN and infinity are not JSON, and readers in other languages would refuse them."""
    constants: list[str] = []
    json.loads(encoded, parse_constant=constants.append, parse_int=str)
    return bool(constants)


def _hides_non_finite(value: object, encoded: bytes) -> bool:
    """A pydantic model writes NaN and infinity as null, so this writes it again as plain data."""
    with suppress(ValueError):
        # This takes only built-in types, so it is a quick proof that there is no model.
        marshal.dumps(cast(Any, value))
        return False
    plain = _ANY.to_python(value, by_alias=True, warnings=False)
    try:
        again = pydantic_core.to_json(plain, serialize_unknown=True, bytes_mode="hex")
    except ValueError:
        return False
    if again.count(b"null") >= encoded.count(b"null"):
        return False
    if _has_non_finite(again):
        return True
    if _has_iterator(plain) and _count_nulls(again) < _count_nulls(encoded):
        reason = _READ_ONCE.format("a null in it may stand for NaN or infinity")
        raise ValueError(f"the value cannot be made JSON: {reason}")
    return False


def _has_iterator(plain: object) -> bool:
    return any(isinstance(leaf, Iterator) for leaf in _leaves(plain))


def _count_nulls(encoded: bytes) -> int:
    return sum(leaf is None for leaf in _leaves(json.loads(encoded, parse_int=str)))


def _leaves(plain: object) -> Iterator[object]:
    if isinstance(plain, dict | list | tuple | set | frozenset):
        for part in plain.values() if isinstance(plain, dict) else plain:
            yield from _leaves(part)
    else:
        yield plain


@lru_cache(maxsize=256)
def adapter(as_type: Any) -> Any:
    # It is slow to import, and many programs never need it.
    from pydantic import TypeAdapter

    return TypeAdapter(as_type)
