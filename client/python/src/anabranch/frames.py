"""The pages of a read or a follow, as the server frames them. A record is decoded on demand."""

from bisect import bisect_left
from collections.abc import Sized
from datetime import UTC, datetime
from itertools import accumulate

from . import wire
from .encoding import decode_body, decode_data, usual_payloads
from .errors import CorruptError, InvalidError
from .records import Author, Body, Record, Report, job_event
from .v1 import follow_pb2, records_pb2, streams_pb2
from .values import Data


class Records:
    """The records of one page, by their index in it."""

    def __init__(self, frame: records_pb2.RecordFrame) -> None:
        self._offsets, self._times = frame.offsets, frame.times
        self._author_numbers, self._resolved = frame.author_numbers, frame.resolved
        lengths = frame.entry_lengths[:]
        _check_columns(self._offsets, self._times, self._author_numbers, self._resolved, lengths)
        self._authors = [(author.producer, author.attempt) for author in frame.authors]
        self._entries = frame.entries
        self._bounds = list(accumulate(lengths, initial=0))
        """Where each record's entry starts, and at last where they all end."""
        if self._bounds[-1] != len(self._entries):
            raise _malformed("its entries do not fit their lengths")
        self.payloads, self.content_types = usual_payloads(self._entries, lengths)

    def __len__(self) -> int:
        return len(self._offsets)

    def data(self, index: int) -> Data | None:
        """The payload, if this is a data record. It costs far less than the whole record."""
        try:
            data = decode_data(self._entries, self._bounds[index], self._bounds[index + 1])
        except ValueError as error:
            raise self._damaged(index, error) from error
        return None if data is None or job_event(data) else data

    def record(self, index: int) -> Record:
        start, end = self._bounds[index], self._bounds[index + 1]
        number = self._author_numbers[index]
        if number > len(self._authors):
            raise self._damaged(index, "its author is missing")
        try:
            if (payload := self.payloads[index]) is not None:
                body: Body = Data(payload, self.content_types[index])
            else:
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
        self._reports = dict(frame.reports)
        self._report_indexes = sorted(self._reports)
        if len(self.places) != len(self.records) + len(self._reports):
            raise _malformed("its columns differ in length")
        _check_columns(self.places, self.marks)
        if self._report_indexes and self._report_indexes[-1] >= len(self):
            raise _malformed("a report lies past its items")
        if max(self.places, default=-1) >= len(page.places):
            raise _malformed("an item lacks its place")
        self.payloads, self.content_types = self.records.payloads, self.records.content_types
        """As those of the records, with a gap for each report."""
        if self._report_indexes:
            self.payloads, self.content_types = self.payloads.copy(), self.content_types.copy()
            for index in self._report_indexes:
                self.payloads.insert(index, None)
                self.content_types.insert(index, "")

    def __len__(self) -> int:
        return len(self.places)

    def data(self, index: int) -> Data | None:
        return None if index in self._reports else self.records.data(self._record_index(index))

    def event(self, index: int) -> Record | Report:
        if index in self._reports:
            return wire.read_report(self._reports[index])
        return self.records.record(self._record_index(index))

    def _record_index(self, index: int) -> int:
        return index - bisect_left(self._report_indexes, index)


def _check_framed(page: streams_pb2.ReadPage | follow_pb2.FollowPage) -> None:
    """A server from before frames ignores the request for them. Its page would pass for empty."""
    if not page.HasField("frame"):
        raise InvalidError("the server is older than this client: upgrade the server")


def _check_columns(*columns: Sized) -> None:
    if len(set(map(len, columns))) > 1:
        raise _malformed("its columns differ in length")


def _malformed(cause: str) -> InvalidError:
    return InvalidError(f"malformed frame: {cause}")
