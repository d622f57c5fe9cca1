/** When a call is made again, and what is reported when it is not. */

import {
  AnabranchError,
  DeletedError,
  IndeterminateError,
  NotFoundError,
  UnauthenticatedError,
  UnavailableError,
} from "../errors.js";
import type { Connection } from "./connection.js";

const FIRST_PAUSE_MS = 20;
const LONGEST_PAUSE_MS = 1000;
/** Between two rounds of retries during an outage. */
export const OUTAGE_PAUSE_MS = 200;
/** A timer that is set for longer fires at once. */
export const LONGEST_TIMER_MS = 2 ** 31 - 1;
/** These are refused before dedupe is consulted, so they say nothing of an earlier try. */
const BLIND_TO_EARLIER_TRIES = new Set(["unauthenticated", "denied", "deleted", "unusable"]);

/** `once` is a write that must not be repeated if it may have landed. */
export type Effect = "read" | "write" | "once";

/** The pauses of one run of failures. */
export class Backoff {
  #since: number | undefined;
  #failures = 0;
  #renewed = false;
  #inDoubt = false;

  constructor(
    private readonly connection: Connection,
    private readonly effect: Effect,
    private readonly retryTimeMs = connection.retryTimeMs,
  ) {}

  /** The server took the token, so the next refusal of it is for its age. */
  admitted(): void {
    this.#renewed = false;
  }

  reset(): void {
    this.#since = undefined;
    this.#failures = 0;
  }

  /** Waits for the next try, or throws the error to report if there is to be none. */
  async pause(error: AnabranchError, signal?: AbortSignal): Promise<void> {
    this.#inDoubt ||= this.effect !== "read" && error.mayHaveWritten;
    const hadFreshToken = this.#renewed;
    this.#renewed = error instanceof UnauthenticatedError;
    if (this.#renewed && !hadFreshToken && this.connection.tokens.renewable) return;
    if (!error.retryable) {
      error.mayHaveWritten ||= this.#inDoubt && BLIND_TO_EARLIER_TRIES.has(error.kind);
      throw error;
    }
    if (this.#inDoubt && this.effect === "once") throw error;

    this.#since ??= performance.now();
    const failure = (problem: string) =>
      new (this.#inDoubt ? IndeterminateError : UnavailableError)(problem, { cause: error.cause });
    // Every server gets a try, however long the others took to fail.
    const rounds = ++this.#failures - this.connection.urls.length;
    const leftMs = this.#since + this.retryTimeMs - performance.now();
    if (rounds >= 0 && leftMs <= 0) {
      throw failure(`gave up after ${this.retryTimeMs / 1000} s: ${error.problem}`);
    }
    this.connection.onRetry?.(failure(error.problem));
    if (rounds < 0) return;
    // Jitter keeps the clients of a restarted server from all coming back at once.
    const pauseMs = Math.min(FIRST_PAUSE_MS * 2 ** rounds, LONGEST_PAUSE_MS);
    await sleep(Math.min(pauseMs * (0.5 + Math.random() / 2), leftMs), signal);
  }
}

export function isPassing(error: unknown): boolean {
  return error instanceof AnabranchError && error.retryable;
}

export function isGone(error: unknown): boolean {
  return error instanceof NotFoundError || error instanceof DeletedError;
}

/** Ends early, and quietly, if the signal is aborted. */
export function sleep(ms: number, signal?: AbortSignal): Promise<void> {
  return new Promise((resolve) => {
    if (signal?.aborted) return resolve();
    const wake = () => {
      clearTimeout(timer);
      signal?.removeEventListener("abort", wake);
      resolve();
    };
    const timer = setTimeout(wake, Math.min(ms, LONGEST_TIMER_MS));
    signal?.addEventListener("abort", wake);
  });
}

/** Waits for every task, but no longer than `ms`. Gives whether they have all settled. */
export async function settleWithin(ms: number, tasks: Promise<unknown>[]): Promise<boolean> {
  const settled = new AbortController();
  void Promise.allSettled(tasks).then(() => settled.abort());
  await sleep(ms, settled.signal);
  return settled.signal.aborted;
}
