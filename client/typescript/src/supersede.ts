import type { Report, StreamRecord } from "./items.js";
import { JOB_PREFIX } from "./stream-ref.js";

/**
 * Returns `kept` without the data that `newest` takes back. Call it with each new item.
 *
 * Unless `newest` is a `superseded` record, it returns `kept` itself. Otherwise it leaves out the
 * data that the record's producer wrote to that stream in earlier attempts. For a job, it also
 * covers the job's child streams, and the streams of the dead jobs that the job is a retry of.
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
