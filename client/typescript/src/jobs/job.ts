/** A job as the worker that holds it sees it. */

import { type JobOptions, JobSpec } from "../entries.js";
import { JOB_EVENT_HEADER, snakeCased } from "../forms.js";
import type { Ack } from "../pending-ack.js";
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

/** The options of `Job.spawn`. */
export interface SpawnOptions extends JobOptions {
  /** The child's name in the job's view. By default it is the name of the child's queue. */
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

/**
 * What a handler is given: one attempt at a job, with its payload, output, steps and waits.
 *
 * After a wait or a crash, the handler runs again from the top. That is a replay, in which each
 * step, spawn and wait that has finished returns its stored result at once. So put whatever is
 * costly, random or has an effect inside a step.
 */
export class Job<T = unknown> {
  readonly id: string;
  /** The number of this attempt, from 1. A resume after a wait is a new attempt too. */
  readonly attempt: number;
  /**
   * The id of the job, or of the first job if this one is the retry of a dead one. It is the same
   * however often the work is tried, so use it in idempotency keys.
   */
  readonly origin: string;
  /** The group that the job was enqueued in, if any. */
  readonly group: string | undefined;
  /** The job's payload: parsed JSON, a string for other text, or else a `Uint8Array`. */
  readonly data: T;
  /** For the job of a schedule, the time of its tick, however late the job runs. */
  readonly tick: Date | undefined;
  /** The trace context that the job was enqueued with, unless that is malformed. */
  readonly trace: TraceContext | undefined;
  /** How long a claim or a renewal holds the job. */
  readonly leaseMs: number;
  /** How long the attempt may take, if its queue has a limit. */
  readonly timeoutMs: number | undefined;
  /** This job's handle, as `Client.job` would return it. */
  readonly handle: JobHandle;
  /**
   * The producer that writes data, links and further jobs to the job's own stream.
   *
   * If the attempt fails, the next one supersedes its data. Only what a finished step wrote stays,
   * and what was written outside steps before a finished step or a wait. A replay does not write
   * that again.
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
    this.output = new JobOutput(this.#journal, this.#journal.ledger.stream);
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
   * Calls `work` and stores its result, so that a replay does not call it again.
   *
   * A replay finds the step by its name and by how often that name has come up. A step that is cut
   * off, or whose error ends the attempt, runs again. Steps may run at once and within each other,
   * but cannot wait.
   *
   * Even on the first run, the result or the error is read back from its stored form, so a `Date`
   * comes back as a string.
   */
  step<R>(
    name: string,
    work: () => R,
    options: steps.StepOptions = {},
  ): Promise<Stored<Awaited<R>>> {
    return this.#call((journal) => steps.step(journal, name, work, options));
  }

  /**
   * Enqueues a child job once, however often the handler runs, and returns its handle. Cancelling
   * this job cancels the child too. Get its result with `waitAll` or `waitAny`.
   */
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
   * Waits for `ms`, counted from the first run that came here, and holds no worker.
   *
   * Like every wait, it gives up the worker once the handler has nothing else to do, and its
   * promise then never settles. When the wait is over, the handler is replayed from the top, on any
   * worker. To withdraw a wait that has lost a race, abort its `signal`.
   */
  sleep(ms: number, options: Abortable = {}): Promise<void> {
    return this.#wait((journal) => waits.sleep(journal, ms, options));
  }

  /**
   * Waits for the next `JobHandle.signal` of this name, and returns its value. It holds no worker,
   * as `sleep` describes.
   */
  waitSignal<V = unknown>(name: string, options: waits.SignalWaitOptions = {}): Promise<V> {
    return this.#wait((journal) => waits.waitSignal(journal, name, options));
  }

  /**
   * Waits for all of these jobs to end, and returns their results in order. It throws a
   * `ChildError` if one is dead or cancelled. It holds no worker, as `sleep` describes.
   */
  waitAll<R = unknown>(jobs: Iterable<JobHandle>, options?: Throwing): Promise<R[]>;
  /** With `returnErrors`, a job that is dead or cancelled has its `ChildError` as its result. */
  waitAll<R = unknown>(
    jobs: Iterable<JobHandle>,
    options: waits.ChildWaitOptions,
  ): Promise<(R | ChildError)[]>;
  waitAll(jobs: Iterable<JobHandle>, options: waits.ChildWaitOptions = {}): Promise<unknown> {
    return this.#wait((journal) => waits.waitAll(journal, jobs, options));
  }

  /**
   * Waits for the first of these jobs to end, and returns it with its result. It throws a
   * `ChildError` if that job is dead or cancelled. Every replay gets the same one, and the others
   * go on running.
   */
  waitAny<R = unknown>(jobs: Iterable<JobHandle>, options?: Throwing): Promise<waits.FirstChild<R>>;
  /** With `returnErrors`, a job that is dead or cancelled has its `ChildError` as its result. */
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
   * Runs a handler on a job from `Queue.claim`, so that it can use steps and waits. A `WorkerPool`
   * does this for you.
   *
   * Afterwards, `suspend` the job if the answer `isWaiting`, or else `complete` it with the result.
   * If this throws, `fail` the job.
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

  /** Writes any JSON value to the job's stream as its progress. It need not be awaited. */
  progress(progress: unknown): Promise<Ack> {
    return this.output.append(new Data(progress, { headers: { [JOB_EVENT_HEADER]: "progress" } }));
  }

  /** Renews the job's lease. A pool does this for you, as it does the four calls below. */
  renew(): Promise<void> {
    return this.#reports.renewals.tell({ id: this.id, attempt: this.attempt });
  }

  /**
   * Ends the job as succeeded, once all its output is stored. If some output was refused and that
   * error has not been thrown yet, this throws it instead.
   */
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

  /**
   * Fails the attempt. The job is retried if it has attempts left. A `JobError` can set the wait
   * before that retry, or make the job dead at once.
   */
  fail(cause: unknown): Promise<void> {
    const { error, permanent, retryAfterMs: afterMs } = readFailure(cause);
    return this.#giveUp(
      permanent ? { fail: { error } } : { retry: snakeCased({ error, afterMs }) },
    );
  }

  /** Hands the job back to its queue, without counting the attempt as a failure. */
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
