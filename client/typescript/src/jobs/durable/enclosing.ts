/** Carries the enclosing step through a handler's callbacks and promises. */

import { InvalidError } from "../../errors.js";

export interface RunningStep {
  /** The journal of the step's attempt. */
  owner: object;
  key: string;
  /** The step in which this one was started. */
  parent: RunningStep | undefined;
  hasEnded: boolean;
  /** The errors that the steps within it have thrown, at any depth, by their keys. */
  innerErrors?: Map<string, unknown>;
}

/** As much of `AsyncLocalStorage` as is needed. */
interface Storage {
  getStore(): RunningStep | undefined;
  run<T>(step: RunningStep | undefined, work: () => T): T;
}

/** A bundler for browsers would fail on this import if it could see the name. */
const ASYNC_HOOKS = ["node", "async_hooks"].join(":");

let storage: Storage | undefined;
let loading: Promise<Storage> | undefined;

/** The innermost step of `owner` that the caller runs in. What outlives its step is outside it. */
export function enclosingStep(owner: object): RunningStep | undefined {
  let step = storage?.getStore();
  while (step && (step.hasEnded || step.owner !== owner)) step = step.parent;
  return step;
}

/** Runs `work` as a part of `step`, or of no step, wherever the caller is. */
export function runInStep<T>(step: RunningStep | undefined, work: () => T): T {
  return storage ? storage.run(step, work) : work();
}

/** The storage slows every promise of a process, so it is not set up before the first step. */
export function loadStorage(): Promise<Storage> {
  return (loading ??= import(/* @vite-ignore */ /* webpackIgnore: true */ ASYNC_HOOKS)
    .then((hooks: { AsyncLocalStorage: new () => Storage }) => {
      return (storage = new hooks.AsyncLocalStorage());
    })
    .catch((cause: unknown) => {
      throw new InvalidError("a step needs AsyncLocalStorage, which this runtime lacks", { cause });
    }));
}
