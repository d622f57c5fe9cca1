"""Files what a running graph streams under the task that wrote it, and in its subgraph's stream."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Collection
from contextvars import copy_context
from dataclasses import dataclass, field
from typing import Any

from langgraph._internal._constants import RETURN

from ..errors import StoppedError
from ..jobs.job import Job
from ..values import Data
from . import events
from .events import Event, Returned, Started, StreamMode, Wrote
from .names import name_for
from .steps import ChildStream, OutputStep


@dataclass(slots=True)
class _Task:
    node: str
    checkpoint_ns: str
    step: str
    """Its own id, unless its graph saves nothing. Then it runs again whenever its caller does, so
    its output is the caller's."""
    subgraphs: list[str] = field(default_factory=list)
    has_returned: bool = False
    has_update: bool = False
    is_saved: asyncio.Event = field(default_factory=asyncio.Event)


class Output:
    """It is made within the step that runs the graph, and used only on that step's event loop."""

    def __init__(self, job: Job, modes: Collection[StreamMode]) -> None:
        self._job, self._modes, self._context = job, modes, copy_context()
        self.checkpointed: set[str] = set()
        """The checkpoint namespaces of the graphs that save their progress."""
        self._tasks: dict[str, _Task] = {}
        self._running: dict[str, set[str]] = defaultdict(set)
        """The tasks of each graph's present superstep."""
        self._steps: dict[str, OutputStep] = {}
        self._finished: set[str] = set()
        self._streams: dict[str, ChildStream] = {}
        self._last_call: asyncio.Event | None = None
        """It is set once the function of the functional API that returned last has been saved."""
        self._failure: Exception | None = None

    def hear(self, event: Event) -> None:
        if self._failure:
            return
        task = self._tasks.get(event.task)
        match event:
            case Started() if task is None:
                self._start(event)
            case Wrote(_, data) if task:
                self._write(task, data)
            case Returned(_, update) if task:
                task.has_returned = True
                self._write_update(task, update)

    def _start(self, started: Started) -> None:
        id, node, checkpoint_ns, caller_id = started
        caller = self._tasks.get(caller_id or "")
        if caller and checkpoint_ns not in self._streams:
            name = name_for(events.subgraph_name(checkpoint_ns))
            self._streams[checkpoint_ns] = ChildStream(name, self._step(caller.step))
            caller.subgraphs.append(checkpoint_ns)
        step = caller.step if caller and checkpoint_ns not in self.checkpointed else id
        self._tasks[id] = _Task(node, checkpoint_ns, step)
        self._running[checkpoint_ns].add(id)

    def _step(self, name: str) -> OutputStep:
        if self._failure:
            raise self._failure
        if name not in self._steps:
            self._steps[name] = OutputStep(self._job, name, self._context)
        return self._steps[name]

    def _write(self, task: _Task, data: Data) -> None:
        self._step(task.step).write(self._streams.get(task.checkpoint_ns), data)

    def _write_update(self, task: _Task, update: dict[str, Any] | None) -> None:
        """A task's writes and the news of its return come in either order, or only one comes."""
        if update is not None and not task.has_update and "updates" in self._modes:
            task.has_update = True
            self._write(task, events.update_record(task.node, update))

    async def is_kept(self, id: str) -> bool:
        """Whether this task's step has finished, so that readers have its output for good."""
        return id in self._finished or await self._step(id).was_finished_before()

    async def save(
        self,
        id: str,
        write: Callable[[], Awaitable[None]],
        has_ended: bool,
        update: dict[str, Any] | None,
    ) -> None:
        """Has a task's writes stored, and then makes its output final if the task is over."""
        if task := self._tasks.get(id):
            task.is_saved.clear()
            self._write_update(task, update)
        # A function's caller goes on as soon as it has the result. Whatever comes of that must not
        # be final before the function is.
        earlier_call, is_saved = self._last_call, asyncio.Event()
        if update and RETURN in update:
            self._last_call = is_saved
        try:
            await write()
            if earlier_call:
                await earlier_call.wait()
            if has_ended:
                # A task with no output has a step too, since that is what makes its writes count.
                self._step(id)
                await self._finish(id)
        except Exception as error:
            self._failure = error
            raise
        finally:
            is_saved.set()
            if task:
                task.is_saved.set()

    async def end_superstep(self, checkpoint_ns: str) -> None:
        """No task before a checkpoint runs again, so their output must be final before it is."""
        tasks = [self._tasks[id] for id in self._running.get(checkpoint_ns, ())]
        for task in tasks:
            if task.has_returned:
                await task.is_saved.wait()
        if self._failure:
            raise self._failure
        await self._finish_tasks(checkpoint_ns)

    async def _finish_tasks(self, checkpoint_ns: str) -> None:
        for id in [*self._running.get(checkpoint_ns, ())]:
            await self._finish(id)

    async def _finish(self, id: str) -> None:
        task = self._tasks.get(id)
        for checkpoint_ns in task.subgraphs if task else ():
            await self._finish_tasks(checkpoint_ns)
        if step := self._steps.get(id):
            await step.finish()
            self._steps.pop(id, None)
            self._finished.add(id)
        if task := self._tasks.pop(id, None):
            self._running[task.checkpoint_ns].discard(id)
            for checkpoint_ns in task.subgraphs:
                del self._streams[checkpoint_ns]
                self._running.pop(checkpoint_ns, None)

    async def finish(self) -> None:
        """Makes the rest final, which is the output of interrupted tasks."""
        await self.end_superstep("")
        for id in [*self._steps]:
            await self._finish(id)

    async def abandon(self) -> None:
        """Leaves the unfinished steps for the next attempt to supersede."""
        # A node on a thread cannot be cancelled, and must start no step from now on.
        self._failure = StoppedError("the run of this graph has ended")
        tasks = [step.task for step in self._steps.values()]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
