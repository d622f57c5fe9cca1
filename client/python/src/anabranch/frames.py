"""The pages of a read or a follow, as the server frames them. A record is decoded on demand."""

from collections.abc import Sized
from datetime import UTC, datetime
from itertools import accumulate

from .encoding import decode_body, decode_data
from .errors import CorruptError, InvalidError
from .records import Author, Record, job_event
from .v1 import follow_pb2, records_pb2, streams_pb2
from .values import Data


class Records:
    """The records of one page, by their index in it."""

    def __init__(self, frame: records_pb2.RecordFrame) -> None:
        self._offsets, self._times = frame.offsets, frame.times
        self._author_numbers, self._resolved = frame.author_numbers, frame.resolved
        lengths = frame.entry_lengths
        _check_columns(self._offsets, self._times, self._author_numbers, self._resolved, lengths)
        self._authors = [(author.producer, author.attempt) for author in frame.authors]
        self._entries = frame.entries
        self._bounds = [0, *accumulate(lengths[:])]
        """Where each record's entry starts, and at last where they all end."""
        if self._bounds[-1] != len(self._entries):
            raise _malformed("its entries do not fit their lengths")

    def __len__(self) -> int:
        return len(self._offsets)

    def data(self, index: int) -> Data | None:
        """The payload, if this is a data record. It costs far less than the whole record."""
        try:
            data = decode_data(self._entries, self._bounds[index], self._bounds[index + 1])
        except ValueError as error:
            raise self._damaged(index, error) from error
        return None if data and data.headers and job_event(data) else data

    def record(self, index: int) -> Record:
        start, end = self._bounds[index], self._bounds[index + 1]
        number = self._author_numbers[index]
        if number > len(self._authors):
            raise self._damaged(index, "its author is missing")
        try:
            body = decode_body(self._entries, start, end, self._resolved[index])
            time = datetime.fromtimestamp(self._times[index] / 1e6, UTC)
        except ValueError as error:
            raise self._damaged(index, error) from error
        author = Author(*self._authors[number - 1]) if number else None
        return Record(body, offset=self._offsets[index], time=time, author=author)

    def _damaged(self, index: int, cause: object) -> CorruptError:
        offset = self._offsets[index]
        return CorruptError(f"the record at offset {offset} cannot be decoded: {cause}")


def records_of(page: streams_pb2.ReadPage) -> Records:
    _check_framed(page)
    return Records(page.frame)


class Items:
    """The items of one page of a follow. Each list has a value for each of them."""

    def __init__(self, page: follow_pb2.FollowPage) -> None:
        _check_framed(page)
        frame = page.frame
        self.records = Records(frame.records)
        self.places, self.marks = frame.places[:], frame.marks
        self.events: list[int | follow_pb2.Report] = list(range(len(self.records)))
        """A report, or the index of a record."""
        for index in sorted(frame.reports):
            if index > len(self.events):
                raise _malformed("a report lies past its items")
            self.events.insert(index, frame.reports[index])
        _check_columns(self.places, self.marks, self.events)
        if max(self.places, default=-1) >= len(page.places):
            raise _malformed("an item lacks its place")


def _check_framed(page: streams_pb2.ReadPage | follow_pb2.FollowPage) -> None:
    """A server from before frames ignores the request for them. Its page would pass for empty."""
    if not page.HasField("frame"):
        raise InvalidError("the server is older than this client: upgrade the server")


def _check_columns(*columns: Sized) -> None:
    if len(set(map(len, columns))) > 1:
        raise _malformed("its columns differ in length")


def _malformed(cause: str) -> InvalidError:
    return InvalidError(f"malformed frame: {cause}")
