// Parents fan out and wait for their children, while workers and the server are killed at random.

import { readFile, writeFile } from "node:fs/promises";
import { applySuperseded } from "anabranch";
import { collect, dataOf, range } from "../sdk/harness.js";
import { startServer } from "../server.js";
import { eachPool } from "./harness.js";

const [PARENTS, CHILDREN, WORKERS, JOBS_PER_WORKER] = [100, 50, 4, 8];
/** A parent has two steps, and a child one. */
const STEPS = PARENTS * (2 + CHILDREN);
const [KILLS, SERVER_KILLS] = [16, 4];
const SEED = Number(process.env.SEED ?? 1);
const TIMEOUT_MS = 900_000;

/** Gives a function that draws a whole number below its argument. */
function seeded(seed) {
  let state = seed;
  return (bound) => {
    state = (Math.imul(state, 1664525) + 1013904223) >>> 0;
    return Math.floor((state / 2 ** 32) * bound);
  };
}

/** Each kill comes once so many steps have really run, and takes a worker or else the server. */
function planKills() {
  const draw = seeded(SEED);
  const victim = (index) => (index < SERVER_KILLS ? "server" : draw(WORKERS));
  const kills = range(KILLS).map((index) => ({ after: draw(STEPS), victim: victim(index) }));
  return kills.sort((a, b) => a.after - b.after);
}

/** The steps that have really run, as the programs noted them. */
async function executions(path) {
  const lines = (await readFile(path, "utf8")).split("\n").slice(0, -1);
  return lines
    .map((line) => line.split(" "))
    .map(([job, attempt, name]) => ({
      step: `job:${job}/events worker/step:${name}#1`,
      attempt: Number(attempt),
    }));
}

/** What a reader of the job's whole view is left with. */
async function viewOf(job) {
  let kept = [];
  for (const item of await collect(job.stream.follow())) {
    kept = applySuperseded(kept, item);
    kept.push(item);
  }
  return kept;
}

async function survivesKills(rig, expect) {
  const server = rig.owning(await startServer());
  rig.use(server);
  // A killed worker's jobs wait out their leases, and each spends an attempt.
  await rig.queue.configure({ leaseMs: 3000, maxAttempts: 100, backoffMs: 1, maxBackoffMs: 1 });
  const path = rig.file("executions");
  await writeFile(path, "");
  const parents = [];
  for (const index of range(PARENTS)) {
    // Children outrank parents, so parents start, resume and end all through the run.
    const options = { priority: -1 - index, maxAttempts: 100 };
    parents.push(await rig.order(`parent ${index * CHILDREN} ${CHILDREN} ${path}`, options));
  }

  const startWorker = () => rig.startWorker({ workers: JOBS_PER_WORKER, retryMs: TIMEOUT_MS });
  const workers = range(WORKERS).map(startWorker);
  const progress = async () => (await executions(path)).length;
  for (const { after, victim } of planKills()) {
    await expect.poll(progress, { timeout: TIMEOUT_MS }).toBeGreaterThan(after);
    if (victim === "server") {
      await server.restart("SIGKILL");
    } else {
      expect(await workers[victim].stop()).toBe("SIGKILL");
      workers[victim] = startWorker();
    }
  }

  const finishedIn = new Map();
  for (const [index, parent] of parents.entries()) {
    const numbers = range(CHILDREN).map((child) => index * CHILDREN + child);
    expect(await parent.result()).toEqual(numbers.map((number) => number * number));

    const view = await viewOf(parent);
    const outputAt = (...path) => dataOf(view.filter((item) => `${item.path}` === `${path}`));
    expect(outputAt()).toEqual(["before", "plan", "between", "gather", "after"]);
    expect(numbers.map((number) => outputAt(`child-${number}`))).toEqual(numbers.map((it) => [it]));
    for (const { event, stream, producer, attempt } of view) {
      if (event !== "finished" || !producer.startsWith("worker/step:")) continue;
      const step = `${stream} ${producer}`;
      finishedIn.set(step, [...(finishedIn.get(step) ?? []), attempt]);
    }
  }
  expect((await rig.queue.info()).counts).toMatchObject({
    succeeded: PARENTS * (1 + CHILDREN),
    ...{ ready: 0, delayed: 0, running: 0, waiting: 0, dead: 0, cancelled: 0 },
  });

  // The journal has each step's result once, and the attempt that recorded it was the last to run it.
  const lastRanIn = new Map();
  const ran = await executions(path);
  for (const { step, attempt } of ran) {
    lastRanIn.set(step, [Math.max(attempt, ...(lastRanIn.get(step) ?? []))]);
  }
  expect(finishedIn.size).toBe(STEPS);
  expect([...lastRanIn].filter(([step, last]) => `${finishedIn.get(step)}` !== `${last}`)).toEqual(
    [],
  );
  expect(lastRanIn.size).toBe(STEPS);
  expect(new Set(ran.map(({ step, attempt }) => `${step} ${attempt}`)).size).toBe(ran.length);
}

eachPool(
  undefined,
  "100 parents with 50 children each finish, with no step and no output repeated, through kills",
  survivesKills,
  { needs: "parent", timeout: TIMEOUT_MS },
);
