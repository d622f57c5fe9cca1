// Every record of the namespace, as it is written.

import { now } from "../data/clock.js";
import { field, setFields } from "../route.js";
import { describe } from "../run/describe.js";
import { follow } from "../run/follow.js";
import { inspector } from "../run/inspector.js";
import { Row } from "../run/rows.js";
import { statusOf } from "../run/status.js";
import { h } from "../ui/dom.js";
import { clockTime, fullDate, shortName } from "../ui/format.js";
import { VirtualList } from "../ui/virtual-list.js";
import * as ui from "../ui/widgets.js";

/** Past either, the older half of the rows is dropped. */
const [MAX_ROWS, MAX_CHARACTERS] = [100_000, 100 << 20];
/** How many minutes back the feed can begin. @type {[string, string][]} */
const STARTS = [
  ["0", "Now"],
  ["", "5 min"],
  ["60", "1 h"],
  ["1440", "1 day"],
];
const FILTERS = ["prefix", "topic", "minutes"];

/** @type {Page} */
export function feedPage(signal) {
  let feed = open(signal);
  return () => {
    if (feed.filters !== FILTERS.map(field).join("\n")) {
      feed.close();
      feed = open(signal);
    }
    const controls = h(
      "div",
      "card-head wraps",
      ui.searchField("Workflow prefix", field("prefix"), (prefix) => setFields({ prefix })),
      ui.searchField("Topic", field("topic"), (topic) => setFields({ topic })),
      h("div", "actions", h("span", "faint", "Since"), ui.choices("minutes", STARTS)),
    );
    return [ui.heading("Feed", undefined, statusOf(feed.progress)), feed.view(controls)];
  };
}

/** Reads the feed with the filters that the address has now. @param {AbortSignal} pageSignal */
function open(pageSignal) {
  const over = new AbortController();
  /** @type {Row[]} */
  const rows = [];
  let characters = 0;
  /** @type {Row | undefined} */
  let inspected;
  /** @param {Row} [row] */
  const inspect = (row) => {
    inspected = row;
    list.isAtEnd = !row && !list.hasMoreBelow;
  };
  /** @type {VirtualList<Row>} */
  const list = new VirtualList({
    label: "Feed",
    rowHeight: 26,
    followsEnd: true,
    draw: (row) => [{ class: "line", "aria-selected": row === inspected }, line(row)],
    onPick: (/** @type {Row} */ row) => inspect(row),
    onKey: (key, row) => inspected && inspect(key === "Escape" ? undefined : row),
  });
  const minutes = Number(field("minutes") || 5);
  const start =
    minutes > 0
      ? { since: new Date(Math.max(0, now() - minutes * 60_000)).toISOString() }
      : { now: true };
  const query = { prefix: field("prefix"), topic: field("topic") };
  const progress = follow(
    "feed",
    query,
    start,
    AbortSignal.any([pageSignal, over.signal]),
    (batch) => {
      for (const entry of batch.entries) rows.push(new Row(entry));
      characters += batch.characters;
      if (rows.length <= MAX_ROWS && characters <= MAX_CHARACTERS) return;
      rows.splice(0, rows.length >> 1);
      characters /= 2;
    },
  );
  const nothing = () => {
    if (progress.error) return ui.failure(progress.error);
    if (!progress.hasCaughtUp) return ui.loading();
    return ui.emptyState("Nothing yet", "Records will show up here as they are written.");
  };
  /** @param {Child} controls */
  const view = (controls) =>
    h(
      "div",
      "output feed",
      h("section", "card", controls, rows.length === 0 && nothing(), list.view(rows)),
      inspected && inspector(inspected, () => inspect(undefined)),
    );
  return { filters: FILTERS.map(field).join("\n"), progress, view, close: () => over.abort() };
}

/** @param {Row} row */
function line({ first }) {
  const { time, form } = first;
  return [
    time ? h("time", { title: fullDate(time) }, clockTime(time)) : h("time"),
    ui.clipped(shortName(form.stream), "source"),
    describe(first),
  ];
}
