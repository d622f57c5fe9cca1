/** What can go wrong, grouped by what the caller should do about it. */

import type { Outcome } from "./items.js";

/** The base class of the SDK's errors. Its message is its `problem` and then its `advice`. */
export abstract class AnabranchError extends Error {
  /**
   * The error's name in the JSON API. Unlike `instanceof`, it works in a bundle that has two copies
   * of the SDK.
   */
  abstract readonly kind: string;
  /** Whether the same request may succeed later. The SDK has already retried. */
  readonly retryable: boolean = false;
  /** Whether the request may have taken effect in spite of this error. */
  mayHaveWritten = false;
  /** What went wrong. */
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

/** The request is malformed or not allowed, so repeating it cannot help. */
export class InvalidError extends AnabranchError {
  protected static override advice = "Correct the request.";
  readonly kind = "invalid";
}

/** The request is past a limit, which the message names. */
export class TooLargeError extends AnabranchError {
  protected static override advice = "Send less at a time.";
  readonly kind = "too_large";
}

/** The position is damaged, it comes from another store, or the items before it have changed. */
export class BadPositionError extends AnabranchError {
  protected static override advice =
    "Drop the position and what you kept, and follow from the start.";
  readonly kind = "bad_position";
}

/** The token is missing, bad or expired. */
export class UnauthenticatedError extends AnabranchError {
  protected static override advice = "Use a valid token, signed with the right secret.";
  readonly kind = "unauthenticated";
}

/** The token does not allow this call. */
export class DeniedError extends AnabranchError {
  protected static override advice = "Ask for access that covers this.";
  readonly kind = "denied";
}

// The log is not as the caller thought.

/** There is no such stream, job, queue, schedule or consumer. */
export class NotFoundError extends AnabranchError {
  protected static override advice = "Check the name and the namespace.";
  readonly kind = "not_found";
}

/** The stream was deleted. A new stream of the same name counts as another stream. */
export class DeletedError extends AnabranchError {
  protected static override advice = "Start afresh: a stream of the same name is another stream.";
  readonly kind = "deleted";
}

/** The records that were asked for have been trimmed. The oldest left is at offset `floor`. */
export class TrimmedError extends AnabranchError {
  protected static override advice = "Start again at the oldest retained record.";
  readonly kind = "trimmed";
  declare floor: number;
}

/**
 * The stream has closed, so it takes no more records, and `outcome` says how it ended. That is how
 * a producer learns of a cancel. Waiting for the result of a stream or a job that failed or was
 * cancelled throws this too.
 */
export class ClosedError extends AnabranchError {
  protected static override advice = "It has ended for good, and this error's outcome says how.";
  readonly kind = "closed";
  declare outcome: Outcome;
}

/** The offset given to `appendAt` was wrong, and `next` is the stream's real next offset. */
export class MovedError extends AnabranchError {
  protected static override advice = "Read what was appended meanwhile, and decide again.";
  readonly kind = "moved";
  declare next: number;
}

/** The state has changed: someone else has saved the consumer, or the job has finished. */
export class ConflictError extends AnabranchError {
  protected static override advice = "Load the present state, and decide again.";
  readonly kind = "conflict";
}

/** A consumer or a job still needs what a trim or a delete would remove. */
export class BlockedError extends AnabranchError {
  protected static override advice = "Wait for what still needs it, or force the call.";
  readonly kind = "blocked";
}

// The producer or worker must stop.

/** A newer attempt of this producer, numbered `attempt`, has taken over. */
export class FencedError extends AnabranchError {
  protected static override advice = "Stop: a newer attempt has taken over.";
  readonly kind = "fenced";
  declare attempt: number;
}

/** A batch with other content is already stored under this sequence or idempotency key. */
export class DivergentError extends AnabranchError {
  protected static override advice = "Resend the same content, or use a new key or attempt.";
  readonly kind = "divergent";
}

/** The batch's sequence number skips ahead of the one that the server `expected`. */
export class GapError extends AnabranchError {
  protected static override advice = "Carry on with resumeProducer.";
  readonly kind = "gap";
  declare expected: number;
}

/** A batch with this sequence was stored and then trimmed, so the two cannot be compared. */
export class TooOldError extends AnabranchError {
  protected static override advice = "Do not resend it; carry on with resumeProducer.";
  readonly kind = "too_old";
  override mayHaveWritten = true;
}

/** An earlier batch of the same producer was refused, and that refusal is the `cause`. */
export class StoppedError extends AnabranchError {
  protected static override advice = "Await that batch or flush, then send again from there.";
  readonly kind = "stopped";
}

/** This attempt no longer holds the job, so its output and its result are refused. */
export class LeaseLostError extends AnabranchError {
  protected static override advice = "Stop working on this job.";
  readonly kind = "lease_lost";
}

// Try again.

/** A temporary failure, such as a server that is down. Nothing was written. */
export class UnavailableError extends AnabranchError {
  protected static override advice =
    "Nothing was written. Check the URL and that the server is running, and try again.";
  readonly kind = "unavailable";
  override readonly retryable = true;
}

/** A temporary failure after which the write may or may not be stored. */
export class IndeterminateError extends AnabranchError {
  protected static override advice =
    "It may have been written. Sending it again through the same producer or key is safe.";
  readonly kind = "indeterminate";
  override readonly retryable = true;
  override mayHaveWritten = true;
}

// Call the operator.

/** Stored data failed its checks. */
export class CorruptError extends AnabranchError {
  protected static override advice = "Have the operator run `anabranch verify`.";
  readonly kind = "corrupt";
}

/** The server cannot use its store, or gave an error of a kind that this SDK does not know. */
export class UnusableError extends AnabranchError {
  protected static override advice = "Check the URL and the server's log.";
  readonly kind = "unusable";
}
