// Why a job waits, or why it died, in a sentence.

import { count, duration, errorLine } from "./format.js";
import { jobLink, sourceLink, when } from "./widgets.js";

/** @type {Record<string, string>} */
const CAUSES = {
  lease_expired: "its worker stopped renewing its lease",
  restart: "the server restarted, and its worker did not come back",
  timeout: "it ran past the queue's time-out",
};

/**
 * @param {JobInfo} job
 * @param {QueueSettings} [settings] of its queue, which give the figures of the limits
 * @returns {Child}
 */
export function whyOf(job, settings) {
  if (job.state === "dead") return deathOf(job, settings);
  if (job.state === "waiting") {
    return job.waits?.map((wait, index) => [index ? "; and " : "Waits ", awaited(wait)]);
  }
  if (job.hold?.reason === "backoff") {
    return [
      `${spent(job)}, and it is tried again `,
      when(job.hold.until ?? job.due),
      lastError(job, settings),
    ];
  }
  if (job.hold) return holdOf(job.hold, settings, job);
  return job.state === "ready" && "Waits for a worker";
}

/** @param {Hold} hold @param {QueueSettings} [settings] @param {JobInfo} [job] @returns {Child} */
export function holdOf({ reason, behind, until }, settings, job) {
  const ends = until && when(until);
  const lifts = ends && [", which lifts ", ends];
  const running = (/** @type {number=} */ limit) =>
    limit ? ` of ${count(limit, "running job")}` : "";
  const rate = (/** @type {number=} */ limit) =>
    limit && settings ? ` of ${count(limit)} in ${duration(settings.rate_period_ms)}` : "";
  /** @type {Record<string, Child>} */
  const sentences = {
    key: [
      "Waits behind ",
      behind ? jobLink(behind) : "another job",
      `, which has its key ${job?.key}`,
    ],
    delay: ["Is due ", ends],
    debounce: ["Is debounced, and starts ", ends, " unless a newer job replaces it"],
    paused: "Waits because its queue is paused",
    concurrency: `Waits at the queue's limit${running(settings?.concurrency)}`,
    rate: [`Waits at the queue's rate limit${rate(settings?.rate)}`, lifts],
    group_concurrency: `Waits at the group's limit${running(settings?.group_concurrency)}`,
    group_rate: [`Waits at the group's rate limit${rate(settings?.group_rate)}`, lifts],
  };
  return sentences[reason] ?? reason;
}

/** @param {Wait} wait @returns {Child} */
function awaited({ streams, open, any, signal, until }) {
  if (open === 0 && !signal) return until && ["for a sleep that ends ", when(until)];
  const named = streams.slice(0, 3).map((stream, index) => [index > 0 && ", ", sourceLink(stream)]);
  const children = [
    open > 1 && `${any ? "any" : "all"} of `,
    named,
    open > named.length && ` and ${count(open - named.length)} more`,
  ];
  return [
    "for ",
    open > 0 && children,
    open > 0 && signal && ", or ",
    signal && `the signal ${signal}`,
    until && [", and times out ", when(until)],
  ];
}

/** @param {JobInfo} job @param {QueueSettings} [settings] */
function deathOf(job, settings) {
  const isSpent = job.max_attempts !== undefined && job.failed_attempts >= job.max_attempts;
  return [isSpent ? spent(job) : "Failed for good", lastError(job, settings)];
}

/** @param {JobInfo} job */
function spent({ failed_attempts, max_attempts = failed_attempts }) {
  return `${count(failed_attempts)} of ${count(max_attempts, "attempt")} failed`;
}

/** @param {JobInfo} job @param {QueueSettings} [settings] */
function lastError({ failures, outcome }, settings) {
  const { cause = "", error = String(outcome?.error ?? "") } = failures.at(-1) ?? {};
  const limit =
    cause === "timeout" && settings?.timeout_ms ? ` of ${duration(settings.timeout_ms)}` : "";
  const text = CAUSES[cause] ?? errorLine(error);
  return text && `: ${text}${limit}`;
}
