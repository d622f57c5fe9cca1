// Runs a durable handler one attempt at a time, so that a test decides what happens between them.

import { applySuperseded, JobError } from "anabranch";
import { collect, deferred } from "../harness.js";

export const HOUR_MS = 3_600_000;

let names = 0;

/** Enqueues a job in a queue of its own. */
export async function startCase(client, options) {
  const queue = client.queue(`durable-${++names}`);
  await queue.configure({ leaseMs: HOUR_MS, maxAttempts: 10, backoffMs: 1, maxBackoffMs: 1 });
  return new Case(client, queue, await queue.enqueue("parent", options));
}

class Case {
  /** The work that really ran. */
  ran = [];
  #crashed = deferred();

  constructor(client, queue, handle) {
    Object.assign(this, { queue, handle, children: client.queue(`${queue.name}-children`) });
  }

  /** Stands for a paid call, whose result is its name. */
  call(name) {
    this.ran.push(name);
    return name;
  }

  fail(name) {
    throw new Error(`${this.call(name)} broke`);
  }

  /** Ends the worker here, if this is one of these attempts of the job. */
  async crashOn(job, ...attempts) {
    if (!attempts.includes(job.attempt)) return;
    this.#crashed.resolve("crashed");
    await new Promise(() => {});
  }

  async claim() {
    return (await this.queue.claim({ waitMs: 20_000 }))[0];
  }

  /** Runs the next attempt. Gives its result, or else says how it ended. */
  async attempt(handler) {
    const [job, worker] = [await this.claim(), new AbortController()];
    this.#crashed = deferred();
    try {
      const ran = await Promise.race([job.run(handler, worker), this.#crashed]);
      if (ran === "crashed") {
        worker.abort();
        await job.fail(new JobError("crashed"));
        return ran;
      }
      await (ran.isWaiting ? job.suspend() : job.complete(ran.result));
      return ran.isWaiting ? "waits" : ran.result;
    } catch (error) {
      await job.fail(error);
      const isDead = (await job.handle.info()).state === "dead";
      return `${isDead ? "dead" : "retry"}: ${error?.message}`;
    }
  }

  /** For a handler whose waits end by themselves, so that it may or may not be suspended. */
  async attemptPastWaits(handler) {
    for (;;) {
      const ending = await this.attempt(handler);
      if (ending !== "waits") return ending;
    }
  }

  spawn(job, name) {
    return job.spawn(this.children, name, { name });
  }

  /** In the order of their spawns. */
  claimChildren() {
    return this.children.claim({ maxJobs: 1000 });
  }

  /** The data and the log lines that a reader of the job's whole view is left with. */
  async shown(stream = this.handle.stream) {
    let kept = [];
    for await (const item of stream.follow()) {
      kept = [...applySuperseded(kept, item), item];
    }
    return kept.filter((it) => it.kind === "data" || it.event === "info").map((it) => it.data);
  }

  /** The event, or else the kind, of each record in the job's own stream. */
  async records() {
    return (await collect(this.handle.stream.read())).map(({ event, kind }) => event ?? kind);
  }
}
