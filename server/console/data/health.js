// Whether the server answers. Other calls may rightly take long, so this one has a short time-out.

import { repeat } from "./poll.js";

const CHECK_MS = 1000;
const TIMEOUT_MS = 3000;

export const health = {
  /** @type {"serving" | "unwell" | "silent"} */
  state: "serving",
};

/** @param {AbortSignal} signal */
export function watchHealth(signal) {
  repeat(signal, async () => {
    try {
      const response = await fetch("healthz", {
        cache: "no-store",
        signal: AbortSignal.timeout(TIMEOUT_MS),
      });
      // A proxy may answer in the server's place, but not in the server's words.
      const isUnwell = !response.ok && (await response.json()).error.kind === "unavailable";
      health.state = response.ok ? "serving" : isUnwell ? "unwell" : "silent";
    } catch {
      health.state = "silent";
    }
    return CHECK_MS;
  });
}
