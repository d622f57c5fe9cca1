/** Turns refusals and broken connections into errors. */

import * as errors from "../errors.js";
import { type OutcomeForm, readOutcome } from "../forms.js";
import { describe } from "../values.js";

export interface ErrorForm {
  kind: string;
  message: string;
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
const NEVER_SENT = new Set(["ECONNREFUSED", "ENOTFOUND", "EAI_AGAIN", "UND_ERR_CONNECT_TIMEOUT"]);

export function readError(form: ErrorForm): errors.AnabranchError {
  const error = new (KINDS[form.kind] ?? errors.UnusableError)(form.message);
  for (const field of ["floor", "next", "attempt", "expected"] as const) {
    if (field in form) Object.assign(error, { [field]: form[field] });
  }
  return form.outcome ? Object.assign(error, { outcome: readOutcome(form.outcome) }) : error;
}

/** For any status but 200. It may be a proxy that answered. */
export function refusal(url: string, status: number, body: string): errors.AnabranchError {
  const form = (parseOrSkip(body) as { error?: ErrorForm } | undefined)?.error;
  if (typeof form?.kind === "string") return readError(form);
  const problem = `${url} answered with status ${status}`;
  if (status === 401) return new errors.UnauthenticatedError(problem);
  if (status === 403) return new errors.DeniedError(problem);
  if (status === 413) return new errors.TooLargeError(problem);
  if (status === 408 || status === 429) return new errors.UnavailableError(problem);
  return status >= 500 ? new errors.IndeterminateError(problem) : notAnabranch(url);
}

export function notAnabranch(url: string): errors.AnabranchError {
  return new errors.UnusableError(`${url} does not answer as an Anabranch server does`);
}

export function parseOrSkip(text: string): unknown {
  try {
    return JSON.parse(text);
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
