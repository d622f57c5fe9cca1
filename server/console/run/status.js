// Says whether what a page follows is up to date.

import { health } from "../data/health.js";
import { h } from "../ui/dom.js";

/** @param {ReturnType<typeof import("./follow.js").follow>} progress @param {string} [reading] */
export function statusOf({ error, isFinished, hasCaughtUp }, reading = "Reading") {
  /** @param {string} text @param {string} colour */
  const status = (text, colour) => h("span", `status ${colour}`, text);
  if (isFinished) return status("Finished", "plain");
  if (error && !error.retryable) return error.kind !== "not_found" && status("Stopped", "bad");
  if (error || health.state === "silent") return status("Reconnecting", "warn");
  return hasCaughtUp ? status("Live", "good") : status(reading, "busy");
}
