// The parts of the JSON API's replies that the console uses.

interface Payload {
  data?: unknown;
  text?: string;
  base64?: string;
  content_type?: string;
  headers?: Record<string, string>;
}

interface Outcome {
  result?: unknown;
  error?: unknown;
  cancelled?: boolean;
  encoding?: "base64";
}

/** A record, or a report, which has no offset or time. */
interface Item extends Payload {
  stream: string;
  depth: number;
  path: string[];
  offset?: number;
  time?: string;
  producer?: string;
  attempt?: number;
  open?: { name: string; stream: string; from: number; patience_ms?: number };
  join?: { name: string; until?: number };
  job?: Payload & { id: string; queue: string; link?: string };
  superseded?: object;
  close?: Outcome;
  report?: "OPENED" | "DONE" | "UNAVAILABLE" | "SKIPPED";
  reason?: string;
  until?: number;
  outcome?: Outcome;
  position?: string;
}

interface Listing<T> {
  items: T[];
  next?: string;
  previous?: string;
}

interface Grant {
  namespace: string;
  all_namespaces: boolean;
  rights: string[];
  all_workflows: boolean;
  workflows: string[];
  workflow_prefixes: string[];
  all_queues: boolean;
  queues: string[];
  cluster: boolean;
}

interface StreamInfo {
  stream: string;
  stream_id: number;
  state: string;
  floor: number;
  next: number;
  updated: string;
  forked_from?: ForkOrigin;
}

interface ForkOrigin {
  stream: string;
  stream_id: number;
  /** The offset of the fork's first record of its own. */
  before: number;
}

interface RunInfo {
  stream: string;
  state: string;
  started: string;
  updated: string;
  records: number;
  job?: { id: string; queue: string; state: string; unique?: string };
}

interface ConsumerInfo {
  stream: string;
  name: string;
  lag: number;
  trimmed: boolean;
  version: number;
  saved: string;
  topic?: string;
  prefix?: string;
}

interface QueueInfo {
  name: string;
  target?: string;
  counts: Record<string, number>;
  oldest_ready_ms?: number;
  settings: QueueSettings;
}

/** A limit of 0 is none. */
interface QueueSettings {
  paused: boolean;
  max_attempts: number;
  lease_ms: number;
  timeout_ms: number;
  backoff_ms: number;
  max_backoff_ms: number;
  keep_finished_ms: number;
  concurrency: number;
  rate: number;
  rate_period_ms: number;
  group_concurrency: number;
  group_rate: number;
}

interface Minute {
  start: string;
  succeeded: number;
  failed: number;
  died: number;
  delayed: number;
  ready: number;
  running: number;
  waiting: number;
}

interface GroupInfo {
  name: string;
  ready: number;
  more_ready?: boolean;
  running: number;
  hold?: Hold;
}

interface ScheduleInfo {
  queue: string;
  name: string;
  cron?: string;
  tz?: string;
  every_ms?: number;
  paused: boolean;
  next_tick?: string;
  last_job?: string;
  jobs: number;
  skipped: number;
}

interface Shard {
  shard: number;
  database: string;
  epoch: number;
  server?: string;
  renewed_ms?: number;
}

interface JobInfo extends Payload {
  id: string;
  queue: string;
  state: string;
  source?: string;
  origin?: string;
  successor?: string;
  waits?: Wait[];
  hold?: Hold;
  priority: number;
  key?: string;
  unique?: string;
  group?: string;
  attempts: number;
  failed_attempts: number;
  max_attempts?: number;
  enqueued: string;
  due: string;
  finished?: string;
  failures: { attempt: number; cause: string; error: string; time: string }[];
  outcome?: Outcome;
}

interface Hold {
  reason: string;
  behind?: string;
  until?: string;
}

interface Wait {
  key: string;
  /** The first few of those that are `open`. */
  streams: string[];
  open: number;
  any: boolean;
  signal?: string;
  until?: string;
}

interface JSON {
  rawJSON?(text: string): unknown;
}
