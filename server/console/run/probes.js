// Asks for what a merged view cannot say. A JOIN is delivered only once it is over, and holds back
// all behind it, its stream's close too. A job's stream does not say why the job has no worker.

import { get } from "../data/api.js";
import { repeat } from "../data/poll.js";

/** @import { Lane } from "./lane.js" */

const PROBE_MS = 700;
/** How a job's stream closes, by the job's state. @type {Record<string, string>} */
const OUTCOMES = { succeeded: "completed", dead: "failed", cancelled: "cancelled" };

/**
 * Only the lanes in sight are asked about, so a large tree costs no more than a small one.
 * @param {() => Lane[]} visible @param {AbortSignal} signal
 */
export function probe(visible, signal) {
  repeat(signal, async () => {
    let asked = 0;
    for (const lane of visible()) {
      const questions = [mayBeHeld(lane) && askStream, isIdleJob(lane) && askQueue];
      for (const ask of questions.filter((it) => it !== false)) {
        asked += 1;
        // A token may cover the root and not its children. The follow reports any outage.
        await ask(lane, signal).catch(() => {});
      }
    }
    return PROBE_MS + 50 * asked;
  });
}

/** @param {Lane} lane */
function mayBeHeld({ isLive, links }) {
  return isLive && links !== undefined;
}

/** @param {Lane} lane */
function isIdleJob({ job, isLive, state }) {
  return job !== undefined && isLive && state !== "running";
}

/** @param {Lane} lane @param {AbortSignal} signal */
async function askStream(lane, signal) {
  const from = lane.next;
  /** @type {{ records: Item[], info: StreamInfo }} */
  const { records, info } = await get("read", { stream: lane.stream, from, limit: 1 }, signal);
  const { join, time = "" } = records[0] ?? {};
  if (!join || lane.next !== from) return;
  [lane.joining, lane.pausedSince] = [join.name, Date.parse(time)];
  if (info.state !== "open") lane.close(info.state, Date.parse(info.updated));
}

/**
 * Finds out how a job is, and so how one that is not linked has ended.
 * @param {Lane} lane @param {AbortSignal} [signal]
 */
export async function askQueue(lane, signal) {
  const next = lane.next;
  /** @type {JobInfo} */
  const info = await get("get_job", { id: lane.job }, signal);
  if (lane.next !== next || !lane.isLive) return;
  lane.info = info;
  if (lane.isLinked || !(info.state in OUTCOMES)) return;
  /** @type {StreamInfo} */
  const { updated } = await get("get_stream", { stream: lane.stream }, signal);
  lane.pausedSince = undefined;
  lane.close(OUTCOMES[info.state], Date.parse(updated));
}
