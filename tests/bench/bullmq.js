// Enqueues and completes 256-byte jobs on 256 handlers, and prints how many a second.
import { randomBytes } from "node:crypto";
import { setTimeout } from "node:timers/promises";

import { Queue, Worker } from "bullmq";

const IN_FLIGHT = 4096;
const BULK = 256;

const [port, seconds] = process.argv.slice(2).map(Number);
const connection = { host: "127.0.0.1", port };
const queue = new Queue("bench", { connection });
let [enqueued, handled] = [0, 0];
const worker = new Worker("bench", async () => void handled++, { connection, concurrency: 256 });
await Promise.all([queue.waitUntilReady(), worker.waitUntilReady()]);

const job = () => ({ name: "job", data: randomBytes(127).toString("hex") });
const start = performance.now();
while (performance.now() - start < seconds * 1000) {
  if (enqueued - handled + BULK > IN_FLIGHT) {
    await setTimeout(2);
  } else {
    enqueued += (await queue.addBulk(Array.from({ length: BULK }, job))).length;
  }
}
const deadline = performance.now() + 60_000;
while ((await queue.getCompletedCount()) < enqueued) {
  if (performance.now() > deadline) throw new Error("some jobs never completed");
  await setTimeout(2);
}
console.log((enqueued * 1000) / (performance.now() - start));
await Promise.all([worker.close(), queue.close()]);
