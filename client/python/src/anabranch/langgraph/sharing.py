"""Lays out a field so that it shares bytes with the same field of an earlier checkpoint.

LangGraph hands over a channel's whole value whenever any of it changes. Stored like that, a
history of messages would take space in proportion to the square of its length.
"""

from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from .pages import BLOB_BYTES, INLINE_BYTES, Draft, Part, cut, length_of

_SEARCHES = 12
"""Each search may read all of the old value, so this bounds the cost of one that is all new."""
_SMALLEST_SEARCH_BYTES = 3 * INLINE_BYTES
_SMALLEST_SEARCH_SHARE = 64
"""A stretch of less than one part in so many of its value is not worth a search."""
_MERGED_PARTS = 16
_MERGE_GROWTH = 8
"""Parts are merged only into one that is so many times the largest of them.

As merging also stops at the size of a blob, each byte is stored a few times at most.
"""


class Stored(NamedTuple):
    data: bytes
    parts: list[Part]


class _Match(NamedTuple):
    start: int
    end: int
    old_start: int


def lay_out(data: bytes, old: Stored | None, draft: Draft) -> Stored:
    if old is not None and old.data == data:
        return old
    if old is None or len(data) < _SMALLEST_SEARCH_BYTES:
        return Stored(data, draft.place(data))
    # Until the end, a part that holds its bytes stands for bytes that have yet to be placed.
    parts = _grown(data, old) or _edited(data, old)
    _merge_small_parts(parts, data)
    placed: list[Part] = []
    for part in parts:
        placed += draft.place(part) if isinstance(part, bytes) else (part,)
    return Stored(data, placed)


def _grown(data: bytes, old: Stored) -> list[Part] | None:
    """The usual change needs no search: a list has a new length in front and new items behind."""
    front, *parts = old.parts
    if not (parts and isinstance(front, bytes)):
        return None
    if not data.startswith(memoryview(old.data)[len(front) :], len(front)):
        return None
    parts.insert(0, data[: len(front)])
    _append(parts, data[len(old.data) :])
    return parts


def _edited(data: bytes, old: Stored) -> list[Part]:
    parts: list[Part] = []
    done = 0
    for start, end, old_start in sorted(_matches(data, old.data)):
        _append(parts, data[done:start])
        for part in cut(old.parts, old_start, old_start + end - start):
            length = length_of(part)
            _append(parts, part if length > INLINE_BYTES else data[start : start + length])
            start += length
        done = end
    _append(parts, data[done:])
    return parts


def _append(parts: list[Part], part: Part) -> None:
    if isinstance(part, bytes) and parts and isinstance(parts[-1], bytes):
        parts[-1] += part
    elif part:
        parts.append(part)


def _matches(new: bytes, old: bytes) -> list[_Match]:
    """Looks for the middle third of each unmatched stretch, and widens what it finds."""
    matches = []
    smallest = max(_SMALLEST_SEARCH_BYTES, len(new) // _SMALLEST_SEARCH_SHARE)
    stretches = deque([(0, len(new))])
    for _ in range(_SEARCHES):
        if not stretches:
            break
        low, high = stretches.popleft()
        third = (high - low) // 3
        start, end = low + third, high - third
        sought = new[start:end]
        found = start if old.startswith(sought, start) else old.find(sought)
        if found < 0:
            start = end = (low + high) // 2
        else:
            matches.append(_widen(new, old, _Match(start, end, found), low, high))
            start, end, _ = matches[-1]
        stretches += (each for each in ((low, start), (end, high)) if each[1] - each[0] >= smallest)
    return matches


def _widen(new: bytes, old: bytes, match: _Match, low: int, high: int) -> _Match:
    start, end, old_start = match
    shift, view = old_start - start, memoryview(new)

    def is_same(first: int, last: int) -> bool:
        return old.startswith(view[first:last], first + shift)

    back = _reach(min(start - low, old_start), lambda near, far: is_same(start - far, start - near))
    room = min(high, len(old) - shift) - end
    on = _reach(room, lambda near, far: is_same(end + near, end + far))
    return _Match(start - back, end + on, old_start - back)


def _reach(most: int, is_same: Callable[[int, int], bool]) -> int:
    """How far two values agree. Halving compares them at the speed of memory, unlike a loop."""
    agreed = most if is_same(0, most) else 0
    while agreed < most:
        middle = (agreed + most + 1) // 2
        if is_same(agreed, middle):
            agreed = middle
        else:
            most = middle - 1
    return agreed


def _merge_small_parts(parts: list[Part], data: bytes) -> None:
    """Has runs of small parts stored again as one, so that a load needs few reads."""
    if len(parts) < _MERGED_PARTS:
        return
    lengths = [*map(length_of, parts)]
    for first in reversed(range(len(parts) - _MERGED_PARTS + 1)):
        run = slice(first, first + _MERGED_PARTS)
        total = sum(lengths[run])
        if run.stop <= len(parts) and max(lengths[run]) * _MERGE_GROWTH <= total <= BLOB_BYTES:
            start = sum(lengths[:first])
            parts[run], lengths[run] = [data[start : start + total]], [total]
