"""Jobs on Anabranch: jobs.py URL SECONDS [--plain]. A plain handler runs on threads."""

import asyncio
import sys

from anabranch import Client, Job, SyncJob, WorkerPool

from .job_load import HANDLERS, Load

load = Load()


async def handle(job: Job) -> None:
    load.handle(job.payload())


def handle_plain(job: SyncJob) -> None:
    load.handle(job.payload())


async def main(url: str, seconds: float, is_plain: bool) -> None:
    async with Client(url) as client:
        queue = client.queue("bench-1")
        async with WorkerPool(queue, handle_plain if is_plain else handle, workers=HANDLERS):
            await load.run(queue.enqueue_all, queue.len, seconds)


asyncio.run(main(sys.argv[1], float(sys.argv[2]), "--plain" in sys.argv))
