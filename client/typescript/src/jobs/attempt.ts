/** One attempt at one job, from its claim to its verdict. */

import { InvalidError, LeaseLostError, TooLargeError } from "../errors.js";
import { isPassing, sleep } from "../transport/retry.js";
import { describe } from "../values.js";
import { type Job, JobError, type JobHandler } from "./job.js";

const RENEWALS_PER_LEASE = 3;
const INSIST_MS = 200;
/** How much is kept of an error that was refused. */
const SHORT_ERROR_CHARACTERS = 500;

export class Attempt<T> {
  /** Settles when the handler is gone and its verdict has been told. It never rejects. */
  readonly ended: Promise<void>;
  readonly #job: Job<T>;
  readonly #abandoned: AbortSignal;
  readonly #stop = new AbortController();
  #hasVerdict = false;

  /** Once `abandoned` is aborted, no outage is waited out. */
  constructor(job: Job<T>, handler: JobHandler<T>, abandoned: AbortSignal) {
    this.#job = job;
    this.#abandoned = abandoned;
    void this.#keepLease();
    // If no verdict can be told, the lease runs out, which fails the attempt.
    this.ended = this.#run(handler)
      .catch(() => {})
      .finally(() => this.#stop.abort());
  }

  /** Stops the handler and releases the job, unless its work is done and only has to be told. */
  handBack(): Promise<void> {
    if (this.#hasVerdict) return this.ended;
    this.#stop.abort();
    return this.#job.release();
  }

  async #run(handler: JobHandler<T>): Promise<void> {
    const { signal } = this.#stop;
    const [handled] = await Promise.allSettled([(async () => handler(this.#job, signal))()]);
    // Whatever a handler returns once it was told to stop, its work may be half done.
    if (signal.aborted) return;
    this.#hasVerdict = true;
    if (handled.status === "fulfilled") await this.#complete(handled.value);
    else await this.#fail(handled.reason);
  }

  /** A refused result fails the attempt, so that the job does not wait out its lease. */
  async #complete(result: unknown): Promise<void> {
    try {
      // Output that was given up on is lost, and a result cannot stand without it.
      await this.#job.output.flush();
      await this.#insist(() => this.#job.complete(result));
    } catch (refusal) {
      if (refusal instanceof LeaseLostError) return;
      const message = `the job's result or output was not stored: ${describe(refusal)}`;
      await this.#fail(new JobError(message, { permanent: isUnfit(refusal) }));
    }
  }

  async #fail(error: unknown): Promise<void> {
    try {
      await this.#insist(() => this.#job.fail(error));
    } catch (refusal) {
      if (!isUnfit(refusal)) return;
      const options = error instanceof JobError ? error.options : {};
      const retryAfterMs = refusal instanceof TooLargeError ? options.retryAfterMs : undefined;
      const short = `${describe(error).slice(0, SHORT_ERROR_CHARACTERS)} [${refusal.problem}]`;
      await this.#insist(() => this.#job.fail(new JobError(short, { ...options, retryAfterMs })));
    }
  }

  /** Waits out an outage with the same verdict, since a server that comes back renews the lease. */
  async #insist(tell: () => Promise<void>): Promise<void> {
    while (!this.#abandoned.aborted) {
      try {
        return await tell();
      } catch (error) {
        if (!isPassing(error)) throw error;
      }
      await sleep(INSIST_MS);
    }
  }

  async #keepLease(): Promise<void> {
    const stop = this.#stop;
    for (;;) {
      await sleep(this.#job.leaseMs / RENEWALS_PER_LEASE, stop.signal);
      if (stop.signal.aborted) return;
      await this.#job.renew().catch((error: unknown) => isPassing(error) || stop.abort(error));
    }
  }
}

/** No later attempt would make it fit. */
function isUnfit(refusal: unknown): refusal is InvalidError | TooLargeError {
  return refusal instanceof InvalidError || refusal instanceof TooLargeError;
}
