// Keeps a part of a page up to date.

import { ApiError } from "./api.js";
import { h, update } from "./dom.js";
import { failure } from "./widgets.js";

const POLL_MS = 2000;

const refreshes = new EventTarget();

export function refreshNow() {
  refreshes.dispatchEvent(new Event("refresh"));
}

/** Ends early on an abort or a refresh. @param {number} ms @param {AbortSignal} signal */
export function pause(ms, signal) {
  const over = new AbortController();
  return new Promise((resolve) => {
    setTimeout(resolve, ms);
    signal.addEventListener("abort", resolve, { signal: over.signal });
    refreshes.addEventListener("refresh", resolve, { signal: over.signal });
  }).finally(() => over.abort());
}

/**
 * An element that shows what `load` gives, again and again. Through an outage it keeps the last.
 * @param {AbortSignal} signal @param {() => Promise<Child>} load
 */
export function polled(signal, load) {
  const [problem, content] = [h("div", "stack"), h("div", "stack")];
  const refresh = async () => {
    try {
      update(content, await load());
      update(problem);
    } catch (cause) {
      const error = ApiError.of(cause);
      if (!signal.aborted) update(problem, failure(error));
      if (!error.retryable) update(content);
    }
  };
  (async () => {
    while (!signal.aborted) {
      if (!document.hidden) await refresh();
      await pause(POLL_MS, signal);
    }
  })();
  return h("div", "stack", problem, content);
}

document.addEventListener("visibilitychange", refreshNow);
