/** A step's result, as the journal holds it. */

import { isBinary, parseJson, toJson } from "../../json.js";
import { type PayloadForm, readPayload, writePayload } from "../../values.js";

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
