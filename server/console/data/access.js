// What the token may do, so that the console offers nothing else. The server decides all the same.

import { watchCall } from "./poll.js";

/** @type {Resource<Grant>} */
let grant = {};

/** @param {AbortSignal} signal */
export function watchAccess(signal) {
  grant = watchCall(signal, "session", () => ({}), 30_000);
  return grant;
}

/** Pages are opened only once it has been loaded. */
export const access = () => /** @type {Grant} */ (grant.value);

/**
 * A right holds for all that the token covers, and so for any stream or job that it has read.
 * @param {string} right
 */
export const hasRight = (right) => access().rights.includes(right);

export const coversAllNames = () => access().all_workflows && access().all_queues;

/** The server refuses a listing unless the token covers all that it could show. @param {string} prefix */
export function mayListStreams(prefix) {
  const { all_workflows, workflows, workflow_prefixes } = access();
  const written = (/** @type {string} */ id) => id.replace(/[%/]/g, encodeURIComponent);
  const isNamed = workflows.some((id) => prefix.startsWith(`${written(id)}/`));
  const isInRange = prefix.startsWith("job:")
    ? coversAllNames()
    : all_workflows || workflow_prefixes.some((start) => prefix.startsWith(written(start)));
  return hasRight("read") && (isNamed || isInRange);
}

/** @param {string} right @param {string} queue */
export function mayOnQueue(right, queue) {
  return hasRight(right) && (access().all_queues || access().queues.includes(queue));
}
