// Every named consumer, with how far behind it is.

import { getPage } from "../data/api.js";
import { watch } from "../data/poll.js";
import { field, href } from "../route.js";
import { h } from "../ui/dom.js";
import { count } from "../ui/format.js";
import { paged, pageFields, table, tabs } from "../ui/tables.js";
import { badge, clipped, emptyState, heading, link, streamLink, when } from "../ui/widgets.js";

const FEED = "/feed";

/** @type {Page} */
export function consumersPage(signal) {
  /** @param {AbortSignal} signal */
  const load = (signal) =>
    getPage("list_consumers", { stream: field("of") && FEED, ...pageFields() }, signal);
  const consumers = watch(signal, load, () => location.hash);
  const nothing = () =>
    emptyState(
      "No consumers yet",
      "A named consumer keeps its place here on the server.",
      `anabranch ${field("of") ? "feed" : "follow run-1"} --consumer audit`,
    );
  const kinds = () =>
    tabs("of", [
      ["", "Of runs"],
      ["feed", "Of the feed"],
    ]);
  return () => [
    heading("Consumers"),
    h(
      "section",
      "card",
      h("div", "card-head filters", kinds()),
      paged(consumers, consumerTable, nothing()),
    ),
  ];
}

/** @param {ConsumerInfo[]} consumers */
function consumerTable(consumers) {
  return table(consumers, ({ stream, name }) => `${stream}\n${name}`, [
    ["Consumer", (it) => clipped(it.name, "", "strong"), "half lead"],
    ["Follows", followed, "half"],
    ["Lag", standing, "number"],
    ["Saves", (it) => count(it.version), "number minor"],
    ["Last save", (it) => when(it.saved), "number"],
  ]);
}

/** @param {ConsumerInfo} consumer */
function followed({ stream, topic, prefix }) {
  return stream === FEED ? link(href("feed", { topic, prefix }), "the feed") : streamLink(stream);
}

/** @param {ConsumerInfo} consumer */
function standing({ lag, trimmed }) {
  if (trimmed) return badge("failed", "trimmed");
  return lag ? count(lag, "record") : badge("completed", "caught up");
}
