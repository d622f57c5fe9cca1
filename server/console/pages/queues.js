// Every queue, with its counts.

import { pauseQueue } from "../actions/queues.js";
import { access } from "../data/access.js";
import { ApiError, get, getPage } from "../data/api.js";
import { watch } from "../data/poll.js";
import { field, href } from "../route.js";
import { h } from "../ui/dom.js";
import { count, roughly } from "../ui/format.js";
import { paged, pageFields, table } from "../ui/tables.js";
import { badge, emptyState, heading, queueLink } from "../ui/widgets.js";

export const JOB_STATES = [
  "ready",
  "running",
  "waiting",
  "delayed",
  "dead",
  "succeeded",
  "cancelled",
];

/** @param {QueueInfo} queue */
export function queueBadges({ settings, target }) {
  return [settings.paused && badge("paused"), target && badge("push")];
}

/** @type {Page} */
export function queuesPage(signal) {
  const queues = watch(signal, load, () => field("after"));
  const nothing = () =>
    emptyState(
      "No queues yet",
      "A queue comes into being with its first job.",
      `echo '{"to": "ops"}' | anabranch enqueue mail`,
    );
  return () => [heading("Queues"), h("section", "card", paged(queues, queueTable, nothing()))];
}

/** A token for some queues cannot list them all. @param {AbortSignal} signal @returns {Promise<Listing<QueueInfo>>} */
async function load(signal) {
  if (access().all_queues) return getPage("list_queues", pageFields(), signal);
  const unlessMissing = (/** @type {unknown} */ error) => {
    if (ApiError.of(error).kind !== "not_found") throw error;
    return [];
  };
  const asked = access().queues.map((queue) =>
    get("get_queue", { queue }, signal).catch(unlessMissing),
  );
  return { items: (await Promise.all(asked)).flat() };
}

/** @param {QueueInfo[]} queues */
function queueTable(queues) {
  return table(queues, (queue) => queue.name, [
    ["Queue", (queue) => h("div", "named", queueLink(queue.name), queueBadges(queue)), "wide"],
    ...JOB_STATES.map(countColumn),
    ["Oldest ready", ({ oldest_ready_ms: ms }) => ms !== undefined && roughly(ms), "number minor"],
    ["", pauseQueue, "buttons"],
  ]);
}

/** @param {string} state @returns {import("../ui/tables.js").Column<QueueInfo>} */
function countColumn(state) {
  /** @param {QueueInfo} queue */
  const cell = ({ name, counts }) => {
    const classes = counts[state] === 0 ? "faint" : state === "dead" ? "badge bad" : "";
    const label = `${count(counts[state])} ${state}`;
    const address = href("queue", { queue: name, state });
    return h("a", { href: address, class: classes, "aria-label": label }, count(counts[state]));
  };
  return [state, cell, state === "succeeded" || state === "cancelled" ? "number minor" : "number"];
}
