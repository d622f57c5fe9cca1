/** Puts whatever was thrown into words. Nothing here throws, whatever it is given. */

import type { Outcome } from "./items.js";

/** Bounds a chain of causes that is very long, or an `AggregateError` that is very wide. */
const MAX_ERRORS = 32;
/** A line of a stack, as V8 writes it and as Firefox and Safari do. */
const STACK_FRAME = /^\s+at |^\S*@\S+:\d+$/;

/** The thrown value's own message, for use inside another. */
export function describe(thrown: unknown): string {
  try {
    if (typeof thrown !== "object" || thrown === null) return String(thrown);
    if (isResponse(thrown)) return showResponse(thrown);
    return isError(thrown) ? String(thrown.message || thrown.name) : showFields(thrown);
  } catch {
    return "a value that cannot be shown";
  }
}

/** What to say of a stream or a job that has no result. */
export function howItEnded(outcome: Outcome): string {
  return outcome.state === "failed" ? `failed: ${describe(outcome.error)}` : "was cancelled";
}

/** Its name and message, and then a line for each error that it holds or was caused by. */
export function withCauses(thrown: unknown): string {
  return withInnerErrors(thrown).map(headline).join("\ncaused by: ");
}

/** The same, followed by its stack. */
export function withCausesAndStack(thrown: unknown): string {
  const reason = withCauses(thrown);
  try {
    const stack = isError(thrown) ? String(thrown.stack).split("\n") : [];
    return [reason, ...stack.filter((line) => STACK_FRAME.test(line))].join("\n");
  } catch {
    return reason;
  }
}

/** The thrown value, and then its causes and the members of any `AggregateError`, each once. */
export function withInnerErrors(thrown: unknown, limit = MAX_ERRORS): unknown[] {
  const found = new Set([thrown]);
  try {
    // A set's iterator also visits what is added meanwhile.
    for (const error of found) {
      if (!isError(error)) continue;
      for (const inner of [...membersOf(error), error.cause]) {
        if (inner !== undefined && found.size < limit) found.add(inner);
      }
    }
  } catch {
    // A getter has thrown. What was found before it still stands.
  }
  return [...found];
}

export function membersOf(error: Error): unknown[] {
  return "errors" in error && Array.isArray(error.errors) ? error.errors : [];
}

/** An error from another realm, such as a `vm` context, is no instance of this realm's `Error`. */
export function isError(value: unknown): value is Error {
  return value instanceof Error || Object.prototype.toString.call(value) === "[object Error]";
}

function isResponse(value: object): value is Response {
  return Object.prototype.toString.call(value) === "[object Response]";
}

/** The URL's query is left out, since it may hold a key. The body cannot be read without a wait. */
function showResponse({ status, statusText, url }: Response): string {
  const source = url && `from ${url.replace(/[?#].*/, "")}`;
  return ["HTTP", status, statusText, source].filter((part) => part !== "").join(" ");
}

function headline(thrown: unknown): string {
  try {
    return isError(thrown) && thrown.message
      ? `${thrown.name}: ${thrown.message}`
      : describe(thrown);
  } catch {
    return describe(thrown);
  }
}

function showFields(value: object): string {
  const seen = new Set<unknown>();
  const json = JSON.stringify(value, (_, part: unknown) => {
    if (typeof part === "bigint") return String(part);
    if (typeof part !== "object" || part === null) return part;
    if (seen.has(part)) return "[repeated]";
    seen.add(part);
    return isError(part) || isResponse(part) ? headline(part) : part;
  });
  return json === "{}" || json === undefined ? String(value) : json;
}
