// However a terminal, a supervisor or the kernel ends a worker, no job is stranded and no command
// runs on.

import { open } from "node:fs/promises";
import { useServer } from "../sdk/harness.js";
import { eachPool, ended, HOUR_MS, isRunning, started } from "./harness.js";

const SHORT_LEASE_MS = 1500;
const HANDED_BACK = { state: "ready", failures: [] };
const server = useServer();
const test = (...declaration) => eachPool(server, ...declaration);
const forCommands = { only: (pool) => pool.runsCommands };

/** A terminal signals the whole process group. */
const signalGroup = (worker, signal) => process.kill(-worker.pid, signal);

/** Waits until a worker with a free slot has stopped claiming, and gives a job that it leaves. */
async function leftWhileDraining(rig, expect) {
  let job;
  const isLeft = async () => {
    job = await rig.order("echo late");
    const signal = AbortSignal.timeout(500);
    await job.stream.outcome({ signal }).catch(() => {});
    return (await job.info()).state === "ready";
  };
  await expect.poll(isLeft).toBe(true);
  return job;
}

for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) {
  test(`at ${signal} it finishes its job, starts no other and exits`, async (rig, expect) => {
    const job = await rig.hold("wait");
    const worker = rig.startWorker({ workers: 2 });
    await started(job);
    signalGroup(worker, signal);
    const late = await leftWhileDraining(rig, expect);
    await job.release();
    expect(await worker.exited).toBe(0);
    expect(await job.info()).toMatchObject({ state: "succeeded", attempts: 1 });
    expect(await late.info()).toMatchObject(HANDED_BACK);
  });
}

test("when the grace is over it hands back even a job that will not stop", async (rig, expect) => {
  await rig.queue.configure({ leaseMs: HOUR_MS });
  const jobs = [await rig.hold("wait"), await rig.order("hang")];
  if (!rig.pool.lacks.includes("block")) jobs.push(await rig.hold("block"));
  const worker = rig.startWorker({ workers: 3, graceMs: 0 });
  const processes = await Promise.all(jobs.map(started));
  worker.kill("SIGTERM");
  expect(await worker.exited).toBe(0);
  for (const job of jobs) expect(await job.info()).toMatchObject(HANDED_BACK);
  for (const pid of processes) await expect.poll(() => isRunning(pid)).toBe(false);
});

for (const signal of ["SIGINT", "SIGTERM"]) {
  test(`a second ${signal} ends the grace, and the job is handed back`, async (rig, expect) => {
    const job = await rig.hold("wait");
    const worker = rig.startWorker({ workers: 2 });
    await started(job);
    worker.kill(signal);
    await leftWhileDraining(rig, expect);
    worker.kill(signal);
    await worker.exited;
    expect(await job.info()).toMatchObject(HANDED_BACK);
  });
}

for (const signal of ["SIGKILL", "SIGQUIT"]) {
  test(`after ${signal} nothing runs on, and another worker does the job`, async (rig, expect) => {
    await rig.queue.configure({ leaseMs: SHORT_LEASE_MS });
    const [job, stubborn] = [await rig.hold("wait", { maxAttempts: 2 }), await rig.order("hang")];
    const worker = rig.startWorker({ workers: 2, under: ["prlimit", "--core=0"] });
    const processes = await Promise.all([job, stubborn].map(started));
    signalGroup(worker, signal);
    for (const pid of processes) await expect.poll(() => isRunning(pid)).toBe(false);
    await job.release();
    rig.startWorker();
    expect(await ended(job)).toMatchObject({ state: "succeeded", attempts: 2 });
  });
}

test("a worker that was frozen past its lease records nothing, and works on", async (rig, expect) => {
  await rig.queue.configure({ leaseMs: SHORT_LEASE_MS });
  const job = await rig.hold("wait", { maxAttempts: 2 });
  const worker = rig.startWorker();
  await started(job);
  worker.kill("SIGSTOP");
  await rig.queue.configure({ leaseMs: HOUR_MS });
  const [successor] = await rig.queue.claim({ waitMs: 20_000 });
  await job.release();
  worker.kill("SIGCONT");
  await rig.expectFreeWorker();
  await successor.complete("the second attempt's");
  expect(await job.result()).toBe("the second attempt's");
});

test("a job that kills each of its workers ends up dead", async (rig, expect) => {
  await rig.queue.configure({ leaseMs: 500 });
  const job = await rig.order("die", { maxAttempts: 2 });
  await rig.startWorker().exited;
  await rig.startWorker().exited;
  expect(await ended(job)).toMatchObject({ state: "dead", attempts: 2 });
});

test(
  "under nohup it ignores SIGHUP",
  async (rig, expect) => {
    const worker = rig.startWorker({ under: ["nohup"] });
    const job = await rig.hold("wait");
    await started(job);
    worker.kill("SIGHUP");
    await job.release();
    await rig.expectFreeWorker();
    expect(worker.exitCode).toBe(null);
  },
  // Node forgets at its start which signals were ignored.
  { only: (pool) => pool.name !== "TypeScript" },
);

test(
  "a supervisor that signals the command too, as systemd does, costs the job nothing",
  async (rig, expect) => {
    const job = await rig.hold("wait");
    const worker = rig.startWorker();
    process.kill(await started(job), "SIGTERM");
    worker.kill("SIGTERM");
    expect(await worker.exited).toBe(0);
    expect(await job.info()).toMatchObject(HANDED_BACK);
  },
  forCommands,
);

test(
  "a worker whose own output cannot be written strands no job",
  async (rig, expect) => {
    const [fullDisk, job] = [await open("/dev/full", "w"), await rig.hold("wait")];
    const worker = rig.startWorker({ workers: 2, stdout: fullDisk.fd });
    await fullDisk.close();
    await rig.expectFreeWorker();
    await rig.expectFreeWorker();
    await job.release();
    expect(await ended(job)).toMatchObject({ state: "succeeded", attempts: 1 });
    worker.kill("SIGTERM");
    expect(await worker.exited).toBe(1);
  },
  forCommands,
);
