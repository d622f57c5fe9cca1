"""Any session, with its calls as steps. A replay sees the same history, and adds nothing twice."""

import hashlib
from functools import partial
from typing import Any

from agents import OpenAIConversationsSession, Session, TResponseInputItem
from agents.memory.session import (
    _call_session_method,
    _get_session_wrapper,
    is_openai_responses_compaction_aware_session,
)

from .runs import Run, unsupported
from .session import AnabranchSession
from .session_marks import MARK_ITEMS, count_landed, digests

_SEARCHED_ITEMS = 10_000
"""How far back a retry looks for a mark, since other runs may have added to the session."""


class StepSession:
    def __init__(self, run: Run, session: Session) -> None:
        if isinstance(
            session, OpenAIConversationsSession
        ) or is_openai_responses_compaction_aware_session(session):
            raise unsupported(type(session).__name__, "OpenAI's servers change its history")
        self._run, self._session = run, session
        self._in_stream = session if type(session) is AnabranchSession else None
        """A subclass may change what is read or added, so it is treated as any other session."""
        self.session_id = session.session_id
        self.session_settings = getattr(session, "session_settings", None)

    async def get_items(self, limit: int | None = None, wrapper: Any = None) -> Any:
        if (session := self._in_stream) is None:
            return await self._pass_on("read", self._session.get_items, wrapper, limit)
        # An offset stands for the history, which may be larger than a step's result can be.
        end = await self._run.step("session read", session._end)
        return await session._items_before(end, limit)

    async def add_items(self, items: list[TResponseInputItem], wrapper: Any = None) -> None:
        if (session := self._in_stream) is None:
            await self._add_after_mark(items, wrapper)
        else:
            await self._run.step("session add", partial(self._add_once, session, items))

    async def pop_item(self, wrapper: Any = None) -> Any:
        return await self._pass_on("pop", self._session.pop_item, wrapper)

    async def clear_session(self, wrapper: Any = None) -> None:
        await self._pass_on("clear", self._session.clear_session, wrapper)

    async def _add_once(self, session: AnabranchSession, items: list[TResponseInputItem]) -> None:
        """The step may be cut off after its items have landed, and then it runs again."""
        job = self._run.tree.job
        step = hashlib.sha256(job._journal.current_scope().key.encode()).hexdigest()[:32]
        await session._add_once(f"{job.origin}/{step}", items)

    async def _add_after_mark(self, items: list[TResponseInputItem], wrapper: Any) -> None:
        may_have_landed = True

        async def read_last(count: int) -> list[str]:
            return digests(await self._call(self._session.get_items, wrapper, count))

        async def make_mark() -> list[str]:
            nonlocal may_have_landed
            may_have_landed = False
            return (await read_last(MARK_ITEMS))[-MARK_ITEMS:]

        async def add() -> None:
            landed = 0
            if may_have_landed:
                history = await read_last(len(items) + _SEARCHED_ITEMS)
                landed = count_landed(digests(items), mark, history)
            if landed < len(items):
                await self._call(self._session.add_items, wrapper, items[landed:])

        mark = await self._run.step("session mark", make_mark)
        await self._run.step("session add", add)

    async def _pass_on(self, name: str, method: Any, wrapper: Any, *args: object) -> Any:
        return await self._run.step(f"session {name}", partial(self._call, method, wrapper, *args))

    async def _call(self, method: Any, wrapper: Any, *args: object) -> Any:
        wrapper = _get_session_wrapper(self._session, wrapper)
        return await _call_session_method(method, *args, wrapper=wrapper)
