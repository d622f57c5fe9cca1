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
  /** Followers stop waiting for the stream after this much silence. 0 means never. */
  patienceMs?: number;
}

/**
 * An entry that links another stream into this stream's view, under `name`. The target cannot be an
 * activity's stream.
 */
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

/**
 * An entry that makes followers finish a linked stream before they go on with this one. It applies
 * to the newest link called `name`.
 */
export class Join {
  /** The link is finished when its stream closes, or when the view reaches the offset `until`. */
  constructor(
    readonly name: string,
    readonly until?: number,
  ) {}
}

/** The options of every way to enqueue a job. */
export interface JobOptions {
  /** Jobs with a higher number start first. The default is 0. */
  priority?: number;
  /** The job does not start until this long after it is enqueued. */
  delayMs?: number;
  /** Jobs with the same key run one at a time, in order. */
  key?: string;
  /** While the queue retains a job with this key, an enqueue returns that job and adds none. */
  unique?: string;
  /** How many attempts may fail before the job is dead. The default is the queue's. */
  maxAttempts?: number;
  /** The wait after a first failure, which doubles with each one. The default is the queue's. */
  backoffMs?: number;
  /** The longest wait between attempts. The default is the queue's. */
  maxBackoffMs?: number;
  /** Within a priority, groups take turns to start jobs. Jobs with no group count as one. */
  group?: string;
  /** The job replaces one with the same debounce key that has not started. */
  debounce?: Debounce;
  /** The job does not start before this time. It takes the place of `delayMs`. */
  at?: Date;
  /**
   * The job does not start before these jobs have succeeded, and dies if one does not. Give their
   * handles or their ids.
   */
  after?: readonly (string | { readonly id: string })[];
}

/**
 * Turns a burst of enqueues into one job. While a job with this key has not started, a new one
 * replaces it, and waits for `timeMs` afresh.
 */
export interface Debounce {
  key: string;
  /** How long the job waits for another to replace it. */
  timeMs: number;
  /** The longest wait, counted from the first enqueue of the burst. */
  maxMs?: number;
}

/**
 * An entry that enqueues a job, in the same commit as the rest of its batch. With a `link` name,
 * the job's output shows in this stream's view.
 */
export class JobSpec {
  constructor(
    readonly queue: string,
    readonly payload: unknown,
    readonly options: JobOptions & { link?: string } = {},
  ) {}
}

/** As the last entry of a batch, this closes the stream as completed, with an optional result. */
export class Completed {
  constructor(readonly result?: unknown) {}
}

/** As the last entry of a batch, this closes the stream as failed. */
export class Failed {
  readonly error: unknown;

  /** Takes any JSON value, or an `Error`, which is stored as its text with its causes. */
  constructor(error: unknown) {
    this.error = error instanceof Error ? withCauses(error) : (error ?? null);
  }
}

/** As the last entry of a batch, this closes the stream as cancelled. */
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
