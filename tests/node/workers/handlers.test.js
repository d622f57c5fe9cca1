// Whatever a handler raises, returns or blocks on, only its own job suffers.

import { collect, dataOf, range, useServer } from "../sdk/harness.js";
import { eachPool, ended, HOUR_MS, isRunning, started } from "./harness.js";

const SHORT_LEASE_MS = 1500;
const server = useServer();
const test = (...declaration) => eachPool(server, ...declaration);

test("every job is done once, and no more at a time than there are workers", async (rig, expect) => {
  const held = [await rig.hold("wait"), await rig.hold("wait")];
  const jobs = await Promise.all(range(20).map((number) => rig.order(`echo ${number}`)));
  rig.startWorker({ workers: 2 });
  await Promise.all(held.map(started));
  expect((await rig.queue.info()).counts).toMatchObject({ running: 2, ready: 20 });
  await held[0].release();
  expect(await Promise.all(jobs.map((job) => rig.answer(job)))).toEqual(range(20).map(String));
  expect((await rig.queue.info()).counts).toMatchObject({ running: 1, succeeded: 21 });
});

test("a failure keeps its reason, and costs neither a neighbour nor a worker", async (rig, expect) => {
  const neighbour = await rig.hold("wait");
  rig.startWorker({ workers: 2 });
  await started(neighbour);
  const failures = [
    { order: "fail", attempts: 2, reasons: ["cannot save", "the disk is full"] },
    { order: "fail-at-length", attempts: 2, reasons: ["long long"] },
    { order: "crash", attempts: 2, reasons: ["out of cheese"] },
    { order: "give-up", attempts: 1, reasons: ["no such user"] },
    { order: "return-nan", attempts: 1, reasons: [/nan|out of range/i] },
    { order: `return-bytes ${5 << 20}`, attempts: 1, reasons: ["max-record-bytes"] },
    { order: `write-bytes ${5 << 20}`, attempts: 1, reasons: ["max-record-bytes"] },
  ];
  for (const { order, attempts, reasons } of failures) {
    if (rig.pool.lacks.includes(order.split(" ")[0])) continue;
    const info = await ended(await rig.order(order, { maxAttempts: 2 }));
    expect([order, info.state, info.attempts]).toEqual([order, "dead", attempts]);
    for (const reason of reasons) expect(info.failures.at(-1).error).toMatch(reason);
  }
  await rig.expectFreeWorker();
  await neighbour.release();
  expect(await ended(neighbour)).toMatchObject({ state: "succeeded", attempts: 1 });
});

test(
  "a task that a handler leaves behind can fail, and no job with it",
  async (rig, expect) => {
    const neighbour = await rig.hold("wait");
    rig.startWorker({ workers: 2 });
    await started(neighbour);
    expect((await ended(await rig.order("stray"))).state).toBe("succeeded");
    await rig.expectFreeWorker();
    await neighbour.release();
    expect(await ended(neighbour)).toMatchObject({ state: "succeeded", attempts: 1 });
  },
  { needs: "stray" },
);

test("a value comes back as it went in", async (rig, expect) => {
  rig.startWorker();
  const value = { id: 712345678901234567n, text: "wave \ud83c", more: [0.1, "é\u2028🌊", null] };
  const json = '{"id":712345678901234567,"text":"wave \\ud83c","more":[0.1,"é\u2028🌊",null]}';
  const answer = await rig.answer(await rig.queue.enqueue(value, { maxAttempts: 1 }));
  expect(answer).toEqual(rig.pool.runsCommands ? json : value);
});

test(
  "what a handler yields is its job's output",
  async (rig, expect) => {
    rig.startWorker();
    const job = await rig.order("yield one two three");
    expect(dataOf(await collect(job.stream.follow()))).toEqual(["one", "two", "three"]);
    expect((await job.info()).state).toBe("succeeded");
  },
  { needs: "yield" },
);

test("a cancel stops the handler long before a renewal would", async (rig, expect) => {
  await rig.queue.configure({ leaseMs: HOUR_MS });
  const job = await rig.hold("wait");
  rig.startWorker();
  await started(job);
  await job.cancel();
  await rig.expectFreeWorker();
  expect((await job.info()).state).toBe("cancelled");
});

test("a handler that ignores its time-out loses its worker, with a warning", async (rig, expect) => {
  await rig.queue.configure({ leaseMs: HOUR_MS, timeoutMs: 1000 });
  const job = await rig.order("hang");
  const worker = rig.startWorker();
  expect((await ended(job)).failures).toMatchObject([{ cause: "timeout" }]);
  await rig.queue.configure({ timeoutMs: 0 });
  await rig.expectFreeWorker();
  await expect.poll(() => worker.log).toContain(job.id);
});

test(
  "a handler that blocks its thread keeps every lease, and loses its worker at a cancel",
  async (rig, expect) => {
    await rig.queue.configure({ leaseMs: SHORT_LEASE_MS });
    const [neighbour, blocked] = [await rig.hold("wait"), await rig.hold("block")];
    rig.startWorker({ workers: 2 });
    await Promise.all([neighbour, blocked].map(started));
    await outlastLease(rig);
    expect((await rig.queue.info()).counts).toMatchObject({ running: 2, dead: 0 });
    await blocked.cancel();
    await rig.expectFreeWorker();
    await neighbour.release();
    expect(await ended(neighbour)).toMatchObject({ state: "succeeded", attempts: 1 });
  },
  { needs: "block" },
);

test("a handler keeps its job for longer than one lease", async (rig, expect) => {
  await rig.queue.configure({ leaseMs: SHORT_LEASE_MS });
  const job = await rig.hold("wait");
  rig.startWorker();
  await started(job);
  await outlastLease(rig);
  await job.release();
  expect(await ended(job)).toMatchObject({ state: "succeeded", attempts: 1 });
});

test(
  "a command that ignores a cancel is killed with all that it started",
  async (rig, expect) => {
    const job = await rig.order("hang");
    rig.startWorker();
    const child = await started(job);
    await job.cancel();
    await expect.poll(() => isRunning(child)).toBe(false);
  },
  { only: (pool) => pool.runsCommands },
);

/** Waits until a lease that begins now, and that nobody renews, has run out. */
async function outlastLease(rig) {
  const queue = server.client.queue(`${rig.queue.name}-clock`);
  await queue.configure({ leaseMs: SHORT_LEASE_MS });
  const job = await queue.enqueue("tick", { maxAttempts: 1 });
  await queue.claim();
  await job.stream.outcome();
}
