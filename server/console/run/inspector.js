// All of one row.

import { h } from "../ui/dom.js";
import { count, jobOf, outcomePayload } from "../ui/format.js";
import { block, button, factList, jobLink, queueLink, streamLink } from "../ui/widgets.js";
import { describe } from "./describe.js";

/** @param {import("./rows.js").Row} row @param {() => void} onClose @param {Child} [more] further buttons */
export function inspector(row, onClose, more) {
  const { first, last } = row;
  const { form } = first;
  const outcome = form.close ?? form.outcome;
  const isJoined = row.count > 1;
  const payload = isJoined
    ? { text: row.text }
    : (first.payload ?? form.job ?? (outcome && outcomePayload(outcome)));
  const job = form.job?.id ?? jobOf(form.stream);
  const title = isJoined ? `Records ${first.offset} to ${last.offset}` : `Record ${first.offset}`;
  const facts = factList({
    Stream: streamLink(form.stream),
    Path: form.path.join(" › "),
    Time: form.time && new Date(form.join ? form.time : first.time).toISOString(),
    Tokens: isJoined && count(row.count),
    Producer: form.producer && `${form.producer}, attempt ${form.attempt}`,
    Links: form.open && streamLink(form.open.stream),
    Job: job && jobLink(job),
    Queue: form.job && queueLink(form.job.queue),
    Type: form.content_type,
    Headers: form.headers && h("code", {}, JSON.stringify(form.headers)),
  });
  const actions = h("div", "actions", more, button("Close", onClose, "quiet"));
  return h(
    "aside",
    { class: "card inspector", "aria-label": "Details" },
    h("div", "card-head", h("h2", "cut", form.report ? "Report" : title), actions),
    h("div", "inspected", payload ? block(payload) : h("div", "line", describe(first)), facts),
  );
}
