// One queue: its limits, its last hour, and its jobs, groups and schedules.

import { cancelJob, deadJobActions } from "../actions/jobs.js";
import { pauseQueue, retryAll } from "../actions/queues.js";
import { mayOnQueue } from "../data/access.js";
import { get, getPage } from "../data/api.js";
import { watch, watchCall } from "../data/poll.js";
import { field, href } from "../route.js";
import { chart } from "../ui/chart.js";
import { h } from "../ui/dom.js";
import { count, duration, payloadLine, roughly } from "../ui/format.js";
import { holdOf, whyOf } from "../ui/reasons.js";
import { nameColumn, paged, pageFields, table, tabs } from "../ui/tables.js";
import * as ui from "../ui/widgets.js";
import { JOB_STATES, queueBadges } from "./queues.js";
import { noSchedules, scheduleTable } from "./schedules.js";

/** The tabs that list something other than jobs, and the call of each. @type {Record<string, string>} */
const OTHER_LISTS = { groups: "list_groups", schedules: "list_schedules" };

/** @type {Page} */
export function queuePage(signal) {
  const queue = field("queue");
  /** @type {Resource<QueueInfo>} */
  const info = watchCall(signal, "get_queue", () => ({ queue }));
  /** @type {Resource<{ minutes: Minute[] }>} */
  const history = watchCall(signal, "get_queue_history", () => ({ queue }));
  const mayRead = mayOnQueue("read", queue);
  /** @param {AbortSignal} signal @returns {Promise<Listing<any>>} */
  const load = async (signal) => {
    if (!mayRead) return { items: [] };
    const [state, fields] = [field("state"), { queue, ...pageFields() }];
    if (Object.hasOwn(OTHER_LISTS, state)) return getPage(OTHER_LISTS[state], fields, signal);
    return get("list_recent_jobs", { ...fields, state }, signal);
  };
  const listing = watch(signal, load, () => location.hash);
  const crumbs = () => ui.link(href("queues"), "Queues");

  return () => [
    ui.heading(
      queue,
      info.value && queueBadges(info.value),
      info.value && [retryAll(info.value), pauseQueue(info.value)],
      crumbs(),
    ),
    ui.loaded(info, (info) => [
      facts(info),
      history.value ? charts(history.value.minutes) : h("div", "charts"),
      h(
        "section",
        "card",
        h("div", "card-head filters", stateTabs(info)),
        mayRead
          ? list(listing, info)
          : ui.emptyState("Not shown", "This token has no right to read the queue's jobs."),
      ),
    ]),
  ];
}

/** @param {QueueInfo} info */
function facts({ settings, target, oldest_ready_ms }) {
  const rate = (/** @type {number} */ limit) =>
    limit > 0 && `${count(limit)} in ${duration(settings.rate_period_ms)}`;
  return ui.factList({
    "Oldest ready": oldest_ready_ms === undefined ? "–" : roughly(oldest_ready_ms),
    Concurrency: settings.concurrency ? count(settings.concurrency) : "no limit",
    Rate: rate(settings.rate) || "no limit",
    "Group concurrency": settings.group_concurrency > 0 && count(settings.group_concurrency),
    "Group rate": rate(settings.group_rate),
    "Time-out": settings.timeout_ms ? duration(settings.timeout_ms) : "none",
    Lease: duration(settings.lease_ms),
    "Max attempts": count(settings.max_attempts),
    Backoff: `${duration(settings.backoff_ms)} to ${duration(settings.max_backoff_ms)}`,
    "Keeps finished": duration(settings.keep_finished_ms),
    "Pushes to": target,
  });
}

/** @param {Minute[]} minutes */
function charts(minutes) {
  const total = (/** @type {"succeeded" | "failed"} */ name) =>
    minutes.reduce((sum, minute) => sum + minute[name], 0);
  const { ready, running, waiting, delayed } = minutes[minutes.length - 1];
  return h(
    "div",
    "charts",
    chart("Depth", `${count(ready + running + waiting + delayed)} unfinished now`, minutes, [
      ["ready", "busy", (it) => it.ready],
      ["running", "good", (it) => it.running],
      ["waiting", "warn", (it) => it.waiting],
      ["delayed", "plain", (it) => it.delayed],
    ]),
    chart("Throughput", `${count(total("succeeded"), "job")} in the hour`, minutes, [
      ["succeeded", "good", (it) => it.succeeded],
    ]),
    chart("Failures", `${count(total("failed"), "attempt")} in the hour`, minutes, [
      ["died", "bad", (it) => it.died],
      ["retried", "warn", (it) => Math.max(0, it.failed - it.died)],
    ]),
  );
}

/** @param {QueueInfo} info */
function stateTabs({ counts }) {
  /** @param {string} state @returns {[string, Child]} */
  const tab = (state) => {
    const colour = counts[state] > 0 ? ui.tone(state) : "plain";
    const title = state[0].toUpperCase() + state.slice(1);
    return [state, [title, h("span", `badge ${colour}`, count(counts[state]))]];
  };
  return tabs("state", [
    ["", "All jobs"],
    ...JOB_STATES.map(tab),
    ["groups", "Groups"],
    ["schedules", "Schedules"],
  ]);
}

/** @param {Resource<Listing<any>>} listing @param {QueueInfo} info */
function list(listing, { settings }) {
  const state = field("state");
  if (state === "schedules") return paged(listing, scheduleTable, noSchedules());
  if (state === "groups") {
    const nothing = ui.emptyState(
      "No groups",
      "A group is listed while it has ready or running jobs.",
    );
    return paged(listing, (groups) => groupTable(groups, settings), nothing);
  }
  const nothing = ui.emptyState(`No ${state} jobs`, "They will show up here as they come.");
  return paged(listing, (jobs) => jobTable(jobs, settings), nothing);
}

/** @param {JobInfo[]} jobs @param {QueueSettings} settings */
function jobTable(jobs, settings) {
  const reasons = new Map(jobs.map((job) => [job, whyOf(job, settings)]));
  return table(jobs, (job) => job.id, [
    ["Job", (job) => ui.jobLink(job.id), "lead"],
    ["State", (job) => ui.badge(job.state)],
    ["Payload", (job) => ui.clipped(payloadLine(job), "", "code"), "half"],
    [...reasons.values()].some(Boolean) && ["Why", (job) => reasons.get(job), "half wrapped"],
    nameColumn("Unique key", jobs, (job) => job.unique),
    nameColumn("Group", jobs, (job) => job.group),
    ["Enqueued", (job) => ui.when(job.enqueued), "number"],
    ["", (job) => [deadJobActions(job), cancelJob(job)], "buttons"],
  ]);
}

/** @param {GroupInfo[]} groups @param {QueueSettings} settings */
function groupTable(groups, settings) {
  return table(groups, (group) => group.name, [
    ["Group", (group) => ui.clipped(group.name, "", "strong"), "half lead"],
    ["Why", ({ hold }) => hold && holdOf(hold, settings), "half wrapped"],
    ["Ready", (group) => count(group.ready) + (group.more_ready ? "+" : ""), "number"],
    ["Running", (group) => count(group.running), "number"],
  ]);
}
