"""One run of an agent within a job: the names of its steps, and the stream that it writes to."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TypeVar

from agents import ModelProvider

from ..errors import AnabranchError, InvalidError
from ..jobs.durable.scope import Scope
from ..jobs.error import as_job_error, permanent
from ..jobs.job import Job
from ..producer.stream_producer import StreamProducer

T = TypeVar("T")


@dataclass
class Tree:
    """What an outermost run shares with all the runs within it."""

    job: Job
    stream: bool
    provider: ModelProvider
    """It serves the runs whose configuration names no provider."""
    fault: Exception | None = None
    """An outage, or an error that makes the job dead, which any of the runs has met."""

    @contextmanager
    def stopping_at_faults(self) -> Iterator[None]:
        """The SDK turns a sub-agent's error into a message for the model.

        A fault must end the attempt instead, or the model's answer would be stored for good.
        """
        if self.fault:
            raise self.fault
        try:
            yield
        except Exception as error:
            is_outage = isinstance(error, AnabranchError) and error.retryable
            if is_outage or as_job_error(error).permanent:
                self.fault = self.fault or error
            raise


class Run:
    agent = ""
    """The name of the agent whose turn it is."""
    output: StreamProducer
    _link: str

    def __init__(self, tree: Tree, label: str, parent: "Run | None" = None) -> None:
        self.tree, job = tree, tree.job
        label = _printable(label)
        self.output, self._link = job.output, ""
        if parent:
            # Only the job's own stream can link a child, so the link's name shows the nesting.
            self._link = f"{parent._link} > {label}" if parent._link else label
            self.output = job.output.child(self._link)
            label = f"{parent._name} > {label}"
        count = job._journal.current_scope().name_call("run", label).rpartition("#")[2]
        self._name: str = label if count == "1" else f"{label} {count}"
        """Its steps' names begin with this, so runs that go on at once never swap results."""
        self._turn, self._tries = 1, 0

    async def write(self, type: str, **fields: object) -> None:
        await self.output.send({"type": type, "agent": self.agent, **fields})

    async def step(self, name: str, work: Callable[[], Awaitable[T]]) -> T:
        with self.tree.stopping_at_faults():
            return await self.tree.job.step(self._step_name(name), work)

    async def model_step(self, work: Callable[[], Awaitable[T]]) -> T:
        """A replay goes straight to the last try that the SDK's retry policy made in this turn.

        That policy might judge a stored error otherwise than it judged the real one.
        """
        self._tries += 1
        while self._is_recorded(f"model {self._turn}, try {self._tries + 1}"):
            self._tries += 1
        again = f", try {self._tries}" if self._tries > 1 else ""
        result = await self.step(f"model {self._turn}{again}", work)
        self._turn, self._tries = self._turn + 1, 0
        return result

    def _step_name(self, name: str) -> str:
        return f"{self._name}: {_printable(name)}"

    def _is_recorded(self, name: str) -> bool:
        journal = self.tree.job._journal
        scope = journal.current_scope()
        key = Scope(scope.key, scope.turns).name_call("step", self._step_name(name))
        return key in journal.replay.calls


running: ContextVar[Run | None] = ContextVar("anabranch_agent_run", default=None)
tool_call_id: ContextVar[str] = ContextVar("anabranch_tool_call_id", default="")
"""The tool call of the innermost run that the running code belongs to."""


def current_run() -> Run | None:
    """A plain tool may start an event loop on its thread. All that it does there is one step."""
    run = running.get()
    return run if run and run.tree.job._loop is asyncio.get_running_loop() else None


def unsupported(what: str, why: str) -> InvalidError:
    return permanent(InvalidError(f"{what} cannot be part of a durable run: {why}"))


def _printable(text: str) -> str:
    """Agents' names and a model's call ids may hold what the name of a step or a link may not."""
    return "".join(each if each.isprintable() else " " for each in text) or "agent"
