/** A step's result or error, as the journal holds it. */

import * as sdkErrors from "../../errors.js";
import { snakeCased } from "../../forms.js";
import { isBinary, parseJson, toJson } from "../../json.js";
import { describe, isError, membersOf } from "../../reasons.js";
import { type PayloadForm, readPayload, writePayload } from "../../values.js";
import { ChildError, JobError, readFailure, storable, TimeoutError } from "../failure.js";

/** What a value is once it has been stored and read back. A `Date`, for one, is then a string. */
export type Stored<T> = unknown extends T
  ? T
  : T extends ArrayBuffer | ArrayBufferView
    ? Uint8Array
    : StoredJson<T>;

type StoredJson<T> = unknown extends T
  ? T
  : T extends { toJSON(): infer Json }
    ? Json
    : T extends bigint
      ? bigint | number
      : T extends Method | ReadonlyMap<unknown, unknown> | ReadonlySet<unknown> | symbol
        ? never
        : T extends readonly unknown[]
          ? { [Index in keyof T]: StoredJson<T[Index]> }
          : T extends object
            ? {
                [Key in keyof T as [T[Key]] extends [Method] ? DataKey<T, Key> : Key]: StoredJson<
                  T[Key]
                >;
              }
            : T;

type Method = (...parts: never[]) => unknown;
/** A field of type `any` looks like a method too, but it stays. */
type DataKey<T, Key extends keyof T> = unknown extends T[Key] ? Key : never;

const BYTES = "application/octet-stream";
/** Other languages read `undefined` as the `null` that stands for it. */
const UNDEFINED: PayloadForm = { data: null, headers: { javascript: "undefined" } };

/** Gives a copy that has been through JSON, so that a first run gets what a replay would. */
export function writeResult(result: unknown): PayloadForm {
  if (isBinary(result)) return { ...writePayload(result), content_type: BYTES };
  const form = parseJson(toJson({ data: result })) as PayloadForm;
  return "data" in form ? form : UNDEFINED;
}

export function readResult(form: PayloadForm): unknown {
  if (form.headers?.javascript === "undefined") return undefined;
  // The JSON API gives bytes as text if they happen to be UTF-8.
  const isBytesAsText = form.content_type === BYTES && form.text !== undefined;
  return isBytesAsText ? new TextEncoder().encode(form.text) : readPayload(form);
}

/** How much is stored of each text in an error. The engine keeps as much of an attempt's. */
const TEXT_CHARACTERS = 16 << 10;
/** How many are stored of an error, its causes and its members. */
const MAX_ERRORS = 8;

/** These come back as themselves. Any other class comes back as the nearest that it extends. */
const CLASSES: Record<string, { prototype: object }> = {
  ...{ Error, AggregateError, EvalError, RangeError, ReferenceError, SyntaxError, TypeError },
  ...{ URIError, DOMException, JobError, ChildError, TimeoutError, ...sdkErrors },
};

/** Every language reads all fields but the last. */
interface ErrorForm {
  error?: string;
  permanent?: boolean;
  retry_after_ms?: number;
  /** The steps within this one that the error passed through. */
  within?: string[];
  javascript?: ThrownForm;
}

/** It has a `class` if an `Error` was thrown, and otherwise a `value`. */
interface ThrownForm {
  value?: unknown;
  class?: string;
  name?: string;
  message?: string;
  /** Its own small fields, such as `code` and `status`. */
  fields?: object;
  cause?: ThrownForm;
  errors?: ThrownForm[];
}

export function writeError(thrown: unknown, within: string[]): PayloadForm {
  const { error, permanent = false, retryAfterMs } = readFailure(thrown);
  const wait = Number.isFinite(retryAfterMs) ? Math.max(retryAfterMs ?? 0, 0) : undefined;
  const data: ErrorForm = {
    ...snakeCased({ error: storable(error, TEXT_CHARACTERS), permanent, retryAfterMs: wait }),
    within: within.length > 0 ? within : undefined,
    javascript: attempt(() => writeThrown(thrown, { errors: MAX_ERRORS })),
  };
  return { data };
}

export function readError(form: PayloadForm): { error: unknown; within: string[] } {
  const stored = (form.data ?? {}) as ErrorForm;
  const { error: text, permanent, retry_after_ms: retryAfterMs, within = [], javascript } = stored;
  const error = javascript
    ? readThrown(javascript)
    : new JobError(text ?? describe(readPayload(form)), { permanent, retryAfterMs });
  return { error, within };
}

function writeThrown(thrown: unknown, room: { errors: number }): ThrownForm {
  room.errors -= 1;
  if (!isError(thrown)) return { value: smallCopy(thrown) ?? text(describe(thrown)) };
  const inner = (error: unknown) => (room.errors > 0 ? [writeThrown(error, room)] : []);
  const { cause, ...own } = { ...thrown, cause: thrown.cause } as Record<string, unknown>;
  // A `JobError` also has its cause among its options.
  if (thrown instanceof JobError) own.options = { ...thrown.options, cause: undefined };
  const fields = Object.entries(own).map(([name, value]) => [name, smallCopy(value)]);
  return {
    class: nearestClass(thrown),
    name: text(thrown.name),
    message: text(thrown.message),
    fields: smallCopy(Object.fromEntries(fields)) ?? undefined,
    cause: cause === undefined ? undefined : inner(cause)[0],
    errors: thrown instanceof AggregateError ? membersOf(thrown).flatMap(inner) : undefined,
  };
}

function readThrown(form: ThrownForm): unknown {
  if (form.class === undefined) return form.value;
  const { name, message, fields, cause, errors } = form;
  if (form.class === "DOMException") return new DOMException(message, name);
  // The classes' constructors differ, and some of them add to the message.
  const error = new Error(message, cause && { cause: readThrown(cause) });
  Object.setPrototypeOf(error, (CLASSES[form.class] ?? Error).prototype);
  if (error.name !== name) Object.assign(error, { name });
  return Object.assign(error, fields, errors && { errors: errors.map(readThrown) });
}

function nearestClass(error: Error): string {
  for (let type = Object.getPrototypeOf(error); type; type = Object.getPrototypeOf(type)) {
    const known = Object.keys(CLASSES).find((name) => CLASSES[name]?.prototype === type);
    if (known) return known;
  }
  return "Error";
}

/** Gives nothing for a value that is large, or that JSON cannot hold. */
function smallCopy<T>(value: T): T | undefined {
  const json = attempt(() => toJson(value));
  return json !== undefined && json.length <= TEXT_CHARACTERS ? (parseJson(json) as T) : undefined;
}

function text(value: unknown): string {
  return storable(String(value), TEXT_CHARACTERS);
}

/** What was thrown may have a getter that throws in turn. */
function attempt<T>(work: () => T): T | undefined {
  try {
    return work();
  } catch {
    return undefined;
  }
}
