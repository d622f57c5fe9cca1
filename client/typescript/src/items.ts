/** What a reader is given. Switch on `kind`. */

/** A place in a view to resume from. It is URL-safe text, and valid only in its own store. */
export type FollowPosition = string;

/** How a stream or a job ended. */
export type Outcome =
  | { state: "completed"; result?: unknown }
  | { state: "failed"; error: unknown }
  | { state: "cancelled" };

/** The value that a record or a job carries. */
export interface Payload<T = unknown> {
  /** Parsed JSON, a string for other text, or else a `Uint8Array`. */
  data: T;
  /** The content type, unless the payload is plain JSON or text. */
  contentType?: string;
  headers?: Record<string, string>;
}

/** Where in the tree an item comes from. */
export interface Place {
  /** The name of the item's stream, with its topic, as in `run-1/events`. */
  stream: string;
  /** How many links lie between the root and the item's stream. */
  depth: number;
  /** The names of the links that lead here from the root. */
  path: string[];
}

/** What a record holds. An `open` is a link. */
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

/** The kinds of record in a job's stream that are not its output. */
export type JobEvent =
  | ("info" | "warning" | "error" | "progress")
  | ("started" | "failed" | "released" | "suspended" | "signal")
  | JournalEvent;

/** What a job's journal says of a step, a spawn or a wait. */
export type JournalEvent =
  | ("finished" | "raised" | "caught" | "forgotten" | "waiting" | "sealed")
  | ("closed" | "woken" | "signalled" | "timed_out");

/** One stored entry of a stream. Its `time` is for display, and never decides the order. */
export type StreamRecord<T = unknown> = Place & {
  offset: number;
  time: Date;
  producer?: string;
  attempt?: number;
} & RecordBody<T>;

/** An item that says what became of a link. Its `stream` and `path` are the linked stream's. */
export type Report = Place & { kind: "report" } & (
    | { report: "OPENED"; reason?: "resumed" }
    | { report: "DONE"; until: number; outcome?: Outcome }
    | { report: "UNAVAILABLE"; reason: "stalled" | "not_found" | "deleted" | "trimmed" | "corrupt" }
    | { report: "SKIPPED"; reason: "depth" | "cycle" | "open" | "limit" }
  );

/** An item of a view. Give its `position` to `follow` as `after`, to resume just after it. */
export type FollowItem<T = unknown> = (StreamRecord<T> | Report) & { position: FollowPosition };
