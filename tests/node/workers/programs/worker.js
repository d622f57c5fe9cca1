// The TypeScript worker of the suite in the folder above, whose `pools.js` lists what a payload can ask.

import { appendFileSync, existsSync } from "node:fs";
import { setTimeout } from "node:timers/promises";

const { SDK, ANABRANCH_URL, QUEUE, WORKERS, RETRY_MS, GRACE_MS } = process.env;
const { Client, Data, JobError, WorkerPool } = await import(SDK);

const POLL_INTERVAL_MS = 10;

const verbs = {
  echo: (argument) => argument,
  async wait(path, job, signal) {
    await job.log(`pid ${process.pid}`);
    while (!existsSync(path)) await setTimeout(POLL_INTERVAL_MS, null, { signal });
    await job.log("done waiting");
    return path;
  },
  async hang(_, job) {
    await job.log(`pid ${process.pid}`);
    await new Promise(() => {});
  },
  async *yield(words) {
    yield* words.split(" ");
  },
  fail() {
    throw new Error("cannot save", { cause: new Error("the disk is full") });
  },
  "fail-at-length": () => Promise.reject(new Error("long ".repeat(1 << 20))),
  crash: () => Promise.reject({ problem: "out of cheese" }),
  stray: () => void Promise.reject(new Error("stray")),
  "give-up": () => Promise.any([Promise.reject(new JobError("no such user", { permanent: true }))]),
  "return-nan": () => [NaN],
  "return-bytes": (count) => "x".repeat(count),
  "write-bytes": (count, job) => void job.output.append("x".repeat(count)),
  die: () => process.exit(9),
  async parent(argument, job) {
    const [, first, count, path] = /^(\d+) (\d+) (.*)$/.exec(argument);
    await job.output.append("before");
    const planned = Array.from({ length: Number(count) }, (_, index) => Number(first) + index);
    const numbers = await notedStep(job, path, "plan", "plan", planned);
    const spawn = (number) =>
      job.spawn(QUEUE, Data.text(`child ${number} ${path}`), { name: `child-${number}` });
    const children = await Promise.all(numbers.map(spawn));
    await job.output.append("between");
    const squares = await notedStep(job, path, "gather", "gather", await job.waitAll(children));
    await job.output.append("after");
    return squares;
  },
  child(argument, job) {
    const [, number, path] = /^(\d+) (.*)$/.exec(argument);
    return notedStep(job, path, "square", Number(number), number ** 2);
  },
};

function notedStep(job, path, name, output, result) {
  return job.step(name, async () => {
    appendFileSync(path, `${job.id} ${job.attempt} ${name}\n`);
    await job.output.append(output);
    return result;
  });
}

function handle(job, signal) {
  if (typeof job.data !== "string") return job.data;
  const [verb, ...words] = job.data.split(" ");
  return verbs[verb](words.join(" "), job, signal);
}

const queue = new Client(ANABRANCH_URL, { retryTimeMs: Number(RETRY_MS) }).queue(QUEUE);
await new WorkerPool(queue, handle, { workers: Number(WORKERS) }).run(Number(GRACE_MS));
