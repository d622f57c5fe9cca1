// One queue, and its jobs in one state.

import { jobActions, pauseQueue, retryAll } from "../actions.js";
import { get } from "../api.js";
import { h } from "../dom.js";
import { count, duration, payloadLine } from "../format.js";
import { polled } from "../poll.js";
import { href, hrefWith } from "../route.js";
import { emptyState, factList, heading, jobLink, pager, table, tone, when } from "../widgets.js";
import { JOB_STATES, queueBadges } from "./queues.js";

const JOBS_PER_PAGE = 50;

/** @type {Page} */
export function queuePage(main, query, signal) {
  const queue = query.get("queue") ?? "";
  let state = query.get("state");
  const load = async () => {
    /** @type {QueueInfo} */
    const info = await get("get_queue", { queue }, signal);
    if (!state && !signal.aborted) {
      state = ["dead", ...JOB_STATES].find((state) => info.counts[state] > 0) ?? "ready";
      history.replaceState(null, "", hrefWith({ state }));
    }
    const page = { queue, state, after: query.get("after"), limit: JOBS_PER_PAGE };
    /** @type {Listing<JobInfo>} */
    const listing = await get("list_jobs", page, signal);
    const nothing = emptyState(`No ${state} jobs`, "They will show up here as they come.");
    return [
      heading(queue, queueBadges(info), [
        pauseQueue(info),
        info.counts.dead > 0 && retryAll(queue),
      ]),
      facts(info),
      h(
        "nav",
        "tiles",
        JOB_STATES.map((each) => tile(info, each, each === state)),
      ),
      h("div", "card", listing.items.length > 0 ? jobTable(listing.items) : nothing),
      pager(query, listing),
    ];
  };
  main.append(polled(signal, load));
}

/** @param {QueueInfo} info */
function facts({ settings, target, oldest_ready_ms }) {
  return factList({
    "Oldest ready": oldest_ready_ms === undefined ? "–" : duration(oldest_ready_ms),
    "Max attempts": count(settings.max_attempts),
    Lease: duration(settings.lease_ms),
    Concurrency: settings.concurrency ? count(settings.concurrency) : "no limit",
    "Pushes to": target,
  });
}

/** @param {QueueInfo} info @param {string} state @param {boolean} isShown */
function tile({ name, counts }, state, isShown) {
  const properties = {
    href: href("queue", { queue: name, state }),
    className: `card ${counts[state] > 0 ? tone(state) : "plain"}`,
    ariaCurrent: isShown ? "page" : null,
  };
  return h("a", properties, h("strong", {}, count(counts[state])), state);
}

/** @param {JobInfo[]} jobs */
function jobTable(jobs) {
  const isDelayed = jobs[0].state === "delayed";
  return table(jobs, (job) => job.id, [
    ["Job", (job) => jobLink(job.id)],
    ["Payload", (job) => h("code", {}, payloadLine(job)), "half"],
    [
      "Last error",
      (job) => h("span", "error", payloadLine({ text: job.failures.at(-1)?.error ?? "" })),
      "half",
    ],
    ["Attempts", (job) => count(job.attempts), "number"],
    isDelayed
      ? ["Due", (job) => when(job.due), "number"]
      : ["Enqueued", (job) => when(job.enqueued), "number"],
    ["", jobActions, "buttons"],
  ]);
}
