"""Folds a journal's entries into what is known of each call."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Literal

from ... import wire
from ...entries import Cancelled, Outcome
from ...errors import InvalidError
from ...v1 import journal_pb2 as pb
from ...values import JSON, Data
from .scope import OUTSIDE, Counts, Scope
from .stored_errors import cancelled_after
from .turns import Turns


@dataclass(slots=True)
class WaitState:
    closed: list[tuple[int, Outcome]] = field(default_factory=list)
    """The streams that have closed, each with its place in the wait's list."""
    ended_at: int | None = None
    """The place of its ending in the order."""
    signal: Data | None = None


class Call:
    order: int | None = None
    """Where an earlier run last recorded the call."""
    written: Sequence[Counts] = ()
    """The output that it had written by then, in each scope around the call."""
    stands: Literal["result", "error"] | None = None
    """What a replay is given in place of running the call."""
    data = Data(b"")
    """The result or the error."""
    spawned = ""
    wait: WaitState | None = None
    """It is set once the wait has begun."""


class Replay:
    def __init__(self, outside: Scope) -> None:
        self.calls: dict[str, Call] = {}
        self.cancelled_after: dict[str, list[str]] = {}
        """The calls that stand as cancelled, each with the calls whose errors came just before."""
        self._scopes = {OUTSIDE: outside}
        self._turns: Turns = outside.turns
        self._last_order = 1

    def next_order(self) -> int:
        """An entry has an odd place in the order, and the output before it the even one below."""
        self._last_order += 2
        return self._last_order

    def call(self, key: str) -> Call:
        return self.calls.get(key) or self.calls.setdefault(key, Call())

    def take_scope(self, key: str) -> Scope:
        """The scope of a step that is about to run, with what earlier runs sealed in it."""
        return self._scopes.pop(key, None) or Scope(key, self._turns)

    def add(self, entry: pb.JournalEntry) -> None:
        key = entry.key
        call = self.call(key)
        match entry.event:
            case pb.JOURNAL_EVENT_FINISHED:
                self._mark(key, call, entry.sealed)
                call.stands, call.spawned = "result", entry.job
                call.data = wire.read_data(entry.data)
            case pb.JOURNAL_EVENT_RAISED:
                self._mark(key, call, entry.sealed)
                call.stands, call.data = None, wire.read_data(entry.data)
                if (after := cancelled_after(call.data)) is not None:
                    self.cancelled_after[key] = after
                    # The record came late, so its seal also counts output that follows the call.
                    call.written = ()
            case pb.JOURNAL_EVENT_CAUGHT:
                call.stands = "error"
            case pb.JOURNAL_EVENT_FORGOTTEN:
                call.stands = call.wait = None
                self.cancelled_after.pop(key, None)
            case pb.JOURNAL_EVENT_WAITING:
                self._mark(key, call, entry.sealed)
                call.wait = WaitState()
            case pb.JOURNAL_EVENT_SEALED:
                self._mark(key, call, entry.sealed)
            case _ if call.wait is not None:
                _add_to_wait(call.wait, entry, self.next_order())

    def _mark(self, key: str, call: Call, sealed: str) -> None:
        around = [self._scopes[OUTSIDE]]
        if "/" in key:
            for step in accumulate(key.split("/")[:-1], "{}/{}".format):
                around.append(self._scopes.setdefault(step, self.take_scope(step)))
        self.cancelled_after.pop(key, None)
        if call.order is None:
            around[-1].calls_ahead += 1
        call.order = order = self.next_order()
        try:
            seals = Data(sealed.encode(), JSON).value if sealed else ()
            call.written = [it.load(order, seal) for it, seal in zip(around, seals, strict=False)]
        except (AttributeError, TypeError):
            raise InvalidError(f"the seal of {key} cannot be read: {sealed}") from None


def _add_to_wait(wait: WaitState, entry: pb.JournalEntry, order: int) -> None:
    if entry.event == pb.JOURNAL_EVENT_CLOSED:
        wait.closed.append((entry.index, wire.read_outcome(entry.outcome) or Cancelled()))
        return
    wait.ended_at = order
    if entry.event == pb.JOURNAL_EVENT_SIGNALLED:
        wait.signal = wire.read_data(entry.data)
