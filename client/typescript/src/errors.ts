/** What can go wrong, grouped by what the caller should do about it. */

import type { Outcome } from "./items.js";

/** A refusal or a failure. Its message is its `problem` and then its `advice`. */
export abstract class AnabranchError extends Error {
  /** The JSON API's word for it. Unlike a class, it survives a bundle with two copies of the SDK. */
  abstract readonly kind: string;
  /** Whether the same request may succeed later. The SDK has already retried. */
  readonly retryable: boolean = false;
  /** Whether the request may have taken effect in spite of this error. */
  mayHaveWritten = false;
  readonly problem: string;
  /** What to do about it. */
  readonly advice: string;

  protected static advice: string;

  constructor(problem: string, options?: ErrorOptions) {
    super(`${problem}. ${new.target.advice}`, options);
    this.name = new.target.name;
    this.problem = problem;
    this.advice = new.target.advice;
  }
}

// Correct the request.

export class InvalidError extends AnabranchError {
  protected static override advice = "Correct the request.";
  readonly kind = "invalid";
}

export class TooLargeError extends AnabranchError {
  protected static override advice = "Send less at a time.";
  readonly kind = "too_large";
}

export class BadPositionError extends AnabranchError {
  protected static override advice =
    "Drop the position and what you kept, and follow from the start.";
  readonly kind = "bad_position";
}

export class UnauthenticatedError extends AnabranchError {
  protected static override advice = "Use a valid token, signed with the right secret.";
  readonly kind = "unauthenticated";
}

export class DeniedError extends AnabranchError {
  protected static override advice = "Ask for access that covers this.";
  readonly kind = "denied";
}

// The log is not as the caller thought.

export class NotFoundError extends AnabranchError {
  protected static override advice = "Check the name and the namespace.";
  readonly kind = "not_found";
}

export class DeletedError extends AnabranchError {
  protected static override advice = "Start afresh: a stream of the same name is another stream.";
  readonly kind = "deleted";
}

export class TrimmedError extends AnabranchError {
  protected static override advice = "Start again at the oldest retained record.";
  readonly kind = "trimmed";
  declare floor: number;
}

/** The stream takes no more records, or has no result. A producer learns of a cancel by this. */
export class ClosedError extends AnabranchError {
  protected static override advice = "Stop: the error's outcome says how it ended.";
  readonly kind = "closed";
  declare outcome: Outcome;
}

export class MovedError extends AnabranchError {
  protected static override advice = "Read what was appended meanwhile, and decide again.";
  readonly kind = "moved";
  declare next: number;
}

export class ConflictError extends AnabranchError {
  protected static override advice = "Load the present state, and decide again.";
  readonly kind = "conflict";
}

export class BlockedError extends AnabranchError {
  protected static override advice = "Wait for what still needs it, or force the call.";
  readonly kind = "blocked";
}

// The producer or worker must stop.

export class FencedError extends AnabranchError {
  protected static override advice = "Stop: a newer attempt has taken over.";
  readonly kind = "fenced";
  declare attempt: number;
}

export class DivergentError extends AnabranchError {
  protected static override advice = "Resend the same content, or use a new key or attempt.";
  readonly kind = "divergent";
}

export class GapError extends AnabranchError {
  protected static override advice = "Carry on with resumeProducer.";
  readonly kind = "gap";
  declare expected: number;
}

export class TooOldError extends AnabranchError {
  protected static override advice = "Do not resend it; carry on with resumeProducer.";
  readonly kind = "too_old";
  override mayHaveWritten = true;
}

/** Its `cause` is the refusal of an earlier batch. */
export class StoppedError extends AnabranchError {
  protected static override advice = "Await that batch or flush, then send again from there.";
  readonly kind = "stopped";
}

export class LeaseLostError extends AnabranchError {
  protected static override advice = "Stop working on this job.";
  readonly kind = "lease_lost";
}

// Try again.

export class UnavailableError extends AnabranchError {
  protected static override advice =
    "Nothing was written. Check the URL and that the server is running, and try again.";
  readonly kind = "unavailable";
  override readonly retryable = true;
}

export class IndeterminateError extends AnabranchError {
  protected static override advice =
    "It may have been written. Sending it again through the same producer or key is safe.";
  readonly kind = "indeterminate";
  override readonly retryable = true;
  override mayHaveWritten = true;
}

// Call the operator.

export class CorruptError extends AnabranchError {
  protected static override advice = "Have the operator run `anabranch verify`.";
  readonly kind = "corrupt";
}

export class UnusableError extends AnabranchError {
  protected static override advice = "Check the URL and the server's log.";
  readonly kind = "unusable";
}
