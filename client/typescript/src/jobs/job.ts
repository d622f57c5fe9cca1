/** A job as the worker that holds it sees it. */

import { type JobOptions, JobSpec } from "../entries.js";
import { JOB_EVENT_HEADER, snakeCased } from "../forms.js";
import type { Ack } from "../ledger.js";
import { describe } from "../reasons.js";
import { inAttemptSpan } from "../spans.js";
import { readTrace, type TraceContext } from "../trace.js";
import type { Abortable, Connection } from "../transport/connection.js";
import { Data, type PayloadForm, readPayload, writePayload } from "../values.js";
import { enclosingStep, type RunningStep } from "./durable/enclosing.js";
import { Journal } from "./durable/journal.js";
import { JobOutput } from "./durable/output.js";
import { type Ran, Run } from "./durable/run.js";
import * as steps from "./durable/steps.js";
import type { Stored } from "./durable/stored.js";
import * as waits from "./durable/waits.js";
import { type ChildError, readFailure, storable } from "./failure.js";
import { JobHandle } from "./handle.js";
import { resultOf } from "./handler.js";
import type { Reports } from "./reports.js";
import { readTick } from "./schedules.js";

/**
 * Does one job. What it returns is the result, and what it throws fails the attempt. If it is a
 * generator, or returns an async iterable, what that yields is the job's output.
 */
export type JobHandler<T = unknown> = (job: Job<T>, signal: AbortSignal) => unknown;

export interface SpawnOptions extends JobOptions {
  /** The child shows in the job's view under this name. By default it is that of its queue. */
  name?: string;
}

type Throwing = Abortable & { returnErrors?: false };

/** What the jobs of one queue share. */
export type QueueReports = Record<"renewals" | "verdicts", Reports>;

export interface ClaimedForm extends PayloadForm {
  id: string;
  attempt: number;
  lease_ms: number;
  timeout_ms?: number;
  origin?: string;
  group?: string;
  has_journal?: boolean;
}

/** One attempt at a job. */
export class Job<T = unknown> {
  readonly id: string;
  /** Counts claims, from 1. */
  readonly attempt: number;
  /** What to dedupe side effects on: the id or, for a retried dead job, the first one's. */
  readonly origin: string;
  readonly group: string | undefined;
  readonly data: T;
  /** For the job of a schedule, the time of its tick, however late the job runs. */
  readonly tick: Date | undefined;
  /** The trace context that the job was enqueued with, unless that is malformed. */
  readonly trace: TraceContext | undefined;
  readonly leaseMs: number;
  /** How long the attempt may take, if its queue has a limit. */
  readonly timeoutMs: number | undefined;
  readonly handle: JobHandle;
  /**
   * Writes data, links and child jobs to the job's stream. A later attempt supersedes the data,
   * unless a finished step or wait has sealed it.
   */
  readonly output: JobOutput;
  /** @internal The signal that the handler was given. */
  stopSignal: AbortSignal | undefined;
  readonly #journal: Journal;
  readonly #run: Run;
  readonly #connection: Connection;
  readonly #queue: string;
  readonly #reports: QueueReports;

  /** @internal */
  constructor(connection: Connection, queue: string, reports: QueueReports, form: ClaimedForm) {
    this.#connection = connection;
    this.#queue = queue;
    this.#reports = reports;
    this.id = form.id;
    this.attempt = form.attempt;
    this.origin = form.origin ?? form.id;
    this.group = form.group;
    this.data = readPayload(form) as T;
    this.tick = readTick(form);
    this.trace = readTrace(form.headers);
    this.leaseMs = form.lease_ms;
    this.timeoutMs = form.timeout_ms;
    this.handle = new JobHandle(connection, form.id);
    const isReplay = form.has_journal ?? false;
    this.#journal = new Journal(connection, form.id, form.attempt, isReplay, this.trace);
    this.#run = new Run(this.#journal);
    this.output = new JobOutput(this.#journal, this.handle.stream.name);
  }

  /** @internal */
  get hasGivenUp(): boolean {
    return this.#journal.hasGivenUp;
  }

  /** @internal */
  get enclosingStep(): RunningStep | undefined {
    return enclosingStep(this.#journal);
  }

  /**
   * Does `work` once. When the handler runs again, a step that has finished gives its stored result,
   * and `work` is not called. A step is known by its name and by how often that has come up. Steps
   * may run at once and within each other. An error, like a result, is read back from its stored form.
   */
  step<R>(
    name: string,
    work: () => R,
    options: steps.StepOptions = {},
  ): Promise<Stored<Awaited<R>>> {
    return this.#call((journal) => steps.step(journal, name, work, options));
  }

  /** Enqueues a job once, however often the handler runs. It is cancelled if this job is. */
  spawn(
    queue: string | { readonly name: string },
    payload: unknown,
    options: SpawnOptions = {},
  ): Promise<JobHandle> {
    return this.#call((journal) => {
      const { name: link, ...rest } = options;
      const spec = new JobSpec(typeof queue === "string" ? queue : queue?.name, payload, {
        ...rest,
        link,
      });
      return steps.spawn(journal, spec).then((id) => new JobHandle(this.#connection, id));
    });
  }

  /**
   * Waits without holding a worker, as all the waits do. Once the handler has nothing else to do it
   * is left where it is, and when the wait is over it runs again from the top. To withdraw a wait
   * that has lost a race, abort its `signal`.
   */
  sleep(ms: number, options: Abortable = {}): Promise<void> {
    return this.#wait((journal) => waits.sleep(journal, ms, options));
  }

  /** Waits for the next value that the job's handle is sent under this name. */
  waitSignal<V = unknown>(name: string, options: waits.SignalWaitOptions = {}): Promise<V> {
    return this.#wait((journal) => waits.waitSignal(journal, name, options));
  }

  /** Gives these jobs' results in order. It throws a `ChildError` if one is dead or cancelled. */
  waitAll<R = unknown>(jobs: Iterable<JobHandle>, options?: Throwing): Promise<R[]>;
  waitAll<R = unknown>(
    jobs: Iterable<JobHandle>,
    options: waits.ChildWaitOptions,
  ): Promise<(R | ChildError)[]>;
  waitAll(jobs: Iterable<JobHandle>, options: waits.ChildWaitOptions = {}): Promise<unknown> {
    return this.#wait((journal) => waits.waitAll(journal, jobs, options));
  }

  /** Gives the first of these jobs to finish. It throws a `ChildError` if that did not succeed. */
  waitAny<R = unknown>(jobs: Iterable<JobHandle>, options?: Throwing): Promise<waits.FirstChild<R>>;
  waitAny<R = unknown>(
    jobs: Iterable<JobHandle>,
    options: waits.ChildWaitOptions,
  ): Promise<waits.FirstChild<R | ChildError>>;
  waitAny(jobs: Iterable<JobHandle>, options: waits.ChildWaitOptions = {}): Promise<unknown> {
    return this.#wait((journal) => waits.waitAny(journal, jobs, options));
  }

  #call<R>(call: (journal: Journal) => Promise<unknown>): Promise<R> {
    return this.#journal.call(() => call(this.#journal)) as Promise<R>;
  }

  /** A wait may be aborted or time out before the handler has come to await it. */
  #wait<R>(wait: (journal: Journal) => Promise<unknown>): Promise<R> {
    const waiting = this.#call<R>(wait);
    waiting.catch(() => {});
    return waiting;
  }

  /**
   * Runs a handler that may have steps and waits, as a `WorkerPool` does by itself. Then `suspend`
   * the job if it is waiting, or else `complete` it with the result. If this throws, `fail` it.
   */
  run(
    handler: JobHandler<T>,
    { signal = new AbortController().signal }: Abortable = {},
  ): Promise<Ran> {
    this.stopSignal = signal;
    const handle = async () => resultOf(await handler(this, signal), this.output, signal);
    return inAttemptSpan(this, this.#queue, () => this.#run.start(handle, signal));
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
    return this.#reports.renewals.tell({ id: this.id, attempt: this.attempt });
  }

  /** Ends the job, once its output is stored. If any was refused unseen, that is thrown. */
  async complete(result?: unknown): Promise<void> {
    const complete = result === undefined ? {} : writePayload(result);
    await this.output.flush();
    return this.#tell({ complete });
  }

  /** Gives up the job until one of its waits ends, without spending its budget. */
  async suspend(): Promise<void> {
    await this.output.flush();
    await this.#tell({ wait: { seen: this.#run.seen } });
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
    await this.#tell(verdict);
  }

  #tell(verdict: object): Promise<void> {
    return this.#reports.verdicts.tell({ id: this.id, attempt: this.attempt, ...verdict });
  }
}
