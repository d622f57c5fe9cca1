// One job: why it is as it is, its payload, result, errors and log.

import { cancelJob, deadJobActions, signalJob } from "../actions/jobs.js";
import { watch, watchCall } from "../data/poll.js";
import { field, href } from "../route.js";
import { describe } from "../run/describe.js";
import { readEnd } from "../run/run.js";
import { Rows } from "../run/rows.js";
import { Tree } from "../run/tree.js";
import { h } from "../ui/dom.js";
import { clockTime, count, cut, fullDate, outcomePayload } from "../ui/format.js";
import { whyOf } from "../ui/reasons.js";
import { table } from "../ui/tables.js";
import * as ui from "../ui/widgets.js";

const LOG_RECORDS = 500;
const LOG_ROWS = 30;
const LOG_CHARACTERS = 4000;

/** @type {Page} */
export function jobPage(signal) {
  const id = field("id");
  /** @type {Resource<JobInfo>} */
  const job = watchCall(signal, "get_job", () => ({ id }));
  /** @type {Resource<QueueInfo>} */
  const queue = watchCall(signal, "get_queue", () => job.value && { queue: job.value.queue });
  const log = watch(signal, (signal) => loadLog(`job:${id}`, signal));
  return () => [
    top(id, job.value),
    ui.loaded(job, (job) => {
      const why = whyOf(job, queue.value?.settings);
      const result = job.state === "succeeded" && job.outcome && outcomePayload(job.outcome);
      const whole = ui.link(ui.runHref(`job:${id}`), "Open the whole log");
      return [
        why && ui.notice(ui.tone(job.state), h("span", {}, why)),
        facts(job),
        h(
          "div",
          "pair",
          ui.card("Payload", ui.block(job)),
          result && ui.card("Result", ui.block(result)),
        ),
        job.failures.length > 0 && ui.card("Errors", failureTable(job)),
        ui.card("Log", ui.loaded(log, logView), whole),
      ];
    }),
  ];
}

/** @param {string} id @param {JobInfo} [job] */
function top(id, job) {
  const actions = job && [
    h("a", { class: "button", href: ui.runHref(`job:${id}`) }, "Timeline"),
    signalJob(job),
    deadJobActions(job, (id) => href("job", { id })),
    cancelJob(job),
  ];
  const crumbs = [ui.link(href("queues"), "Queues"), job && ui.queueLink(job.queue)];
  return ui.heading(`Job ${id}`, job && ui.badge(job.state), actions, crumbs);
}

/** @param {JobInfo} job */
function facts(job) {
  const most = job.max_attempts === undefined ? "" : ` of ${count(job.max_attempts)}`;
  return ui.factList({
    Queue: ui.queueLink(job.queue),
    Workflow: job.source && ui.streamLink(job.source),
    "Retry of": job.origin && ui.jobLink(job.origin),
    "Retried as": job.successor && ui.jobLink(job.successor),
    Starts: count(job.attempts),
    "Failed attempts": count(job.failed_attempts) + most,
    Priority: job.priority !== 0 && count(job.priority),
    Key: job.key,
    "Unique key": job.unique,
    Group: job.group,
    Headers: job.headers && h("code", {}, JSON.stringify(job.headers)),
    Enqueued: ui.when(job.enqueued),
    Finished: job.finished && ui.when(job.finished),
  });
}

/** @param {JobInfo} job */
function failureTable({ failures }) {
  return table(failures.toReversed(), (failure) => `${failure.attempt}`, [
    ["Attempt", (failure) => count(failure.attempt), "titled"],
    ["Cause", (failure) => ui.badge("failed", failure.cause.replace("_", " "))],
    ["Error", (failure) => h("pre", {}, failure.error), "wide wrapped"],
    ["When", (failure) => ui.when(failure.time), "number"],
  ]);
}

/** The end of a job's own stream. @param {string} stream @param {AbortSignal} signal */
async function loadLog(stream, signal) {
  const { records, total } = await readEnd(stream, LOG_RECORDS, signal);
  const tree = new Tree(stream);
  tree.add(records, 0);
  const all = new Rows(tree, {
    isNested: false,
    joinsTokens: true,
    hidesSuperseded: false,
  }).update();
  const rows = all.slice(-LOG_ROWS);
  const skipped = rows.length < all.length ? records.indexOf(rows[0].first) : 0;
  return { tree, rows, earlier: total - records.length + skipped };
}

/** @param {Awaited<ReturnType<typeof loadLog>>} log */
function logView({ tree, rows, earlier }) {
  if (rows.length === 0)
    return ui.emptyState("Nothing yet", "Its log begins with its first attempt.");
  const lines = rows.map(({ first, text }) =>
    h(
      "div",
      { class: tree.isSuperseded(first) ? "line void" : "line", key: `${first.offset}` },
      h("time", { title: fullDate(first.time) }, clockTime(first.time)),
      first.lane !== tree.root && ui.clipped(first.lane.name, "tag"),
      text === undefined ? describe(first) : h("span", "payload prose", cut(text, LOG_CHARACTERS)),
    ),
  );
  const rest = ui.link(ui.runHref(tree.root.stream), count(earlier, "earlier record"));
  return h("div", "log", earlier > 0 && h("p", {}, rest), lines);
}
