// Writes that share a request, and the rows of a follow.

import { createServer } from "node:http";
import { Client, Data, StreamLink, WorkerPool } from "anabranch";
import { expect, test } from "vitest";
import {
  collect,
  dataOf,
  deferred,
  failureOf,
  listen,
  losingReplies,
  range,
  useServer,
} from "./harness.js";

const server = useServer();
const stored = async (name) => dataOf(await collect(server.client.stream(name).read()));
const kindOf = (promise) =>
  promise.then(
    () => "ok",
    ({ kind }) => kind,
  );

test("writes that are made together share a request, and each has its own answer", async () => {
  const paths = [];
  const noting = (url, init) => (paths.push(url.pathname), fetch(url, init));
  const client = new Client(server.url, { fetch: noting });
  const [good, bad] = ["good", "bad"].map((name) => client.stream(name).producer());
  const queue = client.queue("shared");
  const writes = [
    good.append(1),
    bad.append(1),
    bad.appendAt(7, 2),
    bad.append(3),
    good.append(2),
    queue.enqueue(1, { delay: 5 }),
    queue.enqueue(2),
    client.stream("odd").producerAt("odd", 1, NaN).append(1),
  ];
  const kinds = await Promise.all(writes.map(kindOf));
  expect(kinds.join(" ")).toBe("ok ok moved stopped ok invalid ok invalid");
  expect(await writes[4]).toEqual({ first: 1, next: 2, duplicate: false, jobs: [] });
  expect(paths).toEqual(["/v1/batch"]);
  expect([await stored("good"), await stored("bad")]).toEqual([[1, 2], [1]]);
});

test("a write waits neither for a large one nor for an unanswered request", async () => {
  const [isHeld, release] = [deferred(), deferred()];
  const holding = async (url, init) => {
    if (init.body.includes("held")) await (isHeld.resolve(), release);
    return fetch(url, init);
  };
  const client = new Client(server.url, { fetch: holding });
  const append = (value) => client.stream("overtaken").producer().append(value);
  const held = append("held".repeat(100_000));
  expect((await append("beside")).first).toBe(0);
  await isHeld;
  expect((await append("after")).first).toBe(1);
  release.resolve();
  expect((await held).first).toBe(2);
});

test("batches that travelled behind one in doubt are in doubt, and safe to resend", async () => {
  let isLost = true;
  const client = new Client(server.url, { fetch: losingReplies(() => isLost), retryTimeMs: 0 });
  const producer = client.stream("doubts").producer();
  const appendAll = () => range(3).map((number) => producer.append(number));
  expect(await Promise.all(appendAll().map(failureOf))).toMatchObject([
    { kind: "indeterminate", mayHaveWritten: true },
    { kind: "stopped", mayHaveWritten: true },
    { kind: "stopped", mayHaveWritten: true },
  ]);
  isLost = false;
  expect((await Promise.all(appendAll())).map((ack) => ack.duplicate)).toEqual([true, true, true]);
  expect(await stored("doubts")).toEqual(range(3));
});

test("a producer that began in a shared request stays with its stream", async () => {
  const stream = server.client.stream("pinned");
  const producer = stream.producer();
  await Promise.all([producer.append(1), producer.append(2)]);
  await stream.delete();
  await stream.producer().append("new");
  expect(await kindOf(producer.append("stray"))).toBe("deleted");
});

test("a proxy that takes only small requests fails no write that fits by itself", async () => {
  const strict = async (url, init) =>
    init.body.length > 2000 ? new Response("", { status: 413 }) : fetch(url, init);
  const client = new Client(server.url, { fetch: strict });
  const producer = client.stream("narrow").producer();
  const writes = range(100).map((number) => producer.append(number));
  const tooLarge = client.stream("narrow").producer().append("x".repeat(3000));
  await Promise.all(writes);
  expect(await kindOf(tooLarge)).toBe("too_large");
  expect(await stored("narrow")).toEqual(range(100));
});

test("a result that is refused costs the jobs that end with it nothing", async () => {
  const queue = server.client.queue("results");
  const jobs = await queue.enqueueAll(range(8));
  const unstorable = new Data(1, { headers: { number: 1 } });
  const pool = new WorkerPool(queue, ({ data }) => (data === 3 ? unstorable : data), {
    workers: 8,
  });
  const results = await Promise.all(jobs.map((job) => job.result().catch(() => "dead")));
  await pool.shutdown();
  expect(results).toEqual([0, 1, 2, "dead", 4, 5, 6, 7]);
});

test("waits for results share a request, and each ends by itself", async () => {
  const [requests, isAsked] = [[], deferred()];
  const noting = (url, init) => {
    requests.push({ path: url.pathname, signal: init.signal });
    isAsked.resolve();
    return fetch(url, init);
  };
  const client = new Client(server.url, { fetch: noting });
  const queue = server.client.queue("awaited");
  const ids = (await queue.enqueueAll(range(5))).map(({ id }) => id);
  const [one, rest] = [new AbortController(), new AbortController()];
  const results = ids.map((id, index) => client.job(id).result(index === 1 ? one : rest));
  const ends = results.map((result) => result.catch((error) => error));
  const missing = kindOf(client.job("00000000000fffff").result());
  await isAsked;
  expect(requests).toMatchObject([{ path: "/v1/await_any" }]);
  expect(await missing).toBe("not_found");

  one.abort("one");
  expect(await ends[1]).toBe("one");
  await (await queue.claim())[0].complete("first");
  expect(await ends[0]).toBe("first");
  await server.client.job(ids[2]).cancel();
  expect(await ends[2]).toMatchObject({ outcome: { state: "cancelled" } });
  await expect.poll(() => requests.at(-1).signal.aborted).toBe(false);
  rest.abort("rest");
  expect(await Promise.all(ends.slice(3))).toEqual(["rest", "rest"]);
  expect(requests.every(({ signal }) => signal.aborted)).toBe(true);
});

test("a redirect is followed", async () => {
  const moved = (request, reply) =>
    reply.writeHead(308, { location: server.url + request.url }).end();
  const stream = new Client(await listen(createServer(moved))).stream("redirected");
  await stream.producer().append(1);
  expect(dataOf(await collect(stream.follow({ wait: false })))).toEqual([1]);
});

test("rows give the very items and positions that whole events do", async () => {
  const root = server.client.stream("rows");
  const [one, other] = [root.producer(), root.producer()];
  const values = [2n ** 70n, Data.text("plain", { tag: "x" }), new Uint8Array([255]), null, [1]];
  await one.append(new StreamLink("child", "rows-child"), ...values);
  await other.append(1, 2n ** 70n, "\u2028", Data.text("é".repeat(100_000)));
  for (const value of values) await other.append(value, value, value);
  await server.client.stream("rows-child").producer().pipe(range(1200));
  await one.append(...values);

  const bodies = [];
  const follow = (headers) => {
    const noting = async (url, init) => {
      const response = await fetch(url, { ...init, headers: { ...init.headers, ...headers } });
      bodies.push(await response.clone().text());
      return response;
    };
    return collect(new Client(server.url, { fetch: noting }).stream(root).follow({ wait: false }));
  };
  const [rows, whole] = [await follow(), await follow({ accept: "text/event-stream" })];
  const withoutPosition = (item) => ({ ...item, position: undefined });
  expect(rows.map(withoutPosition)).toEqual(whole.map(withoutPosition));
  expect(bodies.map((body) => body.includes("event: rows"))).toEqual([true, false]);
  for (const index of [3, 8, 14, 30, 700]) {
    const rest = await collect(root.follow({ after: rows[index].position, wait: false }));
    expect(rest.map(withoutPosition)).toEqual(rows.slice(index + 1).map(withoutPosition));
  }
});
