/** Steps and spawns: the calls that do something once. */

import { JobSpec, writeEntry } from "../../entries.js";
import { InvalidError } from "../../errors.js";
import { toJson } from "../../json.js";
import { describe, withInnerErrors } from "../../reasons.js";
import { checkName } from "../../stream-ref.js";
import type { PayloadForm } from "../../values.js";
import { isUnfit } from "../failure.js";
import { enclosingStep, loadStorage, type RunningStep } from "./enclosing.js";
import { type Journal, permanent } from "./journal.js";
import { readError, readResult, writeError, writeResult } from "./stored.js";

/** So many steps can fail together in one `AggregateError`, and all be found. */
const MAX_INNER_ERRORS = 100_000;

export function step(journal: Journal, name: string, work: () => unknown): Promise<unknown> {
  checkName("a step's name", name);
  if (typeof work !== "function") {
    throw new InvalidError(`the step ${name} takes a function, so that a replay can skip it`);
  }
  const key = journal.nameCall("step", name);
  const running = { owner: journal, key, parent: enclosingStep(journal), hasEnded: false };
  return journal.keepBusy(async () => {
    const { stands, entry = {} } = await journal.reach(key);
    journal.replay.calls.delete(key);
    if (stands === "result") return readResult(entry);
    if (stands === undefined) return readResult(await run(journal, running, work));
    const { error, within } = readError(entry);
    for (const each of [...within, key]) {
      journal.caught.set(each, error);
      noteInnerError(running.parent, each, error);
    }
    throw error;
  });
}

async function run(journal: Journal, step: RunningStep, work: () => unknown): Promise<PayloadForm> {
  const { key } = step;
  await journal.start();
  const storage = await loadStorage();
  let ended: { result: PayloadForm } | { error: unknown };
  try {
    ended = { result: store(key, await storage.run(step, work)) };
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
  const { error } = ended;
  // A replay that throws this error skips the steps within, and must still be able to forget theirs.
  const within = stepsBehind(error, step.innerErrors);
  await journal.record(key, "raised", { payload: writeError(error, within) });
  journal.raised.set(key, error);
  noteInnerError(step.parent, key, error);
  throw error;
}

/** The keys of the steps whose `errors` are what was thrown, or are among its causes or members. */
export function stepsBehind(thrown: unknown, errors = new Map<string, unknown>()): string[] {
  if (errors.size === 0) return [];
  const inner = new Set(withInnerErrors(thrown, MAX_INNER_ERRORS));
  return [...errors.keys()].filter((key) => inner.has(errors.get(key)));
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
  const job = toJson(writeEntry(new JobSpec(queue, payload, { ...options, link })));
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
