import { ConflictError } from "../errors.js";
import { type JobForm, readJobInfo } from "../forms.js";
import type { JobInfo } from "../info.js";
import { JOB_PREFIX, StreamRef } from "../stream-ref.js";
import { StreamHandle } from "../stream.js";
import type { Abortable, Connection } from "../transport/connection.js";

/** A job as anyone with its id sees it. */
export class JobHandle {
  readonly id: string;
  /** The job's own stream: its attempts, its output and, as the close, its outcome. */
  readonly stream: StreamHandle;
  readonly #connection: Connection;

  /** @internal */
  constructor(connection: Connection, id: string) {
    this.#connection = connection;
    this.id = id;
    this.stream = new StreamHandle(connection, new StreamRef(JOB_PREFIX + id));
  }

  async info(): Promise<JobInfo> {
    return readJobInfo(await this.#connection.query<JobForm>("get_job", { id: this.id }));
  }

  /** Waits for the job's result. Throws `ClosedError` if it dies or is cancelled. */
  result<T = unknown>(options?: Abortable): Promise<T> {
    return this.stream.result(options);
  }

  /** Throws `ConflictError` if the job has succeeded or died. */
  async cancel(): Promise<void> {
    try {
      await this.#connection.write("cancel_job", { id: this.id });
    } catch (error) {
      // What finished the job may be this call's own first try.
      if (!(error instanceof ConflictError) || (await this.info()).state !== "cancelled")
        throw error;
    }
  }

  /** Replaces a dead job with a new one that has a fresh budget. */
  async retry(): Promise<JobHandle> {
    const dead = { queue: (await this.info()).queue, id: this.id };
    const { id } = await this.#connection.writeAtMostOnce<{ id?: string }>("retry_dead", dead);
    if (id === undefined) throw new ConflictError(`job ${this.id} is no longer dead`);
    return new JobHandle(this.#connection, id);
  }

  /** Forgets a dead job. */
  async discard(): Promise<void> {
    const dead = { queue: (await this.info()).queue, id: this.id };
    await this.#connection.writeAtMostOnce("discard_dead", dead);
  }
}
