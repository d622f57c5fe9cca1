import { InvalidError } from "../errors.js";
import { describe, withCausesAndStack } from "../reasons.js";
import { LONG_POLL_MS } from "../transport/connection.js";
import { isPassing, settleWithin, sleep } from "../transport/retry.js";
import { Attempt, type Workers } from "./attempt.js";
import type { Job, JobHandler } from "./job.js";
import { intercept, STOP_SIGNALS } from "./process.js";
import type { Queue } from "./queue.js";

const GRACE_MS = 10_000;
/** A large pool claims in shares, so that it runs one while the server is busy with another. */
const SHARES = 2;
const SMALLEST_SHARE = 64;
const END_CLAIM_INTERVAL_MS = 50;
const PAUSE_AFTER_FAILURE_MS = 1000;
/** How long a shutdown waits for a server that does not answer. Leases then do the rest. */
const SHUTDOWN_SLACK_MS = 5000;

/** The options of a `WorkerPool`. */
export interface PoolOptions {
  /** How many jobs run at once. By default 1. */
  workers?: number;
  /** Is called for an outage, and for a handler that does not stop. By default `console.warn`. */
  onWarning?: (message: string) => void;
}

/**
 * Runs a handler on a queue's jobs, several at a time. It starts to claim as soon as it is made,
 * renews the jobs' leases, and waits out any outage.
 *
 * A handler's signal is aborted when its job is cancelled, loses its lease, runs out of time, is
 * handed back or begins to wait.
 */
export class WorkerPool<T = unknown> {
  /** Settles when the pool stops claiming. It rejects if a claim was refused for good. */
  readonly done: Promise<void>;
  readonly #queue: Queue;
  readonly #workers: Workers<T>;
  readonly #claimId = Math.floor(Math.random() * Number.MAX_SAFE_INTEGER);
  readonly #claimsOver = new AbortController();
  readonly #abandon = new AbortController();
  readonly #hasShutDown = new Promise((resolve) =>
    this.#abandon.signal.addEventListener("abort", resolve),
  );
  readonly #running = new Set<Attempt<T>>();
  #handingBack: Promise<void> | undefined;
  #isStopping = false;
  #onRoom = () => {};

  constructor(queue: Queue, handler: JobHandler<T>, options: PoolOptions = {}) {
    const { workers = 1, onWarning = (message) => console.warn(`anabranch: ${message}`) } = options;
    if (typeof handler !== "function") throw new InvalidError("a pool's handler is a function");
    if (!Number.isInteger(workers) || workers < 1) {
      throw new InvalidError("a pool needs a whole number of workers, at least 1");
    }
    this.#queue = queue;
    this.#workers = { handler, warn: onWarning, abandoned: this.#abandon.signal };
    this.done = this.#claim(workers).finally(() => this.#claimsOver.abort());
  }

  /**
   * Works until the process gets SIGINT, SIGTERM or SIGHUP, and then shuts down. A second signal
   * ends the grace early.
   *
   * Meanwhile no stray error takes the running jobs down with the process. An unhandled rejection
   * is a warning. An uncaught exception, like a claim that is refused for good, is thrown from here
   * after a shutdown.
   */
  async run(graceMs = GRACE_MS): Promise<void> {
    const listeners = [
      intercept(STOP_SIGNALS, () => void this.shutdown(this.#isStopping ? 0 : graceMs)),
      intercept(["unhandledRejection"], (reason) =>
        this.#workers.warn(`nothing awaited a promise that failed: ${withCausesAndStack(reason)}`),
      ),
    ];
    const uncaught: unknown[] = [];
    const stopFor = (error: unknown) => {
      uncaught.push(error);
      if (!this.#isStopping) void this.shutdown(graceMs);
    };
    listeners.push(intercept(["uncaughtException"], stopFor));
    this.done.catch(stopFor);
    await this.#hasShutDown;
    for (const stopListening of listeners) stopListening();
    if (uncaught.length > 0) throw uncaught[0];
  }

  /**
   * Claims no more, gives running jobs `graceMs` to finish, and then hands them back. A later call
   * can shorten the grace.
   */
  async shutdown(graceMs = GRACE_MS): Promise<void> {
    if (!this.#isStopping) void this.#endLastClaim();
    this.#isStopping = true;
    this.#onRoom();
    const jobs = Promise.all(Array.from(this.#running, ({ ended }) => ended));
    await settleWithin(graceMs, [Promise.race([jobs, this.#hasShutDown])]);
    await (this.#handingBack ??= this.#handBack());
  }

  async #handBack(): Promise<void> {
    const released = Array.from(this.#running, (attempt) => attempt.handBack());
    await settleWithin(SHUTDOWN_SLACK_MS, [this.done, ...released]);
    this.#abandon.abort();
  }

  async #claim(workers: number): Promise<void> {
    const { signal } = this.#abandon;
    const share = Math.max(Math.ceil(workers / SHARES), SMALLEST_SHARE);
    while (!this.#isStopping) {
      const maxJobs = Math.min(workers - this.#running.size, share);
      if (maxJobs === 0) {
        await new Promise<void>((resolve) => (this.#onRoom = resolve));
        continue;
      }
      try {
        const claim = { maxJobs, waitMs: LONG_POLL_MS, id: this.#claimId, signal };
        const jobs = await this.#queue.claim(claim);
        if (this.#isStopping) await Promise.allSettled(jobs.map((job) => job.release()));
        else for (const job of jobs) this.#start(job as Job<T>);
      } catch (error) {
        if (!signal.aborted && !isPassing(error)) throw error;
        if (!this.#isStopping)
          this.#workers.warn(`cannot claim jobs; trying again: ${describe(error)}`);
        await sleep(PAUSE_AFTER_FAILURE_MS, signal);
      }
    }
  }

  /**
   * Aborting the claim could strand jobs that it has just taken, so it is made to answer. One call
   * is not enough, since it may reach the server before the claim does.
   */
  async #endLastClaim(): Promise<void> {
    const { signal } = this.#claimsOver;
    while (!signal.aborted) {
      // Whatever makes this fail will reach the pool through the claim itself.
      await this.#queue.endClaim(this.#claimId, { signal }).catch(() => {});
      await sleep(END_CLAIM_INTERVAL_MS, signal);
    }
  }

  #start(job: Job<T>): void {
    const attempt = new Attempt(job, this.#workers);
    this.#running.add(attempt);
    void attempt.ended.then(() => {
      this.#running.delete(attempt);
      this.#onRoom();
    });
  }
}
