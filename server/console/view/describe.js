// One item as one line.

import { h } from "../dom.js";
import { outcomePayload, outcomeState, payloadLine, shortName } from "../format.js";
import { badge } from "../widgets.js";

/** @type {Record<string, string>} */
const REASONS = {
  resumed: "it wrote again",
  depth: "it lies deeper than max_depth",
  cycle: "it links back to where it came from",
  open: "it is in the view already",
  limit: "max_open streams are open",
  stalled: "it has been silent past its patience",
  not_found: "it never wrote",
  deleted: "it was deleted",
  trimmed: "it was trimmed",
  corrupt: "it is damaged",
};

/** The state whose colour each of a job's events has. @type {Record<string, string>} */
const EVENT_STATES = { error: "failed", failed: "failed", warning: "paused" };

/** @param {Item} item @returns {Child} */
export function describe(item) {
  const { open, join, job, close, report } = item;
  if (report) return [keyword(report), note(reportText(item))];
  if (open) return [keyword("OPEN"), h("b", {}, open.name), note(`→ ${shortName(open.stream)}`)];
  if (join)
    return [
      keyword("JOIN"),
      h("b", {}, join.name),
      join.until !== undefined && note(`until ${join.until}`),
    ];
  if (job)
    return [keyword("JOB"), job.link && h("b", {}, job.link), note(`→ ${job.queue}`), text(job)];
  if (close) return [badge(outcomeState(close)), text(outcomePayload(close))];
  if (item.superseded)
    return [
      keyword("SUPERSEDED"),
      note(`${item.producer} starts over, as attempt ${item.attempt}`),
    ];
  const event = item.headers?.["anabranch-event"];
  return event ? [badge(EVENT_STATES[event] ?? "", event), eventText(item)] : text(item);
}

/** @param {Item} item */
function reportText({ reason, until, outcome }) {
  if (reason) return `${reason}: ${REASONS[reason] ?? ""}`;
  if (until === undefined) return "";
  return outcome ? outcomeState(outcome) : `at offset ${until}`;
}

/** The engine's events have no producer, and two of them hold a user's value. @param {Item} item */
function eventText(item) {
  const { attempt, error } = /** @type {{ attempt?: number, error?: string }} */ (item.data ?? {});
  const isValue = ["signal", "closed"].includes(item.headers?.["anabranch-event"] ?? "");
  if (item.producer || isValue || typeof attempt !== "number") return text(item);
  return [note(`attempt ${attempt}`), error && text({ data: error })];
}

/** @param {string} word */
const keyword = (word) => h("span", `keyword ${word.toLowerCase()}`, word);

/** @param {string} words */
const note = (words) => h("span", "faint", words);

/** @param {Payload | undefined} payload */
const text = (payload) => payload && h("span", "payload", payloadLine(payload));
