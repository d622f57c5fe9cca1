/** What is said of schedules, by a user and by the server. */

import type { JobOptions } from "../entries.js";
import { readInfoWithPayload } from "../forms.js";
import type { Payload } from "../items.js";
import type { PayloadForm } from "../values.js";

const TICK_HEADER = "anabranch-tick";

/** After an outage: one job for the ticks that were missed, a job for each, or none. */
export type MissedTicks = "once" | "all" | "skip";

/** It has exactly one of `cron` and `everyMs`. */
export interface Timing {
  /** Five fields, or six with the seconds first. */
  cron?: string;
  /** The IANA time zone of `cron`, by default UTC. */
  tz?: string;
  /** The first tick comes this long after the schedule is set. */
  everyMs?: number;
}

export interface ScheduleOptions extends Timing, JobOptions {
  missed?: MissedTicks;
  /** Skips a tick while the schedule's last job is unfinished. */
  skipIfUnfinished?: boolean;
}

export interface ScheduleInfo extends Timing, Payload {
  queue: string;
  name: string;
  options: JobOptions;
  missed: MissedTicks;
  skipIfUnfinished: boolean;
  paused: boolean;
  /** A paused schedule has none. */
  nextTick?: Date;
  /** The latest tick that got a job or was skipped. */
  lastTick?: Date;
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
