"""Copies entries from one log into a draft, with only the bytes that they use."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable

from .pages import Draft, Entry, Extent, Part, cut
from .view import View


class Copier:
    """Bytes that the entries share are copied once, so the copies share them too."""

    def __init__(self, view: View, entries: Iterable[Entry], draft: Draft) -> None:
        self._view, self._draft = view, draft
        self._placed: dict[tuple[int, int], list[Part]] = {}
        self._used: dict[int, list[list[int]]] = defaultdict(list)
        """For each page, the starts and ends of the stretches of its blob that are in use."""
        parts = (part for entry in entries for parts in entry.fields.values() for part in parts)
        extents = {tuple(part) for part in parts if not isinstance(part, bytes)}
        for offset, start, length in sorted(extents):
            stretches = self._used[offset]
            if stretches and start < stretches[-1][1]:
                stretches[-1][1] = max(stretches[-1][1], start + length)
            else:
                stretches.append([start, start + length])

    async def copy(self, entry: Entry) -> Entry:
        fields: dict[str, list[Part]] = {name: [] for name in entry.fields}
        for name, parts in entry.fields.items():
            for part in parts:
                fields[name] += [part] if isinstance(part, bytes) else await self._move(part)
        return entry._replace(fields=fields)

    async def _move(self, extent: Extent) -> Iterable[Part]:
        offset, start, length = extent
        stretches = self._used[offset]
        first, end = stretches[bisect_right(stretches, start, key=lambda each: each[0]) - 1]
        if (offset, first) not in self._placed:
            (data,) = await self._view.fetch([[(offset, first, end - first)]])
            self._placed[offset, first] = self._draft.place(data)
        return cut(self._placed[offset, first], start - first, start - first + length)
