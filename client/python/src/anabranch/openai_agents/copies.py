"""Copies of agents whose models and tools run as steps. The program's own are never changed."""

import copy
from typing import Any

from agents import Agent, Handoff, RunContextWrapper, Tool
from agents.sandbox import SandboxAgent

from . import models, tools
from .runs import current_run, unsupported

_IS_COPY = "_anabranch_is_copy"


def is_copy(agent: object) -> bool:
    return hasattr(agent, _IS_COPY)


class Copies:
    """Each agent has one copy, since handoffs may go in a circle."""

    def __init__(self) -> None:
        self._made: dict[int, tuple[Agent[Any], Agent[Any]]] = {}
        """It holds on to each original, so that no other object can get that one's `id`."""

    def of(self, original: Agent[Any]) -> Agent[Any]:
        if is_copy(original):
            return original
        if made := self._made.get(id(original)):
            return made[1]
        if isinstance(original, SandboxAgent):
            raise unsupported("a SandboxAgent", "a replay cannot bring back its workspace")
        agent = copy.copy(original)
        self._made[id(original)] = original, agent

        async def get_all_tools(run_context: RunContextWrapper[Any]) -> list[Tool]:
            """The runner asks at the start of each turn. Only then are MCP servers' tools known."""
            if run := current_run():
                run.agent = agent.name
            return [*map(tools.with_steps, await type(agent).get_all_tools(agent, run_context))]

        vars(agent).update({_IS_COPY: True, "get_all_tools": get_all_tools})
        agent.model = models.with_steps(original.model)
        agent.tools = [*map(tools.with_steps, original.tools)]
        agent.handoffs = [
            self._of_handoff(each) if isinstance(each, Handoff) else self.of(each)
            for each in original.handoffs
        ]
        return agent

    def _of_handoff(self, original: Handoff[Any, Any]) -> Handoff[Any, Any]:
        async def invoke(context: RunContextWrapper[Any], arguments: str) -> Agent[Any]:
            return self.of(await original.on_invoke_handoff(context, arguments))

        handoff = copy.copy(original)
        handoff.on_invoke_handoff = invoke
        return handoff
