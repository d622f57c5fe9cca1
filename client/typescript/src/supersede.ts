import type { Report, StreamRecord } from "./items.js";

/**
 * Call it with each new item. If that is a `superseded` record, this gives `kept` without the data
 * that its producer wrote to its stream in earlier attempts. Otherwise it gives `kept` itself.
 */
export function applySuperseded<T extends StreamRecord | Report>(
  kept: T[],
  newest: StreamRecord | Report,
): T[] {
  if (newest.kind !== "superseded") return kept;
  const isSuperseded = (item: StreamRecord | Report) =>
    (item.kind === "data" || item.kind === "event") &&
    item.stream === newest.stream &&
    item.producer === newest.producer &&
    (item.attempt ?? 0) < (newest.attempt ?? 0);
  return kept.filter((item) => !isSuperseded(item));
}
