// A server or a proxy goes away and comes back. The pool works on, and no job spends an attempt.

import { startNginx } from "../nginx.js";
import { startServer } from "../server.js";
import { eachPool, ended, HOUR_MS, started } from "./harness.js";

const UNHARMED = { state: "succeeded", failures: [] };
/** The calls of a pool, as both protocols spell them. */
const [CLAIMS, VERDICTS] = [/\/claim$/i, /\/finish$/i];
const test = (...declaration) => eachPool(undefined, ...declaration);

/** A worker behind nginx, with one job running and one slot free. */
async function deploy(rig, { retryMs, bodyLimit } = {}) {
  const server = rig.owning(await startServer());
  const nginx = rig.owning(await startNginx(server.url, { bodyLimit }));
  rig.use(server);
  await rig.queue.configure({ leaseMs: HOUR_MS });
  const job = await rig.hold("wait");
  const url = rig.pool.speaksGrpc ? nginx.grpcUrl : nginx.url;
  const worker = rig.startWorker({ url, workers: 2, retryMs });
  await started(job);
  return { server, nginx, job, worker };
}

test("the server is killed under a worker that reaches it directly", async (rig, expect) => {
  const server = rig.owning(await startServer());
  rig.use(server);
  const job = await rig.hold("wait");
  rig.startWorker();
  await started(job);
  await server.restart("SIGKILL", job.release);
  expect(await ended(job)).toMatchObject({ ...UNHARMED, attempts: 1 });
  await rig.expectFreeWorker();
});

test("the server restarts behind nginx, which answers 502", async (rig, expect) => {
  const { server, nginx, job } = await deploy(rig);
  await server.restart("SIGTERM", async () => {
    await job.release();
    await expect.poll(() => nginx.refusals(CLAIMS)).toBeGreaterThan(1);
  });
  expect(await ended(job)).toMatchObject({ ...UNHARMED, attempts: 1 });
  await rig.expectFreeWorker();
});

test("nginx answers by itself, with one status after another", async (rig, expect) => {
  const { server, nginx, job } = await deploy(rig);
  let stopAnswering = await nginx.answerWith(404);
  await server.restart("SIGKILL", job.release);
  for (const next of [401, 403, 429, 200, undefined]) {
    const before = await nginx.refusals(CLAIMS);
    await expect.poll(() => nginx.refusals(CLAIMS)).toBeGreaterThan(before + 1);
    const stopLast = stopAnswering;
    if (next) stopAnswering = await nginx.answerWith(next);
    await stopLast();
  }
  expect(await ended(job)).toMatchObject({ ...UNHARMED, attempts: 1 });
  await rig.expectFreeWorker();
});

test("nginx is killed and started again", async (rig, expect) => {
  const { nginx, job } = await deploy(rig);
  await nginx.restart(job.release);
  expect(await ended(job)).toMatchObject({ ...UNHARMED, attempts: 1 });
  await rig.expectFreeWorker();
});

test("an outage outlasts the retry time, and takes some of a job's output", async (rig, expect) => {
  const { server, nginx, job } = await deploy(rig, { retryMs: 100 });
  await server.restart("SIGKILL", async () => {
    await job.release();
    await expect.poll(() => nginx.refusals(VERDICTS)).toBeGreaterThan(0);
  });
  expect(await ended(job)).toMatchObject({ ...UNHARMED, attempts: 2 });
  await rig.expectFreeWorker();
});

test("a worker that is stopped during an outage reports its job afterwards", async (rig, expect) => {
  const { server, nginx, job, worker } = await deploy(rig);
  await server.restart("SIGKILL", async () => {
    await expect.poll(() => nginx.refusals(CLAIMS)).toBeGreaterThan(0);
    worker.kill("SIGTERM");
    await job.release();
  });
  expect(await worker.exited).toBe(0);
  expect(await job.info()).toMatchObject({ ...UNHARMED, attempts: 1 });
});

test(
  "a result or output that is too large for nginx ends its job with the name of that limit",
  async (rig, expect) => {
    await deploy(rig, { bodyLimit: "1m" });
    for (const verb of ["return-bytes", "write-bytes"]) {
      if (rig.pool.lacks.includes(verb)) continue;
      const info = await ended(await rig.order(`${verb} ${2 << 20}`, { maxAttempts: 2 }));
      expect([verb, info.state, info.attempts]).toEqual([verb, "dead", 1]);
      expect(info.failures[0].error).toMatch(/proxy.*limit/);
    }
    await rig.expectFreeWorker();
  },
  { needs: "return-bytes" },
);
