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
  open?: { name: string; stream: string; from: number };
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
}

interface StreamInfo {
  stream: string;
  state: string;
  floor: number;
  next: number;
  updated: string;
}

interface ConsumerInfo {
  stream: string;
  name: string;
  lag: number;
  trimmed: boolean;
  version: number;
  saved: string;
}

interface QueueInfo {
  name: string;
  target?: string;
  counts: Record<string, number>;
  oldest_ready_ms?: number;
  settings: { paused: boolean; max_attempts: number; lease_ms: number; concurrency: number };
}

interface JobInfo extends Payload {
  id: string;
  queue: string;
  state: string;
  source?: string;
  origin?: string;
  successor?: string;
  waits?: Wait[];
  priority: number;
  key?: string;
  unique?: string;
  group?: string;
  attempts: number;
  enqueued: string;
  due: string;
  failures: { attempt: number; cause: string; error: string; time: string }[];
  outcome?: Outcome;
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

/** Fills `main` until the signal is aborted. */
type Page = (main: HTMLElement, query: URLSearchParams, signal: AbortSignal) => void;

type Child = Node | string | false | undefined | Child[];

interface JSON {
  rawJSON?(text: string): unknown;
}
