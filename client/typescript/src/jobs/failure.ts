/** How an attempt fails. */

import { InvalidError, TooLargeError } from "../errors.js";
import type { Outcome } from "../items.js";
import {
  describe,
  howItEnded,
  withCauses,
  withCausesAndStack,
  withInnerErrors,
} from "../reasons.js";

/** A line or an error that was refused for its size would take the job's verdict with it. */
const TEXT_CHARACTERS = 64 << 10;

/**
 * Throw it in a handler to fail the attempt, and to choose what happens next. Any other error also
 * fails the attempt, with the usual backoff.
 */
export class JobError extends Error {
  /** `retryAfterMs` replaces the backoff. If the error is `permanent`, the job is dead at once. */
  constructor(
    message: string,
    readonly options: { retryAfterMs?: number; permanent?: boolean; cause?: unknown } = {},
  ) {
    super(message, options);
  }
}

/**
 * `Job.waitSignal` throws this if no signal comes in time. If the handler does not catch it, the
 * job is dead at once, since every replay would throw it again.
 */
export class TimeoutError extends JobError {
  override name = "TimeoutError";

  constructor(message: string) {
    super(message, { permanent: true });
  }
}

/**
 * `Job.waitAll` and `Job.waitAny` throw this for the job `id` that is dead or was cancelled. If the
 * handler does not catch it, the waiting job is dead at once too.
 */
export class ChildError extends JobError {
  override name = "ChildError";

  constructor(
    readonly id: string,
    readonly outcome: Exclude<Outcome, { state: "completed" }>,
  ) {
    super(`job ${id} ${howItEnded(outcome)}`, { permanent: true });
  }
}

/** How an attempt failed, in the words that are stored. */
export interface Failure {
  error: string;
  retryAfterMs?: number;
  permanent?: boolean;
}

/** A `JobError` has its say even from inside an `AggregateError`, or as another error's cause. */
export function readFailure(thrown: unknown): Failure {
  const errors = withInnerErrors(thrown);
  const say = errors.find((error) => error instanceof JobError)?.options;
  // A `JobError` is thrown on purpose, so its message is all that there is to tell.
  const error =
    thrown instanceof JobError
      ? withCauses(thrown).replace(/^Error: /, "")
      : withCausesAndStack(thrown);
  return { error: storable(error), retryAfterMs: say?.retryAfterMs, permanent: say?.permanent };
}

/** No later attempt would make it fit. */
export function isUnfit(refusal: unknown): refusal is InvalidError | TooLargeError {
  return refusal instanceof InvalidError || refusal instanceof TooLargeError;
}

export function notStored(refusal: unknown): JobError {
  const message = `the job's result or output was not stored: ${describe(refusal)}`;
  return new JobError(message, { permanent: isUnfit(refusal) });
}

export function storable(text: string, characters = TEXT_CHARACTERS): string {
  return text.slice(0, characters).replace(/\p{Cs}/gu, "\uFFFD");
}
