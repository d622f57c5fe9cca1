// Serves and calls a handler of empty steps: restate.js PORT ADMIN_PORT AT_ONCE STEPS SECONDS.
import { once } from "node:events";
import { Agent, request } from "node:http";
import { createServer } from "node:http2";
import { json } from "node:stream/consumers";

// The SDK calls this, and Node 20 lacks it.
Promise.withResolvers ??= () => {
  const parts = {};
  parts.promise = new Promise((resolve, reject) => Object.assign(parts, { resolve, reject }));
  return parts;
};
// By default it logs the start and the end of every invocation.
process.env.RESTATE_LOGGING = "ERROR";
const { createEndpointHandler, service } = await import("@restatedev/restate-sdk");

const [port, adminPort, atOnce, steps, seconds] = process.argv.slice(2).map(Number);

async function count(context, steps) {
  let total = 0;
  for (let step = 0; step < steps; step++) total += await context.run("count", () => step);
  return total;
}

// Its own client uses `fetch`, which costs more than this.
const agent = new Agent({ keepAlive: true });
async function post(port, path, body) {
  const headers = { "content-type": "application/json" };
  const sent = request({ host: "127.0.0.1", port, path, method: "POST", headers, agent });
  const [reply] = await once(sent.end(JSON.stringify(body)), "response");
  const answer = await json(reply);
  if (reply.statusCode >= 300) throw new Error(`${path}: ${JSON.stringify(answer)}`);
  return answer;
}

// Over HTTP/2 a handler keeps one stream open, and is not replayed for each step.
const services = [service({ name: "bench", handlers: { count } })];
const endpoint = createServer(createEndpointHandler({ services })).listen(0, "127.0.0.1");
await once(endpoint, "listening");
await post(adminPort, "/deployments", { uri: `http://127.0.0.1:${endpoint.address().port}` });

let jobs = 0;
async function call() {
  const total = await post(port, "/bench/count", steps);
  if (total !== (steps * (steps - 1)) / 2) throw new Error(`a job's steps came to ${total}`);
  jobs += 1;
}
// The first call waits for the partition's leader, and so is not timed.
await call();
const start = performance.now();
const callUntilTheEnd = async () => {
  while (performance.now() - start < seconds * 1000) await call();
};
await Promise.all(Array.from({ length: atOnce }, callUntilTheEnd));
const perSecond = ((jobs - 1) * steps * 1000) / (performance.now() - start);
console.log(JSON.stringify({ jobs, per_second: perSecond }));
process.exit();
