// What bullmq.js does, on this SDK: node-jobs.js SDK URL SECONDS.
import { randomBytes } from "node:crypto";
import { setTimeout } from "node:timers/promises";

const IN_FLIGHT = 4096;
const BULK = 256;

const [sdk, url, seconds] = process.argv.slice(2);
const { Client, WorkerPool } = await import(sdk);
const client = await new Client(url, { token: process.env.ANABRANCH_TOKEN }).connect();
const queue = client.queue("bench-1");
let [count, handled] = [0, 0];
const pool = new WorkerPool(queue, async () => void handled++, { workers: 256 });

const payload = () => randomBytes(127).toString("hex");
const start = performance.now();
while (performance.now() - start < seconds * 1000) {
  if (count - handled + BULK > IN_FLIGHT) {
    await setTimeout(2);
  } else {
    count += (await queue.enqueueAll(Array.from({ length: BULK }, payload))).length;
  }
}
const deadline = performance.now() + 60_000;
while ((await queue.info()).counts.succeeded < count) {
  if (performance.now() > deadline) throw new Error("some jobs never completed");
  await setTimeout(2);
}
console.log(JSON.stringify({ count, per_second: (count * 1000) / (performance.now() - start) }));
await pool.shutdown();
