import { ConflictError } from "../errors.js";
import { type JobForm, readJobInfo } from "../forms.js";
import type { JobInfo } from "../info.js";
import { toJson } from "../json.js";
import { JOB_PREFIX, StreamRef } from "../stream-ref.js";
import { StreamHandle } from "../stream.js";
import type { Abortable, Connection } from "../transport/connection.js";
import { randomId, writePayload } from "../values.js";

/** A job as anyone with its id sees it. */
export class JobHandle {
  readonly id: string;
  /** Whether the enqueue that gave this handle made no job, since its unique key was taken. */
  readonly existed: boolean;
  /** The job's own stream: its attempts, its output and, as the close, its outcome. */
  readonly stream: StreamHandle;
  readonly #connection: Connection;

  /** @internal */
  constructor(connection: Connection, id: string, existed = false) {
    this.#connection = connection;
    this.id = id;
    this.existed = existed;
    this.stream = new StreamHandle(connection, new StreamRef(JOB_PREFIX + id));
  }

  async info(): Promise<JobInfo> {
    return readJobInfo(await this.#connection.query<JobForm>("get_job", { id: this.id }));
  }

  /** Waits for the job's result. Throws `ClosedError` if it dies or is cancelled. */
  result<T = unknown>(options?: Abortable): Promise<T> {
    return this.stream.result(options);
  }

  /**
   * Sends a value to the job's next `waitSignal` of this name. It is kept if it comes early, and is a
   * `ConflictError` if the job has finished. With an `idempotencyKey`, a repeat from any process
   * sends nothing, and is a `duplicate`.
   */
  async signal(
    name: string,
    value: unknown = null,
    { idempotencyKey = randomId() }: { idempotencyKey?: string } = {},
  ): Promise<{ duplicate: boolean }> {
    const request = {
      id: this.id,
      name,
      value: writePayload(value),
      idempotency_key: idempotencyKey,
    };
    return this.#connection.writeGathered("signal", toJson(request));
  }

  /**
   * Cancels the job and all that it spawned, or throws `ConflictError` if it has succeeded or died.
   * A `cascade` also cancels every stream and job that it links, even if it has finished.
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

  /** Gives a dead job a successor, which has its finished steps and a fresh budget. */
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
