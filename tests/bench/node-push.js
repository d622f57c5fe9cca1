// Receives push deliveries and verifies each, and prints how many a second: node-push.js SDK URL JOBS.
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";

const BULK = 1000;

const [sdk, url, total] = process.argv.slice(2);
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

const queue = new Client(url).queue("bench-1");
const payload = () => randomBytes(127).toString("hex");
await queue.configure({ concurrency: 256 });
const jobs = [];
while (jobs.length < total) jobs.push(...(await queue.enqueueAll(Array.from({ length: BULK }, payload))));
const start = performance.now();
await queue.pushTo(`http://127.0.0.1:${receiver.address().port}/`, { secret });
await jobs.at(-1).result();
while ((await queue.info()).counts.succeeded < jobs.length) {
  if (performance.now() - start > 120_000) throw new Error("some jobs never completed");
}
const count = jobs.length;
console.log(JSON.stringify({ count, per_second: (count * 1000) / (performance.now() - start) }));
process.exit();
