from datetime import UTC, datetime, timedelta

import pytest
from harness import collect

from anabranch import InvalidError, NotFoundError, SyncClient


async def test_each_tick_enqueues_a_job_that_knows_its_time(client):
    queue = client.queue("reports")
    first = (await queue.schedule("fast", {"n": 1}, every=0.1, missed="all")).next_tick
    jobs = [(await queue.claim(wait=60))[0] for _ in range(3)]
    assert [job.payload() for job in jobs] == [{"n": 1}] * 3
    assert [job.tick for job in jobs] == [first + timedelta(seconds=n / 10) for n in range(3)]
    paused = await queue.pause_schedule("fast")
    assert (paused.paused, paused.next_tick, paused.missed) == (True, None, "all")
    assert (await queue.resume_schedule("fast")).next_tick > paused.last_tick
    await queue.delete_schedule("fast")
    with pytest.raises(NotFoundError, match="no schedule fast"):
        await queue.get_schedule("fast")


async def test_a_bad_schedule_is_refused_by_name(client):
    queue = client.queue("reports")
    with pytest.raises(InvalidError, match="Europe/Berln"):
        await queue.schedule("nightly", cron="0 3 * * *", tz="Europe/Berln")
    with pytest.raises(ValueError, match="once, all, skip"):
        await queue.schedule("nightly", cron="0 3 * * *", missed="never")
    assert await collect(client.schedules()) == []


def test_a_sync_client_declares_lists_and_runs_a_schedule(server):
    with SyncClient(server.url, namespace="sync-schedules") as client:
        queue = client.queue("reports")
        declared = queue.schedule("leap", "hi", cron="0 9 29 2 *", tz="Asia/Tokyo", max_attempts=2)
        assert (declared.next_tick.day, declared.next_tick.hour) == (29, 0)
        assert (declared.payload.value, declared.options["max_attempts"]) == ("hi", 2)
        assert list(queue.schedules()) == list(client.schedules()) == [declared]
        before, run = datetime.now(UTC), queue.run_schedule("leap")
        queue.enqueue("by hand")
        scheduled, plain = queue.claim(2)
        assert (scheduled.id, plain.tick) == (run.id, None)
        assert before <= scheduled.tick <= datetime.now(UTC)
