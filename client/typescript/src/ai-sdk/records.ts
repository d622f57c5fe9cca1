/** A UI message as records of the log: how a chunk is written, and what a reader is given. */

import type { UIMessageChunk } from "ai";
import { NotFoundError } from "../errors.js";
import type { FollowItem, FollowPosition, Outcome, StreamRecord } from "../items.js";
import type { StreamHandle } from "../stream.js";
import { applySuperseded } from "../supersede.js";
import { Data } from "../values.js";
import { joinDeltas } from "./deltas.js";

/** Marks the data that is a chunk. Nothing else in a view reaches a browser. */
const CHUNK_HEADER = "ai-sdk";

/** A link named with this and a tool call's id shows as that call's output while it runs. */
export const TOOL_LINK = "tool:";

type Author = Pick<StreamRecord, "stream" | "producer" | "attempt">;
export type ChunkRecord = Author & { kind: "data"; path: string[]; chunk: UIMessageChunk };
export type Superseded = Author & { kind: "superseded" };

export interface Page {
  records: (ChunkRecord | Superseded)[];
  position?: FollowPosition;
  /** How the root has ended. It is on the last page, and only there. */
  end?: Outcome["state"];
}

/** The chunk goes through JSON as it would over HTTP, where a `NaN` or a `Map` is not refused. */
export function writeChunk(chunk: UIMessageChunk): Data {
  return new Data(JSON.parse(JSON.stringify(chunk)), { headers: { [CHUNK_HEADER]: "chunk" } });
}

/**
 * Follows the messages in a view until its root closes. The first page has all that is there
 * already. Without `after`, it also leaves out what has been superseded.
 */
export async function* followPages(
  stream: StreamHandle,
  after: FollowPosition | undefined,
  signal: AbortSignal,
): AsyncGenerator<Page, void> {
  const first: Page = { records: [] };
  const past = stream.follow({ after, signal, wait: false });
  try {
    for await (const item of past) {
      if ((first.end = endOf(item))) break;
      const record = recordOf(item);
      if (record?.kind === "superseded" && !after) first.records = without(first.records, record);
      else if (record) keep(first.records, record);
    }
  } catch (error) {
    // A reader may come before the writer. Only a job's stream is there from the beginning.
    if (!(error instanceof NotFoundError) || stream.name.isJob) throw error;
  }
  yield { ...first, position: past.position };
  if (first.end) return;
  for await (const item of stream.follow({ after: past.position, signal })) {
    const [record, end] = [recordOf(item), endOf(item)];
    if (record || end) yield { records: record ? [record] : [], position: item.position, end };
    if (end) return;
  }
}

/** Adds a record, and joins a delta to the one before it, so that a text is replayed in one piece. */
export function keep<T extends ChunkRecord | Superseded>(records: T[], record: T): void {
  const place = records.findLastIndex(({ stream }) => stream === record.stream);
  const last = records[place];
  const isSameAuthor = last?.producer === record.producer && last?.attempt === record.attempt;
  const areChunks = last?.kind === "data" && record.kind === "data";
  const chunk = isSameAuthor && areChunks && joinDeltas(last.chunk, record.chunk);
  if (chunk) records[place] = { ...record, chunk };
  else records.push(record);
}

export function without<T extends ChunkRecord | Superseded>(records: T[], newest: Superseded): T[] {
  // These records have all the fields that `applySuperseded` reads.
  type Whole = T & StreamRecord;
  return applySuperseded(records as Whole[], newest as StreamRecord);
}

function recordOf(item: FollowItem): ChunkRecord | Superseded | undefined {
  if (item.kind !== "data" && item.kind !== "superseded") return undefined;
  const { stream, producer, attempt, path } = item;
  if (item.kind === "superseded") return { kind: "superseded", stream, producer, attempt };
  if (!item.headers?.[CHUNK_HEADER]) return undefined;
  return { kind: "data", stream, producer, attempt, path, chunk: item.data as UIMessageChunk };
}

function endOf(item: FollowItem): Page["end"] {
  return item.kind === "close" && item.depth === 0 ? item.outcome.state : undefined;
}
