import pytest
from harness import values

from anabranch import ConflictError, ForkOrigin, SyncClient


async def test_a_fork_has_its_sources_first_records_and_says_where_from(client):
    chat = client.stream("chat")
    created = await chat.create(1, 2, 3, content_type="application/json", idle_expiry=3600)
    fork = await chat.fork("again", before=0)
    assert await values(fork) == []
    with pytest.raises(ConflictError, match="another fork"):
        await chat.fork("again", before=2)

    fork = await chat.fork("branch", before=2)
    await fork.producer().append("other")
    assert (await (await chat.fork("brief", idle_expiry=60)).info()).expires
    await chat.delete()
    assert await values(fork) == [1, 2, "other"]
    info = await fork.info()
    assert info.forked_from == ForkOrigin(chat.name, created.info.id, 2)
    assert (info.content_type, info.expires) == ("application/json", None)


def test_a_blocking_client_forks(server):
    with SyncClient(server.url, namespace="blocking-forks") as client:
        chat = client.stream("chat")
        chat.create(1, 2)
        assert [record.offset for record in chat.fork("again").read()] == [0, 1]
