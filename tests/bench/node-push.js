// Receives push deliveries, verifies each, and prints how long they took: node-push.js SDK URL JOBS SIZE.
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";

const BULK_BYTES = 256_000;

const [sdk, url, ...numbers] = process.argv.slice(2);
const [total, size] = numbers.map(Number);
const { Client, verifyPush } = await import(sdk);
const secret = randomBytes(32).toString("hex");
const receiver = createServer((request, reply) => {
  const chunks = [];
  request.on("data", (chunk) => chunks.push(chunk));
  request.on("end", async () => {
    (await verifyPush({ headers: request.headers, body: Buffer.concat(chunks) }, secret)).json();
    reply.end();
  });
});
await once(receiver.listen(0, "127.0.0.1"), "listening");

const queue = new Client(url, { token: process.env.ANABRANCH_TOKEN }).queue("bench-1");
const payload = () => randomBytes(size / 2 - 1).toString("hex");
await queue.configure({ concurrency: 256 });
const jobs = [];
while (jobs.length < total) {
  const length = Math.min(Math.ceil(BULK_BYTES / size), 1000, total - jobs.length);
  jobs.push(...(await queue.enqueueAll(Array.from({ length }, payload))));
}
const start = performance.now();
await queue.pushTo(`http://127.0.0.1:${receiver.address().port}/`, { secret });
await jobs.at(-1).result();
while ((await queue.info()).counts.succeeded < jobs.length) {
  if (performance.now() - start > 120_000) throw new Error("some jobs never completed");
}
const [count, seconds] = [jobs.length, (performance.now() - start) / 1000];
console.log(JSON.stringify({ count, seconds, per_second: count / seconds }));
process.exit();
