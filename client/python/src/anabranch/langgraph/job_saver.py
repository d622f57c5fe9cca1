"""The checkpointer that a graph has while a job runs it, which keeps saves and output in step.

A task's writes go to the thread's log, and its output to the job's stream, which no one commit can
do. So the writes go first, and after a crash they count only if the task's step has finished too.
"""

import asyncio
from collections.abc import Callable, Coroutine, Sequence
from contextlib import aclosing
from functools import partial
from typing import Any, NamedTuple, TypeVar, cast

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import ChannelVersions, Checkpoint, CheckpointMetadata

from ..errors import LeaseLostError
from ..inbox import run_posted
from ..jobs.job import Job
from . import error_handlers, events
from .codec import HEADER, Header, Loaded, Writer
from .output import Output
from .saver import AnabranchSaver, Write, place_of
from .store import Search, Store

T = TypeVar("T")

_LEG_KEY = "anabranch_leg"
"""In a checkpoint's metadata, the leg that made it."""


class Leg(NamedTuple):
    """One stretch of a run of a graph: from its input or an answer, to its end or an interrupt."""

    thread: str
    run: str
    after: str
    """The thread's latest checkpoint when the run began."""
    number: int

    @property
    def name(self) -> str:
        return f"{self.run}/{self.number}"

    def has_made(self, metadata: CheckpointMetadata | None) -> bool:
        return (metadata or {}).get(_LEG_KEY) == self.name


class JobSaver(AnabranchSaver):
    def __init__(self, saver: AnabranchSaver, job: Job, leg: Leg, output: Output) -> None:
        self.serde = saver.serde
        self._store = Store(saver._store.namespace, self._codec.cipher, self._check_lease)
        self._job, self._leg, self._output = job, leg, output
        self._attempt = f"{job.id}/{job.attempt}"
        self._job_loop = asyncio.get_running_loop()

    async def has_begun(self) -> bool:
        """Whether an earlier attempt has stored a checkpoint of this leg."""
        leg = self._leg
        async with aclosing(self._store.search(Search(leg.thread, ""), self._codec)) as found:
            async for loaded in found:
                maker = self._maker(loaded)
                if loaded.id <= leg.after or maker.startswith(leg.run):
                    return maker == leg.name
        return False

    def _maker(self, loaded: Loaded) -> str:
        return str(Header(*self._codec.load(loaded.fields[HEADER])).metadata.get(_LEG_KEY, ""))

    async def _check_lease(self) -> None:
        job, info = self._job, await self._job._handle.info()
        if (info.state, info.attempts) != ("running", job.attempt):
            raise LeaseLostError(f"attempt {job.attempt} no longer holds job {job.id}")

    def _loop(self) -> asyncio.AbstractEventLoop:
        return self._job_loop

    async def _on_job_loop(self, call: Callable[[], Coroutine[Any, Any, T]]) -> T:
        """A sync node may run a subgraph on an event loop of its own."""
        if asyncio.get_running_loop() is not self._job_loop:
            return await asyncio.to_thread(self._wait, call)
        # What the graph has streamed before this call comes first.
        run_posted()
        return await call()

    async def _load(self, search: Search) -> Loaded | None:
        if search.thread != self._leg.thread:
            return await super()._load(search)
        return await self._on_job_loop(partial(self._load_for_leg, search))

    async def _load_for_leg(self, search: Search) -> Loaded | None:
        self._output.checkpointed.add(search.checkpoint_ns or "")
        async with aclosing(self._store.search(search, self._codec)) as found:
            async for loaded in found:
                if search.id or not self._is_of_other_run(loaded):
                    counting = [
                        it for it in loaded.writes if await self._counts(it.task_id, it.writer)
                    ]
                    return loaded._replace(writes=error_handlers.settle(counting))
        return None

    def _is_of_other_run(self, loaded: Loaded) -> bool:
        """Jobs that overlap on one thread each go on from their own checkpoints."""
        if loaded.id <= self._leg.after:
            return False
        maker = self._maker(loaded)
        return bool(maker) and not maker.startswith(self._leg.run)

    async def _counts(self, task_id: str, writer: Writer | None) -> bool:
        if writer is None or writer.leg != self._leg.name or writer.attempt == self._attempt:
            return True
        # The answers that an unended task had saved are given again, and must not count twice.
        return writer.has_ended and await self._output.is_kept(task_id)

    def _put(
        self,
        loop: asyncio.AbstractEventLoop,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> Write:
        thread, checkpoint_ns = place_of(config)
        if thread != self._leg.thread:
            return super()._put(loop, config, checkpoint, metadata, new_versions)
        marked = cast(CheckpointMetadata, {**metadata, _LEG_KEY: self._leg.name})
        write = super()._put(self._job_loop, config, checkpoint, marked, new_versions)

        async def write_after_output() -> None:
            self._output.checkpointed.add(checkpoint_ns)
            # The first tasks may be running while the checkpoint that starts them is saved.
            if metadata.get("source") == "loop":
                await self._output.end_superstep(checkpoint_ns)
            await write()

        return partial(self._on_job_loop, write_after_output)

    def _put_writes(
        self,
        loop: asyncio.AbstractEventLoop,
        config: RunnableConfig,
        writes: Sequence[tuple[str, Any]],
        task_id: str,
        task_path: str,
        writer: Writer | None = None,
    ) -> Write:
        if place_of(config)[0] != self._leg.thread:
            return super()._put_writes(loop, config, writes, task_id, task_path)
        has_ended, update = events.has_ended(task_id, writes), events.update_of(writes)
        writer = Writer(self._leg.name, self._attempt, has_ended)
        try:
            write = super()._put_writes(self._job_loop, config, writes, task_id, task_path, writer)
        except Exception as error:
            # The next checkpoint waits for this save, so it must hear of the failure.
            write = partial(_fail, error)
        save = partial(self._output.save, task_id, write, has_ended, update)
        return partial(self._on_job_loop, save)


async def _fail(error: Exception) -> None:
    raise error
