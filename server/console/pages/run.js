// One run: a workflow or a job, with all that it links, live.

import { deadJobActions, signalJob } from "../actions/jobs.js";
import { cancelRun } from "../actions/runs.js";
import { hasRight } from "../data/access.js";
import { now } from "../data/clock.js";
import { watchCall } from "../data/poll.js";
import { field, href, hrefWith } from "../route.js";
import { watchOrigins } from "../run/origins.js";
import { Output } from "../run/output.js";
import { probe } from "../run/probes.js";
import { Run } from "../run/run.js";
import { statusOf } from "../run/status.js";
import { Timeline } from "../run/timeline.js";
import { h } from "../ui/dom.js";
import {
  count,
  duration,
  errorLine,
  outcomePayload,
  payloadLine,
  roughly,
  shortName,
} from "../ui/format.js";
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
  const origins = watchOrigins(run, signal);
  probe(() => (progress.hasCaughtUp ? timeline.visible : []), signal);

  return () => {
    const { error, hasCaughtUp } = progress;
    const isShown = tree.size > 0 && (hasCaughtUp || run.isLong);
    return [
      summary(run, rootJob.value, origins(rootJob.value)),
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

/** @param {Run} run @param {JobInfo | undefined} job @param {Child} origins */
function summary(run, job, origins) {
  const { tree, progress, info } = run;
  const { root } = tree;
  // The view and the stream's info come at different moments, and whichever has seen the end is right.
  const state = root.wasClosed ? root.state : (job?.state ?? info.value?.state);
  const isOpen = !root.wasClosed && info.value?.state === "open";
  const silence = now() - run.lastWrite;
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
    origins,
  );
}

/** @param {Run} run */
function notices({ tree: { pastLimits, dropped, root, outcome }, isGoingOn, info }) {
  // A job's notice says more of why it died.
  const error = !root.job && outcome && "error" in outcome && outcomePayload(outcome);
  const floor = info.value?.floor ?? 0;
  const trimmed = `It has been trimmed, and no longer has the records before offset ${count(floor)}.`;
  const isLimited = field("max_depth") !== "" || field("max_open") !== "";
  const wider = ui.link(hrefWith({ max_depth: "", max_open: "" }), "Follow with wider limits");
  const skipped = `The follow's limits left out ${count(pastLimits, "link")}.`;
  const forgotten = `The oldest ${count(dropped, "item")} are not listed, to spare this tab's memory. The command line can follow them all.`;
  const isHeld = isGoingOn && root.wasClosed && root.joining !== undefined;
  const held = `It has closed. Its last records will show once its JOIN on ${root.joining} is over.`;
  return [
    error &&
      ui.notice(
        "bad",
        `Failed: ${errorLine(typeof error.data === "string" ? error.data : payloadLine(error))}`,
      ),
    floor > 0 && ui.notice("plain", trimmed),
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
