"""Reading a merged view or the feed, across any number of connections."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from typing import Literal, Self, TypedDict, TypeVar

from . import wire
from .errors import AnabranchError, InvalidError, UnavailableError
from .frames import Items
from .records import JobEvent, Record, Report
from .stream_ref import StreamRef
from .transport.call import Call
from .transport.caller import Caller
from .transport.connection import Line
from .transport.failures import overall
from .transport.retry import Backoff
from .v1 import follow_pb2 as pb
from .v1.feed_pb2 import FeedScope
from .values import Data, to_json

T = TypeVar("T")


class FollowPosition(str):
    """A place in a view to resume from. It is URL-safe text, and valid only in its own store."""

    __slots__ = ()


class FollowOptions(TypedDict, total=False):
    """The keyword arguments of `follow`. By default it starts at the oldest retained record."""

    after: str | None
    """A position to resume from."""
    now: bool
    """Without `after`, skips what has been written by the time the follower is first read."""
    last: int | None
    """Without `after`, starts this many data records before the end, counting those that match."""
    where: Mapping[str, object] | None
    """Leaves out data whose JSON lacks these values. A key such as "a.b" names a nested field."""
    under: Sequence[str] | None
    """Gives one branch of the view: the items whose path begins with these names."""
    max_depth: int
    """How deep links are followed; the root is 0. By default 32, or what the position says."""
    max_open: int
    """How many linked streams may be open at once. By default 10,000, or what the position says."""
    wait: bool
    """If false, stops once caught up, and does not wait for the stream to exist."""
    since: datetime | None
    """For the feed, and without `after`: starts at the first record at or after this time."""


class _Decoded(dict[int, T]):
    def __init__(self, places: Sequence[pb.Place], decode: Callable[[pb.Place], T]) -> None:
        self._places, self._decode = places, decode

    def __missing__(self, index: int) -> T:
        return self.setdefault(index, self._decode(self._places[index]))


class _Page:
    """One page of a follow, which its items share."""

    def __init__(
        self, page: pb.FollowPage, items: Items, before: FollowPosition | None, is_filtered: bool
    ) -> None:
        self.items = items
        # A wide tree has a place for nearly every item, so each is decoded only if it is asked for.
        self.streams = _Decoded(page.places, lambda place: StreamRef.parse(place.stream))
        self.paths = _Decoded(page.places, lambda place: tuple(place.path))
        self.after = FollowPosition(page.position)
        self.before = before or self.after
        self._sealed = self.before.partition(".")[0]
        # With a filter, a page's position can lie past its last item, and is not that item's.
        self._last = None if is_filtered else len(items) - 1

    def position_after(self, index: int) -> FollowPosition:
        if index == self._last:
            return self.after
        return FollowPosition(f"{self._sealed}.{self.items.marks[index]:x}")


class FollowItem:
    """A record or a report, with where it comes from.

    `case FollowItem(pattern)` matches its event. Each part is decoded when it is asked for.
    """

    __slots__ = ("_event", "_index", "_page")
    __match_args__ = ("event",)

    # The follower sets these, since calling an `__init__` would slow a replay by a tenth.
    _page: _Page
    _index: int
    _event: Record | Report | None

    @property
    def stream(self) -> StreamRef:
        """The stream that the record is in, or that the report is about."""
        return self._page.streams[self._page.items.places[self._index]]

    @property
    def path(self) -> tuple[str, ...]:
        """The names of the links that lead here from the root."""
        return self._page.paths[self._page.items.places[self._index]]

    @property
    def depth(self) -> int:
        """How many links lie between the root and this item's stream."""
        return len(self.path)

    @property
    def position(self) -> FollowPosition:
        """Give this to `follow` as `after`, to resume just after this item."""
        return self._page.position_after(self._index)

    @property
    def event(self) -> Record | Report:
        """The record or the report that this item holds."""
        if self._event is None:
            self._event = self._page.items.event(self._index)
        return self._event

    @property
    def record(self) -> Record | None:
        """The item's record, or `None` if it is a report."""
        return self.event if isinstance(self.event, Record) else None

    @property
    def report(self) -> Report | None:
        """The item's report on a link, or `None` if it is a record."""
        return None if isinstance(self.event, Record) else self.event

    @property
    def data(self) -> Data | None:
        """The payload, or `None` if this is not a data record. A `JobEvent` is not data."""
        items, index = self._page.items, self._index
        payload = items.payloads[index]
        return items.data(index) if payload is None else Data(payload, items.content_types[index])

    @property
    def job_event(self) -> JobEvent | None:
        """The item as a `JobEvent`, such as a log line or progress, or `None` if it is not one."""
        return record.job_event if (record := self.record) else None

    def __eq__(self, other: object) -> bool:
        """Two followers' items are equal if they show the same, whatever their positions' text."""
        if not isinstance(other, FollowItem):
            return NotImplemented
        return (self.stream, self.path, self.event) == (other.stream, other.path, other.event)

    def __repr__(self) -> str:
        return f"FollowItem({self.event!r}, stream={str(self.stream)!r}, path={self.path!r})"


class Follower:
    """Gives the items of a merged view or the feed, each once and in order. Use `async for`.

    It reconnects and resumes by itself, and every way to read it is safe to cancel. After an error,
    reading on tries again from `position`.
    """

    def __init__(
        self,
        caller: Caller,
        stream: StreamRef,
        options: FollowOptions,
        scope: FeedScope | None = None,
    ) -> None:
        self._pages = _Pages(caller, _request(caller.namespace, stream, options, scope))
        self._page: _Page | None = None
        """The newest."""
        self._taken = self._count = 0
        """How many of its items have been taken, and how many it has."""
        self._start = options.get("after")
        self._end = pb.FOLLOW_END_UNSPECIFIED
        self._is_filtered = bool(options.get("where") or options.get("under") or scope)

    @property
    def position(self) -> FollowPosition | None:
        """The position after the last item that was read. At first it is `after`, if any."""
        if self._page is None:
            return None if self._start is None else FollowPosition(self._start)
        if not self._left:
            return self._page.after
        return self._page.position_after(self._taken - 1) if self._taken else self._page.before

    @property
    def _left(self) -> int:
        return self._count - self._taken

    @property
    def end(self) -> Literal["finished", "caught_up"] | None:
        """Why the items have run out, or `None` while there may be more.

        It is "finished" if the view is over, and "caught_up" at the end of a follow with
        `wait=False`.
        """
        return wire.word(pb.FollowEnd, self._end) if self._end and not self._left else None

    async def started(self) -> FollowPosition:
        """Waits until the follow has begun, and gives its position."""
        while self._page is None or (position := self.position) is None:
            self._accept(*await self._pages.next())
        return position

    async def next_page(self) -> list[FollowItem]:
        """Waits for at least one item, and returns all that have arrived. At the end, none."""
        await self._fill()
        return self._take_all()

    async def advance(self) -> list[FollowItem] | None:
        """Like `next_page`, but also returns, with no items, when only `position` has moved.

        A consumer with a filter can then save its place while nothing matches. `None` at the end.
        """
        if not self._left:
            if self._end:
                return None
            self._accept(*await self._pages.next())
        return self._take_all()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> FollowItem:
        if (item := self._take()) is None:
            await self._fill()
            if (item := self._take()) is None:
                raise StopAsyncIteration
        return item

    async def aclose(self) -> None:
        """Ends the call to the server, as dropping the follower does. Reading on starts another."""
        self._pages.hang_up()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.aclose()

    def _take(self) -> FollowItem | None:
        """The next item, if it has arrived. Taking it needs no event loop."""
        index = self._taken
        if index == self._count:
            return None
        self._taken = index + 1
        item = FollowItem()
        item._page = self._page  # type: ignore[assignment]
        item._index, item._event = index, None
        return item

    def _take_all(self) -> list[FollowItem]:
        items = []
        while item := self._take():
            items.append(item)
        return items

    async def _fill(self) -> None:
        while not self._left and not self._end:
            self._accept(*await self._pages.next())

    def _accept(self, page: pb.FollowPage, items: Items) -> None:
        before = self._page.after if self._page else None
        self._page = _Page(page, items, before, self._is_filtered)
        self._taken, self._count, self._end = 0, len(items), page.end


def _request(
    namespace: str, stream: StreamRef, options: FollowOptions, scope: FeedScope | None
) -> pb.FollowRequest:
    wire.check_options(options, FollowOptions)
    if isinstance(options.get("under"), str):
        raise TypeError('under is a list of names, such as ["research", "web"]')
    if options.get("now") and options.get("last") is not None:
        raise ValueError("a follow takes now or last, and not both")
    if options.get("since") and (options.get("now") or options.get("last") is not None):
        raise ValueError("the feed takes since or now, and not both")
    where = options.get("where") or {}
    if not isinstance(where, Mapping) or not all(isinstance(key, str) for key in where):
        raise TypeError(f'where maps keys to values, such as {{"n": 1}}, and is not {where!r}')
    request = pb.FollowRequest(
        namespace=namespace,
        stream=str(stream),
        max_depth=wire.count("max_depth", options.get("max_depth")),
        max_open=wire.count("max_open", options.get("max_open")),
        no_wait=not options.get("wait", True),
        framed=True,
        conditions=[pb.Condition(key=key, json=to_json(where[key]).decode()) for key in where],
        under=options.get("under"),
        scope=scope,
    )
    if (after := options.get("after")) is not None:
        # One that was kept in a file may have a BOM and a line end.
        request.after = after.strip("\ufeff \t\r\n")
    elif options.get("now"):
        request.now = True
    elif (last := wire.count("last", options.get("last"))) is not None:
        request.last = last
    elif since := wire.timestamp("since", options.get("since")):
        request.since.CopyFrom(since)
    return request


class _Pages:
    """The pages of one follow after another, each resuming where the last was cut off."""

    def __init__(self, caller: Caller, request: pb.FollowRequest) -> None:
        self._connection, self._request = caller.connection, request
        self._open: tuple[Line, Call] | None = None
        self._backoff = Backoff(caller.connection)
        self._reading = False

    def __del__(self) -> None:
        # A channel keeps its open calls alive, so leaving an `async for` would not end this one.
        self.hang_up()

    async def next(self) -> tuple[pb.FollowPage, Items]:
        if self._reading:
            raise InvalidError("a follower can be read by only one task at a time")
        self._reading = True
        try:
            return await self._next()
        except BaseException as error:
            self.hang_up()
            self._backoff.reset()
            if isinstance(error, AnabranchError):
                raise overall(error, in_doubt=False) from error.__cause__
            raise
        finally:
            self._reading = False

    async def _next(self) -> tuple[pb.FollowPage, Items]:
        while True:
            try:
                return await self._try_next()
            except AnabranchError as error:
                failure = error
            if self._open:
                self._backoff.reset_if_healthy(self._open[0].opened)
            self.hang_up()
            await self._backoff.pause(failure)

    async def _try_next(self) -> tuple[pb.FollowPage, Items]:
        if self._open and self._open[1].loop is not asyncio.get_running_loop():
            self.hang_up()
        is_first = self._open is None
        if self._open is None:
            line = await self._connection.line()
            self._open = line, line.stream("Follow", self._request)
        line, call = self._open
        with line.explained():
            page = await call.read(pb.FollowPage)
            if page is None:
                raise UnavailableError("the follow was cut off")
        items = Items(page)
        self._request.after = page.position
        # A first page proves nothing: a follow that fails on its next gets one every time.
        if not is_first:
            self._backoff.reset()
        if page.end:
            self.hang_up()
        return page, items

    def hang_up(self) -> None:
        if self._open:
            self._open[1].cancel_soon()
        self._open = None
