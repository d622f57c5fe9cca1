// All of one item.

import { h } from "../dom.js";
import { outcomePayload, payloadBlock } from "../format.js";
import { button, factList, jobLink, queueLink, streamLink } from "../widgets.js";
import { describe } from "./describe.js";

/** @param {import("./tree.js").Row} row @param {() => void} onClose */
export function inspector({ item, branch }, onClose) {
  const outcome = item.close ?? item.outcome;
  const isData = "data" in item || "text" in item || "base64" in item;
  const payload = isData ? item : (item.job ?? (outcome && outcomePayload(outcome)));
  const job = item.job?.id ?? branch.job;
  const title = item.report ? "Report" : `Record ${item.offset}`;
  const facts = factList({
    Stream: streamLink(item.stream),
    Path: item.path.join(" › "),
    Time: item.time,
    Producer: item.producer && `${item.producer}, attempt ${item.attempt}`,
    Links: item.open && streamLink(item.open.stream),
    Job: job && jobLink(job),
    Queue: item.job && queueLink(item.job.queue),
    Type: payload?.content_type,
    Headers: payload?.headers && JSON.stringify(payload.headers),
  });
  const body = payload ? h("pre", {}, payloadBlock(payload)) : h("div", "line", describe(item));
  const head = h("div", "card-head", h("h2", {}, title), button("Close", onClose, "quiet"));
  return [head, h("div", "inspected", body, facts)];
}
