import * as sdk from "anabranch";
import { expect, test } from "vitest";
import { ask } from "../api.js";
import { collect, dataOf, deferred, failureOf, range, useServer } from "./harness.js";

const { Client, Completed, Data, JobSpec, Join, StreamLink, StreamRef } = sdk;
const server = useServer();
const stored = async (stream) => dataOf(await collect(stream.read()));

test("values, a link, a job, a join and a close land as one batch", async () => {
  const stream = server.client.stream("mixed");
  const ack = await stream
    .producer()
    .append(
      { open: "only looks like a link" },
      new StreamLink("child", "mixed-child", { patienceMs: 5 }),
      new JobSpec("mail", { to: "ops" }, { link: "mail", delayMs: 60_000 }),
      new Join("child", 0),
      new Completed(null),
    );
  expect(ack).toMatchObject({ first: 0, next: 5, duplicate: false });
  expect(await collect(stream.read())).toMatchObject([
    { kind: "data", offset: 0, time: expect.any(Date), data: { open: "only looks like a link" } },
    { kind: "open", name: "child", target: "mixed-child/events", from: 0, patienceMs: 5 },
    { kind: "job", id: ack.jobs[0], queue: "mail", link: "mail", data: { to: "ops" } },
    { kind: "join", name: "child", until: 0 },
    { kind: "close", outcome: { state: "completed", result: null } },
  ]);
  expect((await server.client.job(ack.jobs[0]).info()).state).toBe("delayed");
});

test("every kind of payload comes back as it went in, under any name", async () => {
  const stream = server.client.stream(new StreamRef("a/b & 100%", "é+?", "#1"));
  const bytes = new Uint8Array(20_000).map((_, index) => 255 - index);
  const values = [null, "", 0, false, "two\n\nlines 🌊 \ud83c", [1], { snake_case: 1 }, bytes];
  await stream.producer().append(...values, Data.text("plain", { tag: "x" }));
  const items = await collect(stream.follow({ wait: false }));
  expect(dataOf(items)).toEqual([...values, "plain"]);
  expect(items.at(-1)).toMatchObject({ stream: "a%2Fb & 100%25/é+?/#1", headers: { tag: "x" } });
});

test("what cannot be stored faithfully is refused at once, and the producer goes on", async () => {
  const producer = server.client.stream("unfaithful").producer();
  const cycle = [];
  cycle.push(cycle);
  for (const value of [undefined, NaN, cycle, { a: new Map() }, [() => 1], Promise.resolve()]) {
    expect(() => producer.append(value)).toThrow(sdk.InvalidError);
  }
  expect(() => producer.append([1, new Join("step")])).toThrow(/an array is one value/);
  expect(() => producer.close(Data.text("done"))).toThrow(/only be a whole payload/);
  expect(() => producer.link("step", "run/events/step")).toThrow(/an activity's/);
  expect(await producer.append(1)).toMatchObject({ first: 0 });
});

test("bad names and settings are refused with their cause", async () => {
  const { client, url } = server;
  expect(() => client.stream("50%")).toThrow(/%25/);
  expect(() => client.stream("a/b/c/d")).toThrow(/%2F/);
  expect(() => client.stream(undefined)).toThrow(/not a stream/);
  expect(() => new Client("localhost:7420")).toThrow(/written like/);
  expect(() => new Client(url, { namespace: undefined })).toThrow(/cannot be empty/);
  await expect(client.queue("q").enqueue(1, { delay: 5 })).rejects.toThrow(/unknown field `delay`/);
});

test("batches that are not awaited land in order", async () => {
  const stream = server.client.stream("unawaited");
  const producer = stream.producer();
  for (const number of range(20)) producer.append(number);
  await producer.flush();
  expect(await stored(stream)).toEqual(range(20));
});

test("nothing lands behind a refused batch until its refusal has been thrown", async () => {
  const stream = server.client.stream("refused");
  const producer = stream.producer();
  producer.append("first");
  producer.appendAt(7, "refused");
  await expect(producer.append("behind")).rejects.toThrow(sdk.StoppedError);
  await expect(producer.close()).rejects.toThrow(sdk.StoppedError);
  expect(await failureOf(producer.flush())).toMatchObject({ kind: "moved", next: 1 });
  await expect(producer.appendAt(7, "refused again")).rejects.toThrow(sdk.MovedError);
  await producer.append("second");
  expect(await stored(stream)).toEqual(["first", "second"]);
});

test("a pipe gathers what arrives during a round trip, and keeps the order", async () => {
  const stream = server.client.stream("piped");
  const producer = stream.producer();
  await producer.pipe(range(5000));
  expect(await stored(stream)).toEqual(range(5000));
  expect(producer.sequence).toBeLessThan(10);
});

test("a cancel ends a pipe and its source, and is the stream's outcome", async () => {
  const stream = server.client.stream("stopped");
  await stream.producer().link("child", "stopped-child");
  const ended = deferred();
  function* endless() {
    try {
      for (;;) yield "token";
    } finally {
      ended.resolve();
    }
  }
  const child = server.client.stream("stopped-child");
  const errors = Promise.all([child.producer().pipe(endless()), stream.result()].map(failureOf));
  expect(await stream.cancel({ cascade: true })).toEqual({ streams: 2, state: "cancelled" });
  const cancelled = { kind: "closed", outcome: { state: "cancelled" } };
  expect(await errors).toMatchObject([cancelled, cancelled]);
  await ended;
});

test("a result waits for a stream that does not exist yet", async () => {
  const [good, bad] = ["later-good", "later-bad"].map((name) => server.client.stream(name));
  const results = Promise.all([good.result(), failureOf(bad.result())]);
  await good.producer().close({ answer: 42 });
  await bad.producer().fail(new RangeError("too far"));
  const failed = { outcome: { state: "failed", error: "RangeError: too far" } };
  expect(await results).toMatchObject([{ answer: 42 }, failed]);
});

test("a restarted producer fences the old one, and the helper drops the old one's data", async () => {
  const stream = server.client.stream("restarted");
  const old = await stream.restartProducer("agent");
  await old.append("draft", new StreamLink("kept", "restarted-child"));
  await stream.producer().append("another's");
  await (await stream.restartProducer("agent")).append("final");
  await (await stream.resumeProducer("agent")).append("more");
  expect(await failureOf(old.append("late"))).toMatchObject({ kind: "fenced", attempt: 2 });

  let kept = [];
  for await (const item of stream.follow({ wait: false })) {
    kept = sdk.applySuperseded(kept, item);
    kept.push(item);
  }
  expect(dataOf(kept)).toEqual(["another's", "final", "more"]);
  expect(kept[0].kind).toBe("open");
});

test("a key stores its batch once, and refuses other content", async () => {
  const stream = server.client.stream("keyed");
  await stream.appendOnce("order-1", "paid");
  expect(await stream.appendOnce("order-1", "paid")).toMatchObject({ first: 0, duplicate: true });
  await expect(stream.appendOnce("order-1", "unpaid")).rejects.toThrow(sdk.DivergentError);
});

test("a producer never writes to a new stream of a deleted one's name", async () => {
  const stream = server.client.stream("reborn");
  const producer = stream.producer();
  await producer.append("old");
  await ask(server.url, "delete", { stream: "reborn" });
  await stream.producer().append("new");
  await expect(producer.append("stray")).rejects.toThrow(sdk.DeletedError);
});

test("a listing goes through every page of its own namespace", async () => {
  const client = new Client(server.url, { namespace: "tenant é" });
  const names = range(120).map((number) => `run-${1000 + number}/events`);
  await client
    .stream("index")
    .producer()
    .append(...names.map((name) => new StreamLink(name, name)));
  expect((await collect(client.streams("run-"))).map((info) => info.stream)).toEqual(names);
  expect(await collect(server.client.streams("run-"))).toEqual([]);
});
