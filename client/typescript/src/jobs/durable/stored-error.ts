/** A step's error, as the journal holds it. */

import * as sdkErrors from "../../errors.js";
import { snakeCased } from "../../forms.js";
import { parseJson, toJson } from "../../json.js";
import { describe, isError, membersOf, withInnerErrors } from "../../reasons.js";
import { type PayloadForm, readPayload } from "../../values.js";
import { ChildError, JobError, readFailure, storable, TimeoutError } from "../failure.js";

export type ErrorClass = abstract new (...parts: never[]) => Error;

/** How much is stored of each text in an error, and of its fields together. */
const TEXT_CHARACTERS = 16 << 10;
/** How many are stored of an error, its causes and its members. */
const MAX_ERRORS = 8;

/** Unless its step names it, any other class comes back as the nearest of these that it extends. */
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
  /** The nearest of the classes that the step named. */
  named?: string;
  name?: string;
  message?: string;
  /** Its own small fields, such as `code` and `status`. */
  fields?: object;
  cause?: ThrownForm;
  errors?: ThrownForm[];
}

export function writeError(
  thrown: unknown,
  within: string[],
  named: readonly ErrorClass[],
): PayloadForm {
  const { error, permanent = false, retryAfterMs } = readFailure(thrown);
  const wait = Number.isFinite(retryAfterMs) ? Math.max(retryAfterMs ?? 0, 0) : undefined;
  const data: ErrorForm = {
    ...snakeCased({ error: storable(error, TEXT_CHARACTERS), permanent, retryAfterMs: wait }),
    within: within.length > 0 ? within : undefined,
    javascript: attempt(() => writeThrown(thrown, named, { errors: MAX_ERRORS })),
  };
  return { data };
}

export function readError(
  form: PayloadForm,
  named: readonly ErrorClass[],
): { error: unknown; within: string[] } {
  const stored = (form.data ?? {}) as ErrorForm;
  const { error: text, permanent, retry_after_ms: retryAfterMs, within = [], javascript } = stored;
  const say = { permanent, retryAfterMs };
  if (!javascript) return { error: new JobError(text ?? describe(readPayload(form)), say), within };
  const error = readThrown(javascript, named);
  // The stored text ends with the stack of the place where the step failed.
  if (isError(error)) define(error, "stack", text);
  if (permanent || retryAfterMs !== undefined) keepSay(error, say);
  return { error, within };
}

/** The run in which a step failed still has what was thrown, which helps in debugging. */
export function attachOriginal(error: unknown, original: unknown): void {
  if (!isError(error) || !isError(original)) return;
  define(error, "stack", attempt(() => original.stack) ?? error.stack);
  if (!("original" in error)) define(error, "original", original);
}

/** The `JobError` that decides about a retry may be among the inner errors that were left out. */
function keepSay(error: unknown, say: JobError["options"]): void {
  const errors = withInnerErrors(error).filter(isError);
  if (errors.some((inner) => inner instanceof JobError)) return;
  const last = errors.filter(({ cause }) => cause === undefined).at(-1);
  if (last) define(last, "cause", new JobError("further errors, which were not stored", say));
}

function writeThrown(
  thrown: unknown,
  named: readonly ErrorClass[],
  room: { errors: number },
): ThrownForm {
  room.errors -= 1;
  if (!isError(thrown)) return { value: smallCopy(thrown) ?? text(describe(thrown)) };
  const inner = (error: unknown) => (room.errors > 0 ? [writeThrown(error, named, room)] : []);
  const { cause } = thrown;
  return {
    class: nearestClass(thrown, CLASSES) ?? "Error",
    named: nearestClass(thrown, Object.fromEntries(named.map((type) => [type.name, type]))),
    name: text(nameOf(thrown)),
    message: text(thrown.message),
    fields: fieldsOf(thrown),
    cause: cause === undefined ? undefined : inner(cause)[0],
    errors: thrown instanceof AggregateError ? membersOf(thrown).flatMap(inner) : undefined,
  };
}

function readThrown(form: ThrownForm, named: readonly ErrorClass[]): unknown {
  if (form.class === undefined) return form.value;
  const { name, message, fields = {}, cause, errors } = form;
  const type = named.find((type) => type.name === form.named) ?? CLASSES[form.class] ?? Error;
  // The classes' constructors differ, and some of them add to the message.
  const error =
    form.class === "DOMException" ? new DOMException(message, name) : new Error(message);
  Object.setPrototypeOf(error, type.prototype);
  for (const [field, value] of Object.entries(fields)) define(error, field, value, true);
  if (attempt(() => error.name) !== name) define(error, "name", name);
  if (cause) define(error, "cause", readThrown(cause, named));
  if (errors)
    define(
      error,
      "errors",
      errors.map((member) => readThrown(member, named)),
    );
  return error;
}

function nearestClass(error: Error, classes: typeof CLASSES): string | undefined {
  for (let type = Object.getPrototypeOf(error); type; type = Object.getPrototypeOf(type)) {
    const known = Object.keys(classes).find((name) => classes[name]?.prototype === type);
    if (known !== undefined) return known;
  }
  return undefined;
}

/** A class that sets no `name` could not be told from any other, once it has been read back. */
function nameOf({ name, constructor }: Error): string {
  return name === "Error" && constructor !== JobError ? constructor?.name || name : name;
}

/** Gives the error's own fields that JSON can hold, and passes over each that no longer fits. */
function fieldsOf(error: Error): object {
  // A `JobError` needs its options, which also have its cause.
  const options = error instanceof JobError && { options: { ...error.options, cause: undefined } };
  const own = { ...options, ...error, ...options, cause: undefined };
  let room = TEXT_CHARACTERS;
  const fitting = Object.entries(own).filter(([name, value]) => {
    const size = name.length + (attempt(() => toJson(value))?.length ?? Infinity);
    if (size > room) return false;
    room -= size;
    return true;
  });
  return parseJson(toJson(Object.fromEntries(fitting))) as object;
}

/** Unlike an assignment, this is not stopped by a getter of the error's class. */
function define(error: Error, field: string, value: unknown, enumerable = false): void {
  Object.defineProperty(error, field, { value, enumerable, writable: true, configurable: true });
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
