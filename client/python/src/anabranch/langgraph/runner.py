"""Runs a graph as part of a job. Each stretch between two interrupts is one step of the job."""

import asyncio
import re
import uuid
from collections.abc import Awaitable, Callable, Collection, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, get_args

from langchain_core.runnables import RunnableConfig
from langgraph._internal._constants import CONFIG_KEY_CHECKPOINTER
from langgraph.constants import START
from langgraph.errors import EmptyInputError, GraphRecursionError
from langgraph.pregel import Pregel
from langgraph.pregel._checkpoint import achannels_from_checkpoint
from langgraph.pregel._io import read_channels
from langgraph.pregel._loop import PregelLoop
from langgraph.types import Command, StateSnapshot

from ..errors import InvalidError, NotFoundError
from ..inbox import post, run_posted
from ..jobs.error import permanent, refused
from ..jobs.job import Job
from . import events
from .codec import config_of
from .events import StreamMode
from .job_saver import JobSaver, Leg
from .output import Output
from .saver import AnabranchSaver
from .store import Search

Graph = Pregel[Any, Any, Any, Any]

_MODES: tuple[StreamMode, ...] = get_args(StreamMode)
_INTERRUPT_ID = re.compile("[0-9a-f]{32}")


class _NoSave:
    """Stands for the last save of a graph that has made none."""

    def result(self) -> None:
        pass

    def __await__(self) -> Iterator[None]:
        return iter(())


# Under `durability="sync"` LangGraph awaits this after each superstep. A subgraph that is compiled
# with `checkpointer=False` never sets it, and would fail with an `AttributeError`.
PregelLoop._put_checkpoint_fut = _NoSave()  # type: ignore[assignment]


@dataclass
class _Stop:
    """Where a leg ended."""

    checkpoint_id: str
    is_end: bool
    interrupts: list[str]
    """Their ids. A breakpoint has none."""


async def run_graph(
    job: Job,
    graph: Graph,
    input: Any,
    config: RunnableConfig | None = None,
    *,
    context: Any = None,
    stream_mode: StreamMode | Collection[StreamMode] = _MODES,
    signal: str = "resume",
    timeout: float | None = None,  # noqa: ASYNC109, since the wait for a signal holds no worker
) -> Any:
    """Does what `graph.ainvoke` does, and goes on from the last finished node after a crash.

    The graph needs an `AnabranchSaver`, and the config a `thread_id`. What the graph streams is the
    job's output, and each subgraph has a linked stream.

    At an interrupt the job waits for a signal of this name, whose value is the answer. If none
    comes within `timeout` seconds, this raises `TimeoutError`.
    """
    run = _Run(job, graph, config or {}, context, stream_mode)
    leg = Leg(run.thread, *await job.step("graph start", run.begin), number=0)
    while not (stop := await job.step("graph", run.go, leg, input)).is_end:
        answers = await _answers(stop.interrupts, partial(job.wait_signal, signal, timeout))
        input = Command(resume=answers) if answers else None
        leg = leg._replace(number=leg.number + 1)
    return await run.result(stop)


async def _answers(
    interrupts: list[str], next_signal: Callable[[], Awaitable[Any]]
) -> dict[str, Any]:
    """Waits until all are answered, since a resume runs every interrupted node from its start."""
    if not interrupts:
        await next_signal()
    answers: dict[str, Any] = {}
    while open := [id for id in interrupts if id not in answers]:
        value = await next_signal()
        if isinstance(value, dict) and value and all(map(_INTERRUPT_ID.fullmatch, value)):
            answers.update((id, value[id]) for id in open if id in value)
        else:
            answers[open[0]] = value
    return answers


class _Run:
    def __init__(
        self,
        job: Job,
        graph: Graph,
        config: RunnableConfig,
        context: Any,
        modes: StreamMode | Collection[StreamMode],
    ) -> None:
        if not isinstance(saver := getattr(graph, "checkpointer", None), AnabranchSaver):
            raise refused(InvalidError("the graph needs checkpointer=AnabranchSaver(client)"))
        self._modes = (modes,) if isinstance(modes, str) else modes
        if unknown := [mode for mode in self._modes if mode not in _MODES]:
            raise refused(InvalidError(f"stream_mode takes {', '.join(_MODES)}, and not {unknown}"))
        self._job, self._graph, self._saver, self._context = job, graph, saver, context
        bound = (graph.config or {}).get("configurable", {})
        if (thread := {**bound, **config.get("configurable", {})}.get("thread_id")) is None:
            raise refused(InvalidError("the config needs a thread_id, which may be job.origin"))
        self.thread = str(thread)
        self._config = _with(config, thread_id=self.thread)
        self._results: dict[str, Any] = {}
        """What the graph returned, if it ended in this attempt, by its last checkpoint."""
        self._is_retry = True
        """Whether an earlier attempt began this run."""

    async def begin(self) -> tuple[str, str]:
        self._is_retry = False
        latest = await self._saver._load(Search(self.thread, ""))
        return str(uuid.uuid4()), latest.id if latest else ""

    async def go(self, leg: Leg, input: Any) -> _Stop:
        output = Output(self._job, self._modes)
        try:
            state = await self._advance(leg, input, output)
            run_posted()
            await output.finish()
        except (GraphRecursionError, EmptyInputError) as error:
            # A retry would count from zero, so a graph that loops would never stop.
            raise permanent(error) from None
        finally:
            await output.abandon()
        for interrupt in state.interrupts:
            await self._job.output.send(
                events.record("interrupt", interrupt.value, id=interrupt.id)
            )
        if state.next and not state.interrupts:
            await self._job.output.send(events.record("breakpoint", state.next))
        ids = [interrupt.id for interrupt in state.interrupts]
        return _Stop(state.config["configurable"]["checkpoint_id"], not state.next, ids)

    async def _advance(self, leg: Leg, input: Any, output: Output) -> StateSnapshot:
        graph, saver = self._graph, JobSaver(self._saver, self._job, leg, output)
        config = _with(self._config, **{CONFIG_KEY_CHECKPOINTER: saver})
        latest = _with(config, checkpoint_id=None, checkpoint_map={})
        if _has_breakpoints(graph):
            # LangGraph takes any resume as leave to pass a breakpoint, even one after a crash.
            state = await graph.aget_state(latest, subgraphs=True)
            if await _is_at_breakpoint(graph, state, leg, saver):
                return state
        if await saver.has_begun():
            input, config = None, latest
        elif self._is_retry and await self._starts_at_an_edit(leg):
            config = latest
        hear = partial(_post, asyncio.get_running_loop(), output)
        config = events.listening(latest if leg.number else config, graph.store, self._modes, hear)
        result = await graph.ainvoke(input, config, context=self._context, durability="sync")
        state = await graph.aget_state(latest)
        self._results = {state.config["configurable"]["checkpoint_id"]: result}
        return state

    async def _starts_at_an_edit(self, leg: Leg) -> bool:
        """Whether the config names the thread's latest checkpoint, and `update_state` made that.

        LangGraph runs on such a checkpoint without storing a fork of it first. If a retry named it
        again, that would be time travel, and the tasks that have finished would run again.
        """
        if self._config["configurable"].get("checkpoint_id") != leg.after:
            return False
        saved = await self._saver.aget_tuple(config_of(self.thread, "", leg.after))
        return saved is not None and saved.metadata.get("source") in ("update", "fork")

    async def result(self, end: _Stop) -> Any:
        """A state may be too large for a step's result, so a replay reads its checkpoint."""
        if end.checkpoint_id in self._results:
            return self._results[end.checkpoint_id]
        graph, config = self._graph, config_of(self.thread, "", end.checkpoint_id)
        if (saved := await self._saver.aget_tuple(config)) is None:
            problem = f"the thread {self.thread!r} has lost the checkpoint of this job's result"
            raise permanent(NotFoundError(problem))
        channels, _ = await achannels_from_checkpoint(
            graph.channels, saved.checkpoint, saver=self._saver, config=config
        )
        return read_channels(channels, graph.output_channels)


def _has_breakpoints(root: Graph) -> bool:
    graphs = [root, *(it for _, it in root.get_subgraphs(recurse=True) if isinstance(it, Pregel))]
    return any(graph.interrupt_before_nodes or graph.interrupt_after_nodes for graph in graphs)


async def _is_at_breakpoint(graph: Graph, state: StateSnapshot, leg: Leg, saver: JobSaver) -> bool:
    """Whether this leg had come to a breakpoint, in the graph or in one of its subgraphs."""
    if leg.has_made(state.metadata):
        if _names_any(graph.interrupt_before_nodes, state.next):
            return True
        if graph.interrupt_after_nodes and state.parent_config:
            parent = _with(state.parent_config, **{CONFIG_KEY_CHECKPOINTER: saver})
            ran = [task.name for task in (await graph.aget_state(parent)).tasks]
            if _names_any(graph.interrupt_after_nodes, ran):
                return True
    subgraphs = dict(graph.get_subgraphs())
    for task in state.tasks:
        subgraph = subgraphs.get(task.name)
        if (
            task.name in state.next
            and isinstance(subgraph, Pregel)
            and isinstance(task.state, StateSnapshot)
            and await _is_at_breakpoint(subgraph, task.state, leg, saver)
        ):
            return True
    return False


def _names_any(breakpoints: Collection[str], nodes: Collection[str]) -> bool:
    return any(node != START if breakpoints == "*" else node in breakpoints for node in nodes)


def _with(config: RunnableConfig, **configurable: object) -> RunnableConfig:
    return {**config, "configurable": {**config.get("configurable", {}), **configurable}}


def _post(loop: asyncio.AbstractEventLoop, output: Output, event: events.Event) -> None:
    post(loop, partial(output.hear, event))
