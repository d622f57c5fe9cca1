/** What the models, tools and pipes of one attempt know about each other. */

import type { UIMessageChunk } from "ai";
import { InvalidError } from "../errors.js";
import type { RunningStep } from "../jobs/durable/enclosing.js";
import type { JobError } from "../jobs/failure.js";
import type { Job } from "../jobs/job.js";

const runs = new WeakMap<Job, AgentRun>();

/**
 * The AI SDK catches what a model or a tool throws, and a UI message stream has only a text in its
 * place. So the errors that decide about the job's retry reach the pipe through this object.
 */
export class AgentRun {
  /** Whether a model's stream has come through a step, so that a replay would repeat it. */
  hasStoredStream = false;
  /** The error of the last model call, if that failed, by the step in which it was made. */
  readonly modelFailures = new Map<RunningStep | undefined, JobError>();
  /** What each running tool has given to the writer of its UI message stream, by the tool's step. */
  readonly toolWrites = new WeakMap<RunningStep, UIMessageChunk[]>();
  readonly #failed = new AbortController();
  /** Aborted when the attempt is stopped, or must fail. */
  readonly signal: AbortSignal;

  private constructor(
    readonly job: Job,
    stopSignal: AbortSignal,
  ) {
    this.signal = AbortSignal.any([stopSignal, this.#failed.signal]);
  }

  static of(job: Job): AgentRun {
    if (!job?.stopSignal) throw new InvalidError("this needs the job that a handler was given");
    const run = runs.get(job) ?? new AgentRun(job, job.stopSignal);
    runs.set(job, run);
    return run;
  }

  /** Has every further call and pipe of the attempt throw this error. */
  fail(error: unknown): void {
    this.#failed.abort(error);
  }

  /** Gives a call's options with a signal that a cancel of the job aborts too. */
  withSignal<Options extends { abortSignal?: AbortSignal }>(options: Options): Options {
    const { abortSignal } = options;
    const signal = abortSignal ? AbortSignal.any([abortSignal, this.signal]) : this.signal;
    return { ...options, abortSignal: signal };
  }
}
