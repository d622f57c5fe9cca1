/** What is known of streams, consumers, queues and jobs. */

import type { FollowPosition, Outcome, Payload } from "./items.js";

export type StreamState = "open" | Outcome["state"];

/** A stream's state and offsets, as `StreamHandle.info` returns them. */
export interface StreamInfo {
  stream: string;
  /** A number that tells this stream from any earlier or later one of the same name. */
  streamId: number;
  state: StreamState;
  /** The oldest retained offset. */
  floor: number;
  /** The offset that the next record will get. */
  next: number;
  updated: Date;
  contentType?: string;
  idleExpiryMs?: number;
  /** When the stream will be deleted, if it has an expiry. Use puts off an idle expiry. */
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

/** The answer to `StreamHandle.cancel`. */
export interface Cancellation {
  /** How many streams this call closed. */
  streams: number;
  /** The stream's state now. One that had closed already keeps its state. */
  state: StreamState;
  /** How many streams a cascade left open: they were linked late, and lie beyond its rights. */
  left?: number;
}

/** The answer to `StreamHandle.trim`. */
export interface Trimmed {
  /** The oldest offset that is still retained. */
  floor: number;
  /** What kept the trim from going as far as was asked, if anything did. */
  stoppedBy?: string;
}

/** The answer to `Client.deleteAll`. */
export interface DeletedAll {
  /** How many streams were deleted. */
  streams: number;
  /** How many streams were kept, because a consumer or a job still needs them. */
  kept: number;
  /** The reasons why the first few of those were kept. */
  stoppedBy: string[];
}

/** A limit on the age of records, as `setMaxAge` has set it. */
export interface AgeLimit {
  /** The stream that has the limit. It is left out if the limit is the namespace's. */
  stream?: string;
  maxAgeMs: number;
  /** How many streams it could not trim as far as it should have, when it last ran. */
  blocked: number;
  /** What stopped the trim of one of those streams. */
  stoppedBy?: string;
}

/** A named consumer, as the server holds it. */
export interface ConsumerInfo {
  stream: string;
  name: string;
  /** How many records it has yet to read, including those of links that it has yet to reach. */
  lag: number;
  /** Whether a forced trim has removed the records at its position. Its lag is then 0. */
  trimmed: boolean;
  version: number;
  saved: Date;
  position: FollowPosition;
  /** For a consumer of the feed, the topic that it covers. */
  topic?: string;
  /** For a consumer of the feed, the prefix of the workflow ids that it covers. */
  prefix?: string;
}

export type JobState =
  "delayed" | "ready" | "running" | "waiting" | "succeeded" | "dead" | "cancelled";

/** A job's payload, state and history, as `JobHandle.info` returns them. */
export interface JobInfo extends Payload {
  id: string;
  queue: string;
  state: JobState;
  /** The stream that holds the job's record, unless it is a plain job. */
  source?: string;
  /** If this job is the retry of a dead one, the id of the first job in that line. */
  origin?: string;
  /** For a dead job that was retried, the job that took its place. */
  successor?: string;
  /** The first few of the things that it waits for. */
  waits?: WaitInfo[];
  priority: number;
  key?: string;
  unique?: string;
  group?: string;
  /** How many attempts have started, including those that resumed after a wait. */
  attempts: number;
  enqueued: Date;
  due: Date;
  /** The latest failures, oldest first. The job's stream has them all. */
  failures: { attempt: number; cause: string; error: string; time: Date }[];
  outcome?: Outcome;
  /** How many attempts may fail: its own limit, or else its queue's while that exists. */
  maxAttempts?: number;
  /** How many failures count against `maxAttempts`. A release or a wait is no failure. */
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

/** One wait of a job. It ends when its streams close, its signal comes or its time is up. */
export interface WaitInfo {
  /** The wait's name in the job's journal. */
  key: string;
  /** The first few of the streams that have yet to close. */
  streams: string[];
  /** How many of its streams have yet to close. */
  open: number;
  /** Whether the first of them to close ends the wait. */
  any: boolean;
  /** The name of the signal that it waits for. */
  signal?: string;
  /** When it times out, or when a sleep ends. */
  until?: Date;
}

/** A queue's settings. In `Queue.configure`, one that is left out stays as it is. */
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

/** A queue's settings and counts, as `Queue.info` returns them. */
export interface QueueInfo {
  name: string;
  /** For a push queue, the URL that jobs are posted to, without its query string. */
  target?: string;
  counts: Record<JobState, number>;
  /** How long the oldest ready job has been ready. */
  oldestReadyMs?: number;
  settings: QueueSettings;
}
