// A job's trace, in a program with and without OpenTelemetry.

import { readFileSync } from "node:fs";
import { context, propagation, SpanKind, SpanStatusCode, trace } from "@opentelemetry/api";
import * as sdk from "@opentelemetry/sdk-trace-node";
import { Data, JobSpec, WorkerPool } from "anabranch";
import { expect, onTestFinished, test } from "vitest";
import { readTrace } from "../../../client/typescript/src/trace.js";
import { repository } from "../programs.js";
import { startCase } from "./durable/harness.js";
import { useServer } from "./harness.js";

const server = useServer();

const GIVEN = {
  traceparent: "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01",
  tracestate: "team=blue,region=north",
};

/** Sets up OpenTelemetry as a program does, until the test ends. */
function useTracing() {
  const exporter = new sdk.InMemorySpanExporter();
  new sdk.NodeTracerProvider({
    sampler: new sdk.ParentBasedSampler({ root: new sdk.AlwaysOnSampler() }),
    spanProcessors: [new sdk.SimpleSpanProcessor(exporter)],
  }).register();
  onTestFinished(() => [trace, context, propagation].forEach((api) => api.disable()));
  const spans = () => exporter.getFinishedSpans();
  const nameOf = (id) => spans().find((span) => span.spanContext().spanId === id)?.name;
  /** Each span that has ended, with its parent's name. */
  const tree = () => spans().map((span) => [span.name, nameOf(span.parentSpanContext?.spanId)]);
  return { spans, tree };
}

const inSpan = (name, work) =>
  trace.getTracer("test").startActiveSpan(name, (span) => work().finally(() => span.end()));

test("a trace context is read as the shared cases say", () => {
  const headers = (pair) => pair && { traceparent: pair[0], tracestate: pair[1] ?? undefined };
  const lines = readFileSync(repository("tests/trace-contexts.jsonl"), "utf8").trim().split("\n");
  for (const [given, expected] of lines.map((line) => JSON.parse(line))) {
    expect(readTrace(headers(given))).toEqual(headers(expected ?? undefined));
  }
});

test("attempts, steps and children are in the trace of the enqueue", async () => {
  const { spans, tree } = useTracing();
  const it = await inSpan("request", () => startCase(server.client));
  const handler = async (job) => {
    await job.step("outer", async () => {
      await job.step("in/ner", () => it.call("hidden"));
      await it.spawn(job, "in a step");
    });
    await it.spawn(job, "spawned");
    await job.output.enqueue(it.children.name, "enqueued");
    await job.step("flaky", () => (job.attempt === 1 ? it.fail("hidden") : "hidden"));
    return job.waitSignal("go");
  };
  expect(await it.attempt(handler)).toBe("retry: hidden broke");
  expect(await it.attempt(handler)).toBe("waits");
  await it.handle.signal("go", "gone");
  expect(await it.attempt(handler)).toBe("gone");
  for (const child of await it.claimChildren()) await child.run(() => {});

  const [attempt, child] = [`process ${it.queue.name}`, `process ${it.children.name}`];
  expect(tree()).toEqual([
    ["request", undefined],
    ["step in/ner", "step outer"],
    ["step outer", attempt],
    ["step flaky", attempt],
    [attempt, "request"],
    ["step flaky", attempt],
    [attempt, "request"],
    [attempt, "request"],
    [child, "step outer"],
    [child, attempt],
    [child, attempt],
  ]);
  const placesOf = (holds) => spans().flatMap((span, place) => (holds(span) ? [place] : []));
  expect(placesOf(({ status }) => status.code === SpanStatusCode.ERROR)).toEqual([3, 4]);
  expect(placesOf(({ attributes }) => attributes["anabranch.waiting"])).toEqual([6]);
  expect(spans()[4].kind).toBe(SpanKind.CONSUMER);
  const said = spans().map(({ attributes, status, events }) => [attributes, status, events]);
  expect(JSON.stringify(said)).not.toContain("hidden");
});

test("a handler's own calls carry the state and the sampling of its job's trace", async () => {
  const { spans } = useTracing();
  const queue = server.client.queue("state");
  const unsampled = { ...GIVEN, traceparent: GIVEN.traceparent.replace(/01$/, "00") };
  await queue.enqueue(new Data(1, { headers: unsampled }));
  const [[job], headers] = [await queue.claim(), {}];
  await job.run(() => {
    propagation.inject(context.active(), headers);
    const state = trace.getActiveSpan().spanContext().traceState;
    expect([state.get("region"), state.set("region", "south").serialize()]).toEqual([
      "north",
      "region=south,team=blue",
    ]);
  });
  expect(headers.tracestate).toBe(GIVEN.tracestate);
  expect(headers.traceparent).toMatch(/^00-4bf92f3577b34da6a3ce929d0e0e4736-\w{16}-00$/);
  expect(spans()).toEqual([]);
});

test("jobs that travel together keep their own traces, and take none from the pool", async () => {
  const { tree } = useTracing();
  const queue = server.client.queue("together");
  await inSpan("pool", async () => {
    await Promise.all(["a", "b"].map((name) => inSpan(name, () => queue.enqueue(1))));
    const last = await queue.enqueue(new Data(1, { headers: { traceparent: "nonsense" } }));
    const pool = new WorkerPool(queue, () => {}, { workers: 1 });
    await last.result();
    await pool.shutdown();
  });
  const attempts = tree().filter(([name]) => name === "process together");
  expect(attempts.map(([, parent]) => parent).sort()).toEqual(["a", "b", undefined]);
});

test("a repeat under another span is the same call", async () => {
  useTracing();
  const [queue, stream] = [server.client.queue("repeat"), server.client.stream("repeat")];
  const calls = async () => [
    (await queue.enqueue(1, { idempotencyKey: "once" })).id,
    (await stream.producerAt("p", 1, 0).append(new JobSpec("repeat", 2))).jobs,
    await queue.schedule("daily", 3, { everyMs: 86_400_000 }),
  ];
  expect(await inSpan("first", calls)).toEqual(await inSpan("second", calls));
  await queue.runSchedule("daily");
  const jobs = await queue.claim({ maxJobs: 10 });
  expect(jobs.map((job) => job.trace !== undefined)).toEqual([true, true, false]);
});

test("without OpenTelemetry, children get the trace of their parent", async () => {
  const [queue, children] = [server.client.queue("plain"), server.client.queue("plain-children")];
  await queue.enqueueAll([new Data(1, { headers: GIVEN }), 2]);
  for (const job of await queue.claim({ maxJobs: 2 })) {
    await job.run(async () => {
      await job.step("step", () => job.spawn(children, 1).then(() => null));
      await job.output.enqueue(children.name, 2);
      await job.output.child("tool").enqueue(children.name, 3);
    });
  }
  const traces = (await children.claim({ maxJobs: 10 })).map((job) => job.trace);
  expect(traces).toEqual([GIVEN, GIVEN, GIVEN, undefined, undefined, undefined]);
});
