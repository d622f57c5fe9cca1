"""The encoding of entries, in which they are sent, stored and read back. See docs/grpc.md.

A resend is known by a hash of these bytes, so they must be exactly those that every other client
and the server would write.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache
from struct import Struct
from typing import Any, TypeVar

from . import wire
from .entries import Cancelled, Completed, Debounce, Failed, JobOptions, JobSpec, Join, StreamLink
from .records import Body, JobRecord, Superseded
from .stream_ref import is_same_namespace
from .trace import in_current_trace
from .v1 import records_pb2 as pb
from .values import JSON, TEXT, Data

T = TypeVar("T")

_DATA, _OPEN, _JOIN, _JOB, _SUPERSEDED, _COMPLETED, _FAILED, _CANCELLED, _EXTENDED_JOB = range(9)
_ENTRIES = (StreamLink, Join, JobSpec, Completed, Failed, Cancelled)
_BYTES = [bytes([byte]) for byte in range(256)]
_NONE, _SOME = _BYTES[:2]


def encode_entries(entries: Sequence[object], namespace: str) -> bytes:
    """Raises `ValueError` or `TypeError` for an entry that has no encoding."""
    if len(entries) == 1:
        return _entry(entries[0], namespace)
    return b"".join([_entry(entry, namespace) for entry in entries])


def _entry(entry: object, namespace: str) -> bytes:
    if not isinstance(entry, _ENTRIES):
        if isinstance(entry, (list, tuple)) and any(isinstance(part, _ENTRIES) for part in entry):
            raise ValueError("a list is one value: pass a batch's entries as append(*entries)")
        return _data(Data.of(entry), _BYTES[_DATA])
    match entry:
        case StreamLink(name, stream, from_offset, patience):
            if entry.namespace is not None and not is_same_namespace(entry.namespace, namespace):
                raise ValueError(f"a link cannot leave its namespace, and {stream} is in another")
            target = _text(str(stream)) + _optional(_number, from_offset)
            return _BYTES[_OPEN] + _text(name) + target + _optional(_time, patience)
        case Join(name, until):
            return _BYTES[_JOIN] + _text(name) + _optional(_number, until)
        case JobSpec(queue=queue, link=link, payload=payload, options=options):
            # The message checks the options' names, types and ranges, as it does for a plain job.
            checked = wire.job_options(options)
            extension = _job_extension(options, checked)
            kind = _BYTES[_EXTENDED_JOB if extension else _JOB]
            start = kind + _text(queue) + _optional(_text, link)
            traced = _data(in_current_trace(payload), start)
            return traced + _job_options(options, checked.priority) + extension
        case Completed(result):
            return _BYTES[_COMPLETED] + _optional(_data, result)
        case Failed(error):
            return _data(error, _BYTES[_FAILED])
        case Cancelled():
            return _BYTES[_CANCELLED]


def _data(data: Data, start: bytes = b"") -> bytes:
    """Takes the bytes that come before the data, so that the payload is copied only once here."""
    payload = data.bytes
    if not isinstance(payload, bytes):
        raise TypeError(f"a payload must be bytes, and not {type(payload).__name__}")
    headers = tuple(map(tuple, data.headers)) if data.headers else ()
    return b"".join((start, _number(len(payload)), payload, _ending(data.content_type, headers)))


@lru_cache(maxsize=64)
def _ending(content_type: str, headers: tuple[tuple[str, str], ...]) -> bytes:
    """What follows a payload. Most of a program's payloads have one of a few."""
    pairs = b"".join([_text(name) + _text(value) for name, value in headers])
    return _text(content_type) + _number(len(headers)) + pairs


def _job_options(options: JobOptions, priority: int) -> bytes:
    parts = (
        _number(2 * priority if priority >= 0 else -2 * priority - 1),
        _time(max(options.get("delay") or 0, 0)),
        _optional(_text, options.get("key")),
        _optional(_text, options.get("unique")),
        _optional(_number, options.get("max_attempts")),
        _optional(_time, options.get("backoff")),
        _optional(_time, options.get("max_backoff")),
    )
    return b"".join(parts)


def _job_extension(options: JobOptions, checked: pb.JobOptions) -> bytes:
    """The options that only an extended job has. This is empty if none of them is set."""
    group, debounce = options.get("group"), options.get("debounce")
    at = checked.at.ToMicroseconds() if options.get("at") else None
    if group is None and debounce is None and at is None and not checked.after:
        return b""
    parts = (
        _optional(_text, group),
        _optional(_debounce, debounce),
        _optional(_number, at),
        _number(len(checked.after)),
        *(_number(int(id, 16)) for id in checked.after),
    )
    return b"".join(parts)


def _debounce(debounce: Debounce) -> bytes:
    return _text(debounce.key) + _time(debounce.time) + _optional(_time, debounce.max)


def _number(number: int) -> bytes:
    if 0 <= number < 0x80:
        return _BYTES[number]
    if number >> 64:
        raise ValueError(f"a number must be from 0 and fit in 64 bits, and {number} does not")
    encoded = b""
    while number >= 0x80:
        encoded += _BYTES[number & 0x7F | 0x80]
        number >>= 7
    return encoded + _BYTES[number]


def _text(text: str) -> bytes:
    encoded = str.encode(text)
    return _number(len(encoded)) + encoded


def _time(seconds: float) -> bytes:
    whole, nanos = wire.split_seconds(seconds)
    return _number(whole) + _number(nanos)


def _optional(encode: Callable[[T], bytes], value: T | None) -> bytes:
    return _NONE if value is None else _SOME + encode(value)


class _UsualData(dict[int, str]):
    """Small data with one content type and no headers, whose length tells where its parts lie.

    It maps that length to a format for `struct`, which cuts up a whole page in one call.
    """

    def __init__(self, content_type: str) -> None:
        self.content_type, self.ending = content_type, _ending(content_type, ())
        self.heads: dict[int, bytes] = {}
        """What comes before the payload, by the length of the entry."""

    def __missing__(self, length: int) -> str:
        for head_length in (2, 3):
            size = length - head_length - len(self.ending)
            if size >= 0 and len(head := _BYTES[_DATA] + _number(size)) == head_length:
                self.heads[length] = head
                return self.setdefault(length, f"{head_length}s{size}s{len(self.ending)}s")
        return f"0s0s0s{length}x"


_LARGE_ENTRY_BYTES = 1024
"""A page of larger entries costs more to search than their readers do."""
_USUAL_DATA = [_UsualData(kind) for kind in (JSON, TEXT, "")]


def usual_payloads(entries: bytes, lengths: list[int]) -> tuple[list[bytes | None], list[str]]:
    """The payload and the content type of each entry that is usual data, which most are.

    The others have no payload here. To give every entry a reader would triple the cost of a replay.
    """
    payloads: list[bytes | None] = [None] * len(lengths)
    content_types = [""] * len(lengths)
    if len(entries) > len(lengths) * _LARGE_ENTRY_BYTES:
        return payloads, content_types
    for usual in _USUAL_DATA:
        if usual.ending not in entries:
            continue
        parts = Struct("".join(map(usual.__getitem__, lengths))).unpack(entries)
        heads, found, endings = parts[0::3], parts[1::3], parts[2::3]
        expected = tuple(map(usual.heads.get, lengths))
        if heads == expected and endings.count(usual.ending) == len(lengths):
            return list(found), [usual.content_type] * len(lengths)
        for index, ending in enumerate(endings):
            if ending == usual.ending and heads[index] == expected[index]:
                payloads[index], content_types[index] = found[index], usual.content_type
    return payloads, content_types


def decode_data(entries: bytes, start: int, end: int) -> Data | None:
    """The entry at `entries[start:end]`, if it is data. Raises `ValueError` if that is damaged."""
    if start < end and entries[start] != _DATA:
        return None
    body = decode_body(entries, start, end, resolved=0)
    return body if isinstance(body, Data) else None


def decode_body(entries: bytes, start: int, end: int, resolved: int) -> Body:
    """Any entry. `resolved` is what the server made of it: a job's id, or where a link starts."""
    return _Reader(entries, start, end).body(resolved)


class _Reader:
    """Reads the parts of one entry in their order."""

    __slots__ = ("_bytes", "_end", "_next")

    def __init__(self, entries: bytes, start: int, end: int) -> None:
        self._bytes, self._next, self._end = entries, start, end

    def body(self, resolved: int) -> Body:
        body = self._body(resolved)
        if self._next != self._end:
            raise ValueError("there are bytes after its entry")
        return body

    def _body(self, resolved: int) -> Body:
        kind = self._number()
        if kind == _DATA:
            return self._data()
        if kind == _OPEN:
            name, stream, _ = self._text(), self._text(), self._optional(self._number)
            return StreamLink(name, stream, resolved, self._optional(self._time))
        if kind == _JOIN:
            return Join(self._text(), self._optional(self._number))
        if kind in (_JOB, _EXTENDED_JOB):
            queue, link, payload = self._text(), self._optional(self._text), self._data()
            self._skip_job_options()
            if kind == _EXTENDED_JOB:
                self._skip_job_extension()
            return JobRecord(f"{resolved:016x}", queue, payload, link)
        if kind == _SUPERSEDED:
            return Superseded()
        if kind == _COMPLETED:
            return Completed(self._optional(self._data))
        if kind == _FAILED:
            return Failed(self._data())
        if kind == _CANCELLED:
            return Cancelled()
        raise ValueError("it is of a kind that this SDK does not know: upgrade it")

    def _skip_job_options(self) -> None:
        self._number()
        self._time()
        reads: tuple[Callable[[], Any], ...]
        reads = (self._text, self._text, self._number, self._time, self._time)
        for read in reads:
            self._optional(read)

    def _skip_job_extension(self) -> None:
        self._optional(self._text)
        self._optional(lambda: (self._text(), self._time(), self._optional(self._time)))
        self._optional(self._number)
        for _ in range(self._number()):
            self._number()

    def _data(self) -> Data:
        payload, content_type = self._part(), self._text()
        headers = [(self._text(), self._text()) for _ in range(self._number())]
        return Data(payload, content_type, tuple(headers))

    def _number(self) -> int:
        number = shift = 0
        while self._next < self._end and shift < 64:
            byte = self._bytes[self._next]
            self._next += 1
            if byte < 0x80:
                return number | byte << shift
            number |= (byte - 0x80) << shift
            shift += 7
        raise ValueError("a number in it does not end")

    def _part(self) -> bytes:
        length = self._number()
        start, self._next = self._next, self._next + length
        if self._next > self._end:
            raise ValueError("it is cut short")
        return self._bytes[start : self._next]

    def _text(self) -> str:
        return self._part().decode()

    def _time(self) -> float:
        return (self._number() * 10**9 + self._number()) / 1e9

    def _optional(self, read: Callable[[], T]) -> T | None:
        is_set = self._number()
        if is_set > 1:
            raise ValueError("an optional part of it is neither set nor unset")
        return read() if is_set else None
