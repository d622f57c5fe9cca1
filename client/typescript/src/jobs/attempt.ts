/** One attempt at one job, from its claim to its verdict. */

import {
  DeletedError,
  InvalidError,
  LeaseLostError,
  NotFoundError,
  TooLargeError,
} from "../errors.js";
import { isPassing, sleep } from "../transport/retry.js";
import { describe } from "../values.js";
import { type Job, JobError, type JobHandler } from "./job.js";

/** So that a lease survives one renewal that is lost or late. */
const RENEWALS_PER_LEASE = 3;
/** A job that is done sooner costs no call beyond its claim and its verdict. */
const WATCH_AFTER_MS = 200;
/** Between two rounds of retries during an outage. */
const OUTAGE_PAUSE_MS = 200;
/** A browser has six connections to a server, and watches would leave none for renewals. */
const IN_BROWSER = "document" in globalThis || "WorkerGlobalScope" in globalThis;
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
    if (job.timeoutMs) void this.#keepTime(job.timeoutMs);
    if (!IN_BROWSER) void this.#watch();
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
      await sleep(OUTAGE_PAUSE_MS);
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

  async #keepTime(timeoutMs: number): Promise<void> {
    const { signal } = this.#stop;
    await sleep(timeoutMs, signal);
    if (!signal.aborted) this.#lose("has run out of time");
  }

  /** Waits for the job's stream to close, as it does at a cancel. */
  async #watch(): Promise<void> {
    const { signal } = this.#stop;
    await sleep(WATCH_AFTER_MS, signal);
    while (!signal.aborted) {
      try {
        const { state } = await this.#job.handle.stream.outcome({ signal });
        return this.#lose(`has ended as ${state}`);
      } catch (error) {
        if (error instanceof NotFoundError || error instanceof DeletedError) this.#lose("is gone");
        // The next renewal will tell.
        if (!isPassing(error)) return;
      }
      await sleep(OUTAGE_PAUSE_MS, signal);
    }
  }

  #lose(how: string): void {
    this.#stop.abort(new LeaseLostError(`job ${this.#job.id} ${how}`));
  }
}

/** No later attempt would make it fit. */
function isUnfit(refusal: unknown): refusal is InvalidError | TooLargeError {
  return refusal instanceof InvalidError || refusal instanceof TooLargeError;
}
