/** A job as the worker that holds it sees it. */

import { JOB_EVENT_HEADER, snakeCased } from "../forms.js";
import type { Ack } from "../ledger.js";
import type { StreamProducer } from "../producer.js";
import { describe, withCauses, withCausesAndStack, withInnerErrors } from "../reasons.js";
import type { Connection } from "../transport/connection.js";
import { type ErrorForm, readError } from "../transport/failures.js";
import { Data, type PayloadForm, readPayload, writePayload } from "../values.js";
import { JobHandle } from "./handle.js";
import { readTick } from "./schedules.js";

/** A line or an error that was refused for its size would take the job's verdict with it. */
const TEXT_CHARACTERS = 64 << 10;

export interface ClaimedForm extends PayloadForm {
  id: string;
  attempt: number;
  lease_ms: number;
  timeout_ms?: number;
  origin?: string;
}

/** Fails the attempt, as any error does, with a say in what happens next. */
export class JobError extends Error {
  /** `retryAfterMs` replaces the backoff. If the error is `permanent`, the job is dead at once. */
  constructor(
    message: string,
    readonly options: { retryAfterMs?: number; permanent?: boolean; cause?: unknown } = {},
  ) {
    super(message, options);
  }
}

/** How an attempt failed, in the words that are stored. */
export interface Failure {
  error: string;
  retryAfterMs?: number;
  permanent?: boolean;
}

/** A `JobError` has its say even from inside an `AggregateError`, or as another error's cause. */
export function readFailure(thrown: unknown): Failure {
  const errors = withInnerErrors(thrown);
  const say = errors.find((error) => error instanceof JobError)?.options;
  // A `JobError` is thrown on purpose, so its message is all that there is to tell.
  const error =
    thrown instanceof JobError
      ? withCauses(thrown).replace(/^Error: /, "")
      : withCausesAndStack(thrown);
  return { error: storable(error), retryAfterMs: say?.retryAfterMs, permanent: say?.permanent };
}

/** One attempt at a job. */
export class Job<T = unknown> {
  readonly id: string;
  /** Counts claims, from 1. */
  readonly attempt: number;
  /** What to dedupe side effects on: the id or, for a retried dead job, the first one's. */
  readonly origin: string;
  readonly data: T;
  /** For the job of a schedule, the time of its tick, however late the job runs. */
  readonly tick: Date | undefined;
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
    this.tick = readTick(form);
    this.leaseMs = form.lease_ms;
    this.timeoutMs = form.timeout_ms;
    this.handle = new JobHandle(connection, form.id);
    this.output = this.handle.stream.producerAt("worker", form.attempt, 0);
  }

  /** Adds a line to the job's log. It need not be awaited. */
  log(line: string, level: "info" | "warning" | "error" = "info"): Promise<Ack> {
    return this.output.append(Data.text(storable(describe(line)), { [JOB_EVENT_HEADER]: level }));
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
    const { error, permanent, retryAfterMs: afterMs } = readFailure(cause);
    return this.#giveUp(
      permanent ? { fail: { error } } : { retry: snakeCased({ error, afterMs }) },
    );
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
      { replyHas: "answers" },
    );
    if (answers[0]?.error) throw readError(answers[0].error);
  }
}

function storable(text: string): string {
  return text.slice(0, TEXT_CHARACTERS).replace(/\p{Cs}/gu, "\uFFFD");
}
