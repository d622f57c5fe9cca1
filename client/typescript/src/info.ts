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
  forkedFrom?: ForkOrigin;
}

/** The stream that a fork was made from, which may have been deleted since. */
export interface ForkOrigin {
  stream: string;
  streamId: number;
  /** The offset of the fork's first record of its own. */
  before: number;
}

export interface Cancellation {
  /** How many streams this call closed. */
  streams: number;
  /** One that had closed already keeps its state. */
  state: StreamState;
  /** How many open streams a cascade left, if any were linked late and lie beyond its rights. */
  left?: number;
}

export interface Trimmed {
  /** The oldest offset that is still retained. */
  floor: number;
  /** Why the floor is lower than was asked. */
  stoppedBy?: string;
}

export interface DeletedAll {
  streams: number;
  /** How many streams a consumer or a job still needs. */
  kept: number;
  /** Why, for the first few. */
  stoppedBy: string[];
}

export interface AgeLimit {
  /** Left out for the namespace's own limit. */
  stream?: string;
  maxAgeMs: number;
  /** How many streams it could not trim as far as it should have, when it last ran. */
  blocked: number;
  /** Why, for one of them. */
  stoppedBy?: string;
}

export interface ConsumerInfo {
  stream: string;
  name: string;
  /** Records not yet consumed, with those of the children that it has yet to open. */
  lag: number;
  /** Whether its place was trimmed by force. Its lag is then 0. */
  trimmed: boolean;
  version: number;
  saved: Date;
  position: FollowPosition;
  /** For a consumer of the feed, the topic that it covers. */
  topic?: string;
  /** For a consumer of the feed, how the ids of the workflows that it covers start. */
  prefix?: string;
}

export type JobState =
  "delayed" | "ready" | "running" | "waiting" | "succeeded" | "dead" | "cancelled";

export interface JobInfo extends Payload {
  id: string;
  queue: string;
  state: JobState;
  /** The stream that holds the job's record, unless it is a plain job. */
  source?: string;
  /** For a retried dead job, the id of the first. */
  origin?: string;
  /** For a dead job that was retried, the job that took its place. */
  successor?: string;
  /** The first few of the things that it waits for. */
  waits?: WaitInfo[];
  priority: number;
  key?: string;
  unique?: string;
  group?: string;
  attempts: number;
  enqueued: Date;
  due: Date;
  /** The latest, oldest first. */
  failures: { attempt: number; cause: string; error: string; time: Date }[];
  outcome?: Outcome;
  /** How many attempts may fail: its own limit, or else its queue's while that exists. */
  maxAttempts?: number;
  /** How many of those have failed. An attempt that was released or that waited is no failure. */
  failedAttempts: number;
  /** When it succeeded, died or was cancelled. */
  finished?: Date;
  /** Why a delayed or ready job does not start. A ready job without this needs only a worker. */
  hold?: Hold;
}

/** What keeps a job from starting. */
export interface Hold {
  reason:
    | "key"
    | "delay"
    | "debounce"
    | "backoff"
    | "paused"
    | "concurrency"
    | "rate"
    | "group_concurrency"
    | "group_rate";
  /** For a job that waits for its key, the job that has the key now. */
  behind?: string;
  /** When the hold ends, if time alone ends it. */
  until?: Date;
}

/** One thing that a job waits for. It ends with the first of its conditions. */
export interface WaitInfo {
  key: string;
  /** The first few of the streams that have yet to close. */
  streams: string[];
  /** How many have yet to close. */
  open: number;
  /** Whether the first of them to close ends the wait. */
  any: boolean;
  signal?: string;
  until?: Date;
}

export interface QueueSettings {
  // Begin generated code. `make generate` writes it from types/src/queue.rs.
  /** How long a claim or a renewal holds a job. */
  leaseMs: number;
  /** How long one attempt may take. Zero is no limit. */
  timeoutMs: number;
  /** How many attempts may fail before a job is dead. */
  maxAttempts: number;
  /** The wait after a first failure. It doubles with each further one, and is jittered. */
  backoffMs: number;
  /** The longest wait between attempts. */
  maxBackoffMs: number;
  /** How many jobs may run at once, over all workers. Zero is no limit. */
  concurrency: number;
  /** How many attempts may start in each rate period. Zero is no limit. */
  rate: number;
  /** The period in which the rate and the group rate count attempts. */
  ratePeriodMs: number;
  /** How long a plain job is kept once it has succeeded or been cancelled. */
  keepFinishedMs: number;
  /** A paused queue takes jobs, and gives none out. */
  paused: boolean;
  /** How many jobs of one group may run at once. Zero is no limit. */
  groupConcurrency: number;
  /** How many attempts of one group may start in each rate period. Zero is no limit. */
  groupRate: number;
  // End generated code.
}

export interface QueueInfo {
  name: string;
  /** For a push queue, the URL of its target up to the query. */
  target?: string;
  counts: Record<JobState, number>;
  oldestReadyMs?: number;
  settings: QueueSettings;
}
