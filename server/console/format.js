// Numbers, times and payloads as text.

const COUNT = new Intl.NumberFormat("en");
const LINE_CHARACTERS = 400;
const BLOCK_CHARACTERS = 200_000;

/** @param {number} number @param {string} [noun] */
export function count(number, noun) {
  return COUNT.format(number) + (noun ? ` ${noun}${number === 1 ? "" : "s"}` : "");
}

/** @param {number} ms */
export function duration(ms) {
  if (ms < 1000) return `${Math.max(0, Math.round(ms))} ms`;
  if (ms < 60_000) return `${Number((ms / 1000).toFixed(1))} s`;
  const minutes = Math.floor(ms / 60_000);
  if (minutes < 60) return `${minutes} min ${Math.floor(ms / 1000) % 60} s`;
  const hours = Math.floor(minutes / 60);
  return hours < 48 ? `${hours} h ${minutes % 60} min` : `${Math.floor(hours / 24)} days`;
}

/** @param {string} time */
export function relative(time) {
  const ms = Date.now() - Date.parse(time);
  if (Math.abs(ms) < 2000) return "just now";
  const span = duration(Math.round(Math.abs(ms) / 1000) * 1000)
    .split(" ", 2)
    .join(" ");
  return ms > 0 ? `${span} ago` : `in ${span}`;
}

/** Leaves out the default topic. @param {string} stream */
export function shortName(stream) {
  return stream.replace(/^([^/]*)\/events$/, "$1");
}

/** @param {Payload} payload */
export function payloadLine({ data, text, base64 }) {
  if (base64 !== undefined)
    return count(Math.floor((base64.replace(/=+$/, "").length * 3) / 4), "byte");
  const line = text ?? (typeof data === "string" ? data : JSON.stringify(data));
  return line.length > LINE_CHARACTERS ? `${line.slice(0, LINE_CHARACTERS)}…` : line;
}

/** @param {Payload} payload */
export function payloadBlock({ data, text, base64 }) {
  const json = () => (typeof data === "string" ? data : JSON.stringify(data, null, 2));
  const block = base64 === undefined ? (text ?? json()) : `base64: ${base64}`;
  const more = block.length - BLOCK_CHARACTERS;
  return more > 0
    ? `${block.slice(0, BLOCK_CHARACTERS)}\n… and ${count(more, "more character")}`
    : block;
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
