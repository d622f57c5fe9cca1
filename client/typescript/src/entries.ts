/** What a producer writes, besides plain values. */

import { InvalidError } from "./errors.js";
import { snakeCased } from "./forms.js";
import { withCauses } from "./reasons.js";
import { activeTrace } from "./spans.js";
import { type StreamLike, type StreamRef, toRef } from "./stream-ref.js";
import { joinTrace, type TraceContext } from "./trace.js";
import { type PayloadForm, writePayload } from "./values.js";

export interface LinkOptions {
  /** The offset to start at, by default the oldest retained record. */
  from?: number;
  /** Followers stop waiting for the stream after this much silence. 0 is for ever. */
  patienceMs?: number;
}

/** An OPEN: brings a workflow's stream into the view of whoever follows this one. */
export class StreamLink {
  readonly stream: StreamRef;

  constructor(
    readonly name: string,
    stream: StreamLike,
    readonly options: LinkOptions = {},
  ) {
    this.stream = toRef(stream);
    if (this.stream.activity !== undefined) {
      throw new InvalidError(
        `a link needs a workflow's stream, and ${this.stream} is an activity's`,
      );
    }
  }
}

/** Holds back the rest of its stream, in the view, until the newest link of this name is done. */
export class Join {
  /** `until` is an offset (exclusive). By default the linked stream's close is awaited. */
  constructor(
    readonly name: string,
    readonly until?: number,
  ) {}
}

export interface JobOptions {
  /** Higher runs first. */
  priority?: number;
  delayMs?: number;
  /** Jobs with the same key run one at a time, in order. */
  key?: string;
  /** While the queue retains a job with this key, that job is given and none is enqueued. */
  unique?: string;
  maxAttempts?: number;
  backoffMs?: number;
  maxBackoffMs?: number;
  /** Within a priority, groups take turns. Jobs with none are one group. */
  group?: string;
  debounce?: Debounce;
  /** The job does not start before this time. It takes the place of `delayMs`. */
  at?: Date;
  /** The job does not start before these jobs have succeeded. Give their handles or their ids. */
  after?: readonly (string | { readonly id: string })[];
}

/** While a job with this key has not started, a new one replaces it and restarts its delay. */
export interface Debounce {
  key: string;
  /** How long the job waits for another to replace it. */
  timeMs: number;
  /** The longest wait, counted from the first enqueue of the burst. */
  maxMs?: number;
}

/** A job to enqueue as part of a batch. With a `link` name, its output shows in the view. */
export class JobSpec {
  constructor(
    readonly queue: string,
    readonly payload: unknown,
    readonly options: JobOptions & { link?: string } = {},
  ) {}
}

/** As the last entry of a batch, this and the next two close the stream. */
export class Completed {
  constructor(readonly result?: unknown) {}
}

export class Failed {
  readonly error: unknown;

  /** Takes any JSON value, or an `Error`, which is stored as its text with its causes. */
  constructor(error: unknown) {
    this.error = error instanceof Error ? withCauses(error) : (error ?? null);
  }
}

export class Cancelled {}

const ENTRY_TYPES = [StreamLink, Join, JobSpec, Completed, Failed, Cancelled];

/** A job goes in the active span's trace or, if there is none, in that of the job that writes it. */
export function writeEntry(entry: unknown, writer?: TraceContext): object {
  if (entry instanceof StreamLink) {
    return { open: { ...snakeCased(entry.options), name: entry.name, stream: entry.stream } };
  }
  if (entry instanceof Join) return { join: { name: entry.name, until: entry.until } };
  if (entry instanceof JobSpec) {
    const job = joinTrace(writeJob(entry.payload, entry.options), activeTrace() ?? writer);
    return { job: { ...job, queue: entry.queue } };
  }
  if (entry instanceof Completed) return { close: { result: entry.result } };
  if (entry instanceof Failed) return { close: { error: entry.error } };
  if (entry instanceof Cancelled) return { close: { cancelled: true } };
  const isEntry = (part: unknown) => ENTRY_TYPES.some((type) => part instanceof type);
  if (Array.isArray(entry) && entry.some(isEntry)) {
    throw new InvalidError("an array is one value: pass a batch's entries as append(...entries)");
  }
  return writePayload(entry);
}

export function writeJob(payload: unknown, options: JobOptions): PayloadForm {
  const { debounce, at, after } = options;
  // JSON would turn such a date into null, and the job would run at once.
  if (at instanceof Date && Number.isNaN(at.getTime())) {
    throw new InvalidError("at is an invalid Date");
  }
  const form = snakeCased(options);
  if (debounce && typeof debounce === "object") form.debounce = snakeCased(debounce);
  if (Array.isArray(after)) form.after = after.map((job) => job?.id ?? job);
  return { ...form, ...writePayload(payload) };
}
