import type { Report, StreamRecord } from "./items.js";
import { JOB_PREFIX } from "./stream-ref.js";

/**
 * Call it with each new item. If that is a `superseded` record, this gives `kept` without the data
 * that its producer wrote to its stream in earlier attempts. Otherwise it gives `kept` itself.
 * In a job's stream, it also reaches the job's child streams, and those of the dead jobs that it
 * took the place of.
 */
export function applySuperseded<T extends StreamRecord | Report>(
  kept: T[],
  newest: StreamRecord | Report,
): T[] {
  if (newest.kind !== "superseded") return kept;
  const writer = writerOf(newest);
  const isSuperseded = (item: StreamRecord | Report) =>
    (item.kind === "data" || item.kind === "event") &&
    (item.attempt ?? 0) < (newest.attempt ?? 0) &&
    writerOf(item) === writer;
  return kept.filter((item) => !isSuperseded(item));
}

/** The streams of one job count as one. A successor puts the dead job before its producer. */
function writerOf({ stream, producer = "" }: { stream?: string; producer?: string }): string {
  if (!stream?.startsWith(JOB_PREFIX)) return `${stream}\n${producer}`;
  return producer.startsWith(JOB_PREFIX) ? producer : `${stream.split("/")[0]}/${producer}`;
}
