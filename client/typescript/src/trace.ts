/** A job's place in a distributed trace, which travels in its payload's headers. */

import type { PayloadForm } from "./values.js";

/** A W3C trace context, under the names of its headers. */
export type TraceContext = { traceparent: string; tracestate?: string };

/** A later version may have more fields, and is passed on as the one that is known. */
const PARENT =
  /^(?!ff|00.{53}-)[\da-f]{2}(-(?!0{32})[\da-f]{32}-(?!0{16})[\da-f]{16}-[\da-f]{2})(-|$)/;
const STATE = /^[\t -~]+$/;
/** W3C Trace Context asks that this much of a `tracestate` be passed on. */
const MAX_STATE_CHARACTERS = 512;

/** The trace context in a job's headers, unless they have none or a malformed one. */
export function readTrace(headers: PayloadForm["headers"]): TraceContext | undefined {
  const ids = headers?.traceparent && PARENT.exec(headers.traceparent)?.[1];
  if (!ids) return undefined;
  let tracestate = headers.tracestate ?? "";
  if (tracestate.length > MAX_STATE_CHARACTERS) {
    tracestate = tracestate.slice(0, tracestate.lastIndexOf(",", MAX_STATE_CHARACTERS) + 1);
    tracestate = tracestate.slice(0, -1);
  }
  const traceparent = `00${ids}`;
  return STATE.test(tracestate) ? { traceparent, tracestate } : { traceparent };
}

/** Puts a job's payload in a trace. One that has trace headers keeps them. */
export function joinTrace<Form extends PayloadForm>(form: Form, trace?: TraceContext): Form {
  if (!trace || (form.headers?.traceparent ?? form.headers?.tracestate) !== undefined) return form;
  return { ...form, headers: { ...form.headers, ...trace } };
}
