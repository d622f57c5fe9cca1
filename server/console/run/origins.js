// Where a run came from and what lies beside it, for the line above its name.

import { mayListStreams } from "../data/access.js";
import { watchCall } from "../data/poll.js";
import { href } from "../route.js";
import { h } from "../ui/dom.js";
import { count, shortName } from "../ui/format.js";
import { clipped, link, queueLink, streamLink } from "../ui/widgets.js";

/** What this asks for seldom changes. */
const POLL_MS = 10_000;

/**
 * @param {import("./run.js").Run} run @param {AbortSignal} signal
 * @returns {(job?: JobInfo) => Child}
 */
export function watchOrigins(run, signal) {
  const { root } = run.tree;
  const prefix = `${root.stream.split("/")[0]}/`;
  const siblingQuery = () => !root.job && mayListStreams(prefix) && { prefix, limit: 2 };
  /** @type {Resource<Listing<StreamInfo>>} */
  const siblings = watchCall(signal, "list_streams", siblingQuery, POLL_MS);
  const sourceQuery = () => run.fork && { stream: run.fork.stream };
  /** @type {Resource<StreamInfo>} */
  const source = watchCall(signal, "get_stream", sourceQuery, POLL_MS);

  return (job) => {
    const isOther = (/** @type {StreamInfo} */ it) =>
      shortName(it.stream) !== shortName(root.stream);
    return [
      link(href("runs"), "Runs"),
      siblings.value?.items.some(isOther) &&
        link(href("workflows", { prefix }), `All streams of ${prefix.slice(0, -1)}`),
      job && h("span", {}, "on ", queueLink(job.queue)),
      job?.unique && clipped(`unique key ${job.unique}`),
      job?.origin && h("span", {}, "retry of ", streamLink(`job:${job.origin}`)),
      job?.source && h("span", {}, "enqueued by ", streamLink(job.source)),
      run.fork && forkedFrom(run.fork, source),
    ];
  };
}

/**
 * A fork outlives its source, whose name is then free. So the name is a link only while it means that stream.
 * @param {ForkOrigin} fork @param {Resource<StreamInfo>} source
 */
function forkedFrom({ stream, stream_id, before }, { value, error }) {
  const isSame = value?.stream_id === stream_id;
  const isGone = value ? !isSame : error?.kind === "not_found" || error?.kind === "deleted";
  const name = isSame ? streamLink(stream) : shortName(stream) + (isGone ? " (deleted)" : "");
  return h("span", {}, "forked from ", name, ` at offset ${count(before)}`);
}
