// Calls on the JSON API.

import { toQuery } from "../route.js";
import { noteServerDate } from "./clock.js";
import { session } from "./session.js";

const READ_TIMEOUT_MS = 10_000;
const WRITE_TIMEOUT_MS = 60_000;
/** Only a number this long, or with an exponent, can lose digits when it is parsed. */
const LONG_NUMBER = /(?:^|[:,[])\s*-?(?:[\d.]{16}|[\d.]+e)/i;

export class ApiError extends Error {
  /** @param {{ kind: string, message: string, retryable?: boolean }} form */
  constructor({ kind, message, retryable = false }) {
    super(message);
    this.kind = kind;
    this.retryable = retryable;
  }

  /** Whatever else a call throws comes from the network. @param {unknown} error */
  static of(error) {
    if (error instanceof ApiError) return error;
    return new ApiError({
      kind: "unavailable",
      message: "the server does not answer",
      retryable: true,
    });
  }
}

/** Keeps the digits of a payload's numbers, for `JSON.stringify` to show. @param {string} text */
export function parseJson(text) {
  if (!LONG_NUMBER.test(text)) return JSON.parse(text);
  /** @type {(key: string, value: unknown, context?: { source: string }) => unknown} */
  const keepDigits = (_, value, context) =>
    typeof value === "number" && context && String(value) !== context.source
      ? JSON.rawJSON?.(context.source)
      : value;
  return JSON.parse(text, keepDigits);
}

/**
 * Gives a response whose status is 200.
 * @param {string} call @param {Fields} query
 * @param {RequestInit & { headers?: Record<string, string> }} init
 */
export async function send(call, query, init) {
  const headers = {
    ...init.headers,
    ...(session.token && { authorization: `Bearer ${session.token}` }),
  };
  const response = await fetch(`v1/${call}${toQuery(query)}`, {
    ...init,
    headers,
    cache: "no-store",
  });
  noteServerDate(response.headers.get("date"));
  if (response.ok) return response;
  const form = (await response.json()).error;
  // A proxy's refusal may be JSON too, but it does not say whether to try again.
  const error = form?.retryable === undefined ? ApiError.of(form) : new ApiError(form);
  if (error.kind === "unauthenticated") session.refuse(error.message);
  throw error;
}

/** @param {string} call @param {Fields} query @param {AbortSignal} [signal] */
export async function get(call, query, signal = new AbortController().signal) {
  const bounded = AbortSignal.any([signal, AbortSignal.timeout(READ_TIMEOUT_MS)]);
  return parseJson(await (await send(call, query, { signal: bounded })).text());
}

/** @param {string} call @param {object} fields */
export async function post(call, fields) {
  const response = await send(
    call,
    {},
    {
      method: "POST",
      headers: { "content-type": "application/json" },
      body: JSON.stringify(fields),
      signal: AbortSignal.timeout(WRITE_TIMEOUT_MS),
    },
  );
  return response.json();
}

/**
 * One page of a listing that goes only forwards. Such a listing gives a `next` whenever there may
 * be more, so this asks whether there is.
 * @param {string} call @param {Fields} query @param {AbortSignal} signal
 * @returns {Promise<Listing<any>>}
 */
export async function getPage(call, query, signal) {
  const { items, next } = await get(call, query, signal);
  if (!next) return { items };
  const beyond = await get(call, { ...query, after: next, limit: 1 }, signal);
  return { items, next: beyond.items.length > 0 || beyond.next ? next : undefined };
}
