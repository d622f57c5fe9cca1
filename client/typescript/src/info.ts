/** What is known of streams, consumers, queues and jobs. */

import type { FollowPosition, Outcome, Payload } from "./items.js";

export type StreamState = "open" | Outcome["state"];

export interface StreamInfo {
  stream: string;
  /** Tells it from any earlier or later stream of the same name. */
  streamId: number;
  state: StreamState;
  /** The oldest retained offset. */
  floor: number;
  next: number;
  updated: Date;
  contentType?: string;
  idleExpiryMs?: number;
  expires?: Date;
}

export interface Cancellation {
  /** How many streams this call closed. */
  streams: number;
  /** One that had closed already keeps its state. */
  state: StreamState;
}

export interface ConsumerInfo {
  stream: string;
  name: string;
  /** Records not yet consumed, in the streams that it has open. */
  lag: number;
  version: number;
  saved: Date;
  position: FollowPosition;
}

export type JobState = "delayed" | "ready" | "running" | "succeeded" | "dead" | "cancelled";

export interface JobInfo extends Payload {
  id: string;
  queue: string;
  state: JobState;
  /** The stream that holds the job's record, unless it is a plain job. */
  source?: string;
  /** For a retried dead job, the id of the first. */
  origin?: string;
  priority: number;
  key?: string;
  attempts: number;
  enqueued: Date;
  due: Date;
  /** The latest, oldest first. */
  failures: { attempt: number; cause: string; error: string; time: Date }[];
  outcome?: Outcome;
}

/** Zero is no limit for `timeoutMs`, `concurrency` and `rate`. */
export interface QueueSettings {
  leaseMs: number;
  timeoutMs: number;
  maxAttempts: number;
  backoffMs: number;
  maxBackoffMs: number;
  concurrency: number;
  rate: number;
  ratePeriodMs: number;
  keepFinishedMs: number;
  paused: boolean;
}

export interface QueueInfo {
  name: string;
  /** For a push queue, the URL of its target up to the query. */
  target?: string;
  counts: Record<JobState, number>;
  oldestReadyMs?: number;
  settings: QueueSettings;
}
