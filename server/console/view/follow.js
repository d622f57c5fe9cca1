// Reads a merged view, and resumes it whenever the connection is lost.

import { ApiError, parseJson, send } from "../api.js";
import { pause } from "../poll.js";

/** The server sends a heartbeat every 20 seconds. */
const SILENCE_MS = 45_000;
const RECONNECT_MS = 1000;

/**
 * @typedef {object} Listener
 * @property {(items: Item[], characters: number) => void} onItems
 * @property {(status: string, error?: ApiError) => void} onStatus
 */

/** @param {import("../route.js").Fields} query @param {AbortSignal} signal @param {Listener} listener */
export async function follow(query, signal, { onItems, onStatus }) {
  let position = "";
  while (!signal.aborted) {
    // Only the last item of a run has a position, so a run is shown whole or asked for again.
    let [run, characters] = [/** @type {Item[]} */ ([]), 0];
    try {
      for await (const lines of connect(query, position, signal, () => onStatus("Live"))) {
        for (const line of lines) {
          const item = parseJson(line);
          if (item.end) return onStatus("Finished");
          if (item.error) throw new ApiError(item.error);
          run.push(item);
          characters += line.length;
          if (!item.position) continue;
          position = item.position;
          onItems(run, characters);
          [run, characters] = [[], 0];
        }
      }
      onStatus("Reconnecting");
    } catch (cause) {
      const error = ApiError.of(cause);
      // An expired token is refused again on the next try, which asks for another.
      if (!error.retryable && error.kind !== "unauthenticated") return onStatus("Stopped", error);
      onStatus("Reconnecting", position ? undefined : error);
    }
    await pause(RECONNECT_MS, signal);
  }
}

/**
 * The lines of one connection, as they come.
 * @param {import("../route.js").Fields} query @param {string} position
 * @param {AbortSignal} signal @param {() => void} onOpen
 */
async function* connect(query, position, signal, onOpen) {
  const line = new AbortController();
  const watch = () => setTimeout(() => line.abort(), SILENCE_MS);
  let watchdog = watch();
  try {
    const init = {
      headers: { "last-event-id": position },
      signal: AbortSignal.any([signal, line.signal]),
    };
    const reader = (await send("follow", query, init)).body
      ?.pipeThrough(new TextDecoderStream())
      .getReader();
    onOpen();
    for (let partial = ""; reader;) {
      const { done, value } = await reader.read();
      if (done) return;
      clearTimeout(watchdog);
      watchdog = watch();
      const lines = value.split("\n");
      lines[0] = partial + lines[0];
      partial = lines.pop() ?? "";
      yield lines;
    }
  } finally {
    clearTimeout(watchdog);
    line.abort();
  }
}
