import { InvalidError } from "../errors.js";
import { LONG_POLL_MS } from "../transport/connection.js";
import { isPassing, sleep } from "../transport/retry.js";
import { Attempt } from "./attempt.js";
import type { Job, JobHandler } from "./job.js";
import type { Queue } from "./queue.js";

const END_CLAIM_INTERVAL_MS = 50;
const PAUSE_AFTER_FAILURE_MS = 1000;
/** How long a shutdown waits for a server that does not answer. Leases then do the rest. */
const SHUTDOWN_SLACK_MS = 5000;

/**
 * Runs a handler on a queue's jobs, several at a time, and renews their leases. It outlasts any
 * outage. A handler's signal is aborted when its job is cancelled, lost, overdue or handed back.
 */
export class WorkerPool<T = unknown> {
  /** Settles when the pool stops claiming. It rejects if a claim was refused for good. */
  readonly done: Promise<void>;
  readonly #queue: Queue;
  readonly #handler: JobHandler<T>;
  readonly #claimId = Math.floor(Math.random() * Number.MAX_SAFE_INTEGER);
  readonly #claimsOver = new AbortController();
  readonly #abandon = new AbortController();
  readonly #running = new Set<Attempt<T>>();
  #isStopping = false;
  #onRoom = () => {};

  constructor(queue: Queue, handler: JobHandler<T>, { workers = 1 } = {}) {
    if (!Number.isInteger(workers) || workers < 1) {
      throw new InvalidError("a pool needs a whole number of workers, at least 1");
    }
    this.#queue = queue;
    this.#handler = handler;
    this.done = this.#claim(workers).finally(() => this.#claimsOver.abort());
  }

  /** Claims no more, gives running jobs `graceMs` to finish, and then hands them back. */
  async shutdown(graceMs = 10_000): Promise<void> {
    this.#isStopping = true;
    this.#onRoom();
    void this.#endLastClaim();
    const jobs = Array.from(this.#running, ({ ended }) => ended);
    await atMost(graceMs, jobs);
    const handBack = Array.from(this.#running, (attempt) => attempt.handBack());
    await atMost(SHUTDOWN_SLACK_MS, [this.done, ...handBack]);
    this.#abandon.abort();
  }

  async #claim(workers: number): Promise<void> {
    const { signal } = this.#abandon;
    while (!this.#isStopping) {
      const maxJobs = workers - this.#running.size;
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
    const attempt = new Attempt(job, this.#handler, this.#abandon.signal);
    this.#running.add(attempt);
    void attempt.ended.then(() => {
      this.#running.delete(attempt);
      this.#onRoom();
    });
  }
}

async function atMost(ms: number, tasks: Promise<void>[]): Promise<void> {
  const settled = new AbortController();
  void Promise.allSettled(tasks).then(() => settled.abort());
  await sleep(ms, settled.signal);
}
