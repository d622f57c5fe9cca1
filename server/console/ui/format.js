// Numbers, times and payloads as text.

import { now } from "../data/clock.js";

const COUNT = new Intl.NumberFormat("en");
const CLOCK = new Intl.DateTimeFormat([], { timeStyle: "medium", hourCycle: "h23" });
const DAY_AND_CLOCK = new Intl.DateTimeFormat([], {
  dateStyle: "medium",
  timeStyle: "medium",
  hourCycle: "h23",
});
const DATE = new Intl.DateTimeFormat([], { dateStyle: "medium", timeStyle: "long" });
const LINE_CHARACTERS = 400;

/** A large value is drawn in every frame, and is too costly to write out in each. */
const jsonLines = new WeakMap();

/** @param {number} number @param {string} [noun] */
export function count(number, noun) {
  return COUNT.format(number) + (noun ? ` ${noun}${number === 1 ? "" : "s"}` : "");
}

/** @param {number} ms */
export function duration(ms) {
  if (ms < 1000) return `${Math.max(0, Math.round(ms))} ms`;
  if (ms < 59_950) return `${Number((ms / 1000).toFixed(1))} s`;
  const seconds = Math.round(ms / 1000);
  const [minutes, hours] = [Math.floor(seconds / 60), Math.floor(seconds / 3600)];
  if (minutes < 60) return `${minutes} min${seconds % 60 ? ` ${seconds % 60} s` : ""}`;
  if (hours < 48) return `${hours} h${minutes % 60 ? ` ${minutes % 60} min` : ""}`;
  return `${Math.floor(hours / 24)} days`;
}

/** In its largest unit only, for a span that is still growing. @param {number} ms */
export function roughly(ms) {
  return duration(Math.max(1, Math.floor(ms / 1000)) * 1000)
    .split(" ", 2)
    .join(" ");
}

/** @param {string} time */
export function relative(time) {
  const ms = now() - Date.parse(time);
  if (ms >= -500 && ms < 2000) return "just now";
  return ms > 0 ? `${roughly(ms)} ago` : `in ${roughly(-ms)}`;
}

/** @param {number} time */
export const clockTime = (time) => CLOCK.format(time);

/** @param {number} time */
export const dayAndTime = (time) => DAY_AND_CLOCK.format(time);

/** @param {number} time */
export const fullDate = (time) => DATE.format(time);

/** Leaves out the default topic. @param {string} stream */
export function shortName(stream) {
  return stream.replace(/^([^/]*)\/events$/, "$1");
}

/** The id of the job whose own stream this is, if any. @param {string} stream */
export function jobOf(stream) {
  return /^job:([0-9a-f]+)(?:\/events)?$/.exec(stream)?.[1];
}

/** @param {string} text @param {number} [characters] */
export function cut(text, characters = LINE_CHARACTERS) {
  return text.length > characters ? `${text.slice(0, characters)}…` : text;
}

/** The line that says what went wrong. A Python traceback has it last. @param {string} error */
export function errorLine(error) {
  const lines = error.trim().split("\n");
  return cut(lines.at(error.startsWith("Traceback (") ? -1 : 0) ?? "", 200);
}

/** A string as it is, and any other value as JSON. @param {unknown} value */
export function valueText(value) {
  return typeof value === "string" ? value : JSON.stringify(value);
}

/** @param {Payload} payload */
export function payloadLine({ data, text, base64 }) {
  if (base64 !== undefined) {
    return count(Math.floor((base64.replace(/=+$/, "").length * 3) / 4), "byte");
  }
  if (typeof data !== "object" || data === null) return cut(text ?? valueText(data) ?? "");
  if (!jsonLines.has(data)) jsonLines.set(data, cut(valueText(data)));
  return jsonLines.get(data);
}

/** @param {Payload} payload */
export function payloadBlock({ data, text, base64 }) {
  if (base64 !== undefined) return `base64: ${base64}`;
  return text ?? (typeof data === "string" ? data : (JSON.stringify(data, null, 2) ?? ""));
}

/** @param {Outcome} outcome */
export function outcomeState(outcome) {
  if (outcome.cancelled) return "cancelled";
  return "error" in outcome ? "failed" : "completed";
}

/** @param {Outcome} outcome @returns {Payload | undefined} */
export function outcomePayload(outcome) {
  const data = "error" in outcome ? outcome.error : outcome.result;
  if (data === undefined) return undefined;
  return outcome.encoding === "base64" ? { base64: String(data) } : { data };
}
