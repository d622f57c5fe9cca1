"""A conversation's history in a stream."""

from contextlib import suppress
from typing import Any

from agents import SessionABC, SessionSettings, TResponseInputItem
from agents.memory.session_settings import coerce_session_settings, resolve_session_limit

from ..client import Client
from ..errors import MovedError, NotFoundError, TooOldError, TrimmedError
from ..records import Record
from ..stream_ref import StreamRef
from ..values import JSON, Data, to_json

_REMOVES = "session-removes"
"""The header of a record that takes items back. Its payload is the range of their offsets."""


class AnabranchSession(SessionABC):
    """A `Session` whose items are the records of the stream `SESSION_ID/session`.

    It works with the SDK's own `Runner` as well as in a job, and processes may share it.
    """

    def __init__(
        self,
        client: Client,
        session_id: str,
        session_settings: SessionSettings | dict[str, Any] | None = None,
    ) -> None:
        self.session_id = session_id
        self.session_settings = coerce_session_settings(session_settings or {})
        self.stream = client.stream(StreamRef(session_id, "session"))

    async def get_items(self, limit: int | None = None) -> list[TResponseInputItem]:
        return await self._items_before(await self._end(), limit)

    async def add_items(self, items: list[TResponseInputItem]) -> None:
        if items:
            await self.stream.producer().append(*items)

    async def pop_item(self) -> TResponseInputItem | None:
        while True:
            end = await self._end()
            if not (last := await self._last(1, end)):
                return None
            offset, item = last[0]
            with suppress(MovedError):
                await self.stream.producer().append(_removal(offset, end), expected_offset=end)
                return item

    async def clear_session(self) -> None:
        """The items' records are dropped too, unless a named consumer has yet to read them."""
        while end := await self._end():
            with suppress(MovedError):
                await self.stream.producer().append(_removal(0, end), expected_offset=end)
                await self.stream.trim(end)
                return

    async def _add_once(self, key: str, items: list[TResponseInputItem]) -> None:
        if items:
            # The key alone says whether this is a repeat.
            with suppress(TooOldError):
                await self.stream.producer_at(key, 1, 0).append(*items, digest=b"items")

    async def _end(self) -> int:
        try:
            return (await self.stream.info()).next
        except NotFoundError:
            return 0

    async def _items_before(self, end: int, limit: int | None) -> list[TResponseInputItem]:
        """The history as it was when the stream ended at `end`."""
        limit = resolve_session_limit(limit, self.session_settings)
        return [item for _, item in await self._last(end if limit is None else limit, end)]

    async def _last(self, count: int, end: int) -> list[tuple[int, TResponseInputItem]]:
        """Reads backwards in growing windows, so that the cost does not depend on older items."""
        found: list[tuple[int, TResponseInputItem]] = []
        window = count
        while end > 0 and len(found) < count:
            start = max(end - window, 0)
            try:
                records = await self._read(start, end)
            except TrimmedError as trimmed:
                if trimmed.floor >= end:
                    break
                window = end - trimmed.floor
                continue
            for record in reversed(records):
                if record.offset < end and (data := record.data):
                    if data.header(_REMOVES) is None:
                        found.append((record.offset, data.value))
                    else:
                        end = data.value["from"]
            end, window = min(start, end), window * 2
        return found[: max(count, 0)][::-1]

    async def _read(self, start: int, end: int) -> list[Record]:
        records: list[Record] = []
        with suppress(NotFoundError):
            while start < end:
                page = await self.stream.read_page(start, limit=min(end - start, 10_000))
                if not page.records:
                    break
                records += page.records
                start = page.next
        return records


def _removal(start: int, end: int) -> Data:
    return Data(to_json({"from": start, "before": end}), JSON, ((_REMOVES, "items"),))
