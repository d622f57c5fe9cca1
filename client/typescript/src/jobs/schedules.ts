/** What is said of schedules, by a user and by the server. */

import type { JobOptions } from "../entries.js";
import { readInfoWithPayload } from "../forms.js";
import type { Payload } from "../items.js";
import type { PayloadForm } from "../values.js";

const TICK_HEADER = "anabranch-tick";

/** What the ticks that an outage missed get: one job for them all, a job each, or none. */
export type MissedTicks = "once" | "all" | "skip";

/** When a schedule ticks. Give exactly one of `cron` and `everyMs`. */
export interface Timing {
  /** A cron line of five fields, or of six with the seconds first. */
  cron?: string;
  /** The IANA time zone of `cron`, by default UTC. */
  tz?: string;
  /** The interval between ticks. The first comes this long after the schedule is set. */
  everyMs?: number;
}

/** A schedule's timing, and the options of the jobs that it enqueues. */
export interface ScheduleOptions extends Timing, JobOptions {
  /** What becomes of the ticks that pass while the server is down. The default is "once". */
  missed?: MissedTicks;
  /** Skips a tick while the schedule's last job is unfinished. */
  skipIfUnfinished?: boolean;
}

/** A schedule's settings, with its next and last ticks. */
export interface ScheduleInfo extends Timing, Payload {
  queue: string;
  name: string;
  options: JobOptions;
  missed: MissedTicks;
  skipIfUnfinished: boolean;
  paused: boolean;
  /** When it next enqueues a job. It is left out while the schedule is paused. */
  nextTick?: Date;
  /** The latest tick that got a job or was skipped. */
  lastTick?: Date;
  /** The id of the last job that it enqueued. */
  lastJob?: string;
  /** How many jobs it has enqueued. */
  jobs: number;
  /** How many times it has skipped a tick, or a run of missed ones. */
  skipped: number;
}

export const readScheduleInfo = readInfoWithPayload<ScheduleInfo>;

/** Any producer can write the header, so one that holds no time counts as none. */
export function readTick(form: PayloadForm): Date | undefined {
  const time = Date.parse(form.headers?.[TICK_HEADER] ?? "");
  return Number.isNaN(time) ? undefined : new Date(time);
}
