import { once } from "node:events";
import { createServer } from "node:http";
import { buffer } from "node:stream/consumers";
import {
  Client,
  ConflictError,
  InvalidError,
  JobError,
  UnauthenticatedError,
  verifyPush,
  WorkerPool,
} from "anabranch";
import { expect, inject, onTestFinished, test, vi } from "vitest";
import {
  collect,
  dataOf,
  deferred,
  failureOf,
  listen,
  makeToken,
  run,
  useServer,
} from "./harness.js";

const HOUR_MS = 3_600_000;
const server = useServer();

function startPool(queue, handler, options) {
  const pool = new WorkerPool(queue, handler, options);
  onTestFinished(() => pool.shutdown(0));
  return pool;
}

test("a job that fails is retried, dies with its errors and log, and can be revived", async () => {
  const queue = server.client.queue("flaky");
  startPool(queue, (job) => {
    job.log(`attempt ${job.attempt}`);
    if (job.origin !== job.id) return "revived";
    throw new JobError(`no ${job.attempt}`, { retryAfterMs: 1, permanent: job.attempt === 2 });
  });
  const job = await queue.enqueue({ snake_case: 1 });
  expect((await failureOf(job.result())).outcome.state).toBe("failed");
  const failures = [{ error: "no 1", time: expect.any(Date) }, { error: "no 2" }];
  expect(await collect(queue.jobs("dead"))).toMatchObject([{ data: { snake_case: 1 }, failures }]);
  const log = (await collect(job.stream.read())).filter(({ event }) => event === "info");
  expect(log.map(({ data }) => data)).toEqual(["attempt 1", "attempt 2"]);
  await expect(job.cancel()).rejects.toThrow(ConflictError);
  expect(await (await job.retry()).result()).toBe("revived");
});

/** Starts a job that runs until its signal is aborted. `stopped` gives the reason. */
async function startStuckJob(queue, settings) {
  const [started, stopped] = [deferred(), deferred()];
  await server.client.queue(queue.name).configure(settings);
  startPool(queue, async (_, signal) => {
    started.resolve();
    await once(signal, "abort");
    stopped.resolve(signal.reason);
  });
  const job = await server.client.queue(queue.name).enqueue("long", { maxAttempts: 1 });
  await started;
  return { job, stopped };
}

/** A client whose waits for an outcome get this status and nothing else. */
const refusingWatches = (status) =>
  new Client(server.url, {
    fetch: async (url, init) =>
      url.pathname === "/v1/await_outcome" ? new Response("", { status }) : fetch(url, init),
  });

test("a cancel reaches the handler long before a renewal would", async () => {
  const queue = server.client.queue("cancelled");
  const { job, stopped } = await startStuckJob(queue, { leaseMs: HOUR_MS });
  await job.cancel();
  expect(await stopped).toMatchObject({
    kind: "lease_lost",
    problem: expect.stringMatching(/cancelled/),
  });
});

test("a worker that may not watch its job learns of a cancel at its next renewal", async () => {
  const queue = refusingWatches(403).queue("unwatched");
  const { job, stopped } = await startStuckJob(queue, { leaseMs: 1500 });
  await job.cancel();
  expect((await stopped).kind).toBe("lease_lost");
});

test("a handler is stopped when its time is up, though the server does not say so", async () => {
  const queue = refusingWatches(503).queue("overdue");
  const { stopped } = await startStuckJob(queue, { leaseMs: HOUR_MS, timeoutMs: 300 });
  expect((await stopped).problem).toMatch(/run out of time/);
});

test.each([
  ["succeeded", () => "sent"],
  ["dead", () => Promise.reject(new JobError("no such user", { permanent: true }))],
])("a job ends as %s after an outage longer than the retry time", async (state, handler) => {
  let outage = 2;
  const failing = (url, init) =>
    url.pathname === "/v1/finish" && outage-- > 0 ? Promise.reject("down") : fetch(url, init);
  const queue = new Client(server.url, { fetch: failing, retryTimeMs: 0 }).queue(state);
  const job = await queue.enqueue(1);
  startPool(queue, handler);
  await job.stream.outcome();
  expect(await job.info()).toMatchObject({ state, attempts: 1 });
});

/** A queue whose claims are held back until an `end_claim` has overtaken them, and noted. */
function withLateClaims(name) {
  const [asked, overtaken] = [deferred(), deferred()];
  const claims = [];
  const late = async (url, init) => {
    const isClaim = url.pathname === "/v1/claim";
    if (isClaim) await (asked.resolve(), overtaken);
    const response = await fetch(url, init);
    if (isClaim) claims.push({ ...JSON.parse(init.body), ...(await response.clone().json()) });
    if (url.pathname === "/v1/end_claim") overtaken.resolve();
    return response;
  };
  return { queue: new Client(server.url, { fetch: late }).queue(name), asked, claims };
}

test("an idle pool waits in one long claim, which a shutdown ends", async () => {
  const { queue, asked, claims } = withLateClaims("idle");
  const pool = startPool(queue, () => {});
  await asked;
  await pool.shutdown(0);
  expect(claims).toMatchObject([{ wait_ms: 20_000, jobs: [] }]);
});

test("a job that is claimed during a shutdown is handed back", async () => {
  const { queue, asked } = withLateClaims("claimed-late");
  const job = await queue.enqueue(1, { maxAttempts: 1 });
  const pool = startPool(queue, () => {});
  await asked;
  await pool.shutdown(0);
  expect(await job.info()).toMatchObject({ state: "ready", attempts: 1, failures: [] });
});

test("a shutdown does not hand back a job whose result is on its way", async () => {
  const [telling, delay] = [deferred(), deferred()];
  const finishes = [];
  const slow = async (url, init) => {
    if (url.pathname === "/v1/finish" && finishes.push(init.body) === 1) {
      telling.resolve();
      await delay;
    }
    return fetch(url, init);
  };
  const queue = new Client(server.url, { fetch: slow }).queue("on-its-way");
  const job = await queue.enqueue(1);
  const pool = startPool(queue, () => "sent");
  await telling;
  const shutdown = pool.shutdown(0);
  // A round trip outlasts a grace of nothing.
  await job.info();
  await job.info();
  delay.resolve();
  await shutdown;
  expect(finishes).toHaveLength(1);
  expect(await job.result()).toBe("sent");
});

const cycle = { code: 7 };
cycle.self = cycle;

test.each([
  ["a plain object", cycle, /^\{"code":7,"self":"\[repeated\]"\}$/],
  ["an object with no prototype", Object.create(null), /cannot be shown/],
  ["undefined", undefined, /^undefined$/],
  ["a Response", new Response("no", { status: 503, statusText: "Busy" }), /^HTTP 503 Busy$/],
  ["an object with a Response", { got: new Response(null, { status: 429 }) }, /"HTTP 429"/],
  ["an error with no message", new RangeError(), /^RangeError\n +at .*jobs.test.js/],
  [
    "an error with causes",
    new TypeError("fetch failed", { cause: new Error("no route", { cause: { errno: 113 } }) }),
    /^TypeError: fetch failed\ncaused by: Error: no route\ncaused by: \{"errno":113\}\n +at /,
  ],
  [
    "an AggregateError",
    new AggregateError([new Error("first"), "second"]),
    /^AggregateError\ncaused by: Error: first\ncaused by: second\n +at /,
  ],
  ["a JobError", new JobError("busy", { cause: "429" }), /^busy\ncaused by: 429$/],
])("the reason is kept when a handler throws %s", async (name, thrown, reason) => {
  const queue = server.client.queue(name);
  startPool(queue, () => Promise.reject(thrown));
  const job = await queue.enqueue(1, { maxAttempts: 1 });
  await job.stream.outcome();
  expect((await job.info()).failures[0].error).toMatch(reason);
});

test("a generator's job ends as the generator does, after all that it has yielded", async () => {
  const queue = server.client.queue("generated");
  startPool(queue, function* ({ data }) {
    yield "first";
    if (data === "throw") throw new InvalidError("its own error");
    if (data === "unfit") yield NaN;
    return "result";
  });
  const jobs = await queue.enqueueAll(["return", "throw", "unfit"], {
    maxAttempts: 2,
    backoffMs: 1,
  });
  for (const job of jobs) expect(dataOf(await collect(job.stream.follow()))[0]).toBe("first");
  const saying = (text) => ({ error: expect.stringContaining(text) });
  expect(await Promise.all(jobs.map((job) => job.info()))).toMatchObject([
    { outcome: { result: "result" } },
    { state: "dead", failures: [saying("its own error"), saying("its own error")] },
    { state: "dead", failures: [saying("is NaN")] },
  ]);
});

test("an uncaught exception is thrown from run, once the running job has finished", async () => {
  const program = `
    const { Client, WorkerPool } = await import("${inject("compiledSdk")}");
    const handler = () => new Promise((resolve) => setImmediate(() => {
      setImmediate(resolve, "sent");
      throw new Error("from a callback");
    }));
    await new WorkerPool(new Client("${server.url}").queue("uncaught"), handler).run();`;
  const job = await server.client.queue("uncaught").enqueue(1);
  const worker = run(process.execPath, ["--input-type=module", "--eval", program]);
  expect(await failureOf(worker)).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("Error: from a callback"),
  });
  expect((await job.info()).outcome).toEqual({ state: "completed", result: "sent" });
});

test("a failure with an impossible delay is still recorded", async () => {
  const queue = server.client.queue("impossible");
  startPool(queue, () => Promise.reject(new JobError("busy", { retryAfterMs: NaN })));
  const job = await queue.enqueue(1, { maxAttempts: 1 });
  await expect(job.result()).rejects.toThrow(/busy.*NaN/);
});

test("a real push delivery is verified, and no altered one is", async () => {
  const secret = "a secret of at least thirty-two bytes";
  const received = deferred();
  const target = createServer(async (request, reply) => {
    received.resolve({ headers: request.headers, body: await buffer(request) });
    reply.end();
  });
  const [queue, url] = [server.client.queue("pushed"), await listen(target)];
  await queue.pushTo(url, { secret });
  const { id } = await queue.enqueue({ to: "é" });
  const { headers, body } = await received;

  for (const request of [{ headers, body }, new Request(url, { method: "POST", headers, body })]) {
    const delivery = await verifyPush(request, secret);
    expect(delivery).toMatchObject({ id, origin: id, attempt: 1, queue: "pushed" });
    expect(delivery.json()).toEqual({ to: "é" });
  }
  const apiToken = { authorization: `Bearer ${await makeToken(secret)}` };
  await expect(verifyPush({ headers, body }, "another")).rejects.toThrow(UnauthenticatedError);
  await expect(verifyPush({ headers, body }, undefined)).rejects.toThrow(/secret is missing/);
  await expect(verifyPush({ headers, body: `${body} ` }, secret)).rejects.toThrow(/byte for byte/);
  await expect(verifyPush({ headers, body: { to: "é" } }, secret)).rejects.toThrow(/raw body/);
  await expect(verifyPush({ headers: {}, body }, secret)).rejects.toThrow(/no delivery token/);
  await expect(verifyPush({ headers: apiToken, body }, secret)).rejects.toThrow(/not a delivery's/);
  const clock = vi.spyOn(Date, "now").mockReturnValue(Date.now() + 301_000);
  onTestFinished(() => clock.mockRestore());
  await expect(verifyPush({ headers, body }, secret)).rejects.toThrow(/expired/);
});
