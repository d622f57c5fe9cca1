/** What a handler returns, which may be a generator. */

import type { StreamProducer } from "../producer.js";
import { notStored } from "./failure.js";

type Source = AsyncIterable<unknown> | Iterable<unknown>;

/** Gives the job's result. */
export function resultOf(returned: unknown, output: StreamProducer, signal: AbortSignal): unknown {
  return yieldsOutput(returned) ? pipeOutput(returned, output, signal) : returned;
}

/** An array or a string is iterable too, but it is a result. */
function yieldsOutput(value: unknown): value is Source {
  if (typeof value !== "object" || value === null) return false;
  return Symbol.asyncIterator in value || (Symbol.iterator in value && "next" in value);
}

async function pipeOutput(
  source: Source,
  output: StreamProducer,
  signal: AbortSignal,
): Promise<unknown> {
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
  await output.pipe(untilStopped()).catch((refusal) => Promise.reject(notStored(refusal)));
  if (ended && "error" in ended) throw ended.error;
  return ended?.result;
}
