import asyncio
import logging
import math
import time

import jwt
import pytest
import trustme
from harness import Server, collect, values

from anabranch import (
    Client,
    DeniedError,
    InvalidError,
    StreamLink,
    UnauthenticatedError,
    UnavailableError,
    WorkerPool,
)

SECRET = "a secret of thirty-two bytes or more"


def token(seconds=3600, secret=SECRET, **scope):
    claims = {"exp": math.ceil(time.time()) + seconds} | ({"anabranch": scope} if scope else {})
    return jwt.encode(claims, secret)


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("data"), ANABRANCH_SECRET=SECRET) as server:
        yield server


@pytest.fixture
async def admin(guarded):
    async with Client(guarded.url, token=token()) as client:
        yield client


@pytest.mark.parametrize(
    "bad",
    [None, "nonsense", token(-3600), lambda: token(secret=SECRET.upper())],
    ids=["none", "nonsense", "expired", "a callback's with another secret"],
)
async def test_a_bad_token_is_refused_at_once_and_nothing_is_in_doubt(guarded, bad):
    async with Client(guarded.url, token=bad, retry_time=3600) as client:
        stream = client.stream("refused")
        for call in (stream.producer().append(1), stream.info(), anext(stream.follow())):
            with pytest.raises(UnauthenticatedError) as refusal:
                await call
            assert not refusal.value.may_have_written


async def test_no_log_line_has_the_token(guarded, caplog):
    caplog.set_level(logging.DEBUG)
    secret = token()
    async with Client(guarded.url, token=secret) as client:
        await client.stream("logged").producer().append(1)
    assert caplog.records
    assert secret not in caplog.text


async def test_a_token_is_taken_as_a_file_holds_it_and_goes_only_to_its_own_url(
    guarded, monkeypatch
):
    monkeypatch.setenv("ANABRANCH_URL", guarded.url)
    monkeypatch.setenv("ANABRANCH_TOKEN", f"\ufeff{token()}\r\n")
    async with Client() as implied, Client(guarded.url) as named:
        await implied.stream("from-file").producer().append(1)
        with pytest.raises(UnauthenticatedError):
            await named.stream("from-file").info()
    with pytest.raises(InvalidError, match="token"):
        Client(token="two\nlines")


@pytest.mark.parametrize("given", [str, lambda text: lambda: text], ids=["string", "callback"])
async def test_a_client_that_names_no_namespace_is_in_its_tokens(guarded, admin, given, request):
    name = request.node.name
    scoped = token(rights=["admin"], namespace=name, all_workflows=True, all_queues=True)
    async with Client(guarded.url, token=given(scoped)) as client:
        child = client.namespace(name).stream("child")
        await client.stream("run").producer().append(1, StreamLink("child", child))
        assert client.stream("run").namespace == name
        assert (await anext(client.stream("run").follow())).data.value == 1
        with pytest.raises(DeniedError):
            await client.namespace("default").stream("run").info()
    assert await values(admin.namespace(name).stream("run")) == [1]


async def test_handles_made_before_a_first_token_do_not_cross_namespaces(server):
    client = Client(server.url, token=lambda: "any")
    producer, other = client.stream("early").producer(), client.namespace("other").stream("child")
    same = StreamLink("same", client.namespace("default").stream("early-child"))
    with pytest.raises(ValueError, match=r"connect\(\) first"):
        producer.link("other", other)
    await producer.link("own", client.stream("early-child"))
    async with client:
        await producer.append(same)
        with pytest.raises(ValueError, match="cannot leave its namespace"):
            producer.link("other", other)
        with pytest.raises(ValueError, match="its own namespace"):
            await (await other.consumer("reader")).save_with("position", producer, 1)


async def test_each_narrow_token_does_its_own_part_and_no_more(guarded, admin):
    def holder(right, **covered):
        return Client(guarded.url, token=token(rights=[right], **covered))

    async def handle(job):
        job.logger.info("working")
        return "done"

    async with (
        holder("write", workflows=["narrow"], queues=["narrow"]) as writer,
        holder("read", workflows=["narrow"]) as reader,
        holder("cancel", workflows=["narrow"]) as stopper,
        holder("work", queues=["narrow"]) as worker,
        WorkerPool(worker.queue("narrow"), handle),
    ):
        (id,) = (await writer.stream("narrow").producer().enqueue("narrow", 1, link="job")).jobs
        assert await admin.job(id).result() == "done"
        assert (await stopper.stream("narrow").cancel()).state == "cancelled"
        items = await collect(reader.stream("narrow").follow())
        assert "working" in [item.job_event.data.value for item in items if item.job_event]

        with pytest.raises(DeniedError):
            await reader.stream("narrow").producer().append(1)
        with pytest.raises(DeniedError):
            await writer.stream("another").producer().append(1)
        with pytest.raises(DeniedError):
            await WorkerPool(worker.queue("another"), handle).run()


async def test_tokens_expire_under_a_producer_a_follower_and_a_pool_that_lose_nothing(
    guarded, admin
):
    issued = []

    async def fresh():
        issued.append(token(2))
        return issued[-1]

    async def echo(job):
        return job.payload()

    async with Client(guarded.url, token=fresh) as client, WorkerPool(client.queue("renew"), echo):
        stream, count = client.stream("renewed"), 0
        following = asyncio.create_task(collect(stream.follow()))
        waiting = asyncio.create_task(client.stream("quiet").result())
        async with stream.producer() as producer:
            while len(issued) < 3:
                batches = [producer.append(count + index) for index in range(10)]
                count += len(batches)
                await batches[5]
        await client.stream("quiet").producer().complete("at last")

        assert [item.data.value for item in await following if item.data] == list(range(count))
        assert await waiting == "at last"
        assert await (await client.queue("renew").enqueue(7)).result() == 7
    assert await values(admin.stream("renewed")) == list(range(count))


async def test_a_token_callback_that_fails_is_tried_again_and_then_named(guarded):
    tokens = iter([None, token()])

    def flaky():
        if (text := next(tokens, None)) is None:
            raise OSError("the vault is down")
        return text

    async with Client(guarded.url, token=flaky) as client:
        assert (await client.stream("flaky").producer().append(1)).next == 1
    with pytest.raises(UnavailableError, match="token callback failed: OSError: the vault"):
        await Client(guarded.url, token=flaky).__aenter__()


async def test_tls_works_with_the_servers_authority_and_with_no_other(tmp_path):
    authority = trustme.CA()
    certificate = authority.issue_cert("127.0.0.1")
    certificate.cert_chain_pems[0].write_to_path(tmp_path / "chain.pem")
    certificate.private_key_pem.write_to_path(tmp_path / "key.pem")
    flags = ["--tls-cert", tmp_path / "chain.pem", "--tls-key", tmp_path / "key.pem"]

    with Server(tmp_path / "data", *flags, ANABRANCH_SECRET=SECRET) as server:
        url, trusted = f"https://127.0.0.1:{server.port}", authority.cert_pem.bytes()
        async with Client(url, token=token(), ca_certificates=trusted) as client:
            await client.stream("run").producer().append(1)
            assert (await anext(client.stream("run").follow())).data.value == 1

        for roots in (None, trustme.CA().cert_pem.bytes()):
            with pytest.raises(UnavailableError, match="CERTIFICATE_VERIFY_FAILED"):
                await Client(url, token=token(), ca_certificates=roots).__aenter__()
