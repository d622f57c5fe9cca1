/** JSON in which a value comes back as it went in, or is refused. */

import { InvalidError } from "./errors.js";
import { describe } from "./reasons.js";

/** The tokens that tell a number from the inside of a string. */
const ESCAPE_QUOTE_OR_NUMBER = /\\.|"|-?\d[\d.e+-]*/gi;
const INTEGER = /^-?\d+$/;
/** From here on, JavaScript writes a number with an exponent by itself. */
const EXPONENT_FROM = 1e21;
/** What is deeper may be a cycle, or overflow the stack, and so is not taken for plain. */
const PLAIN_DEPTH = 64;

/** A wrapper around a whole payload, which therefore cannot be a part of one. */
export abstract class WholePayload {
  abstract readonly value: unknown;
}

/**
 * Refuses what `JSON.stringify` would quietly turn into `null` or `{}`, or leave out. A `bigint` is
 * written as an integer. A number past the safe range gets an exponent, to come back as a number.
 */
export function toJson(value: unknown): string {
  try {
    // A replacer doubles the cost, so it is left out where it would have nothing to do.
    return isPlain(value, PLAIN_DEPTH) ? JSON.stringify(value) : withReplacer(value);
  } catch (cause) {
    throw new InvalidError(`the value is not JSON: ${describe(cause)}`, { cause });
  }
}

function withReplacer(value: unknown): string {
  // Node 20 cannot put raw text into JSON, so such a number first goes in as a marked string.
  let mark: string | undefined;
  const marked = (digits: string) => (mark ??= randomMark()) + digits;
  function replacer(this: Record<string, unknown>, key: string, part: unknown): unknown {
    const lost = lostInJson(part, this, key);
    if (lost) throw new TypeError(`"${key}" is ${lost}`);
    if (typeof part === "bigint") return marked(String(part));
    return typeof part === "number" && looksLikeBigint(part) ? marked(part.toExponential()) : part;
  }
  const json = JSON.stringify(value, replacer);
  return mark ? json.replace(new RegExp(`"${mark}([^"]*)"`, "g"), "$1") : json;
}

/** As `JSON.parse`, but an integer past the safe range is a `bigint`. */
export function parseJson(json: string): unknown {
  const value: unknown = JSON.parse(json);
  return isPlain(value, PLAIN_DEPTH) ? value : parseWithBigints(json);
}

function parseWithBigints(json: string): unknown {
  const mark = randomMark();
  let isInString = false;
  const marked = json.replace(ESCAPE_QUOTE_OR_NUMBER, (token) => {
    if (token === '"') isInString = !isInString;
    const isBigint = !isInString && INTEGER.test(token) && !Number.isSafeInteger(Number(token));
    return isBigint ? `"${mark}${token}"` : token;
  });
  const root = { value: JSON.parse(marked) as unknown };
  // A reviver would recurse, and one deeply nested payload would then fail a whole reply.
  const unvisited: Record<string, unknown>[] = [root];
  for (let parent; (parent = unvisited.pop());) {
    for (const [key, part] of Object.entries(parent)) {
      if (typeof part === "object" && part !== null) unvisited.push(part as typeof parent);
      if (typeof part === "string" && part.startsWith(mark)) {
        parent[key] = BigInt(part.slice(mark.length));
      }
    }
  }
  return root.value;
}

export function isBinary(value: unknown): value is ArrayBuffer | ArrayBufferView {
  return value instanceof ArrayBuffer || ArrayBuffer.isView(value);
}

function randomMark(): string {
  return `mark${crypto.getRandomValues(new Uint32Array(4)).join("x")}x`;
}

function looksLikeBigint(number: number): boolean {
  return Math.abs(number) > Number.MAX_SAFE_INTEGER && Math.abs(number) < EXPONENT_FROM;
}

/** Whether a value is made of nothing but what JSON has itself, with its numbers in the safe range. */
function isPlain(value: unknown, depth: number): boolean {
  if (typeof value === "number") return Math.abs(value) <= Number.MAX_SAFE_INTEGER;
  if (typeof value !== "object") return typeof value === "string" || typeof value === "boolean";
  if (value === null) return true;
  if (depth === 0 || "toJSON" in value) return false;
  if (Array.isArray(value)) {
    for (const part of value) if (!isPlain(part, depth - 1)) return false;
    return true;
  }
  if (Object.getPrototypeOf(value) !== Object.prototype) return false;
  for (const key in value) {
    const part = (value as Record<string, unknown>)[key];
    if (part !== undefined && !isPlain(part, depth - 1)) return false;
  }
  return true;
}

/** `part` is `parent[key]`, after any `toJSON` of its own. */
function lostInJson(
  part: unknown,
  parent: Record<string, unknown>,
  key: string,
): string | undefined {
  if (typeof part === "number") return Number.isFinite(part) ? undefined : String(part);
  if (typeof part === "function" || typeof part === "symbol") return `a ${typeof part}`;
  if (part === undefined) return Array.isArray(parent) ? "undefined, in an array" : undefined;
  if (part === null) return parent[key] instanceof Date ? "an invalid Date" : undefined;
  if (typeof part !== "object" || Array.isArray(part)) return undefined;
  if (Object.getPrototypeOf(part) === Object.prototype) return undefined;
  if (isBinary(part)) return "bytes, which can only be a whole payload";
  if (part instanceof WholePayload) return "a Data, which can only be a whole payload";
  const opaque = [Map, Set, Promise, Error, RegExp].find((type) => part instanceof type);
  if (opaque) return `of type ${opaque.name}`;
  // The platform's other classes, such as `Blob` and generators, keep their contents out of sight.
  const isHidden = Symbol.toStringTag in part && Object.keys(part).length === 0;
  return isHidden ? `of type ${String(part[Symbol.toStringTag])}` : undefined;
}
