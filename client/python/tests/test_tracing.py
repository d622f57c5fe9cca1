"""A job's trace, with and without a tracer, and the server's export over TLS."""

import asyncio
import json
import ssl
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import grpc
import pytest
import trustme
from harness import ROOT, Server, environment
from opentelemetry import propagate, trace
from opentelemetry.sdk.trace import TracerProvider, sampling
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from anabranch import Data, JobSpec, SyncClient, SyncWorkerPool, WorkerPool
from anabranch.trace import read_trace

GIVEN = {
    "traceparent": "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01",
    "tracestate": "team=blue",
}


def payload_with(headers):
    return Data(b"1", "application/json", tuple(headers.items()))


class Tracing:
    def __init__(self):
        self.exporter, self.provider = InMemorySpanExporter(), TracerProvider(sampling.DEFAULT_ON)
        self.provider.add_span_processor(SimpleSpanProcessor(self.exporter))
        self.span = self.provider.get_tracer("test").start_as_current_span

    def tree(self):
        """Each span that has ended, with its parent's name and the type of its error."""
        spans = self.exporter.get_finished_spans()
        names = {span.context.span_id: span.name for span in spans}
        return [
            (it.name, it.parent and names[it.parent.span_id], it.attributes.get("error.type"))
            for it in spans
        ]


@pytest.fixture
def tracing(monkeypatch):
    """A global provider cannot be taken back, and would put the jobs of later tests in traces."""
    tracing = Tracing()
    monkeypatch.setattr(trace, "get_tracer_provider", lambda: tracing.provider)
    return tracing


def test_a_trace_context_is_read_as_the_shared_cases_say():
    def headers(pair):
        return {name: value for name, value in zip(GIVEN, pair, strict=True) if value is not None}

    for line in (ROOT / "tests/trace-contexts.jsonl").read_text().splitlines():
        given, expected = json.loads(line)
        assert read_trace(payload_with(headers(given))) == (expected and headers(expected)), line


async def test_attempts_steps_and_children_are_in_the_trace_of_the_enqueue(attempts, tracing):
    async def outer(job):
        await job.step("in/ner", attempts.call, "hidden")
        await job.spawn("children", "in a step")

    async def handle(job):
        await job.step("outer", outer, job)
        await job.spawn("children", "spawned")
        await job.output.enqueue("children", "enqueued")
        await job.step("flaky", attempts.fail if job.attempt == 1 else attempts.call, "hidden")
        return await job.wait_signal("go")

    with tracing.span("request"):
        parent = await attempts.parent()
    assert await attempts.next(handle) == "retry: hidden broke"
    assert await attempts.next(handle) == "waits"
    await parent.signal("go", "gone")
    assert await attempts.next(handle) == "gone"
    for child in await attempts.children():
        await attempts.client.queue("children").run(child, lambda job: None)

    assert tracing.tree() == [
        ("request", None, None),
        ("step in/ner", "step outer", None),
        ("step outer", "process work", None),
        ("step flaky", "process work", "JobError"),
        ("process work", "request", "JobError"),
        ("step flaky", "process work", None),
        ("process work", "request", None),
        ("process work", "request", None),
        ("process children", "step outer", None),
        ("process children", "process work", None),
        ("process children", "process work", None),
    ]
    spans = tracing.exporter.get_finished_spans()
    assert [span for span in spans if span.attributes.get("anabranch.waiting")] == [spans[6]]
    assert [span for span in spans if not span.status.is_ok] == [spans[3], spans[4]]
    assert not any("hidden" in span.to_json() for span in spans)


def test_a_sync_client_and_a_plain_handler_have_the_same_spans(server, tracing):
    def work():
        with tracing.span("own"):
            pass

    def handle(job):
        job.step("plain", work)
        job.spawn("children", 1)
        return job.trace

    with SyncClient(server.url, namespace="sync-spans") as client:
        with tracing.span("request"):
            job = client.queue("work").enqueue(1)
            propagate.inject(given := {})
        with SyncWorkerPool(client.queue("work"), handle):
            assert job.result() == given
        with SyncWorkerPool(client.queue("children"), lambda job: None, workers=1):
            client.queue("children").enqueue(2).result()
    assert tracing.tree()[1:5] == [
        ("own", "step plain", None),
        ("step plain", "process work", None),
        ("process work", "request", None),
        ("process children", "process work", None),
    ]


async def test_jobs_that_travel_together_keep_their_own_traces_and_take_none_from_the_pool(
    client, tracing
):
    queue = client.queue("work")

    async def enqueue(name):
        with tracing.span(name):
            return await queue.enqueue(1)

    with tracing.span("pool"):
        async with WorkerPool(queue, lambda job: None, workers=1):
            jobs = await asyncio.gather(enqueue("a"), enqueue("b"))
            jobs.append(await queue.enqueue(payload_with({"traceparent": "nonsense"})))
            await jobs[-1].result()
    parents = [parent for name, parent, _ in tracing.tree() if name == "process work"]
    assert parents == ["a", "b", None]


async def test_a_repeat_under_another_span_is_the_same_call(client, tracing):
    queue, stream, answers = client.queue("work"), client.stream("run"), []
    for name in ("first", "second"):
        with tracing.span(name):
            (job,) = await queue.enqueue_all([1], idempotency_key="once")
            ack = await stream.producer_at("p", 1, 0).append(JobSpec("work", 2))
            schedule = await queue.schedule("daily", 3, every=86_400)
        answers.append((job.id, ack.jobs))
        assert schedule.payload.headers == ()
    assert answers[0] == answers[1]


async def test_without_a_tracer_a_handler_is_still_in_its_jobs_trace(attempts):
    async def inject():
        propagate.inject(headers := {})
        return headers

    await attempts.queue.enqueue(payload_with(GIVEN))
    assert await attempts.next(lambda job: job.step("inject", inject)) == GIVEN


WITHOUT_OPEN_TELEMETRY = """
import json, sys
from anabranch import Data, SyncClient, SyncWorkerPool

def handle(job):
    job.step("step", lambda: job.spawn("children", 1).id)
    job.output.enqueue("children", 2)

client = SyncClient(namespace="without-open-telemetry")
headers = tuple(json.loads(sys.argv[1]).items())
with SyncWorkerPool(client.queue("work"), handle, workers=1):
    client.queue("work").enqueue_all([Data(b"", "", headers), Data(b"")])[1].result()
print(json.dumps([job.trace for job in client.queue("children").claim(10)]))
assert "opentelemetry" not in sys.modules
"""


def test_without_open_telemetry_children_get_the_trace_and_nothing_is_imported(server):
    command = [sys.executable, "-c", WITHOUT_OPEN_TELEMETRY, json.dumps(GIVEN)]
    printed = subprocess.check_output(command, env=environment(ANABRANCH_URL=server.url))
    assert json.loads(printed) == [GIVEN, GIVEN, None, None]


@contextmanager
def http_collector(authority, received):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            received.append(self.rfile.read(int(self.headers["content-length"])))
            self.send_response(200)
            self.end_headers()

    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.verify_mode = ssl.CERT_REQUIRED
    authority.configure_trust(tls)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    with HTTPServer(("127.0.0.1", 0), Handler) as collector:
        collector.socket = tls.wrap_socket(collector.socket, server_side=True)
        threading.Thread(target=collector.serve_forever, args=[0.05]).start()
        try:
            yield collector.server_port
        finally:
            collector.shutdown()


@contextmanager
def grpc_collector(authority, received):
    export = grpc.unary_unary_rpc_method_handler(lambda body, _: received.append(body) or b"")
    service = "opentelemetry.proto.collector.trace.v1.TraceService"
    handler = grpc.method_handlers_generic_handler(service, {"Export": export})
    own = authority.issue_cert("127.0.0.1")
    pair = (own.private_key_pem.bytes(), own.cert_chain_pems[0].bytes())
    tls = grpc.ssl_server_credentials([pair], authority.cert_pem.bytes(), require_client_auth=True)
    with ThreadPoolExecutor(1) as threads:
        collector = grpc.server(threads, [handler])
        port = collector.add_secure_port("127.0.0.1:0", tls)
        collector.start()
        try:
            yield port
        finally:
            collector.stop(None).wait()


@pytest.mark.parametrize("trust", ["OTEL_EXPORTER_OTLP_CERTIFICATE", "SSL_CERT_FILE"])
@pytest.mark.parametrize(
    ("protocol", "collector"), [("http/protobuf", http_collector), ("grpc", grpc_collector)]
)
def test_the_server_exports_over_mutual_tls(tmp_path, protocol, collector, trust):
    authority, received = trustme.CA(), []
    own = authority.issue_cert("anabranch.test")
    files = {
        trust: authority.cert_pem,
        "OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE": own.cert_chain_pems[0],
        "OTEL_EXPORTER_OTLP_CLIENT_KEY": own.private_key_pem,
    }
    for name, pem in files.items():
        pem.write_to_path(tmp_path / name)
    settings = {name: str(tmp_path / name) for name in files} | {"NO_PROXY": "127.0.0.1"}
    with collector(authority, received) as port:
        settings["OTEL_EXPORTER_OTLP_ENDPOINT"] = f"https://127.0.0.1:{port}"
        with Server(tmp_path / "data", OTEL_EXPORTER_OTLP_PROTOCOL=protocol, **settings) as server:
            with SyncClient(server.url) as client:
                client.queue("work").enqueue(payload_with(GIVEN))
            server.stop("terminate")
    assert bytes.fromhex(GIVEN["traceparent"][3:35]) in b"".join(received)
