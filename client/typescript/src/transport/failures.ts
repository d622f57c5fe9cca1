/** Turns refusals and broken connections into errors. */

import * as errors from "../errors.js";
import { type OutcomeForm, readOutcome } from "../forms.js";
import { parseJson } from "../json.js";
import { describe } from "../reasons.js";

export interface ErrorForm {
  kind: string;
  message: string;
  retryable?: boolean;
  floor?: number;
  next?: number;
  attempt?: number;
  expected?: number;
  outcome?: OutcomeForm;
}

const KINDS: Record<string, new (problem: string) => errors.AnabranchError> = {
  invalid: errors.InvalidError,
  too_large: errors.TooLargeError,
  bad_position: errors.BadPositionError,
  unauthenticated: errors.UnauthenticatedError,
  denied: errors.DeniedError,
  not_found: errors.NotFoundError,
  deleted: errors.DeletedError,
  trimmed: errors.TrimmedError,
  closed: errors.ClosedError,
  moved: errors.MovedError,
  conflict: errors.ConflictError,
  blocked: errors.BlockedError,
  fenced: errors.FencedError,
  divergent: errors.DivergentError,
  gap: errors.GapError,
  too_old: errors.TooOldError,
  stopped: errors.StoppedError,
  lease_lost: errors.LeaseLostError,
  unavailable: errors.UnavailableError,
  indeterminate: errors.IndeterminateError,
  corrupt: errors.CorruptError,
};

/** With these, Node says that no connection was made. A browser never says why. */
const NEVER_SENT = new Set([
  "ECONNREFUSED",
  "ENOTFOUND",
  "EAI_AGAIN",
  "CONNECT_TIMEOUT",
  "UND_ERR_CONNECT_TIMEOUT",
]);

/** With these statuses, a proxy turns a request away before the server has it. */
const NEVER_FORWARDED = new Set([401, 403, 408, 429]);

export function readError(form: ErrorForm): errors.AnabranchError {
  const error = new (KINDS[form.kind] ?? errors.UnusableError)(form.message);
  for (const field of ["floor", "next", "attempt", "expected"] as const) {
    if (field in form) Object.assign(error, { [field]: form[field] });
  }
  return form.outcome ? Object.assign(error, { outcome: readOutcome(form.outcome) }) : error;
}

/** For any status but 200. A refusal that is not the server's own is a proxy's, and may pass. */
export function refusal(url: string, status: number, body: string): errors.AnabranchError {
  const form = (parseOrSkip(body) as { error?: ErrorForm } | undefined)?.error;
  if (typeof form?.kind === "string" && "retryable" in form) return readError(form);
  const problem = `a proxy at ${url} answered with status ${status}`;
  if (status === 413) {
    const advice = "raise its limit on the size of a request (in nginx, client_max_body_size)";
    return new errors.TooLargeError(`${problem}: ${advice}`);
  }
  if (NEVER_FORWARDED.has(status)) return new errors.UnavailableError(problem);
  // Even a 404 can follow a write: nginx gives one if its page for a 502 is missing.
  return status >= 500 ? new errors.IndeterminateError(problem) : notAnabranch(url, status);
}

/** A proxy's maintenance page looks like this too, so it counts as a passing failure. */
export function notAnabranch(url: string, status = 200): errors.AnabranchError {
  const problem = `${url} does not answer as an Anabranch server does (status ${status})`;
  return new errors.IndeterminateError(problem);
}

export function parseOrSkip(text: string): unknown {
  try {
    return parseJson(text);
  } catch {
    return undefined;
  }
}

export function lostConnection(url: string, cause: unknown): errors.AnabranchError {
  const code = (cause as { cause?: { code?: string } } | undefined)?.cause?.code;
  const hint = "document" in globalThis ? " (a page's origin also needs --allow-origin)" : "";
  const problem = `cannot reach ${url}: ${code ?? describe(cause)}${hint}`;
  const Kind = code && NEVER_SENT.has(code) ? errors.UnavailableError : errors.IndeterminateError;
  return new Kind(problem, { cause });
}

/** For each of the callers that shared a request, since each notes its own doubts in its error. */
export function copyOf(error: errors.AnabranchError): errors.AnabranchError {
  const Kind = error.constructor as new (problem: string, options: ErrorOptions) => typeof error;
  return new Kind(error.problem, error);
}
