// The row `interfaces` on the TypeScript SDK: node-works.js SDK URL WORK COUNT SIZE.
import { randomBytes } from "node:crypto";
import { setTimeout } from "node:timers/promises";

const WORKERS = 64;
const BATCH_BYTES = 1 << 20;
const DIFFERENT_TEXTS = 64;

const [sdk, url, work, ...numbers] = process.argv.slice(2);
const [total, size] = numbers.map(Number);
const { Client, WorkerPool } = await import(sdk);
const client = await new Client(url, { token: process.env.ANABRANCH_TOKEN }).connect();
const made = Array.from({ length: DIFFERENT_TEXTS }, () => randomBytes(size / 2 - 1).toString("hex"));
const isWhole = (value) => value.length === size - 2;

function* texts(count = total) {
  for (let index = 0; index < count; index++) yield made[index % made.length];
}

async function countWhole(items) {
  let count = 0;
  for await (const item of items) if (item.kind === "data" && isWhole(item.data)) count += 1;
  return count;
}

async function runJobs(handler, enqueue) {
  const queue = client.queue(work);
  new WorkerPool(queue, handler, { workers: WORKERS });
  await enqueue(queue);
  for (;;) {
    const { ready, running } = (await queue.info()).counts;
    if (ready + running === 0) return;
    await setTimeout(2);
  }
}

async function enqueueInBatches(queue) {
  const most = Math.min(BATCH_BYTES / size, 256);
  for (let left = total; left > 0; left -= most) await queue.enqueueAll([...texts(Math.min(left, most))]);
}

function checkPayload(job) {
  if (!isWhole(job.data)) throw new Error("the payload is not whole");
}

const works = {
  read: () => countWhole(client.stream("narrow").read()),
  follow: () => countWhole(client.stream("narrow").follow({ wait: false })),
  "follow-wide": () => countWhole(client.stream("wide").follow({ wait: false })),
  feed: () => countWhole(client.feed({ wait: false })),
  append: () => client.stream("written").producer().pipe(texts()),
  output: () =>
    runJobs(
      () => texts(),
      (queue) => queue.enqueue(null),
    ),
  jobs: () => runJobs(checkPayload, enqueueInBatches),
};
const start = performance.now();
const count = (await works[work]()) ?? total;
console.log(JSON.stringify({ count, seconds: (performance.now() - start) / 1000 }));
process.exit();
