import { type JobOptions, writeJob } from "../entries.js";
import { NotFoundError } from "../errors.js";
import { readInfo, readJobInfo, snakeCased } from "../forms.js";
import type { JobInfo, JobState, QueueInfo, QueueSettings } from "../info.js";
import { toJson } from "../json.js";
import { REMOVAL_WAIT_MS } from "../retention.js";
import { activeTrace } from "../spans.js";
import { checkName } from "../stream-ref.js";
import { joinTrace } from "../trace.js";
import type { Abortable, Connection } from "../transport/connection.js";
import { randomId } from "../values.js";
import { JobHandle } from "./handle.js";
import { type ClaimedForm, Job, type QueueReports } from "./job.js";
import { Reports } from "./reports.js";
import { readScheduleInfo, type ScheduleInfo, type ScheduleOptions } from "./schedules.js";

/** With an `idempotencyKey`, a repeat from any process returns the same jobs and adds none. */
type EnqueueOptions = JobOptions & { idempotencyKey?: string };

interface EnqueuedForm {
  jobs: string[];
  existed?: number[];
}

/** The calls on one queue, which is created by its first use. Get one from `Client.queue`. */
export class Queue {
  readonly name: string;
  readonly #connection: Connection;
  readonly #reports: QueueReports;

  /** @internal */
  constructor(connection: Connection, name: string) {
    checkName("a queue's name", name);
    this.#connection = connection;
    this.name = name;
    this.#reports = {
      renewals: new Reports(connection, name, "renew"),
      verdicts: new Reports(connection, name, "finish"),
    };
  }

  /**
   * Enqueues one job, and returns its handle once it is on disk. To enqueue a job as part of a
   * workflow, use `StreamProducer.enqueue`.
   */
  async enqueue(payload: unknown, options?: EnqueueOptions): Promise<JobHandle> {
    return (await this.enqueueAll([payload], options))[0] as JobHandle;
  }

  /** Enqueues a job for each payload in one commit, so that all are stored or none is. */
  async enqueueAll(
    payloads: readonly unknown[],
    options: EnqueueOptions = {},
  ): Promise<JobHandle[]> {
    const { idempotencyKey = randomId(), ...each } = options;
    const trace = activeTrace();
    const jobs = payloads.map((payload) => joinTrace(writeJob(payload, each), trace));
    const request = { queue: this.name, jobs, idempotency_key: idempotencyKey };
    const enqueued = await this.#connection.writeGathered<EnqueuedForm>("enqueue", toJson(request));
    const existed = new Set(enqueued.existed);
    return enqueued.jobs.map(
      (id, index) => new JobHandle(this.#connection, id, existed.has(index)),
    );
  }

  /** Returns the job that has this `unique` key, or `undefined` if the queue retains none. */
  async find(unique: string): Promise<JobHandle | undefined> {
    try {
      const query = { queue: this.name, unique };
      const { id } = await this.#connection.query<{ id: string }>("find_job", query);
      return new JobHandle(this.#connection, id);
    } catch (error) {
      if (error instanceof NotFoundError) return undefined;
      throw error;
    }
  }

  /**
   * Takes up to `maxJobs` ready jobs, waiting up to `waitMs` for the first. A `WorkerPool` does
   * this for you.
   *
   * If this call is aborted, jobs that it had just taken come back when their leases run out. To
   * stop it safely, give it a random whole number as `id` and use `endClaim`.
   */
  async claim(
    options: { maxJobs?: number; waitMs?: number; id?: number } & Abortable = {},
  ): Promise<Job[]> {
    const { signal, ...fields } = options;
    const request = { ...snakeCased(fields), queue: this.name };
    const more = { waitMs: Math.max(fields.waitMs ?? 0, 0), signal, replyHas: "jobs" };
    const { jobs } = await this.#connection.write<{ jobs: ClaimedForm[] }>("claim", request, more);
    return jobs.map((job) => new Job(this.#connection, this.name, this.#reports, job));
  }

  /**
   * Makes the waiting claim with this id answer now. It does nothing if no such claim waits, so
   * repeat it until the claim has answered.
   */
  async endClaim(id: number, { signal }: Abortable = {}): Promise<void> {
    await this.#connection.write("end_claim", { queue: this.name, id }, { signal });
  }

  /** Fetches the queue's settings and counts. Throws `NotFoundError` before its first use. */
  async info(): Promise<QueueInfo> {
    return readInfo(await this.#connection.query("get_queue", { queue: this.name }));
  }

  /** Changes the settings that are given, and creates the queue if it does not exist. */
  configure(settings: Partial<QueueSettings>): Promise<QueueInfo> {
    return this.#configure(snakeCased(settings));
  }

  /** Has the server POST each job to `url`, signed with `secret`, in place of any older URL. */
  pushTo(
    url: string,
    options?: { secret?: string; headers?: Record<string, string> },
  ): Promise<QueueInfo> {
    return this.#configure({ target: { ...options, url } });
  }

  /** Undoes `pushTo`, so that workers claim the queue's jobs. */
  stopPushing(): Promise<QueueInfo> {
    return this.#configure({ remove_target: true });
  }

  async #configure(changes: object): Promise<QueueInfo> {
    return readInfo(
      await this.#connection.write("configure_queue", { ...changes, queue: this.name }),
    );
  }

  /** Retries every dead job, as `JobHandle.retry` does, and returns how many there were. */
  retryDead(): Promise<number> {
    return this.#withAllDead("retry_dead");
  }

  /** Removes every dead job for good, and returns how many there were. */
  discardDead(): Promise<number> {
    return this.#withAllDead("discard_dead");
  }

  /** A second round could take in jobs that have died since, so a lost reply is not repeated. */
  async #withAllDead(call: string): Promise<number> {
    const [request, patience] = [{ queue: this.name, all: true }, { waitMs: REMOVAL_WAIT_MS }];
    return (await this.#connection.writeAtMostOnce<{ count: number }>(call, request, patience))
      .count;
  }

  /** Deletes the queue and its schedules, and cancels its jobs. */
  delete(): Promise<void> {
    return this.#connection.remove("queue", { queue: this.name }, { waitMs: REMOVAL_WAIT_MS });
  }

  /** Lists the queue's jobs. With `states`, it lists only those in one of them. */
  jobs(...states: JobState[]): AsyncGenerator<JobInfo> {
    const query = { queue: this.name, state: states.join(",") || undefined };
    return this.#connection.list("list_jobs", query, readJobInfo);
  }

  /**
   * Creates or replaces the schedule `name`, which enqueues `payload` at each tick. Setting a
   * schedule again unchanged does nothing, so every process may do it at its start.
   */
  async schedule(name: string, payload: unknown, options: ScheduleOptions): Promise<ScheduleInfo> {
    return this.#changeSchedule("set_schedule", { ...writeJob(payload, options ?? {}), name });
  }

  /** Lists this queue's schedules. */
  schedules(): AsyncGenerator<ScheduleInfo> {
    return this.#connection.list("list_schedules", { queue: this.name }, readScheduleInfo);
  }

  /** Fetches a schedule. Throws `NotFoundError` if the queue has none of this name. */
  async getSchedule(name: string): Promise<ScheduleInfo> {
    return readScheduleInfo(
      await this.#connection.query("get_schedule", { queue: this.name, name }),
    );
  }

  /** Stops a schedule from enqueuing jobs until it is resumed. */
  pauseSchedule(name: string): Promise<ScheduleInfo> {
    return this.#changeSchedule("pause_schedule", { name });
  }

  /** Resumes a paused schedule. The ticks that passed during the pause get no job. */
  resumeSchedule(name: string): Promise<ScheduleInfo> {
    return this.#changeSchedule("resume_schedule", { name });
  }

  /**
   * Enqueues the schedule's job now, even if it is paused, and leaves its ticks as they are. If the
   * reply is lost, the SDK does not resend this call, since that would enqueue a second job.
   */
  async runSchedule(name: string): Promise<JobHandle> {
    const request = { queue: this.name, name };
    const { id } = await this.#connection.writeAtMostOnce<{ id: string }>("run_schedule", request, {
      replyHas: "id",
    });
    return new JobHandle(this.#connection, id);
  }

  /** Deletes a schedule. The jobs that it has enqueued stay. */
  deleteSchedule(name: string): Promise<void> {
    return this.#connection.remove("schedule", { queue: this.name, name });
  }

  async #changeSchedule(call: string, fields: object): Promise<ScheduleInfo> {
    return readScheduleInfo(await this.#connection.write(call, { ...fields, queue: this.name }));
  }
}
