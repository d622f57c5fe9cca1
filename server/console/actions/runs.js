// What a person can do to a run.

import { hasRight } from "../data/access.js";
import { askQueue } from "../run/probes.js";
import { h, redraw } from "../ui/dom.js";
import { count, shortName } from "../ui/format.js";
import { runHref } from "../ui/widgets.js";
import { act, action, confirm } from "./act.js";

/** @import { Lane } from "../run/lane.js" */
/** @import { Run } from "../run/run.js" */

/** The dialog names no more than this many of the jobs that will be left. */
const NAMED_JOBS = 5;
/** It asks about no more than this many, to leave out those that have finished. */
const ASKED_JOBS = 50;

/** @param {Run} run */
export function cancelRun(run) {
  const { root, streams } = run.tree;
  const cancel = async () => {
    let cascade = true;
    const unfinished = () => [...streams.values()].filter((lane) => lane !== root && lane.isLive);
    for (const lane of unfinished().filter(isUnlinked).slice(0, ASKED_JOBS)) {
      askQueue(lane).then(redraw, () => {});
    }
    const onchange = () => (cascade = !cascade);
    const detail = () => [
      h("p", {}, "It is closed for good, and its writers are told to stop."),
      h(
        "label",
        {},
        h("input", { type: "checkbox", checked: cascade, onchange }),
        "Also cancel the streams and jobs that it links",
      ),
      leftBehind(run, unfinished(), cascade),
    ];
    if (
      !(await confirm({ title: `Cancel ${shortName(root.stream)}?`, detail, verb: "Cancel run" }))
    )
      return;
    await act("cancel", { stream: root.stream, cascade }, outcomeText);
  };
  return action("Cancel…", cancel, "danger");
}

/**
 * Makes a new stream of all that the root has before one of its records, and goes there.
 * @param {Run} run @param {import("../run/entry.js").Entry} entry
 */
export function forkBefore({ info: { value: source } }, { form, offset: before }) {
  const isOfRoot = form.depth === 0 && before !== undefined;
  if (!source || !isOfRoot || source.stream.startsWith("job:") || !hasRight("write")) return false;
  const fork = async () => {
    let stream = "";
    /** @param {{ target: HTMLInputElement }} event */
    const oninput = ({ target }) => (stream = target.value.trim());
    const name = { required: true, pattern: ".*\\S.*", spellcheck: "false", oninput };
    const effect =
      `The fork begins with the ${count(before - source.floor, "record")} before this one, and is open. ` +
      "The source stays as it is, and its jobs do not run again.";
    const detail = () => [
      h("p", {}, effect),
      h("label", "field", "Name of the fork", h("input", name)),
    ];
    const title = `Fork ${shortName(source.stream)} at offset ${count(before)}`;
    if (!(await confirm({ title, detail, verb: "Fork", isHarmless: true }))) return;
    const fields = { source: source.stream, source_id: source.stream_id, stream, before };
    const done = (/** @type {{ existed: boolean }} */ { existed }) =>
      existed ? `${stream} was that fork already.` : `Forked as ${stream}.`;
    if (await act("fork_stream", fields, done)) location.assign(runHref(stream));
  };
  return action("Fork here…", fork);
}

/** @param {Lane} lane */
const isUnlinked = (lane) => !lane.isLinked;

/** @param {Run} run @param {Lane[]} unfinished @param {boolean} cascade */
function leftBehind(run, unfinished, cascade) {
  const { tree, progress } = run;
  const jobs = unfinished.filter(isUnlinked);
  const inherited = unfinished.filter((lane) => lane.isLinked && run.inherits(lane));
  const names = jobs.slice(0, NAMED_JOBS).map(({ name, job }) => h("li", {}, `${job} on ${name}`));
  const mayHideJobs = !progress.hasCaughtUp || [...tree.streams.values()].some((it) => it.joining);
  const others = tree.root.job
    ? "Only the jobs that it spawned are cancelled with it. All else"
    : "All";
  const warnings = [
    !cascade &&
      unfinished.length > jobs.length &&
      h("p", {}, `${others} that it links will go on.`),
    cascade &&
      inherited.length > 0 &&
      h("p", {}, `It inherited ${count(inherited.length, "open stream")}, which will go on.`),
    jobs.length > 0 && [
      h("p", {}, `${count(jobs.length, "job")} with no link will be left, and will still run:`),
      h("ul", {}, names, jobs.length > NAMED_JOBS && h("li", {}, "…")),
    ],
    jobs.length === 0 &&
      mayHideJobs &&
      h("p", {}, "Any job with no link will be left, and will still run."),
  ];
  return warnings.some(Boolean) && h("div", "notice warn", warnings);
}

/** @param {{ state: string, streams: number, left?: number }} reply */
function outcomeText({ state, streams, left }) {
  const ended = state === "cancelled" ? "" : `It had already ${state}. `;
  const beyond = left ? ` ${count(left, "stream")} beyond this token will go on.` : "";
  return `${ended}Cancelled ${count(streams, "stream")}.${beyond}`;
}
