import { ConflictError } from "../errors.js";
import { type JobForm, readJobInfo } from "../forms.js";
import type { JobInfo } from "../info.js";
import { toJson } from "../json.js";
import { checkOptions } from "../options.js";
import { JOB_PREFIX, StreamRef } from "../stream-ref.js";
import { StreamHandle } from "../stream.js";
import type { Abortable, Connection } from "../transport/connection.js";
import { randomId, writePayload } from "../values.js";

/** The calls on one job. An enqueue, a spawn and `Client.job` each return one. */
export class JobHandle {
  readonly id: string;
  /** Whether the enqueue found this job under its `unique` key, and so made no new one. */
  readonly existed: boolean;
  readonly #connection: Connection;
  #stream: StreamHandle | undefined;

  /** @internal */
  constructor(connection: Connection, id: string, existed = false) {
    this.#connection = connection;
    this.id = id;
    this.existed = existed;
  }

  /** The job's own stream, which has its attempts and output, and closes with its outcome. */
  get stream(): StreamHandle {
    return (this.#stream ??= new StreamHandle(
      this.#connection,
      new StreamRef(JOB_PREFIX + this.id),
    ));
  }

  /** Fetches the job's state, its failures and what it waits for. */
  async info(): Promise<JobInfo> {
    return readJobInfo(await this.#connection.query<JobForm>("get_job", { id: this.id }));
  }

  /**
   * Waits for the job's result. Throws `ClosedError` if it dies or is cancelled. In a handler, use
   * `Job.waitAll` instead, which does not hold the worker while it waits.
   */
  result<T = unknown>(options?: Abortable): Promise<T> {
    return this.stream.result(options);
  }

  /**
   * Sends a value to the job's next `waitSignal` of this name. A signal that comes before the job
   * waits for it is kept. With an `idempotencyKey`, a repeat from any process sends nothing, and is
   * answered as a `duplicate`. Throws `ConflictError` if the job has finished.
   */
  async signal(
    name: string,
    value: unknown = null,
    options: { idempotencyKey?: string } = {},
  ): Promise<{ duplicate: boolean }> {
    checkOptions("signal", options, ["idempotencyKey"]);
    const { idempotencyKey = randomId() } = options;
    const request = {
      id: this.id,
      name,
      value: writePayload(value),
      idempotency_key: idempotencyKey,
    };
    return this.#connection.writeGathered("signal", toJson(request));
  }

  /**
   * Cancels the job and all that it spawned. Throws `ConflictError` if it has succeeded or died.
   * With `cascade`, it also cancels every stream and job that this job links, at any depth, and
   * does so even if this job has finished.
   */
  async cancel({ cascade = false } = {}): Promise<void> {
    if (cascade) return void (await this.stream.cancel({ cascade }));
    try {
      await this.#connection.write("cancel_job", { id: this.id });
    } catch (error) {
      // What finished the job may be this call's own first try.
      if (!(error instanceof ConflictError) || (await this.info()).state !== "cancelled")
        throw error;
    }
  }

  /**
   * Retries a dead job, and returns the new job that takes its place. That successor keeps the
   * finished steps, and has a fresh budget of attempts.
   */
  async retry(): Promise<JobHandle> {
    const dead = { queue: (await this.info()).queue, id: this.id };
    const { id } = await this.#connection.writeAtMostOnce<{ id?: string }>("retry_dead", dead);
    if (id === undefined) throw new ConflictError(`job ${this.id} is no longer dead`);
    return new JobHandle(this.#connection, id);
  }

  /** Removes a dead job for good. */
  async discard(): Promise<void> {
    const dead = { queue: (await this.info()).queue, id: this.id };
    await this.#connection.writeAtMostOnce("discard_dead", dead);
  }
}
