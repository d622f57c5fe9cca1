// Asks for what a merged view cannot say: which JOIN holds a stream back, since a JOIN is delivered
// only once it is over, and what became of a job that is not linked.

import { get } from "../api.js";
import { pause } from "../poll.js";

/** @import { Branch } from "./branch.js" */
/** @import { Tree } from "./tree.js" */

const PROBE_MS = 700;

/**
 * Only the branches in sight are asked about, so a large tree costs no more than a small one.
 * @param {Tree} tree @param {() => Branch[]} visible @param {AbortSignal} signal @param {() => void} onChange
 */
export async function probe(tree, visible, signal, onChange) {
  while (!signal.aborted) {
    for (const branch of document.hidden ? [] : visible()) {
      const ask = branch.state === "enqueued" ? findOutcome : mayBeWaiting(branch) && findJoin;
      // A token may cover the root and not its children. The follow reports any outage.
      if (ask) await ask(branch, tree, signal).then(onChange, () => {});
    }
    await pause(PROBE_MS, signal);
  }
}

/** @param {Branch} branch */
function mayBeWaiting({ state, waiting, children }) {
  return state === "open" && !waiting && children.some((child) => child.state === "open");
}

/** @param {Branch} branch @param {Tree} _ @param {AbortSignal} signal */
async function findJoin(branch, _, signal) {
  const from = branch.next;
  /** @type {{ records: Item[] }} */
  const { records } = await get("read", { stream: branch.stream, from, limit: 1 }, signal);
  const { join, time = "" } = records[0] ?? {};
  if (join && branch.next === from) branch.waiting = { name: join.name, since: Date.parse(time) };
}

/** @param {Branch} branch @param {Tree} tree @param {AbortSignal} signal */
async function findOutcome(branch, tree, signal) {
  /** @type {StreamInfo} */
  const { state, updated } = await get("get_stream", { stream: branch.stream }, signal);
  if (state === "open" || branch.state !== "enqueued") return;
  [branch.state, branch.end] = [state, Date.parse(updated)];
  tree.now = Math.max(tree.now, branch.end);
}
