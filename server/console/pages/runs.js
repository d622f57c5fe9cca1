// Workflows and jobs that nothing else started, newest first.

import { mayListStreams } from "../data/access.js";
import { now } from "../data/clock.js";
import { watchCall } from "../data/poll.js";
import { field, href } from "../route.js";
import { h } from "../ui/dom.js";
import { count, duration, roughly } from "../ui/format.js";
import { nameColumn, paged, pageFields, table, tabs } from "../ui/tables.js";
import { badge, emptyState, heading, queueLink, streamLink, when } from "../ui/widgets.js";

/** @type {[string, string][]} */
const STATES = [
  ["", "All"],
  ["open", "Open"],
  ["completed", "Completed"],
  ["failed", "Failed"],
  ["cancelled", "Cancelled"],
];
/** @type {[string, string][]} */
const KINDS = [
  ["", "Both"],
  ["workflow", "Workflows"],
  ["job", "Jobs"],
];

/** @type {Page} */
export function runsPage(signal) {
  const query = () => ({ state: field("state"), kind: field("kind"), ...pageFields() });
  /** @type {Resource<Listing<RunInfo>>} */
  const runs = watchCall(signal, "list_runs", query);
  return () => [
    heading(
      "Runs",
      undefined,
      mayListStreams("") && h("a", { class: "button", href: href("workflows") }, "Streams by name"),
    ),
    h(
      "section",
      "card",
      h("div", "card-head wraps filters", tabs("state", STATES), tabs("kind", KINDS)),
      paged(runs, runTable, nothing()),
    ),
  ];
}

function nothing() {
  if (field("state") || field("kind"))
    return emptyState("No such runs", "None matches these filters.");
  const hint = "A workflow is listed from its first append, and a job from its first output.";
  return emptyState("No runs yet", hint, `echo '"Hello"' | anabranch append run-1`);
}

/** @param {RunInfo[]} runs */
function runTable(runs) {
  return table(runs, (run) => run.stream, [
    ["Run", (run) => streamLink(run.stream), "wide"],
    ["State", (run) => badge(run.job?.state ?? run.state)],
    ["Queue", ({ job }) => job && queueLink(job.queue), "name"],
    nameColumn("Unique key", runs, ({ job }) => job?.unique),
    ["Records", (run) => count(run.records), "number minor"],
    ["Started", (run) => when(run.started), "number"],
    ["Duration", elapsed, "number"],
    ["Last write", (run) => when(run.updated), "number minor"],
  ]);
}

/** @param {RunInfo} run */
function elapsed({ state, started, updated }) {
  const start = Date.parse(started);
  return state === "open" ? roughly(now() - start) : duration(Date.parse(updated) - start);
}
