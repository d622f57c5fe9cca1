/** What a reader is given. Switch on `kind`. */

/** A place in a merged view: opaque, URL-safe text that only the store that made it accepts. */
export type FollowPosition = string;

/** How a stream or a job ended. */
export type Outcome =
  | { state: "completed"; result?: unknown }
  | { state: "failed"; error: unknown }
  | { state: "cancelled" };

export interface Payload<T = unknown> {
  /** Parsed JSON, a string for other text, or else a `Uint8Array`. */
  data: T;
  /** Left out for plain JSON and text. */
  contentType?: string;
  headers?: Record<string, string>;
}

/** Where in the tree an item comes from. */
export interface Place {
  /** Its written name, with the topic. */
  stream: string;
  /** The root is 0. */
  depth: number;
  /** The names of the links that lead here from the root. */
  path: string[];
}

export type RecordBody<T = unknown> =
  | ({ kind: "data" } & Payload<T>)
  /** In a job's stream: a log line, progress, a journal's record or a note of the engine's. */
  | ({ kind: "event"; event: JobEvent } & Payload)
  | { kind: "open"; name: string; target: string; from: number; patienceMs?: number }
  | { kind: "join"; name: string; until?: number }
  | ({ kind: "job"; id: string; queue: string; link?: string } & Payload)
  /** The data of this record's producer in earlier attempts no longer counts. */
  | { kind: "superseded" }
  | { kind: "close"; outcome: Outcome };

export type JobEvent =
  | ("info" | "warning" | "error" | "progress")
  | ("started" | "failed" | "released" | "suspended" | "signal")
  | JournalEvent;

/** What a job's journal says of a step, a spawn or a wait. */
export type JournalEvent =
  | ("finished" | "raised" | "caught" | "forgotten" | "waiting" | "sealed")
  | ("closed" | "woken" | "signalled" | "timed_out");

export type StreamRecord<T = unknown> = Place & {
  offset: number;
  time: Date;
  producer?: string;
  attempt?: number;
} & RecordBody<T>;

/** What became of a link. Its place is that of the linked stream. */
export type Report = Place & { kind: "report" } & (
    | { report: "OPENED"; reason?: "resumed" }
    | { report: "DONE"; until: number; outcome?: Outcome }
    | { report: "UNAVAILABLE"; reason: "stalled" | "not_found" | "deleted" | "trimmed" | "corrupt" }
    | { report: "SKIPPED"; reason: "depth" | "cycle" | "open" | "limit" }
  );

/** `position` resumes after this item. */
export type FollowItem<T = unknown> = (StreamRecord<T> | Report) & { position: FollowPosition };
