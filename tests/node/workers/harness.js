// What the tests of worker behaviour share.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtemp, readFile, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Client, Data } from "anabranch";
import { describe, test } from "vitest";
import { collect } from "../sdk/harness.js";
import { environment } from "../server.js";
import { POOLS, variables } from "./pools.js";

export const HOUR_MS = 3_600_000;

/**
 * Declares a test for each pool that has the order `needs`. Its `body` is given a `Rig`, whose
 * queue is its own and lies on `server`, or on whichever server the body moves it to.
 */
export function eachPool(server, name, body, { needs, only = () => true, timeout = 60_000 } = {}) {
  const pools = POOLS.filter((pool) => !pool.lacks.includes(needs) && only(pool));
  describe.concurrent(name, () => {
    test.for(pools)("$name", { timeout }, async (pool, context) => {
      const folder = await mkdtemp(join(tmpdir(), "anabranch-workers-"));
      context.onTestFinished(() => rm(folder, { recursive: true }));
      await body(new Rig(pool, server, folder, context), context.expect);
    });
  });
}

let names = 0;

class Rig {
  #folder;
  #context;

  constructor(pool, server, folder, context) {
    this.pool = pool;
    this.#folder = folder;
    this.#context = context;
    if (server) this.use(server);
  }

  use(server) {
    this.url = server.url;
    this.queue = new Client(server.url).queue(`queue-${++names}`);
  }

  /** Stops `thing` when the test ends. */
  owning(thing) {
    this.#context.onTestFinished(() => thing.stop());
    return thing;
  }

  /** A path that is the test's own. */
  file(name) {
    return join(this.#folder, `${name}-${++names}`);
  }

  /** Enqueues one of the orders of `pools.js`. By default a single failure kills its job. */
  order(text, options) {
    return this.queue.enqueue(Data.text(text), { maxAttempts: 1, backoffMs: 1, ...options });
  }

  /** Enqueues a `wait` or a `block`, which ends once the job's `release` is called. */
  async hold(verb, options) {
    const path = this.file("release");
    const job = await this.order(`${verb} ${path}`, options);
    return Object.assign(job, { release: () => writeFile(path, "") });
  }

  /** Starts the pool's program, as the leader of a process group. */
  startWorker({ url = this.url, under = [], stdout = "ignore", ...settings } = {}) {
    const env = environment(variables({ url, queue: this.queue.name, ...settings }));
    const [program, ...args] = [...under, ...this.pool.command(env)];
    const worker = spawn(program, args, { env, stdio: ["ignore", stdout, "pipe"], detached: true });
    const exited = once(worker, "exit").then(([code, signal]) => signal ?? code);
    Object.assign(worker, { exited, log: "", stop: () => (worker.kill("SIGKILL"), exited) });
    worker.stderr.on("data", (text) => (worker.log += text));
    this.#context.onTestFailed(() => console.error(worker.log.slice(-3000)));
    return this.owning(worker);
  }

  /** Waits for the job to succeed, and gives its result or else its command's last line. */
  async answer(job) {
    const result = await job.result();
    if (!this.pool.runsCommands) return result;
    return (await collect(job.stream.read())).findLast(({ event }) => event === "info").data;
  }

  /** Shows that a worker is free, by having it do a job. */
  async expectFreeWorker() {
    this.#context.expect(await this.answer(await this.order("echo next"))).toBe("next");
  }
}

/** Waits until the handler of a `wait`, `hang` or `block` runs, and gives the id that it logs. */
export async function started(job) {
  for await (const { event, data, kind } of job.stream.follow()) {
    if (event === "info") return Number(/^pid (\d+)$/.exec(data)[1]);
    if (kind === "close")
      throw new Error(`the job ended first: ${JSON.stringify(await job.info())}`);
  }
}

/** Waits for the job to end, and gives all that is known of it. */
export async function ended(job) {
  await job.stream.outcome();
  return job.info();
}

/** A process that has ended and that nobody has waited for does not count. */
export async function isRunning(pid) {
  const status = await readFile(`/proc/${pid}/status`, "utf8").catch(() => "");
  return /^State:\s+[^ZX\s]/m.test(status);
}
