// One job: its payload, errors, result and log.

import { jobActions } from "../actions.js";
import { get } from "../api.js";
import { h } from "../dom.js";
import { count, outcomePayload, payloadBlock } from "../format.js";
import { polled } from "../poll.js";
import { href } from "../route.js";
import { describe } from "../view/describe.js";
import {
  badge,
  card,
  factList,
  heading,
  jobLink,
  link,
  queueLink,
  streamLink,
  table,
  when,
} from "../widgets.js";

const LOG_RECORDS = 200;

/** @type {Page} */
export function jobPage(main, query, signal) {
  const load = async () => {
    /** @type {JobInfo} */
    const job = await get("get_job", { id: query.get("id") }, signal);
    const result = job.state === "succeeded" && job.outcome && outcomePayload(job.outcome);
    return [
      heading(
        `Job ${job.id}`,
        badge(job.state),
        h("div", { className: "actions", id: job.successor ?? job.state }, jobActions(job)),
      ),
      factList({
        Queue: queueLink(job.queue),
        Workflow: job.source && streamLink(job.source),
        "Retry of": job.origin,
        "Retried as": job.successor && jobLink(job.successor),
        Attempts: count(job.attempts),
        Priority: job.priority !== 0 && count(job.priority),
        Key: job.key,
        "Unique key": job.unique,
        Group: job.group,
        Enqueued: when(job.enqueued),
        Due: job.state === "delayed" && when(job.due),
      }),
      job.waits && card("Waits for", waitTable(job.waits)),
      card("Payload", h("pre", {}, payloadBlock(job))),
      result && card("Result", h("pre", {}, payloadBlock(result))),
      job.failures.length > 0 && card("Errors", failureTable(job)),
      await log(`job:${job.id}`, signal),
    ];
  };
  main.append(polled(signal, load));
}

/** @param {Wait[]} waits */
function waitTable(waits) {
  return table(waits, (wait) => wait.key, [
    ["What", awaited, "wide"],
    ["Until", (wait) => (wait.until ? when(wait.until) : "–"), "number"],
  ]);
}

/** @param {Wait} wait @returns {Child} */
function awaited({ streams, open, any, signal }) {
  const parts = [
    open > 0 && [
      `${any ? "any" : "all"} of ${count(open, "open stream")}:`,
      streams.map((stream) => [" ", streamLink(stream)]),
      open > streams.length && " …",
    ],
    open > 0 && signal && ", or ",
    signal && `the signal ${signal}`,
  ];
  return open > 0 || signal ? parts : "its time";
}

/** @param {JobInfo} job */
function failureTable({ failures }) {
  return table(failures, (failure) => `attempt-${failure.attempt}`, [
    ["Attempt", (failure) => count(failure.attempt)],
    ["Cause", (failure) => badge("failed", failure.cause.replace("_", " "))],
    ["Error", (failure) => h("pre", {}, failure.error), "wide"],
    ["When", (failure) => when(failure.time), "number"],
  ]);
}

/** @param {string} stream @param {AbortSignal} signal */
async function log(stream, signal) {
  /** @type {StreamInfo} */
  const { floor, next } = await get("get_stream", { stream }, signal);
  /** @type {{ records: Item[] }} */
  const { records } = await get(
    "read",
    { stream, from: Math.max(floor, next - LOG_RECORDS) },
    signal,
  );
  const clock = (/** @type {Item} */ record) =>
    new Date(record.time ?? 0).toLocaleTimeString([], { hourCycle: "h23" });
  const lines = records.map((record) =>
    h("div", "line", h("time", {}, clock(record)), describe(record)),
  );
  const shown =
    records.length < next - floor &&
    `${count(records.length)} of ${count(next - floor, "record")}. `;
  const whole = link(href("workflow", { stream }), "Open the live view");
  return card("Log", h("div", "log", lines, h("p", "faint", shown, whole)));
}
