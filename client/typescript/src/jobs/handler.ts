/** Running a handler, which may be a generator. */

import { InvalidError, TooLargeError } from "../errors.js";
import { describe } from "../reasons.js";
import { type Job, JobError } from "./job.js";

/**
 * Does one job. What it returns is the result, and what it throws fails the attempt. If it is a
 * generator, or returns an async iterable, what that yields is the job's output.
 */
export type JobHandler<T = unknown> = (job: Job<T>, signal: AbortSignal) => unknown;

type Source = AsyncIterable<unknown> | Iterable<unknown>;

/** Gives the job's result. */
export async function runHandler<T>(
  handler: JobHandler<T>,
  job: Job<T>,
  signal: AbortSignal,
): Promise<unknown> {
  const returned = await handler(job, signal);
  return yieldsOutput(returned) ? pipeOutput(returned, job, signal) : returned;
}

/** No later attempt would make it fit. */
export function isUnfit(refusal: unknown): refusal is InvalidError | TooLargeError {
  return refusal instanceof InvalidError || refusal instanceof TooLargeError;
}

export function notStored(refusal: unknown): JobError {
  const message = `the job's result or output was not stored: ${describe(refusal)}`;
  return new JobError(message, { permanent: isUnfit(refusal) });
}

/** An array or a string is iterable too, but it is a result. */
function yieldsOutput(value: unknown): value is Source {
  if (typeof value !== "object" || value === null) return false;
  return Symbol.asyncIterator in value || (Symbol.iterator in value && "next" in value);
}

async function pipeOutput(source: Source, job: Job, signal: AbortSignal): Promise<unknown> {
  // A `for await` loop drops what a generator returns, and `yield*` does not.
  let ended: { result: unknown } | { error: unknown } | undefined;
  async function* all() {
    try {
      ended = { result: yield* source };
    } catch (error) {
      ended = { error };
    }
  }
  async function* untilStopped() {
    for await (const value of all()) {
      signal.throwIfAborted();
      yield value;
    }
  }
  await job.output.pipe(untilStopped()).catch((refusal) => Promise.reject(notStored(refusal)));
  if (ended && "error" in ended) throw ended.error;
  return ended?.result;
}
