// One run: a workflow or a job, with all that it links, live.

import { deadJobActions, signalJob } from "../actions/jobs.js";
import { cancelRun } from "../actions/runs.js";
import { hasRight } from "../data/access.js";
import { now } from "../data/clock.js";
import { watchCall } from "../data/poll.js";
import { field, href, hrefWith } from "../route.js";
import { Output } from "../run/output.js";
import { probe } from "../run/probes.js";
import { Run } from "../run/run.js";
import { statusOf } from "../run/status.js";
import { Timeline } from "../run/timeline.js";
import { h } from "../ui/dom.js";
import { count, duration, roughly, shortName } from "../ui/format.js";
import { whyOf } from "../ui/reasons.js";
import * as ui from "../ui/widgets.js";

/** A run that has written nothing for this long is said to be silent. */
const SILENT_MS = 5000;

/** @type {Page} */
export function runPage(signal) {
  const limits = { max_depth: field("max_depth"), max_open: field("max_open") };
  const run = new Run(field("stream"), limits, signal);
  const [timeline, output] = [new Timeline(run), new Output(run)];
  const { tree, progress } = run;
  /** The job that the chosen lane belongs to, or else the root's. */
  const chosenJob = () => tree.lanes.get(field("child"))?.owner.job ?? tree.root.job;
  /** @type {Resource<JobInfo>} */
  const rootJob = watchCall(signal, "get_job", () => !!tree.root.job && { id: tree.root.job });
  /** @type {Resource<JobInfo>} */
  const childJob = watchCall(
    signal,
    "get_job",
    () => chosenJob() !== tree.root.job && { id: chosenJob() },
  );
  probe(() => (progress.hasCaughtUp ? timeline.visible : []), signal);

  return () => {
    const { error, hasCaughtUp } = progress;
    const isShown = tree.size > 0 && (hasCaughtUp || run.isLong);
    return [
      summary(run, rootJob.value),
      notices(run),
      rootJob.value && jobNotice(rootJob.value),
      error && !error.retryable && isShown && ui.failure(error),
      isShown
        ? h("div", "run", timeline.view(), chosenLane(run, childJob.value), output.view())
        : h("div", "card", nothing(run)),
    ];
  };
}

/** @param {Run} run */
function nothing({ tree, progress: { error, hasCaughtUp } }) {
  if (error?.kind === "not_found") {
    const hint = `Nothing is called ${tree.root.name} in this namespace. If it begins, it will show here.`;
    return ui.emptyState("No such run", hint);
  }
  if (error) return ui.failure(error);
  if (!hasCaughtUp) return ui.loading();
  return ui.emptyState("Nothing here yet", "Its records will show up as they are written.");
}

/** @param {Run} run @param {JobInfo} [job] */
function summary(run, job) {
  const { tree, progress, info } = run;
  const { root } = tree;
  // The view and the stream's info come at different moments, and whichever has seen the end is right.
  const state = root.wasClosed ? root.state : (job?.state ?? info.value?.state);
  const isOpen = !root.wasClosed && info.value?.state === "open";
  const silence = now() - tree.latest;
  const isRead = progress.hasCaughtUp && tree.size > 0;
  const sizes = isRead && [
    count(tree.streams.size, "stream"),
    count(tree.size, "item"),
    duration(run.end - root.start),
    ...(run.isGoingOn && silence > SILENT_MS ? [`silent for ${roughly(silence)}`] : []),
  ];
  return ui.heading(
    shortName(root.stream),
    [state && ui.badge(state), sizes && h("span", "faint sizes", sizes.join(" · "))],
    [
      statusOf(progress, `Reading: ${count(tree.size, "item")}`),
      job && [
        h("a", { class: "button", href: href("job", { id: job.id }) }, "Job details"),
        signalJob(job),
      ],
      job && deadJobActions(job, (id) => ui.runHref(`job:${id}`)),
      isOpen && hasRight("cancel") && cancelRun(run),
    ],
    [ui.link(href("runs"), "Runs"), origins(info.value, job)],
  );
}

/** Where a run came from. @param {StreamInfo} [info] @param {JobInfo} [job] @returns {Child} */
function origins(info, job) {
  const fork = info?.forked_from;
  return [
    job && h("span", {}, "on ", ui.queueLink(job.queue)),
    job?.origin && h("span", {}, "retry of ", ui.streamLink(`job:${job.origin}`)),
    job?.source && h("span", {}, "enqueued by ", ui.streamLink(job.source)),
    fork &&
      h("span", {}, "forked from ", ui.streamLink(fork.stream), ` at offset ${count(fork.before)}`),
  ];
}

/** @param {Run} run */
function notices({ tree: { pastLimits, dropped, root }, isGoingOn }) {
  const isLimited = field("max_depth") !== "" || field("max_open") !== "";
  const wider = ui.link(hrefWith({ max_depth: "", max_open: "" }), "Follow with wider limits");
  const skipped = `The follow's limits left out ${count(pastLimits, "link")}.`;
  const forgotten = `The oldest ${count(dropped, "item")} are not listed, to spare this tab's memory. The command line can follow them all.`;
  const isHeld = isGoingOn && root.wasClosed && root.joining !== undefined;
  const held = `It has closed. Its last records will show once its JOIN on ${root.joining} is over.`;
  return [
    pastLimits > 0 && ui.notice("warn", skipped, isLimited && wider),
    dropped > 0 && ui.notice("plain", forgotten),
    isHeld && ui.notice("plain", held),
  ];
}

/** @param {JobInfo} job */
function jobNotice(job) {
  const why = whyOf(job);
  const successor = job.successor && ["Retried as ", ui.streamLink(`job:${job.successor}`)];
  return (
    why && ui.notice(ui.tone(job.state), h("span", {}, why), successor && h("span", {}, successor))
  );
}

/** What is known of the child that is chosen, and what can be done to it. @param {Run} run @param {JobInfo} [job] */
function chosenLane({ tree }, job) {
  const lane = tree.lanes.get(field("child"))?.owner;
  if (!lane || lane === tree.root) return false;
  return h(
    "div",
    "chosen",
    ui.clipped(lane.name, "", "strong"),
    ui.clipped(shortName(lane.stream), "faint", "code"),
    job && h("span", {}, whyOf(job)),
    h(
      "div",
      "actions",
      h("a", { class: "button", href: ui.runHref(lane.stream) }, "Open alone"),
      lane.job && h("a", { class: "button", href: href("job", { id: lane.job }) }, "Job details"),
      job && [signalJob(job), deadJobActions(job)],
    ),
  );
}
