/** The calls that wait. Each is one wait in the engine, whose ending the handler takes as a result. */

import { InvalidError } from "../../errors.js";
import { readOutcome, snakeCased } from "../../forms.js";
import { checkOptions } from "../../options.js";
import { checkName } from "../../stream-ref.js";
import type { Abortable } from "../../transport/connection.js";
import { readPayload } from "../../values.js";
import { ChildError, TimeoutError } from "../failure.js";
import { JobHandle } from "../handle.js";
import { type Journal, permanent } from "./journal.js";
import type { EntryForm, WaitState } from "./replay.js";
import { OUTSIDE } from "./scope.js";

/** A `waitAll` of more jobs is made of several waits in turn, to stay within the engine's limit. */
const STREAMS_PER_WAIT = 5000;
const CHILD_WAIT_OPTIONS = ["returnErrors", "signal"];

/** The options of `Job.waitAll` and `Job.waitAny`. */
export interface ChildWaitOptions extends Abortable {
  /** A job that is dead or was cancelled gives its `ChildError` in place of a result. */
  returnErrors?: boolean;
}

/** The options of `Job.waitSignal`. */
export interface SignalWaitOptions extends Abortable {
  /** After this long, the wait throws a `TimeoutError`. By default it has no limit. */
  timeoutMs?: number;
}

/** The job that finished first, with its place in the list. */
export interface FirstChild<T> {
  index: number;
  child: JobHandle;
  result: T;
}

export function sleep(journal: Journal, ms: number, options: Abortable): Promise<void> {
  checkOptions("sleep", options, ["signal"]);
  const conditions = timeLimit(ms);
  return wait(journal, nameWait(journal, "sleep"), conditions, options.signal).then(() => {});
}

export function waitSignal(
  journal: Journal,
  name: string,
  options: SignalWaitOptions,
): Promise<unknown> {
  checkOptions("waitSignal", options, ["timeoutMs", "signal"]);
  const { timeoutMs = Infinity, signal } = options;
  checkName("a signal's name", name);
  const conditions = { signal: name, ...(timeoutMs === Infinity ? {} : timeLimit(timeoutMs)) };
  const key = nameWait(journal, "signal", name);
  return wait(journal, key, conditions, signal).then(({ ending }) => {
    if (ending?.entry.event === "signalled") return readPayload(ending.entry);
    const error = new TimeoutError(`the signal ${name} did not come in time`);
    journal.thrown.waitErrors.set(error, [key]);
    throw error;
  });
}

export function waitAll(
  journal: Journal,
  jobs: Iterable<JobHandle>,
  options: ChildWaitOptions,
): Promise<unknown[]> {
  checkOptions("waitAll", options, CHILD_WAIT_OPTIONS);
  const children = handles(jobs);
  const parts = Array.from({ length: Math.ceil(children.length / STREAMS_PER_WAIT) }, (_, part) =>
    children.slice(part * STREAMS_PER_WAIT, (part + 1) * STREAMS_PER_WAIT),
  ).map((children) => ({ key: nameWait(journal, "all", nameOf(children)), children }));
  const inTurn = async () => {
    const endings: EntryForm[] = [];
    // One error stands for all the parts that failed, so that one retry waits afresh for them all.
    const failed: string[] = [];
    for (const { key, children } of parts) {
      const { closed } = await wait(journal, key, streamsOf(children), options.signal);
      if (closed.length !== children.length) throw changed("waitAll");
      if (closed.some((entry) => outcomeOf(entry).state !== "completed")) failed.push(key);
      endings.push(...closed.sort((a, b) => (a.index ?? 0) - (b.index ?? 0)));
    }
    return children.map((child, index) =>
      resultOf(journal, failed, child, endings[index], options),
    );
  };
  return inTurn();
}

export function waitAny(
  journal: Journal,
  jobs: Iterable<JobHandle>,
  options: ChildWaitOptions,
): Promise<FirstChild<unknown>> {
  checkOptions("waitAny", options, CHILD_WAIT_OPTIONS);
  const children = handles(jobs);
  if (children.length === 0) throw new InvalidError("waitAny needs at least one job");
  const conditions = { ...streamsOf(children), any: true };
  const key = nameWait(journal, "any", nameOf(children));
  return wait(journal, key, conditions, options.signal).then(({ closed }) => {
    const index = closed.at(-1)?.index ?? -1;
    const child = children[index];
    if (!child) throw changed("waitAny");
    return { index, child, result: resultOf(journal, [key], child, closed.at(-1), options) };
  });
}

function handles(jobs: Iterable<JobHandle>): JobHandle[] {
  const children = Symbol.iterator in Object(jobs) ? [...jobs] : [undefined];
  if (children.every((child) => child instanceof JobHandle)) return children;
  throw new InvalidError(
    "a wait takes a list of jobs' handles: await each spawn first, and turn an id into a handle " +
      "with client.job(id)",
  );
}

function streamsOf(children: JobHandle[]): object {
  return { streams: children.map((child) => child.stream.name) };
}

/** A wait is named after its jobs, so that one which a deployment adds gets no other's results. */
function nameOf(children: JobHandle[]): string {
  return `${children[0]?.stream.name}..${children.at(-1)?.stream.name}*${children.length}`;
}

function outcomeOf(closed: EntryForm | undefined) {
  return readOutcome(closed?.outcome ?? {});
}

/** `keys` are the waits to forget if the child's error ends the attempt. */
function resultOf(
  journal: Journal,
  keys: string[],
  child: JobHandle,
  closed: EntryForm | undefined,
  options: ChildWaitOptions,
) {
  const outcome = outcomeOf(closed);
  if (outcome.state === "completed") return outcome.result;
  const error = new ChildError(child.id, outcome);
  journal.thrown.waitErrors.set(error, keys);
  if (options.returnErrors) return error;
  throw error;
}

function changed(call: string): Error {
  return permanent(`${call} was given other jobs than it had in an earlier run`);
}

/** A time that was computed from a moment which has passed is negative, and means no wait. */
function timeLimit(ms: number): object {
  if (Number.isFinite(ms)) return snakeCased({ timeoutMs: Math.max(ms, 0) });
  throw new InvalidError(`a wait's time is a number of milliseconds, and not ${String(ms)}`);
}

function nameWait(journal: Journal, kind: string, name = ""): string {
  const step = journal.scopeKey;
  if (step === OUTSIDE) return journal.nameCall(kind, name);
  throw new InvalidError(
    `a job cannot wait inside a step, as it does in ${step}: move the wait out of that step`,
  );
}

/**
 * A promise cannot be dropped, so the loser of a race is withdrawn by its `signal`. Left alone, that
 * wait would take the job's signal that is meant for the next.
 */
function wait(
  journal: Journal,
  key: string,
  conditions: object,
  signal: AbortSignal | undefined,
): Promise<WaitState> {
  if (signal && isTimeLimit(signal)) {
    throw permanent(
      `${key} cannot take AbortSignal.timeout, whose timer does not outlast the job's worker: ` +
        "use timeoutMs, or race the wait against job.sleep",
    );
  }
  const call = journal.replay.call(key);
  const ended = async () => {
    await journal.keepBusy(async () => {
      await journal.reach(key);
      if (call.wait) return;
      await journal.start(signal);
      call.wait = { closed: [] };
      await journal.record(key, "waiting", { payload: { data: conditions }, signal });
    });
    if (call.stands !== "result") {
      if (!call.wait?.ending) await block(journal, key, signal);
      await journal.keepBusy(async () => {
        // Of several waits that ended while the job had no worker, the first to end wins a race.
        await journal.turns.take(call.wait?.ending?.order ?? 0);
        // The ending gets its place among the results only now, since a worker may learn of it late.
        await journal.record(key, "finished", { signal });
      });
    }
    journal.replay.calls.delete(key);
    return call.wait ?? { closed: [] };
  };

  return new Promise((resolve, reject) => {
    const withdraw = () => {
      journal.blocked.delete(key);
      if (call.wait) journal.aborted.push(key);
      journal.stir();
      reject(signal?.reason);
    };
    if (signal?.aborted) return withdraw();
    const stopListening = signal && journal.listen(signal, withdraw);
    // A wait that its handler has left behind never settles, since nobody may be there to catch.
    const fail = (error: unknown) => journal.phase === "running" && reject(error);
    void ended().finally(stopListening).then(resolve, fail);
  });
}

/** No standard tells such a signal from others. Node marks it, and lists those that `any` has joined. */
function isTimeLimit(signal: AbortSignal): boolean {
  return Object.getOwnPropertySymbols(signal).some((symbol) => {
    const value: unknown = Reflect.get(signal, symbol);
    if (symbol.description !== "kSourceSignals") return symbol.description === "kTimeout" && value;
    const sources = [...((value ?? []) as Iterable<WeakRef<AbortSignal>>)].map((it) => it.deref());
    return sources.some((source) => source && isTimeLimit(source));
  });
}

function block(journal: Journal, key: string, signal: AbortSignal | undefined): Promise<void> {
  signal?.throwIfAborted();
  journal.checkRunning();
  return new Promise((wake) => {
    journal.blocked.set(key, wake);
    journal.stir();
  });
}
