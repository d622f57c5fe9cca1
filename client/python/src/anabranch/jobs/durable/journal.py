"""One attempt's journal: it names the handler's calls, and records them in line with its output."""

import asyncio
import copy
import inspect
from collections.abc import Callable, Coroutine
from functools import cached_property
from operator import attrgetter
from typing import Any, Literal, NamedTuple, TypeVar

from ... import reasons, wire
from ...ambient import handler_scope
from ...encoding import encode_entries
from ...errors import AnabranchError, InvalidError, StoppedError
from ...inbox import run_posted
from ...namespace import Namespace
from ...producer.ledger import Ack, PendingAck
from ...producer.stream_producer import StreamProducer
from ...records import JOB_EVENT_HEADER
from ...stream_ref import DEFAULT_TOPIC, JOB_PREFIX, StreamRef
from ...v1 import journal_pb2 as pb
from ...values import Data, to_json
from ..error import is_unfit, refused
from .replay import Call, Replay
from .scope import OUTSIDE, Scope
from .stored_errors import inner_steps, read_error, store_cancellation
from .turns import LAST, Turns

T = TypeVar("T")

_WORKER = "worker"
_SEALED_HEADER = "anabranch-sealed"
_MAX_CAUSES = 16
"""How many of the errors before a cancellation are stored with it."""
_HAS_OUTPUT = attrgetter("has_output")
NO_DATA = Data(b"")


class _Cancellation(NamedTuple):
    scope: Scope
    """The scope that made the call."""
    error: BaseException
    after: list[str]
    """The calls whose errors the handler had just been given."""
    within: list[str]
    """The steps within it that stand as cancelled by the same `error`."""


class Journal:
    phase: Literal["new", "running", "suspended", "ended"] = "new"
    """While it is suspended the handler is being cancelled, and what it writes is no output."""
    is_stopped = False
    halt: AnabranchError | None = None
    """Set once the journal may not be as the handler thinks. It ends the attempt, even if caught.

    Otherwise a fallback could run after a step that has succeeded, or a step could finish without
    some of its output.
    """
    seen = 0
    """The `next` of the last page of the journal that was read."""
    busy = 0
    """How many steps, records and awaited batches are under way. Each keeps the job its worker."""
    is_quiet = False
    """The handler did nothing but wait when that was last looked at, and has done nothing since."""
    has_unsealed_output = False
    open_waits = 0
    has_had_timers = False
    """Whether a timer of the handler's own has been pending beside a wait."""
    handlers_steps = 0
    """How many running steps were called by the handler itself, and not by a thread of its own."""
    child_count = 0
    _has_producer = False
    on_change: Callable[[], None] | None = None
    """It is called when the handler begins to wait, or may have nothing else left to do."""
    _catches_sent = _catches_stored = 0
    _handed_out: list[Any] | None = None

    def __init__(self, namespace: Namespace, job: str, attempt: int, is_replay: bool) -> None:
        self.namespace, self.job, self.attempt = namespace, job, attempt
        self.is_replay = is_replay
        """Whether an earlier run has left a journal."""
        self.turns = Turns()
        self.outside = Scope(OUTSIDE, self.turns)
        self.blocked: dict[str, asyncio.Future[None]] = {}
        """The waits that the handler is blocked on."""
        self.errors: dict[str, BaseException] = {}
        """The errors that steps and waits have given the handler."""
        self._recent_errors: list[str] = []
        """The keys of those that it has been given since it last started a call."""
        self.raised: list[str] = []
        """Those of them that are steps' errors, and do not stand yet."""
        self.cancelled: dict[str, _Cancellation] = {}
        """The calls that it has cancelled. They stand as errors only if it goes on without them."""
        self.dropped: list[str] = []
        """The waits that it has cancelled. They are withdrawn only if it goes on without them."""
        self.children: dict[str, dict[str, StreamProducer]] = {}
        """The child streams that each scope has opened or written, by their topics."""
        self.stepping: set[asyncio.Task[Any]] = set()
        """The tasks that are running a step that no other encloses."""

    @cached_property
    def replay(self) -> Replay:
        return Replay(self.outside)

    @cached_property
    def producer(self) -> StreamProducer:
        """The one producer that carries the attempt's output and its journal."""
        self._has_producer = True
        return self.producer_of(DEFAULT_TOPIC)

    def producer_of(self, topic: str) -> StreamProducer:
        stream = StreamRef(JOB_PREFIX + self.job, topic)
        return StreamProducer(self.namespace, stream, _WORKER, self.attempt, 0)

    def producers(self) -> list[StreamProducer]:
        """Those that have been used. Most jobs write nothing, and never pay for one."""
        if not self._has_producer:
            return []
        children = (child for each in self.children.values() for child in each.values())
        return [*children, self.producer]

    def note_child(self, scope: Scope, child: StreamProducer) -> None:
        """Has the step's record wait for what the child stream has been given."""
        self.children.setdefault(scope.key, {})[child.name.topic] = child

    def current_scope(self) -> Scope:
        scope: Scope | None = handler_scope.get()
        return scope if scope is not None and scope.turns is self.turns else self.outside

    def may_be_thread_of_step(self) -> bool:
        """Whether the caller may be a thread that a running step started without its context."""
        return self.handlers_steps > 0 and handler_scope.get() is None

    def check_running(self) -> None:
        """Once the attempt is over, a handler that goes on is cancelled at its next call."""
        if self.phase == "new":
            raise InvalidError(
                "steps and waits work only in a handler that a pool or `queue.run` is running"
            )
        if self.is_stopped or self.phase != "running":
            raise asyncio.CancelledError
        if self.halt:
            raise self.halt

    def halt_with(self, error: AnabranchError) -> AnabranchError:
        """Refuses all further calls, and gives the error that they raise."""
        self.halt = self.halt or refused(error)
        return self.halt

    def name_call(self, scope: Scope, kind: str, name: str = "") -> str:
        key = scope.name_call(kind, name)
        self.is_quiet = False
        if scope.calls_ahead:
            call = self.replay.calls.get(key)
            is_replayed = call is not None and call.order is not None
            scope.calls_ahead = scope.calls_ahead - 1 if is_replayed else 0
        return key

    def hand_out(self, call: Coroutine[Any, Any, T]) -> Coroutine[Any, Any, T]:
        """Notes a call, since the handler may be suspended before it has come to await it."""
        calls = self._handed_out = self._handed_out or []
        while calls and calls[-1].cr_frame is None:
            calls.pop()
        calls.append(call)
        return call

    def close_unawaited(self) -> None:
        """Python would otherwise warn that these calls were never awaited."""
        for call in self._handed_out or ():
            if inspect.getcoroutinestate(call) == inspect.CORO_CREATED:
                call.close()

    def __enter__(self) -> None:
        """`with journal:` counts as busy."""
        self.busy += 1
        self.is_quiet = False

    def __exit__(self, *exception: object) -> None:
        self.busy -= 1
        if self.blocked and not self.busy and self.on_change:
            self.on_change()

    async def read(self, wait: float | None = None) -> None:
        """Takes in the journal from where the last read ended. A `wait` makes that a watch."""
        more = True
        while more:
            request = pb.ReadJournalRequest(job=self.job, wait=wire.duration(wait))
            setattr(request, "from", self.seen)
            page = await self.namespace.query("ReadJournal", request, pb.JournalPage)
            for entry in page.entries:
                self.replay.add(entry)
                if self.blocked and entry.event != pb.JOURNAL_EVENT_CLOSED:
                    self.unblock(entry.key)
            self.seen, more = page.next, page.more

    def unblock(self, key: str) -> None:
        if (wait := self.blocked.pop(key, None)) and not wait.done():
            self.is_quiet = False
            wait.set_result(None)

    async def reach(self, scope: Scope, call: Call) -> None:
        """Waits until a replay has come to the place where an earlier run recorded the call."""
        if call.order is not None:
            await self.turns.take(call.order)
            if call.written:
                for each, counts in zip((*scope.outer, scope), call.written, strict=False):
                    each.catch_up(counts)

    async def start(self) -> None:
        """Readies a call that must really run.

        The errors that the handler has caught stand from here on. That is stored first, so that no
        crash runs both a failed step and its fallback.
        """
        # The call may be the loser of a race that a replay has yet to decide. Or it may follow a
        # race, whose loser has been cancelled and has yet to hear of it.
        if self.is_replay or self.open_waits:
            await self.turns.take(LAST)
        elif self.stepping:
            # One round of the loop is enough for a cancelled step to hear of it.
            await asyncio.sleep(0)
        try:
            await self.go_on()
            if self._catches_stored < (sent := self._catches_sent):
                await self.producer.flush()
                _check_nothing_dropped(self.producer)
                self._catches_stored = max(sent, self._catches_stored)
                self.check_running()
        except AnabranchError as error:
            raise self.halt_with(error) from None

    def note_error(self, key: str, error: BaseException) -> None:
        """Notes an error that the handler is given, to be forgotten if it ends the attempt."""
        self.errors[key] = error
        self._recent_errors.append(key)

    def replay_error(self, key: str, call: Call) -> Exception:
        error = read_error(call.data)
        for each in (*inner_steps(call.data), key):
            self.note_error(each, error)
        return error

    def note_cancellation(
        self, scope: Scope, key: str, error: BaseException, has_calls: bool = False
    ) -> None:
        if self.phase == "running" and not self.is_stopped:
            after = self._recent_errors[-_MAX_CAUSES:]
            within = self.steps_within_that_raised(key, error) if has_calls else []
            self.cancelled[key] = _Cancellation(scope, error, after, within)

    def drop_cancellations_within(self, step: str) -> None:
        """A step that has ended does not go on without the calls that it has cancelled."""
        for key in [key for key in self.cancelled if key.startswith(f"{step}/")]:
            del self.cancelled[key]

    def steps_within_that_raised(self, step: str, error: BaseException) -> list[str]:
        return [key for key in self.calls_that_raised(error) if key.startswith(f"{step}/")]

    def calls_that_raised(self, error: BaseException) -> list[str]:
        """The calls whose errors are this one, or its causes or members."""
        parts = set(map(id, reasons.within(error)))
        # `except*` raises a new group, which has the members of the old.
        return [
            key
            for key, given in self.errors.items()
            if not parts.isdisjoint(map(id, reasons.leaves(given)))
        ]

    async def go_on(self) -> None:
        """Records that the handler goes on: it has caught its errors, and left its lost calls."""
        while self.cancelled and (unsettled := self._unsettled_cancellation()):
            await self._settle(*unsettled)
        # Nothing is awaited from here on, so no other call can start between these records.
        self.check_running()
        for key in self.dropped:
            self.amend(key, "forgotten")
        for key, (scope, error, after, within) in self.cancelled.items():
            self._queue_record(scope, key, "raised", store_cancellation(key, within, after))
            self.raised.append(key)
            # The `TimeoutError` of asyncio has the cancellation as its cause.
            self.errors[key], self.replay.cancelled_after[key] = error, after
        for key in self.raised:
            self.amend(key, "caught")
            self._catches_sent += 1
        self.raised, self.dropped, self.cancelled, self._recent_errors = [], [], {}, []

    def _unsettled_cancellation(self) -> tuple[Scope, str] | None:
        for key, each in self.cancelled.items():
            if key in self.children or _unanswered_enqueue(each.scope):
                return each.scope, key
        return None

    def amend(self, key: str, event: str) -> None:
        """Queues a record about an earlier one. If it is refused, so is all that follows it."""
        self.queue(key, Data(b"", headers=((JOB_EVENT_HEADER, event),)))

    def queue(self, key: str, *entries: object) -> PendingAck:
        """Queues a batch of the step `key`, which is neither counted nor muted."""
        return self.producer._enter(encode_entries(entries, self.producer.namespace), None, key)

    async def record(
        self, scope: Scope, key: str, event: str, data: Data = NO_DATA, *before: object
    ) -> Ack:
        """Stores the record of a call that `scope` made, and returns once it is its turn."""
        run_posted()
        try:
            await self._settle(scope, key)
            # A step that was told to stop may be half done, whatever it has returned.
            self.check_running()
            _check_nothing_dropped(self.producer)
            order = self.replay.next_order()
            ack = await self._queue_record(scope, key, event, data, *before)
        except AnabranchError as error:
            raise self.halt or self._refusal(key, error) from None
        await self.turns.take(order)
        return ack

    def _refusal(self, key: str, error: AnabranchError) -> AnabranchError:
        """What a call raises when its record is not stored."""
        dropped_by = self.producer._ledger.dropped_by
        if dropped_by and isinstance(error, StoppedError):
            error = copy.copy(dropped_by)
        error.args = (f"{key}: {error}",)
        # A wait or a spawn that is refused has done nothing, so the handler may go on without it.
        # A step has run, and would run again on every replay.
        is_step = key.rpartition("/")[2].startswith("step:")
        is_harmless = is_unfit(error) and not (is_step or dropped_by)
        return refused(error) if is_harmless else self.halt_with(error)

    async def _settle(self, scope: Scope, key: str) -> None:
        """Waits for the output that must be stored before a call's record is queued."""
        try:
            for child in [*self.children.get(key, {}).values()]:
                await child.flush()
                _check_nothing_dropped(child)
        finally:
            self.children.pop(key, None)
        # A seal lists the jobs that the output before it enqueued.
        while batch := _unanswered_enqueue(scope):
            await batch.answered()

    def _queue_record(
        self, scope: Scope, key: str, event: str, data: Data, *before: object
    ) -> PendingAck:
        around = (*scope.outer, scope)
        headers = ((JOB_EVENT_HEADER, event), *data.headers)
        if any(map(_HAS_OUTPUT, around)):
            headers += ((_SEALED_HEADER, to_json([it.seal() for it in around]).decode()),)
        self.has_unsealed_output = False
        return self.queue(key, *before, Data(data.bytes, data.content_type, headers))


def _check_nothing_dropped(producer: StreamProducer) -> None:
    """Steps share a producer, so one may catch a refusal that has cost another its output."""
    if refusal := producer._ledger.dropped_by:
        raise copy.copy(refusal)


def _unanswered_enqueue(scope: Scope) -> PendingAck | None:
    for each in (*scope.outer, scope):
        for batch in reversed(each.enqueuing):
            if batch.answer is None:
                return batch
    return None
