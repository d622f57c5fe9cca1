from datetime import UTC, datetime

import pytest

from anabranch import Debounce, JobSpec, SyncClient, TooLargeError


async def test_a_small_group_does_not_wait_behind_a_large_one(client):
    queue = client.queue("mail")
    await queue.configure(group_concurrency=2)
    many = await queue.enqueue_many(iter(range(11_000)), group="large")
    assert [(await many[at].info()).payload.decode() for at in (0, -1)] == [0, 10_999]
    await client.stream("run").producer().append(JobSpec("mail", "hello", group="small"))
    claimed = [(job.group, job.payload()) for job in await queue.claim(10)]
    assert claimed == [("large", 0), ("small", "hello"), ("large", 1)]


async def test_enqueue_many_says_how_far_it_came(client):
    queue = client.queue("mail")
    with pytest.raises(TooLargeError) as refusal:
        await queue.enqueue_many(["a", "b", "c" * (5 << 20), "d"])
    assert refusal.value.__notes__ == ["before this, the first 2 jobs were enqueued"]
    assert await queue.len() == 2


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"debounce": 5}, "debounce is a Debounce"),
        ({"at": 1_900_000_000}, "at is a datetime"),
        ({"after": "0000000000000001"}, "after is a list"),
        ({"after": ["7"]}, "a job id is"),
        ({"unique": "once"}, "unique names one job"),
    ],
)
async def test_a_misused_option_is_refused_by_name(client, options, words):
    with pytest.raises((TypeError, ValueError), match=words):
        await client.queue("mail").enqueue_many([1], **options)


def test_a_job_is_debounced_timed_and_found_by_its_unique_key(server):
    with SyncClient(server.url, namespace="fairness") as client:
        queue = client.queue("mail")
        old, new = queue.enqueue_many(["old", "new"], debounce=Debounce("doc", 600, max=3_600))
        assert (old.info().state, new.info().state) == ("cancelled", "delayed")

        at = datetime(2090, 1, 1, tzinfo=UTC)
        first, second = (queue.enqueue(1, unique="once", at=at) for _ in range(2))
        assert (first.existed, second.existed) == (False, True)
        found = queue.find("once").info()
        assert (found.id, found.unique, found.due) == (first.id, "once", at)
        assert queue.find("twice") is None
