/** A job as the worker that holds it sees it. */

import { JOB_EVENT_HEADER } from "../forms.js";
import type { Ack } from "../ledger.js";
import type { StreamProducer } from "../producer.js";
import type { Connection } from "../transport/connection.js";
import { type ErrorForm, readError } from "../transport/failures.js";
import { Data, describe, type PayloadForm, readPayload, writePayload } from "../values.js";
import { JobHandle } from "./handle.js";

/** A line or an error that was refused for its size would take the job's verdict with it. */
const TEXT_CHARACTERS = 64 << 10;

export interface ClaimedForm extends PayloadForm {
  id: string;
  attempt: number;
  lease_ms: number;
  timeout_ms?: number;
  origin?: string;
}

/** Does one job. What it returns is the result, and what it throws fails the attempt. */
export type JobHandler<T = unknown> = (job: Job<T>, signal: AbortSignal) => unknown;

/** Fails the attempt, as any error does, with a say in what happens next. */
export class JobError extends Error {
  /** `retryAfterMs` replaces the backoff. If the error is `permanent`, the job is dead at once. */
  constructor(
    message: string,
    readonly options: { retryAfterMs?: number; permanent?: boolean } = {},
  ) {
    super(message);
  }
}

/** One attempt at a job. */
export class Job<T = unknown> {
  readonly id: string;
  /** Counts claims, from 1. */
  readonly attempt: number;
  /** What to dedupe side effects on: the id or, for a retried dead job, the first one's. */
  readonly origin: string;
  readonly data: T;
  readonly leaseMs: number;
  /** How long the attempt may take, if its queue has a limit. */
  readonly timeoutMs: number | undefined;
  readonly handle: JobHandle;
  /** Writes data, links and child jobs to the job's stream. A later attempt supersedes the data. */
  readonly output: StreamProducer;
  readonly #connection: Connection;
  readonly #queue: string;

  /** @internal */
  constructor(connection: Connection, queue: string, form: ClaimedForm) {
    this.#connection = connection;
    this.#queue = queue;
    this.id = form.id;
    this.attempt = form.attempt;
    this.origin = form.origin ?? form.id;
    this.data = readPayload(form) as T;
    this.leaseMs = form.lease_ms;
    this.timeoutMs = form.timeout_ms;
    this.handle = new JobHandle(connection, form.id);
    this.output = this.handle.stream.producerAt("worker", form.attempt, 0);
  }

  /** Adds a line to the job's log. It need not be awaited. */
  log(line: string, level: "info" | "warning" | "error" = "info"): Promise<Ack> {
    return this.output.append(Data.text(storable(line), { [JOB_EVENT_HEADER]: level }));
  }

  progress(progress: unknown): Promise<Ack> {
    return this.output.append(new Data(progress, { headers: { [JOB_EVENT_HEADER]: "progress" } }));
  }

  /** Starts the lease time afresh. */
  renew(): Promise<void> {
    return this.#tell("renew", "leases", {});
  }

  /** Ends the job, once its output is stored. If any was refused unseen, that is thrown. */
  async complete(result?: unknown): Promise<void> {
    const complete = result === undefined ? {} : writePayload(result);
    await this.output.flush();
    await this.#tell("finish", "attempts", { complete });
  }

  /** Fails the attempt. The job is retried if it has attempts left, as a `JobError` says. */
  fail(cause: unknown): Promise<void> {
    const { permanent, retryAfterMs } = cause instanceof JobError ? cause.options : {};
    const error = storable(describe(cause));
    const after_ms = retryAfterMs && Math.ceil(retryAfterMs);
    return this.#giveUp(permanent ? { fail: { error } } : { retry: { error, after_ms } });
  }

  /** Hands the job back without spending its budget. */
  release(): Promise<void> {
    return this.#giveUp({ release: {} });
  }

  async #giveUp(verdict: object): Promise<void> {
    // The verdict matters more than the last lines of the log.
    await this.output.flush().catch(() => {});
    await this.#tell("finish", "attempts", verdict);
  }

  async #tell(call: string, list: string, fields: object): Promise<void> {
    const request = {
      queue: this.#queue,
      [list]: [{ id: this.id, attempt: this.attempt, ...fields }],
    };
    const { answers } = await this.#connection.write<{ answers: { error?: ErrorForm }[] }>(
      call,
      request,
    );
    if (answers[0]?.error) throw readError(answers[0].error);
  }
}

function storable(text: string): string {
  return text.slice(0, TEXT_CHARACTERS).replace(/\p{Cs}/gu, "\uFFFD");
}
