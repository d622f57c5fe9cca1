"""A step of the job that holds the output of one of LangGraph's tasks.

LangGraph runs the task, so the step only writes what it is handed, until it is told to finish. The
engine then keeps that output for good. After a crash it supersedes that of an unfinished step.
"""

import asyncio
from contextvars import Context, copy_context

from ..jobs.job import Job
from ..producer.stream_producer import StreamProducer
from ..values import Data


class OutputStep:
    def __init__(self, job: Job, name: str, enclosing: Context) -> None:
        self._job = job
        self._queue: asyncio.Queue[tuple[ChildStream | None, Data] | None] = asyncio.Queue()
        self._children: list[StreamProducer] = []
        self._context: Context | None = None
        """It is set once the step runs, which one that an earlier attempt finished never does."""
        self._is_decided = asyncio.Event()
        self.task = asyncio.create_task(self._run(name), context=enclosing.copy())
        self.task.add_done_callback(lambda _: self._is_decided.set())

    def write(self, stream: "ChildStream | None", data: Data) -> None:
        """Writes to a child stream, or else to the job's own."""
        self._queue.put_nowait((stream, data))

    async def was_finished_before(self) -> bool:
        await self._is_decided.wait()
        if self._context is None:
            await self.task
        return self._context is None

    async def finish(self) -> None:
        self._queue.put_nowait(None)
        await self.task

    async def open_child(self, name: str) -> StreamProducer | None:
        """A linked stream that ends with this step. A step that is not running has none."""
        await self._is_decided.wait()
        if self._context is None or self.task.done():
            return None
        self._children.append(self._context.run(self._job.output.child, name))
        return self._children[-1]

    async def _run(self, name: str) -> None:
        while True:
            try:
                return await self._job.step(name, self._write_all)
            except TimeoutError:
                # A step that was cancelled can stand as a time-out. The next call has a new key.
                if self._context is not None:
                    raise

    async def _write_all(self) -> None:
        self._context = copy_context()
        self._is_decided.set()
        while item := await self._queue.get():
            stream, data = item
            if producer := (await stream.producer() if stream else self._job.output):
                await producer.send(data)
        for child in self._children:
            child.close()


class ChildStream:
    """It is linked when it is first written to."""

    def __init__(self, name: str, opener: OutputStep) -> None:
        self.name, self.opener = name, opener
        self._producer: StreamProducer | None = None
        self._opening = asyncio.Lock()

    async def producer(self) -> StreamProducer | None:
        async with self._opening:
            self._producer = self._producer or await self.opener.open_child(self.name)
            return self._producer
