// Keeps what a page shows up to date. No request is held open, since a browser has only six
// connections to a server for all of its tabs. A hidden tab asks nothing.

import { redraw } from "../ui/dom.js";
import { ApiError, get } from "./api.js";

const POLL_MS = 2000;
/** Rows hold still for this long after the pointer has moved over their buttons. */
const AIMING_MS = 1500;

const refreshes = new EventTarget();
let aimedAt = -Infinity;

/** Has everything on the page loaded again at once. */
export function refreshNow() {
  aimedAt = -Infinity;
  refreshes.dispatchEvent(new Event("refresh"));
}

/**
 * Calls `round` again and again until `signal` is aborted, and redraws after each. It gives a
 * function that ends the present round and its pause, as a refresh does.
 * @param {AbortSignal} signal
 * @param {(cutShort: AbortSignal) => Promise<number>} round gives how long to pause, in milliseconds
 */
export function repeat(signal, round) {
  let turn = new AbortController();
  const hurry = () => turn.abort();
  refreshes.addEventListener("refresh", hurry, { signal });
  signal.addEventListener("abort", hurry);
  (async () => {
    while (!signal.aborted) {
      turn = new AbortController();
      const cutShort = new Promise((resolve) => (turn.signal.onabort = resolve));
      const pause = document.hidden ? POLL_MS : await round(turn.signal);
      redraw();
      await Promise.race([cutShort, new Promise((resolve) => setTimeout(resolve, pause))]);
    }
  })();
  return hurry;
}

/**
 * What `load` gives, kept up to date. Through an outage it keeps the last value.
 * @template T
 * @param {AbortSignal} signal
 * @param {(signal: AbortSignal) => Promise<T>} load
 * @param {() => string} [subject] what is being asked for. When that changes, the value is dropped
 *   and loaded again at once
 * @param {number} [everyMs]
 * @returns {Resource<T>}
 */
export function watch(signal, load, subject = () => "", everyMs = POLL_MS) {
  let asked = subject();
  /** @type {Resource<T>} */
  let last = {};
  const hurry = repeat(signal, async (cutShort) => {
    noteSubject();
    try {
      const value = await load(cutShort);
      // A row that moved just before a click would have the click act on its neighbour.
      if (last.value && performance.now() - aimedAt < AIMING_MS) return AIMING_MS;
      if (!cutShort.aborted) last = { value };
      return everyMs;
    } catch (cause) {
      const error = ApiError.of(cause);
      if (!cutShort.aborted) last = { error, value: error.retryable ? last.value : undefined };
      return POLL_MS;
    }
  });
  function noteSubject() {
    if (asked === subject()) return false;
    [asked, last] = [subject(), {}];
    return true;
  }
  const present = () => {
    if (noteSubject()) hurry();
    return last;
  };
  return {
    get value() {
      return present().value;
    },
    get error() {
      return present().error;
    },
  };
}

/**
 * The reply to one call, kept up to date. While `query` gives nothing, the call is not made.
 * @param {AbortSignal} signal @param {string} call @param {() => Fields | undefined | false} query
 * @param {number} [everyMs]
 * @returns {Resource<any>}
 */
export function watchCall(signal, call, query, everyMs) {
  const load = async (/** @type {AbortSignal} */ signal) => {
    const fields = query();
    return fields ? get(call, fields, signal) : undefined;
  };
  return watch(signal, load, () => JSON.stringify(query()) ?? "", everyMs);
}

document.addEventListener("visibilitychange", refreshNow);
document.addEventListener("pointermove", ({ target }) => {
  if (target instanceof Element && target.closest("td.buttons")) aimedAt = performance.now();
});
