// Every stream whose name starts with some text: all of a customer's runs, or all of one workflow's streams.

import { getPage } from "../data/api.js";
import { watch } from "../data/poll.js";
import { field, href, setFields } from "../route.js";
import { h } from "../ui/dom.js";
import { count, shortName } from "../ui/format.js";
import { paged, pageFields, table } from "../ui/tables.js";
import * as ui from "../ui/widgets.js";

/** @type {Page} */
export function streamsPage(signal) {
  /** @param {AbortSignal} signal */
  const load = (signal) =>
    getPage("list_streams", { prefix: field("prefix"), ...pageFields() }, signal);
  const streams = watch(signal, load, () => location.hash);
  const narrow = (/** @type {string} */ prefix) => setFields({ prefix, after: "" });
  const nothing = () =>
    field("prefix")
      ? ui.emptyState("No match", `No stream's name starts with “${field("prefix")}”.`)
      : ui.emptyState("No streams yet", "A stream begins with its first append.");
  return () => [
    ui.heading("Streams", undefined, undefined, ui.link(href("runs"), "Runs")),
    h(
      "section",
      "card",
      h("div", "card-head wraps", ui.searchField("Names that start with", field("prefix"), narrow)),
      paged(streams, streamTable, nothing()),
    ),
  ];
}

/** @param {StreamInfo[]} streams */
function streamTable(streams) {
  return table(streams, (it) => it.stream, [
    ["Stream", (it) => ui.streamLink(it.stream), "wide"],
    ["State", (it) => ui.badge(it.state)],
    streams.some((it) => it.forked_from) && ["Fork of", sourceOf, "name titled"],
    ["Records", (it) => count(it.next - it.floor), "number"],
    ["Last write", (it) => ui.when(it.updated), "number"],
  ]);
}

/** This is no link, since the name may mean another stream by now. @param {StreamInfo} info */
function sourceOf({ forked_from: fork }) {
  return fork && ui.clipped(shortName(fork.stream));
}
