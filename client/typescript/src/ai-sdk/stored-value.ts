/**
 * What a model or a tool gives, as a step's result. It is what `JSON.stringify` makes of the value,
 * as elsewhere in the AI SDK, except that dates, URLs and bytes come back as what they were.
 */

import { permanent } from "../jobs/durable/journal.js";
import { describe } from "../reasons.js";
import { fromBase64, writePayload } from "../values.js";

/** A string that begins with this is written as the mark, a kind, a colon and a text. */
const MARK = "$anabranch-";

export function toStored(value: unknown): unknown {
  try {
    return JSON.parse(JSON.stringify(value, mark));
  } catch (error) {
    throw permanent(`the result of a model or a tool cannot be stored: ${describe(error)}`);
  }
}

export function fromStored<T>(stored: unknown): T {
  return JSON.parse(JSON.stringify(stored), unmark) as T;
}

function mark(this: Record<string, unknown>, key: string, json: unknown): unknown {
  const value = this[key];
  if (value instanceof Date) return `${MARK}date:${value.getTime()}`;
  if (value instanceof URL) return `${MARK}url:${value.href}`;
  if (value instanceof Uint8Array) return `${MARK}bytes:${writePayload(value).base64}`;
  return typeof json === "string" && json.startsWith(MARK) ? `${MARK}text:${json}` : json;
}

function unmark(_key: string, value: unknown): unknown {
  if (typeof value !== "string" || !value.startsWith(MARK)) return value;
  const colon = value.indexOf(":");
  const [kind, text] = [value.slice(MARK.length, colon), value.slice(colon + 1)];
  if (kind === "date") return new Date(Number(text));
  if (kind === "url") return new URL(text);
  return kind === "bytes" ? fromBase64(text) : text;
}
