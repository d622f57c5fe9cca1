/** One attempt at one job, from its claim to its verdict. */

import { LeaseLostError, TooLargeError } from "../errors.js";
import { describe } from "../reasons.js";
import {
  isGone,
  isPassing,
  LONGEST_TIMER_MS,
  OUTAGE_PAUSE_MS,
  settleWithin,
  sleep,
} from "../transport/retry.js";
import type { Ran } from "./durable/run.js";
import { isUnfit, JobError, notStored, readFailure } from "./failure.js";
import type { Job, JobHandler } from "./job.js";

/** So that a lease survives one renewal that is lost or late. */
const RENEWALS_PER_LEASE = 3;
/** A job that is done sooner costs no call beyond its claim and its verdict. */
const WATCH_AFTER_MS = 200;
/** A browser has six connections to a server, and watches would leave none for renewals. */
const IN_BROWSER = "document" in globalThis || "WorkerGlobalScope" in globalThis;
/** How long a handler that has been told to stop keeps its worker from another job. */
const WIND_DOWN_MS = 2000;
/** How much is kept of an error that was refused. */
const SHORT_ERROR_CHARACTERS = 500;

/** Why the signal of an attempt that is over is aborted. An error for each would cost a stack. */
let over: DOMException | undefined;

/** What the attempts of one pool share. */
export interface Workers<T> {
  handler: JobHandler<T>;
  warn: (message: string) => void;
  /** Once it is aborted, no outage is waited out. */
  abandoned: AbortSignal;
}

export class Attempt<T> {
  /** Settles when the attempt no longer needs a worker. It never rejects. */
  readonly ended: Promise<void>;
  readonly #job: Job<T>;
  readonly #workers: Workers<T>;
  readonly #stop = new AbortController();
  readonly #timers: ReturnType<typeof setTimeout>[] = [];
  #onStop = () => {};
  #hasVerdict = false;

  constructor(job: Job<T>, workers: Workers<T>) {
    this.#job = job;
    this.#workers = workers;
    const { leaseMs, timeoutMs } = job;
    // Most attempts end before any of their tasks is due, and one timer is all that those cost.
    const firstMs = Math.min(leaseMs / RENEWALS_PER_LEASE, timeoutMs || Infinity, WATCH_AFTER_MS);
    const began = performance.now();
    this.#after(firstMs, () => this.#planTasks(performance.now() - began));
    this.ended = this.#run();
  }

  /** Stops the handler and releases the job, unless its work is done and only has to be told. */
  handBack(): Promise<void> {
    if (this.#hasVerdict) return this.ended;
    this.#abort();
    return this.#job.release();
  }

  async #run(): Promise<void> {
    try {
      await this.#handle();
    } catch (error) {
      // If no verdict can be told, the lease runs out, which fails the attempt.
      this.#warn(`its outcome was not recorded: ${describe(error)}`);
    } finally {
      this.#abort((over ??= new DOMException("The attempt is over", "AbortError")));
    }
  }

  async #handle(): Promise<void> {
    const { signal } = this.#stop;
    const handling = this.#job.run(this.#workers.handler, { signal });
    const handled = await new Promise<{ ran: Ran } | { error: unknown } | undefined>((resolve) => {
      this.#onStop = () => resolve(undefined);
      handling.then(
        (ran) => resolve({ ran }),
        (error: unknown) => resolve({ error }),
      );
    });
    // Whatever a handler returns once it was told to stop, its work may be half done.
    if (!handled || signal.aborted) return this.#windDown(handling);
    this.#hasVerdict = true;
    await ("ran" in handled ? this.#complete(handled.ran) : this.#fail(handled.error));
  }

  /** A promise cannot be cancelled, so a handler that ignores its signal is left behind. */
  async #windDown(handling: Promise<unknown>): Promise<void> {
    if (await settleWithin(WIND_DOWN_MS, [handling])) return;
    this.#warn(
      "its handler did not stop when its signal was aborted, and no longer counts as a worker",
    );
  }

  /** A refused result fails the attempt, so that the job does not wait out its lease. */
  async #complete(ran: Ran): Promise<void> {
    try {
      // Output that was given up on is lost, and a result cannot stand without it.
      await this.#job.output.flush();
      await this.#insist(() =>
        ran.isWaiting ? this.#job.suspend() : this.#job.complete(ran.result),
      );
    } catch (refusal) {
      if (!(refusal instanceof LeaseLostError)) await this.#fail(notStored(refusal));
    }
  }

  async #fail(thrown: unknown): Promise<void> {
    const { error, permanent, retryAfterMs } = readFailure(thrown);
    // A handler that could not write its output has failed through no fault of its job.
    if (!permanent && this.#job.hasGivenUp) return this.#insist(() => this.#job.release());
    const tell = (error: string, retryAfterMs?: number) =>
      this.#insist(() => this.#job.fail(new JobError(error, { permanent, retryAfterMs })));
    try {
      await tell(error, retryAfterMs);
    } catch (refusal) {
      // The job was cancelled or is another worker's, and that may well be why its handler failed.
      if (refusal instanceof LeaseLostError) return;
      if (!isUnfit(refusal)) throw refusal;
      const short = `${error.slice(0, SHORT_ERROR_CHARACTERS)} [${refusal.problem}]`;
      await tell(short, refusal instanceof TooLargeError ? retryAfterMs : undefined);
    }
  }

  #warn(problem: string): void {
    this.#workers.warn(`job ${this.#job.id}, attempt ${this.#job.attempt}: ${problem}`);
  }

  /** Waits out an outage with the same verdict, since a server that comes back renews the lease. */
  async #insist(tell: () => Promise<void>): Promise<void> {
    while (!this.#workers.abandoned.aborted) {
      try {
        return await tell();
      } catch (error) {
        if (!isPassing(error)) throw error;
      }
      await sleep(OUTAGE_PAUSE_MS);
    }
  }

  async #keepLease(): Promise<void> {
    const { signal } = this.#stop;
    while (!signal.aborted) {
      await this.#job.renew().catch((error: unknown) => isPassing(error) || this.#abort(error));
      await sleep(this.#job.leaseMs / RENEWALS_PER_LEASE, signal);
    }
  }

  /** Waits for the job's stream to close, as it does at a cancel. */
  async #watch(): Promise<void> {
    const { signal } = this.#stop;
    while (!signal.aborted) {
      try {
        const { state } = await this.#job.handle.stream.outcome({ signal });
        return this.#lose(`has ended as ${state}`);
      } catch (error) {
        if (isGone(error)) this.#lose("is gone");
        // The next renewal will tell.
        if (!isPassing(error)) return;
      }
      await sleep(OUTAGE_PAUSE_MS, signal);
    }
  }

  #lose(how: string): void {
    this.#abort(new LeaseLostError(`job ${this.#job.id} ${how}`));
  }

  #planTasks(passedMs: number): void {
    const { leaseMs, timeoutMs } = this.#job;
    this.#after(leaseMs / RENEWALS_PER_LEASE - passedMs, () => this.#keepLease());
    if (timeoutMs) this.#after(timeoutMs - passedMs, () => this.#lose("has run out of time"));
    if (!IN_BROWSER) this.#after(WATCH_AFTER_MS - passedMs, () => this.#watch());
  }

  #after(ms: number, task: () => unknown): void {
    this.#timers.push(setTimeout(task, Math.min(Math.max(ms, 0), LONGEST_TIMER_MS)));
  }

  #abort(reason?: unknown): void {
    for (const timer of this.#timers) clearTimeout(timer);
    this.#stop.abort(reason);
    this.#onStop();
  }
}
