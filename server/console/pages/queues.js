import { pauseQueue } from "../actions.js";
import { get } from "../api.js";
import { h } from "../dom.js";
import { count, duration } from "../format.js";
import { polled } from "../poll.js";
import { href } from "../route.js";
import { badge, emptyState, heading, pager, queueLink, table } from "../widgets.js";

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
export function queuesPage(main, query, signal) {
  const load = async () => {
    /** @type {Listing<QueueInfo>} */
    const listing = await get("list_queues", { after: query.get("after") }, signal);
    const nothing = emptyState(
      "No queues yet",
      "A queue comes into being with its first job.",
      `echo '{"to": "ops"}' | anabranch enqueue mail`,
    );
    const found = table(listing.items, (queue) => queue.name, [
      ["Queue", (queue) => [queueLink(queue.name), queueBadges(queue)], "wide"],
      ...JOB_STATES.map(countColumn),
      [
        "Oldest ready",
        ({ oldest_ready_ms: ms }) => (ms === undefined ? "–" : duration(ms)),
        "number",
      ],
      ["", pauseQueue, "buttons"],
    ]);
    return [h("div", "card", listing.items.length > 0 ? found : nothing), pager(query, listing)];
  };
  main.append(heading("Queues"), polled(signal, load));
}

/** @param {string} state @returns {[string, (queue: QueueInfo) => Child, string]} */
function countColumn(state) {
  /** @param {QueueInfo} queue */
  const cell = ({ name, counts }) => {
    const address = href("queue", { queue: name, state });
    const className = counts[state] === 0 ? "faint" : state === "dead" ? "badge bad" : "";
    return h("a", { href: address, className }, count(counts[state]));
  };
  return [state, cell, "number"];
}
