/** Between the JSON API's forms and the SDK's types. */

import type { JobInfo } from "./info.js";
import type { JobEvent, Outcome, Payload, RecordBody, Report, StreamRecord } from "./items.js";
import { fromBase64, type PayloadForm, readPayload } from "./values.js";

export const JOB_EVENT_HEADER = "anabranch-event";

const TIMES = new Set([
  "updated",
  "expires",
  "saved",
  "enqueued",
  "due",
  "finished",
  "time",
  "until",
  "next_tick",
  "last_tick",
]);

/** A wait that was computed from a moment which has passed is negative, and means no wait. */
const WAITS = new Set(["delayMs", "afterMs", "waitMs"]);

export interface OutcomeForm {
  result?: unknown;
  error?: unknown;
  cancelled?: boolean;
  encoding?: "base64";
}

export interface ItemForm extends PayloadForm {
  stream: string;
  depth: number;
  path: string[];
  offset: number;
  time: string;
  producer?: string;
  attempt?: number;
  open?: { name: string; stream: string; from: number; patience_ms?: number };
  join?: { name: string; until?: number };
  job?: PayloadForm & { id: string; queue: string; link?: string };
  superseded?: object;
  close?: OutcomeForm;
  report?: string;
  reason?: string;
  until?: number;
  outcome?: OutcomeForm;
}

export type JobForm = PayloadForm & { outcome?: OutcomeForm };

/** Every option goes to the server, which refuses a misspelt one. */
export function snakeCased(options: object): Record<string, unknown> {
  const rename = (key: string) => key.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`);
  const field = ([key, value]: [string, unknown]) => [rename(key), wholeIfTime(key, value)];
  return Object.fromEntries(Object.entries(options).map(field));
}

/** The server takes whole milliseconds. They are rounded up, because zero often means no limit. */
function wholeIfTime(key: string, value: unknown): unknown {
  if (typeof value !== "number" || !key.endsWith("Ms")) return value;
  if (value > 0) return Math.ceil(value);
  return WAITS.has(key) ? Math.max(value, 0) : value;
}

/** For a reply that holds nothing of a user's own shape. */
export function readInfo<T>(form: unknown): T {
  if (typeof form === "bigint") return Number(form) as T;
  if (Array.isArray(form)) return form.map(readInfo) as T;
  if (typeof form !== "object" || form === null) return form as T;
  const fields = Object.entries(form).map(([key, value]) => [
    key.replace(/_(.)/g, (_, letter: string) => letter.toUpperCase()),
    TIMES.has(key) ? new Date(value as string) : readInfo(value),
  ]);
  return Object.fromEntries(fields) as T;
}

export function readInfoWithPayload<T>(form: PayloadForm): T {
  const { data, text, base64, content_type, headers, ...rest } = form;
  return { ...readInfo<T>(rest), ...readData({ data, text, base64, content_type, headers }) };
}

export function readJobInfo({ outcome, ...rest }: JobForm): JobInfo {
  return { ...readInfoWithPayload<JobInfo>(rest), outcome: outcome && readOutcome(outcome) };
}

export function readOutcome(form: OutcomeForm): Outcome {
  const decode = (value: unknown) => (form.encoding ? fromBase64(value as string) : value);
  if (form.cancelled) return { state: "cancelled" };
  if ("error" in form) return { state: "failed", error: decode(form.error) };
  return { state: "completed", result: decode(form.result) };
}

export function readItem<T>(form: ItemForm): StreamRecord<T> | Report {
  if (form.report === undefined) return readRecord(form);
  const { stream, depth, path, report, reason, until } = form;
  const outcome = form.outcome && readOutcome(form.outcome);
  return { kind: "report", stream, depth, path, report, reason, until, outcome } as Report;
}

export function readRecord<T>(form: ItemForm): StreamRecord<T> {
  const { stream, depth, path, offset, producer, attempt } = form;
  const [time, body] = [new Date(form.time), readOtherBody(form)];
  if (!body) return readDataRecord(form, offset, time, readPayload(form) as T);
  return { stream, depth, path, offset, time, producer, attempt, ...body };
}

/** The form says where the record is from, who wrote it and what type it has. Many may share it. */
export function readDataRecord<T>(
  { stream, depth, path, producer, attempt, content_type: contentType, headers }: ItemForm,
  offset: number,
  time: Date,
  data: T,
): StreamRecord<T> {
  const record = {
    stream,
    depth,
    path: path.slice(),
    offset,
    time,
    producer,
    attempt,
    kind: "data" as const,
    data,
    contentType,
    headers: headers && { ...headers },
  };
  const event = headers?.[JOB_EVENT_HEADER] as JobEvent | undefined;
  return event ? { ...record, kind: "event", event } : record;
}

function readOtherBody(form: ItemForm): RecordBody<never> | undefined {
  const { open, join, job, close } = form;
  if (open) {
    const { name, stream: target, from, patience_ms: patienceMs } = open;
    return { kind: "open", name, target, from, patienceMs };
  }
  if (join) return { kind: "join", ...join };
  if (job) return { kind: "job", id: job.id, queue: job.queue, link: job.link, ...readData(job) };
  if (form.superseded) return { kind: "superseded" };
  return close && { kind: "close", outcome: readOutcome(close) };
}

function readData(form: PayloadForm): Payload {
  return { data: readPayload(form), contentType: form.content_type, headers: form.headers };
}
