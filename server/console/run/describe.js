// One entry as one line.

import { h } from "../ui/dom.js";
import { duration, outcomePayload, outcomeState, payloadLine, shortName } from "../ui/format.js";
import { badge, clipped } from "../ui/widgets.js";

/** @import { Entry } from "./entry.js" */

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
const EVENT_STATES = {
  ...{ error: "failed", failed: "failed", raised: "failed", finished: "completed" },
  ...{ warning: "paused", waiting: "paused", signal: "open" },
};

/** The engine's records of attempts. */
const ATTEMPT_EVENTS = new Set(["started", "released", "suspended", "failed"]);

/**
 * @param {Entry} entry
 * @param {(payload: Payload) => Child} [show] how to draw its payload
 * @returns {Child}
 */
export function describe(entry, show = payloadSpan) {
  const { form, event, payload } = entry;
  const { open, join, job, close, report } = form;
  if (report) return [keyword(report), note(reportText(form))];
  if (open) return [keyword("OPEN"), name(open.name), note(`→ ${shortName(open.stream)}`)];
  if (join) {
    const until = join.until !== undefined && note(`until ${join.until}`);
    return [keyword("JOIN"), name(join.name), until];
  }
  if (job) return [keyword("JOB"), job.link && name(job.link), note(`→ ${job.queue}`), show(job)];
  if (close) {
    const result = outcomePayload(close);
    return [badge(outcomeState(close)), result && show(result)];
  }
  if (form.superseded)
    return [keyword("SUPERSEDED"), note(`starts over, as attempt ${form.attempt}`)];
  if (!event) return payload && show(payload);
  return [badge(EVENT_STATES[event] ?? "", event.replace("_", " ")), eventText(entry, show)];
}

/** @param {Item} item */
function reportText({ reason, until, outcome }) {
  if (reason) return `${reason}: ${REASONS[reason] ?? ""}`;
  if (until === undefined) return "";
  return outcome ? outcomeState(outcome) : `at offset ${until}`;
}

/** @param {Entry} entry @param {(payload: Payload) => Child} show */
function eventText({ form, event = "", value, payload }, show) {
  const fields = /** @type {Record<string, any>} */ (value ?? {});
  const error = typeof fields.error === "string" && show({ text: fields.error });
  if (!form.producer && ATTEMPT_EVENTS.has(event))
    return [note(`attempt ${fields.attempt}`), error];
  if (event === "raised" && error) return error;
  if (event === "waiting")
    return fields.timeout_ms && note(`for at most ${duration(fields.timeout_ms)}`);
  const signal = form.headers?.["anabranch-signal"];
  return [signal && name(signal), value !== "" && payload && show(payload)];
}

/** @param {string} word */
const keyword = (word) => h("span", `keyword is-${word.toLowerCase()}`, word);

/** @param {string} words */
const name = (words) => clipped(words, "", "b");

/** @param {string} words */
const note = (words) => clipped(words, "faint");

/** @param {Payload} payload */
export const payloadSpan = (payload) => h("span", "payload", payloadLine(payload));
