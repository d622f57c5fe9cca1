/** Steps and spawns: the calls that do something once. */

import { JobSpec, writeEntry } from "../../entries.js";
import { InvalidError } from "../../errors.js";
import { toJson } from "../../json.js";
import { checkOptions } from "../../options.js";
import { describe, withInnerErrors } from "../../reasons.js";
import { inStepSpan } from "../../spans.js";
import { checkName } from "../../stream-ref.js";
import type { PayloadForm } from "../../values.js";
import { isUnfit } from "../failure.js";
import { enclosingStep, loadStorage, type RunningStep } from "./enclosing.js";
import { type Journal, permanent } from "./journal.js";
import { attachOriginal, type ErrorClass, readError, writeError } from "./stored-error.js";
import { readResult, writeResult } from "./stored.js";

/** So many steps can fail together in one `AggregateError`, and all be found. */
const MAX_INNER_ERRORS = 100_000;

/** The options of `Job.step`. */
export interface StepOptions {
  /**
   * Your own error classes for which `instanceof` should hold when the step fails. A step's error
   * is read back from its stored form on every run, and otherwise becomes the built-in or SDK class
   * that it extends. A class is known by its name, and its constructor is not called.
   */
  errors?: readonly ErrorClass[];
}

export function step(
  journal: Journal,
  name: string,
  work: () => unknown,
  options: StepOptions,
): Promise<unknown> {
  checkName("a step's name", name);
  if (typeof work !== "function") {
    throw new InvalidError(
      `the step ${name} takes a function, such as () => makePlan(), so that a replay can skip it`,
    );
  }
  checkOptions("step", options, ["errors"]);
  const { errors = [] } = options;
  checkClasses(name, errors);
  const key = journal.nameCall("step", name);
  const running = { owner: journal, key, parent: enclosingStep(journal), hasEnded: false };
  return journal.keepBusy(async () => {
    const { stands, entry = {} } = await journal.reach(key);
    journal.replay.calls.delete(key);
    if (stands === "result") return readResult(entry);
    if (stands === undefined) return readResult(await run(journal, running, work, errors));
    const { error, within } = readError(entry, errors);
    for (const each of [...within, key]) {
      journal.thrown.caught.set(each, error);
      noteInnerError(running.parent, each, error);
    }
    throw error;
  });
}

function checkClasses(step: string, classes: readonly ErrorClass[]): void {
  if (
    !Array.isArray(classes) ||
    !classes.every((type) => type === Error || type?.prototype instanceof Error)
  ) {
    throw new InvalidError(
      `the errors of the step ${step} are a list of classes that extend Error`,
    );
  }
  if (new Set(classes.map(({ name }) => name)).size < new Set(classes).size) {
    throw new InvalidError(`two error classes of the step ${step} have the same name`);
  }
}

async function run(
  journal: Journal,
  step: RunningStep,
  work: () => unknown,
  classes: readonly ErrorClass[],
): Promise<PayloadForm> {
  const { key } = step;
  await journal.start();
  const storage = await loadStorage();
  let ended: { result: PayloadForm } | { error: unknown };
  try {
    ended = { result: store(key, await storage.run(step, () => inStepSpan(key, work))) };
  } catch (error) {
    ended = { error };
  }
  step.hasEnded = true;
  journal.replay.scopes.delete(key);
  // A step of an attempt that was stopped may be half done, so `record` refuses it.
  if ("result" in ended) {
    await journal.record(key, "finished", { payload: ended.result });
    return ended.result;
  }
  // A replay that throws this error skips the steps within, and must still be able to forget theirs.
  const within = step.innerErrors
    ? keysOf(step.innerErrors, errorsBehind(journal, ended.error))
    : [];
  const payload = writeError(ended.error, within, classes);
  await journal.record(key, "raised", { payload });
  // The handler gets what a replay would, so that its `catch` takes the same path in both.
  const { error } = readError(payload, classes);
  attachOriginal(error, ended.error);
  journal.thrown.originals.set(error, ended.error);
  journal.thrown.raised.set(key, error);
  noteInnerError(step.parent, key, error);
  throw error;
}

/** The keys of the steps and waits whose errors stand, and have led to what was thrown. */
export function callsBehind(journal: Journal, thrown: unknown): Set<string> {
  const errors = errorsBehind(journal, thrown);
  const waits = [...errors].flatMap((error) => journal.thrown.waitErrors.get(error) ?? []);
  return new Set([...keysOf(journal.thrown.caught, errors), ...waits]);
}

/** What was thrown, its causes and members, and the same for each error that a step has copied. */
function errorsBehind({ thrown: { originals } }: Journal, thrown: unknown): Set<unknown> {
  const found = new Set(withInnerErrors(thrown, MAX_INNER_ERRORS));
  // A set's iterator also visits what is added meanwhile.
  for (const error of found) {
    if (!originals.has(error)) continue;
    for (const inner of withInnerErrors(originals.get(error), MAX_INNER_ERRORS)) found.add(inner);
  }
  return found;
}

function keysOf(errors: Map<string, unknown>, wanted: Set<unknown>): string[] {
  return [...errors.keys()].filter((key) => wanted.has(errors.get(key)));
}

function noteInnerError(parent: RunningStep | undefined, key: string, error: unknown): void {
  for (let step = parent; step; step = step.parent)
    (step.innerErrors ??= new Map()).set(key, error);
}

function store(key: string, result: unknown): PayloadForm {
  try {
    return writeResult(result);
  } catch (error) {
    const problem = isUnfit(error) ? error.problem : describe(error);
    throw permanent(`the result of ${key} cannot be stored: ${problem}`);
  }
}

/** Gives the child's id. */
export function spawn(journal: Journal, spec: JobSpec): Promise<string> {
  const { queue, payload, options } = spec;
  const link = options.link ?? queue;
  checkName("a queue's name", queue);
  checkName("a spawn's name", link);
  const job = toJson(writeEntry(new JobSpec(queue, payload, { ...options, link }), journal.trace));
  const key = journal.nameCall("spawn", link);
  const spawning = journal.keepBusy(async () => {
    try {
      const spawned = (await journal.reach(key)).entry?.job;
      journal.replay.calls.delete(key);
      if (spawned !== undefined) return spawned;
      await journal.start();
      return (await journal.record(key, "finished", { job })).jobs[0] as string;
    } finally {
      journal.spawning.delete(spawning);
    }
  });
  journal.spawning.add(spawning);
  return spawning;
}
