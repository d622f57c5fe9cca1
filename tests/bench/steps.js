// What `anabranch bench steps` does, from TypeScript: steps.js SDK URL HANDLERS STEPS SECONDS [--resume].

const [sdk, url, ...numbers] = process.argv.slice(2);
const [handlers, steps, seconds] = numbers.map(Number);
const { Client, WorkerPool } = await import(sdk);

const SIGNAL_TIMEOUT_MS = 86_400_000;

async function handle(job) {
  const [count, outputBytes] = job.data;
  let total = 0;
  for (let step = 0; step < count; step++) {
    total += await job.step("count", () => {
      if (outputBytes) job.output.append("x".repeat(outputBytes));
      return step;
    });
  }
  if (outputBytes) await job.waitSignal("go", { timeoutMs: SIGNAL_TIMEOUT_MS });
  return total;
}

async function checked(job) {
  const total = await job.result();
  if (total !== (steps * (steps - 1)) / 2) throw new Error(`a job's steps came to ${total}`);
  return steps;
}

const client = new Client(url);
const queue = client.queue("bench-1");
const pool = new WorkerPool(queue, handle, { workers: handlers });
const waiting = process.argv.includes("--resume") && (await queue.jobs("waiting").next()).value;
const start = performance.now();
let count = 0;
if (waiting) {
  await client.job(waiting.id).signal("go", null);
  count = await checked(client.job(waiting.id));
} else {
  const call = async () => {
    while (performance.now() - start < seconds * 1000) {
      const done = await checked(await queue.enqueue([steps, null]));
      count += done;
    }
  };
  await Promise.all(Array.from({ length: handlers }, call));
}
const elapsed = (performance.now() - start) / 1000;
await pool.shutdown();
console.log(JSON.stringify({ count, seconds: elapsed, per_second: count / elapsed }));
