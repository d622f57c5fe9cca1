"""What a worker counts in one step, or outside all steps: its calls by name, and its output."""

from bisect import bisect_right
from collections import Counter
from typing import NamedTuple, TypedDict
from zlib import crc32

from ...producer.ledger import Ack, PendingAck
from ...stream_ref import check_name, escape_part
from ..error import permanent
from .turns import Turns

OUTSIDE = ""
"""The key of the scope outside all steps."""
_MAX_SUMS = 256
"""How many batches a seal has checksums for."""


class Seal(TypedDict, total=False):
    """A journal record has one for each scope around it, to say what output it seals there."""

    data: int
    """How many batches of data, links and jobs have been written."""
    events: int
    """How many log lines and progress reports have been written."""
    jobs: list[str]
    """The jobs that those batches enqueued since the seal before."""
    sums: list[int]
    """The checksums of the first batches that were really sent since the seal before."""


class Counts(NamedTuple):
    """Log lines are counted apart, so a deployment that adds one makes no replay repeat data."""

    data: int = 0
    events: int = 0
    jobs: int = 0


class Muted(NamedTuple):
    """A batch that an earlier run wrote."""

    order: int
    jobs: list[str]


class Scope:
    # Most scopes are steps that write nothing, and they need no more than these defaults.
    data = events = jobs = 0
    """The output of this run so far, muted or not."""
    calls_ahead = 0
    """How many of an earlier run's calls here this run has yet to make. A new call ends that."""
    is_plain = False
    """Whether a function that is not async is running as this step."""
    _sealed_sums: Counter[int] | None = None
    """The checksums of the batches that earlier runs sealed, and this run has yet to repeat."""

    def __init__(self, key: str, turns: Turns) -> None:
        self.key, self.turns = key, turns
        self.outer: tuple[Scope, ...] = ()
        """The scopes around this one, from the outermost."""
        self.calls: dict[str, int] = {}
        self.enqueuing: list[PendingAck] = []
        """This run's batches that have enqueued jobs since the last seal."""
        self._sealed: list[tuple[int, Counts]] = []
        """The order of each seal of earlier runs, and what had been written by then."""
        self._sealed_jobs: list[str] = []
        self._sums: list[int] = []
        """The checksums for this run's next seal."""

    def name_call(self, kind: str, name: str) -> str:
        """The key of the next call with this kind and name."""
        if kind != "sleep":
            try:
                check_name(f"the name of a {kind}", name)
            except (ValueError, TypeError) as error:
                raise permanent(error) from None
        call = f"{kind}:{escape_part(name)}"
        count = self.calls[call] = self.calls.get(call, 0) + 1
        return f"{self.key}/{call}#{count}" if self.key else f"{call}#{count}"

    def load(self, order: int, seal: Seal) -> Counts:
        """Takes in an earlier run's seal, and gives all that had been written by then."""
        self._sealed_jobs += seal.get("jobs", ())
        if sums := seal.get("sums"):
            self._sealed_sums = self._sealed_sums or Counter()
            self._sealed_sums.update(sums)
        before = self._all_sealed()
        data, events = seal.get("data", 0), seal.get("events", 0)
        counts = Counts(max(before.data, data), max(before.events, events), len(self._sealed_jobs))
        if counts == before:
            return before
        self._sealed.append((order, counts))
        return counts

    def catch_up(self, counts: Counts) -> None:
        """Skips what an earlier run had written by the call that a replay has come to.

        Otherwise output that a deployment has removed would be muted later, in place of new output.
        """
        self.data, self.events, self.jobs = map(max, (self.data, self.events, self.jobs), counts)

    def count(
        self, is_event: bool, jobs: int, content: bytes, seed: int, is_repeated: bool
    ) -> Muted | None:
        """Counts a batch that enqueues so many `jobs`, and says whether it is to be muted.

        Branches that pause outside the journal may write in another order on a replay, so a batch
        is known by its content as well as by its place. `seed` tells the job's streams apart.

        `is_repeated` says whether a replay would write the batch again. If not, its checksum is not
        kept, since that would mute a later batch with the same content, such as a common word.
        """
        muted, sealed = self._count_by_place(is_event, jobs), self._sealed_sums
        needs_sum = is_repeated and not muted and len(self._sums) < _MAX_SUMS
        if jobs or not (sealed or needs_sum):
            return muted
        checksum = crc32(content, seed)
        if sealed and checksum in sealed:
            sealed[checksum] -= 1
            if not sealed[checksum]:
                del sealed[checksum]
            return muted or Muted(0, [])
        if needs_sum:
            self._sums.append(checksum)
        return muted

    def _count_by_place(self, is_event: bool, jobs: int) -> Muted | None:
        if is_event:
            before, self.events = self.events, self.events + 1
        else:
            before, self.data = self.data, self.data + 1
        if not (self._sealed or self.calls_ahead):
            return None
        sealed_by = bisect_right(self._sealed, before, key=_events if is_event else _data)
        if sealed_by == len(self._sealed):
            # What is logged often differs between runs, so its place decides as well as its count.
            return Muted(0, []) if is_event and self.calls_ahead else None
        ids = self._sealed_jobs[self.jobs : self.jobs + jobs]
        if len(ids) < jobs:
            # A batch whose jobs no earlier run enqueued is new, wherever it stands.
            return None
        self.jobs += jobs
        return Muted(self._sealed[sealed_by][0] - 1, ids)

    def seal(self) -> Seal:
        """Every batch in `enqueuing` must have been answered."""
        sealed = self._all_sealed()
        seal = Seal(data=max(self.data, sealed.data), events=max(self.events, sealed.events))
        if self.enqueuing:
            acks = [batch.answer for batch in self.enqueuing if isinstance(batch.answer, Ack)]
            seal["jobs"], self.enqueuing = [id for ack in acks for id in ack.jobs], []
        if self._sums:
            seal["sums"], self._sums = self._sums, []
        return seal

    @property
    def has_output(self) -> bool:
        return bool(self.data or self.events or self._sealed)

    def _all_sealed(self) -> Counts:
        return self._sealed[-1][1] if self._sealed else _NOTHING


_NOTHING = Counts()


def _data(sealed: tuple[int, Counts]) -> int:
    return sealed[1].data


def _events(sealed: tuple[int, Counts]) -> int:
    return sealed[1].events
