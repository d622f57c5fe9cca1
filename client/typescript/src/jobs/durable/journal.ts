/** One attempt's journal: it names the handler's calls, and records them in order with its output. */

import { InvalidError, LeaseLostError, StoppedError } from "../../errors.js";
import { JOB_EVENT_HEADER } from "../../forms.js";
import type { JournalEvent } from "../../items.js";
import { toJson } from "../../json.js";
import { type Batch, Ledger } from "../../ledger.js";
import { type Ack, type PendingAck } from "../../pending-ack.js";
import { JOB_PREFIX, StreamRef } from "../../stream-ref.js";
import type { TraceContext } from "../../trace.js";
import type { Connection } from "../../transport/connection.js";
import { isPassing } from "../../transport/retry.js";
import type { PayloadForm } from "../../values.js";
import { isUnfit, JobError } from "../failure.js";
import { enclosingStep } from "./enclosing.js";
import { type Call, Replay } from "./replay.js";
import { around, OUTSIDE } from "./scope.js";
import { Thrown } from "./thrown.js";
import { LAST, Turns } from "./turns.js";

const WORKER = "worker";
const SEALED_HEADER = "anabranch-sealed";
const EMPTY: PayloadForm = { base64: "" };

interface RecordParts {
  payload?: PayloadForm;
  /** A spawn's job, as the JSON of its entry. */
  job?: string;
  /** Nothing is recorded once this is aborted. */
  signal?: AbortSignal;
}

/** The producer that writes a step's output and a call's records, or else what is outside steps. */
export function producerOf(key: string): string {
  return key === OUTSIDE ? WORKER : `${WORKER}/${key}`;
}

export class Journal {
  /** Carries the attempt's output and its records, in one sequence. */
  readonly ledger: Ledger;
  readonly turns = new Turns();
  /** A suspended handler is left where it is: nothing that it waits for or calls ever settles. */
  phase: "unstarted" | "running" | "ended" | "suspended" = "unstarted";
  /** Why no call can start or be recorded any more. */
  halt: { reason: unknown } | undefined;
  /** Whether the handler does nothing but wait. */
  isQuiet = false;
  /** Whether output has been written since the last record. */
  hasUnsealedOutput = false;
  /** How many steps, records and batches are under way. */
  busy = 0;
  /** Wakes each wait that the handler is blocked on. */
  readonly blocked = new Map<string, () => void>();
  /** The spawns that are under way. */
  readonly spawning = new Set<Promise<unknown>>();
  /** The waits that the handler has aborted. They are withdrawn only if it goes on without them. */
  readonly aborted: string[] = [];
  /** For each scope, its child streams that have been written since its last seal. */
  readonly unsealedChildren = new Map<string, Set<Ledger>>();
  /** Settles when the last record is stored. */
  lastRecord: Promise<unknown> | undefined;
  readonly #listeners = new Set<() => void>();
  // Most jobs have no steps, and most steps no errors, so these two are made when first used.
  #replay: Replay | undefined;
  #thrown: Thrown | undefined;
  #hasGivenUp = false;
  /** Settles when the `caught` records so far are stored. */
  #catching: Promise<unknown> | undefined;

  constructor(
    readonly connection: Connection,
    readonly job: string,
    readonly attempt: number,
    /** Whether an earlier run has left a journal. */
    readonly isReplay: boolean,
    readonly trace: TraceContext | undefined,
  ) {
    this.ledger = this.ledgerOf(new StreamRef(JOB_PREFIX + job));
  }

  get replay(): Replay {
    return (this.#replay ??= new Replay());
  }

  get thrown(): Thrown {
    return (this.#thrown ??= new Thrown());
  }

  ledgerOf(stream: StreamRef): Ledger {
    return new Ledger(this.connection, stream, { id: WORKER, attempt: this.attempt, sequence: 0 });
  }

  /** Whether an outage has cost the attempt its journal or some of its output. */
  get hasGivenUp(): boolean {
    return this.#hasGivenUp || this.ledger.hasGivenUp;
  }

  noteFailure(error: unknown): void {
    this.#hasGivenUp ||= isPassing(error);
  }

  flush(): Promise<void> {
    return this.unsealedChildren.size > 0 ? this.#flushWithChildren() : this.ledger.flush();
  }

  async #flushWithChildren(): Promise<void> {
    for (const children of this.unsealedChildren.values()) {
      for (const child of children) await child.flush();
    }
    await this.ledger.flush();
  }

  /** The key of the step that the caller runs in. */
  get scopeKey(): string {
    return enclosingStep(this)?.key ?? OUTSIDE;
  }

  /** Notes that the handler has done something, after which it may again do nothing but wait. */
  stir(): void {
    this.isQuiet = false;
    if (this.blocked.size > 0) this.turns.nudge();
  }

  /** Keeps the job from being suspended while `work` is under way. */
  async keepBusy<T>(work: () => Promise<T>): Promise<T> {
    this.busy += 1;
    this.stir();
    try {
      return await work();
    } finally {
      this.busy -= 1;
      this.stir();
    }
  }

  /** Listens until the result is called or the attempt stops, so a lasting signal holds nothing. */
  listen(signal: AbortSignal, onAbort: () => void): () => void {
    const stopListening = () => {
      signal.removeEventListener("abort", listener);
      this.#listeners.delete(stopListening);
    };
    const listener = () => {
      stopListening();
      onAbort();
    };
    signal.addEventListener("abort", listener);
    this.#listeners.add(stopListening);
    return stopListening;
  }

  /** Refuses all further calls. If the handler still runs, its waits throw the reason too. */
  stop(reason?: unknown): void {
    this.halt ??= { reason };
    this.turns.close();
    this.#listeners.forEach((stopListening) => stopListening());
    if (this.phase === "running") this.blocked.forEach((wake) => wake());
    this.blocked.clear();
  }

  /** Throws if the attempt can record nothing more. */
  checkRunning(): void {
    if (this.halt?.reason !== undefined) throw this.halt.reason;
    if (this.halt) throw new LeaseLostError(`attempt ${this.attempt} of job ${this.job} is over`);
  }

  /** Makes one of the handler's calls. A misuse would be refused again, so its error is permanent. */
  call<T>(work: () => Promise<T>): Promise<T> {
    if (this.phase === "suspended") return new Promise(() => {});
    let working: Promise<T>;
    try {
      working = work();
    } catch (error) {
      working = Promise.reject(isUnfit(error) ? permanent(error.problem) : error);
    }
    const call: Promise<T> = working.catch((error: unknown) => {
      // What the end of an attempt cuts off is no news, so nobody needs to await it.
      if (this.halt) call.catch(() => {});
      throw error;
    });
    return call;
  }

  /** Names the handler's next call. */
  nameCall(kind: string, name: string): string {
    if (this.phase === "unstarted") {
      throw new InvalidError("steps and waits need a handler that a pool, or job.run, is running");
    }
    this.checkRunning();
    const step = this.scopeKey;
    const scope = this.replay.scope(step);
    const own = scope.nameCall(kind, name);
    const key = step === OUTSIDE ? own : `${step}/${own}`;
    scope.callsAhead = this.replay.calls.get(key)?.mark ? Math.max(scope.callsAhead - 1, 0) : 0;
    return key;
  }

  /** Gives what is known of a call, once a replay has come to where an earlier run recorded it. */
  async reach(key: string): Promise<Call> {
    const call = this.replay.calls.get(key) ?? {};
    if (!call.mark) return call;
    const { order, written } = call.mark;
    await this.turns.take(order);
    this.checkRunning();
    const scopes = this.replay.scopesAround(key);
    written.forEach((counts, depth) => scopes[depth]?.catchUp(counts));
    return call;
  }

  /**
   * Readies a call that must really run. The errors that the handler has caught stand from here on,
   * and that is stored first, so that no crash runs both a failed step and its fallback.
   */
  async start(signal?: AbortSignal): Promise<void> {
    // The call may be the loser of a race that the replay has yet to decide.
    if (this.isReplay) await this.turns.take(LAST);
    signal?.throwIfAborted();
    this.checkRunning();
    this.goOn();
    if (this.#catching) await this.#catching.catch((error: unknown) => this.#refuse(error));
    this.checkRunning();
  }

  /** Records what follows from the handler going on: it caught its errors, and left aborted waits. */
  goOn(): void {
    for (const [key, error] of this.#thrown?.raised ?? []) {
      this.#catching = this.amend(key, "caught").answer;
      this.thrown.caught.set(key, error);
    }
    this.#thrown?.raised.clear();
    for (const key of this.aborted.splice(0)) this.amend(key, "forgotten");
  }

  /** Queues a record about an earlier one. If it is refused, so is all that follows it. */
  amend(key: string, event: JournalEvent): PendingAck {
    return this.ledger.enter(recordBatch(key, EMPTY, { [JOB_EVENT_HEADER]: event }));
  }

  /** Stores a call's record, and returns once it is that record's turn. */
  async record(key: string, event: JournalEvent, parts: RecordParts = {}): Promise<Ack> {
    const { payload = EMPTY, job, signal } = parts;
    const scopes = this.replay.scopesAround(key);
    // A seal lists the jobs that the output before it enqueued.
    for (let scope; (scope = scopes.find(({ enqueuing }) => enqueuing));) await scope.enqueuing;
    signal?.throwIfAborted();
    this.checkRunning();
    if (this.ledger.droppedBy) this.#refuse(this.ledger.droppedBy.error, key);

    const headers: Record<string, string> = { [JOB_EVENT_HEADER]: event };
    const seals = scopes.map((scope) => scope.seal());
    if (seals.some(({ data, events }) => data || events)) headers[SEALED_HEADER] = toJson(seals);
    this.hasUnsealedOutput = false;
    const batch = recordBatch(key, payload, headers);
    if (job) batch.entries = `${job},${batch.entries}`;
    batch.after = this.#flushChildren(key);

    const order = this.replay.nextOrder();
    const pending = this.ledger.enter(batch);
    this.lastRecord = pending.answer;
    const ack = await pending.catch((error: unknown) => this.#refuse(error, key));
    await this.turns.take(order);
    return ack;
  }

  /** A record seals the child streams of its step and of those around it, so it lands behind them. */
  #flushChildren(key: string): Promise<unknown> | undefined {
    if (this.unsealedChildren.size === 0) return undefined;
    const flushes: Promise<void>[] = [];
    for (const scope of [...around(key), key]) {
      this.unsealedChildren.get(scope)?.forEach((child) => flushes.push(flushWhole(child)));
      this.unsealedChildren.delete(scope);
    }
    return Promise.all(flushes);
  }

  /**
   * After a refusal the journal may not be as the handler thinks. So the attempt fails whatever the
   * handler catches, and no fallback starts. Only a misused wait or spawn can be caught, since that
   * has done nothing. A step has run, and would run again on every replay.
   */
  #refuse(error: unknown, key?: string): never {
    const cause = error instanceof StoppedError ? error.cause : error;
    if (key !== undefined && isUnfit(cause)) {
      const misuse = permanent(`${key}: ${cause.problem}`);
      const isStep = key.startsWith("step:", key.lastIndexOf("/") + 1);
      if (isStep || this.ledger.droppedBy) this.stop(misuse);
      throw misuse;
    }
    this.noteFailure(cause);
    this.stop(error);
    throw error;
  }
}

export function permanent(message: string): JobError {
  return new JobError(message, { permanent: true });
}

/** Steps can share a child stream, so one may catch a refusal that has cost another its output. */
async function flushWhole(child: Ledger): Promise<void> {
  await child.flush();
  if (child.droppedBy) throw child.droppedBy.error;
}

function recordBatch(key: string, payload: PayloadForm, headers: object): Batch {
  const record = { ...payload, headers: { ...payload.headers, ...headers } };
  return { entries: toJson(record), producer: producerOf(key) };
}
