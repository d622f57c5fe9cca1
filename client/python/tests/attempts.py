"""Runs a durable handler one attempt at a time, so that a test decides what happens in between."""

import asyncio

from anabranch import JobError, apply_superseded

LONG = 3600
"""No test lasts so many seconds."""


class Attempts:
    def __init__(self, client):
        self.client, self.queue = client, client.queue("work")
        self.ran = []
        """The work that really ran."""
        self._crashed = asyncio.Event()

    async def parent(self, **options):
        return await self.queue.enqueue("parent", **{"backoff": 0.001, **options})

    async def call(self, name):
        """Stands for a paid call, whose result is its name."""
        self.ran.append(name)
        return name

    async def fail(self, name):
        await self.call(name)
        raise JobError(f"{name} broke", retry_after=0)

    async def crash_on(self, job, *attempts):
        """Ends the attempt here, with no word from its handler, if it is one of these."""
        if job.attempt in attempts:
            with job._journal:
                self._crashed.set()
                await asyncio.Future()

    async def next(self, handler):
        """Runs the next attempt, and gives its result or says how else it ended."""
        (job,) = await self.queue.claim(wait=60)
        self._crashed.clear()
        failures = len((await job.handle.info()).failures)
        run = asyncio.create_task(self.queue.run(job, handler))
        crash = asyncio.create_task(self._crashed.wait())
        await asyncio.wait([run, crash], return_when=asyncio.FIRST_COMPLETED)
        crash.cancel()
        if run.cancel():
            await asyncio.wait([run])
            return "crashed"
        run.result()
        info = await job.handle.info()
        if info.state == "succeeded":
            return await job.handle.result()
        if len(info.failures) > failures:
            reason = info.failures[-1].error.partition("\n\n")[0]
            return f"{'dead' if info.state == 'dead' else 'retry'}: {reason}"
        return "waits" if job._journal.phase == "suspended" else info.state

    async def last(self, handler):
        """Runs attempts until one does not wait, for waits that end by themselves."""
        while (ending := await self.next(handler)) == "waits":
            pass
        return ending

    async def children(self):
        """Claims the jobs of the queue `children`, in the order of their spawns."""
        return sorted(await self.client.queue("children").claim(1000), key=lambda job: job.id)

    async def echo(self, *children):
        for child in children:
            await self.client.queue("children").complete(child, child.payload())


def spawn_all(job, names):
    return asyncio.gather(*(job.spawn("children", name, name=name) for name in names))


async def shown(job):
    """The data and the log lines that a reader of the job's whole view is left with."""
    kept = []
    async for item in job.stream.follow():
        apply_superseded(kept, item)
        kept.append(item)
    lines = (item.job_event.data if is_line(item) else item.data for item in kept)
    return [data.value for data in lines if data]


def is_line(item):
    return item.job_event and item.job_event.kind == "info"


async def events(job):
    return [record.job_event.kind async for record in job.stream.read() if record.job_event]
