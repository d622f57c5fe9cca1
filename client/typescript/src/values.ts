/** Between JavaScript values and the JSON form of a payload. */

import { InvalidError } from "./errors.js";
import { isBinary, WholePayload } from "./json.js";

const PLAIN_TEXT = "text/plain";
/** Half of a character such as an emoji, which UTF-8 cannot hold. */
const LONE_SURROGATE = /\p{Cs}/u;

/** Exactly one of `data`, `text` and `base64` is there. */
export interface PayloadForm {
  data?: unknown;
  text?: string;
  base64?: string;
  content_type?: string;
  headers?: Record<string, string>;
}

/**
 * Wraps a payload to give it a content type or headers. A value that is not wrapped is stored as
 * JSON, or as it is if it is bytes.
 */
export class Data extends WholePayload {
  /** With a `contentType`, a string is stored as it is and not as JSON. */
  constructor(
    readonly value: unknown,
    readonly options: { contentType?: string; headers?: Record<string, string> } = {},
  ) {
    super();
  }

  /** Makes a plain text payload. */
  static text(text: string, headers?: Record<string, string>): Data {
    return new Data(text, { contentType: PLAIN_TEXT, headers });
  }
}

export function writePayload(payload: unknown): PayloadForm {
  if (!(payload instanceof Data)) return writeValue(payload);
  const { value, options } = payload;
  const about = { content_type: options.contentType, headers: options.headers };
  if (typeof value === "string" && options.contentType) {
    if (!LONE_SURROGATE.test(value)) return { text: value, ...about };
    // A JSON string can hold half a character, and is read back as the same string.
    if (options.contentType === PLAIN_TEXT) return { data: value, headers: options.headers };
    throw new InvalidError(
      `${options.contentType} cannot hold half a character (a lone surrogate): use Data.text`,
    );
  }
  return { ...writeValue(value), ...about };
}

function writeValue(value: unknown): PayloadForm {
  if (value === undefined)
    throw new InvalidError("undefined is not a payload, so use null for an empty one");
  return isBinary(value) ? { base64: toBase64(toBytes(value)) } : { data: value };
}

export function readPayload(form: PayloadForm): unknown {
  return form.base64 === undefined ? (form.text ?? form.data) : fromBase64(form.base64);
}

export function toBytes(value: ArrayBuffer | ArrayBufferView): Uint8Array {
  if (!ArrayBuffer.isView(value)) return new Uint8Array(value);
  return new Uint8Array(value.buffer, value.byteOffset, value.byteLength);
}

/** Node's `Buffer`, whose base64 is native code. */
interface Buffers {
  from(text: string, encoding: "base64"): Uint8Array;
  from(bytes: ArrayBufferLike, start: number, length: number): { toString(as: "base64"): string };
}

const buffers = () => (globalThis as { Buffer?: Buffers }).Buffer;

function toBase64(bytes: Uint8Array): string {
  const native = buffers()?.from(bytes.buffer, bytes.byteOffset, bytes.length);
  if (native) return native.toString("base64");
  const ARGUMENTS_PER_CALL = 8192;
  let binary = "";
  for (let at = 0; at < bytes.length; at += ARGUMENTS_PER_CALL) {
    binary += String.fromCharCode(...bytes.subarray(at, at + ARGUMENTS_PER_CALL));
  }
  return btoa(binary);
}

export function fromBase64(text: string): Uint8Array<ArrayBuffer> {
  const native = buffers()?.from(text, "base64");
  // A small Buffer shares its memory with others, so the caller gets a copy.
  if (native) return new Uint8Array(native);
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
