/** Between JavaScript values and the JSON form of a payload. */

import { InvalidError } from "./errors.js";

/** Exactly one of `data`, `text` and `base64` is there. */
export interface PayloadForm {
  data?: unknown;
  text?: string;
  base64?: string;
  content_type?: string;
  headers?: Record<string, string>;
}

/** A payload with its own content type or headers. Any other value is JSON, or bytes. */
export class Data {
  /** With a `contentType`, a string is stored as it is and not as JSON. */
  constructor(
    readonly value: unknown,
    readonly options: { contentType?: string; headers?: Record<string, string> } = {},
  ) {}

  static text(text: string, headers?: Record<string, string>): Data {
    return new Data(text, { contentType: "text/plain", headers });
  }
}

export function writePayload(payload: unknown): PayloadForm {
  const { value, options } = payload instanceof Data ? payload : new Data(payload);
  const about = { content_type: options.contentType, headers: options.headers };
  if (isBinary(value)) return { base64: toBase64(toBytes(value)), ...about };
  if (typeof value === "string" && options.contentType) return { text: value, ...about };
  if (value === undefined) throw new InvalidError("undefined is not a payload; null is");
  return { data: value, ...about };
}

export function readPayload(form: PayloadForm): unknown {
  return form.base64 === undefined ? (form.text ?? form.data) : fromBase64(form.base64);
}

/** Refuses what `JSON.stringify` would quietly turn into `null` or `{}`, or leave out. */
export function toJson(value: unknown): string {
  try {
    return JSON.stringify(value, (key, part: unknown) => {
      const lost = lostInJson(part);
      if (lost) throw new TypeError(`"${key}" is ${lost}`);
      return part;
    });
  } catch (cause) {
    throw new InvalidError(`the value is not JSON: ${describe(cause)}`, { cause });
  }
}

function lostInJson(value: unknown): string | undefined {
  if (typeof value === "number") return Number.isFinite(value) ? undefined : String(value);
  if (typeof value === "function" || typeof value === "symbol") return `a ${typeof value}`;
  if (isBinary(value)) return "bytes, which can only be a whole payload";
  if (value instanceof Data) return "a Data, which can only be a whole payload";
  const opaque = [Map, Set, Promise, Error].find((type) => value instanceof type);
  return opaque && `of type ${opaque.name}`;
}

export function describe(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

function isBinary(value: unknown): value is ArrayBuffer | ArrayBufferView {
  return value instanceof ArrayBuffer || ArrayBuffer.isView(value);
}

export function toBytes(value: ArrayBuffer | ArrayBufferView): Uint8Array {
  if (!ArrayBuffer.isView(value)) return new Uint8Array(value);
  return new Uint8Array(value.buffer, value.byteOffset, value.byteLength);
}

function toBase64(bytes: Uint8Array): string {
  const ARGUMENTS_PER_CALL = 8192;
  let binary = "";
  for (let at = 0; at < bytes.length; at += ARGUMENTS_PER_CALL) {
    binary += String.fromCharCode(...bytes.subarray(at, at + ARGUMENTS_PER_CALL));
  }
  return btoa(binary);
}

export function fromBase64(text: string): Uint8Array<ArrayBuffer> {
  const binary = atob(text);
  return new Uint8Array(binary.length).map((_, at) => binary.charCodeAt(at));
}

export function toHex(bytes: Uint8Array): string {
  return Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
}

/** `crypto.randomUUID` is missing on pages that are served over plain HTTP. */
export function randomId(): string {
  return toHex(crypto.getRandomValues(new Uint8Array(16)));
}
