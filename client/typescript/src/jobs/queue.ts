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

/** With a key, a repeat from any process gives the same jobs and enqueues nothing. */
type EnqueueOptions = JobOptions & { idempotencyKey?: string };

interface EnqueuedForm {
  jobs: string[];
  existed?: number[];
}

/** Names a queue, which comes into being on first use. */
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

  /** Enqueues a job that belongs to no workflow. */
  async enqueue(payload: unknown, options?: EnqueueOptions): Promise<JobHandle> {
    return (await this.enqueueAll([payload], options))[0] as JobHandle;
  }

  /** Enqueues all or none. */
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

  /** The job that the queue retains with this unique key. */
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
   * Takes up to `maxJobs` ready jobs. If it is aborted, any just taken wait out their leases. To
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

  async info(): Promise<QueueInfo> {
    return readInfo(await this.#connection.query("get_queue", { queue: this.name }));
  }

  /** Changes the settings that are given, and creates the queue if it does not exist. */
  configure(settings: Partial<QueueSettings>): Promise<QueueInfo> {
    return this.#configure(snakeCased(settings));
  }

  /** Has the server POST each job to `url`, signed with `secret`. It replaces any target. */
  pushTo(
    url: string,
    options?: { secret?: string; headers?: Record<string, string> },
  ): Promise<QueueInfo> {
    return this.#configure({ target: { ...options, url } });
  }

  /** Leaves the queue's jobs to workers. */
  stopPushing(): Promise<QueueInfo> {
    return this.#configure({ remove_target: true });
  }

  async #configure(changes: object): Promise<QueueInfo> {
    return readInfo(
      await this.#connection.write("configure_queue", { ...changes, queue: this.name }),
    );
  }

  /** Replaces every dead job with a new one, and says how many. */
  retryDead(): Promise<number> {
    return this.#withAllDead("retry_dead");
  }

  /** Forgets every dead job, and says how many. */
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

  /** The jobs that are in one of `states`, by default any. */
  jobs(...states: JobState[]): AsyncGenerator<JobInfo> {
    const query = { queue: this.name, state: states.join(",") || undefined };
    return this.#connection.list("list_jobs", query, readJobInfo);
  }

  /**
   * Has a job enqueued at each tick. Setting a schedule again unchanged does nothing, so every
   * process may do it at its start.
   */
  async schedule(name: string, payload: unknown, options: ScheduleOptions): Promise<ScheduleInfo> {
    return this.#changeSchedule("set_schedule", { ...writeJob(payload, options), name });
  }

  schedules(): AsyncGenerator<ScheduleInfo> {
    return this.#connection.list("list_schedules", { queue: this.name }, readScheduleInfo);
  }

  async getSchedule(name: string): Promise<ScheduleInfo> {
    return readScheduleInfo(
      await this.#connection.query("get_schedule", { queue: this.name, name }),
    );
  }

  pauseSchedule(name: string): Promise<ScheduleInfo> {
    return this.#changeSchedule("pause_schedule", { name });
  }

  /** The ticks that passed during the pause get no job. */
  resumeSchedule(name: string): Promise<ScheduleInfo> {
    return this.#changeSchedule("resume_schedule", { name });
  }

  /** Enqueues the schedule's job now. It is not repeated when its reply is lost. */
  async runSchedule(name: string): Promise<JobHandle> {
    const request = { queue: this.name, name };
    const { id } = await this.#connection.writeAtMostOnce<{ id: string }>("run_schedule", request, {
      replyHas: "id",
    });
    return new JobHandle(this.#connection, id);
  }

  /** The jobs that the schedule has enqueued stay. */
  deleteSchedule(name: string): Promise<void> {
    return this.#connection.remove("schedule", { queue: this.name, name });
  }

  async #changeSchedule(call: string, fields: object): Promise<ScheduleInfo> {
    return readScheduleInfo(await this.#connection.write(call, { ...fields, queue: this.name }));
  }
}
