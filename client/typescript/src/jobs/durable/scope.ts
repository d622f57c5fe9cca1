/** What a worker counts in one step, or outside all steps: its calls by name, and its output. */

import { escapePart } from "../../stream-ref.js";
import { Sums } from "./sums.js";
import { partitionPoint } from "./turns.js";

/** The key of the scope outside all steps. */
export const OUTSIDE = "";

/** The keys of the scopes around a call, from the outermost. */
export function around(key: string): string[] {
  const keys = [OUTSIDE];
  for (let end = key.indexOf("/"); end >= 0; end = key.indexOf("/", end + 1)) {
    keys.push(key.slice(0, end));
  }
  return keys;
}

/** A journal record has one of these for each scope around it, to say what output it seals there. */
export interface Seal {
  /** How many batches of data, links and jobs have been written. */
  data?: number;
  /** How many log lines and progress reports have been written. */
  events?: number;
  /** The jobs that those batches enqueued since the seal before. */
  jobs?: string[];
  /** The checksums of the first batches that were really sent since the seal before. */
  sums?: number[];
}

/** Log lines are counted apart, so a deployment that adds one cannot make a replay repeat data. */
export type Counts = Record<"data" | "events" | "jobs", number>;

const NOTHING: Counts = { data: 0, events: 0, jobs: 0 };

/** A batch that an earlier run wrote. */
export interface Muted {
  order: number;
  jobs: string[];
}

export class Scope {
  /** How many calls an earlier run made here that this one has yet to make. A new call ends that. */
  callsAhead = 0;
  /** The jobs that this run's output has enqueued since the last seal. */
  readonly enqueued: string[] = [];
  /** Settles once `enqueued` is complete. It is there only while a batch of jobs is unanswered. */
  enqueuing: Promise<void> | undefined;
  readonly #calls = new Map<string, number>();
  /** The output of this run so far, muted or not. */
  #written = { ...NOTHING };
  /** The output that earlier runs had written at each of their seals, oldest first. */
  readonly #sealed: { order: number; counts: Counts }[] = [];
  readonly #sealedJobs: string[] = [];
  readonly #sums = new Sums();

  get hasCalls(): boolean {
    return this.#calls.size > 0;
  }

  /** The last part of the key of the next call with this kind and name. */
  nameCall(kind: string, name: string): string {
    const call = `${kind}:${escapePart(name)}`;
    const count = (this.#calls.get(call) ?? 0) + 1;
    this.#calls.set(call, count);
    return `${call}#${count}`;
  }

  /** Takes in an earlier run's seal, and gives all that had been written by then. */
  load(order: number, { data = 0, events = 0, jobs = [], sums = [] }: Seal): Counts {
    this.#sums.load(sums);
    for (const job of jobs) this.#sealedJobs.push(job);
    const counts = max(this.#allSealed, { data, events, jobs: this.#sealedJobs.length });
    this.#sealed.push({ order, counts });
    return counts;
  }

  /**
   * Skips what an earlier run had written by the call that a replay has come to. Otherwise output
   * that a deployment has removed would be muted later, in place of output that is new.
   */
  catchUp(counts: Counts): void {
    this.#written = max(this.#written, counts);
  }

  /** Counts a batch that enqueues so many `jobs`, and says whether it is to be muted. */
  count(kind: "data" | "events", jobs: number, content: string): Muted | undefined {
    const muted = this.#muteByCount(kind, jobs);
    // Only its place says which ids a batch of jobs was answered with.
    if (jobs > 0) return muted;
    if (this.#sums.take(content)) return muted ?? { order: 0, jobs: [] };
    if (!muted) this.#sums.noteSent(content);
    return muted;
  }

  #muteByCount(kind: "data" | "events", jobs: number): Muted | undefined {
    const before = this.#written[kind]++;
    const seal = this.#sealed[partitionPoint(this.#sealed, ({ counts }) => counts[kind] <= before)];
    // What is logged often differs between runs, so its place decides as well as its count.
    if (!seal) return kind === "events" && this.callsAhead > 0 ? { order: 0, jobs: [] } : undefined;
    const ids = this.#sealedJobs.slice(this.#written.jobs, this.#written.jobs + jobs);
    // A batch whose jobs no earlier run enqueued is new, wherever it stands.
    if (ids.length < jobs) return undefined;
    this.#written.jobs += jobs;
    // The batch was answered just before the record that sealed it.
    return { order: seal.order - 0.5, jobs: ids };
  }

  seal(): Seal {
    const { data, events } = max(this.#written, this.#allSealed);
    const jobs = this.enqueued.length > 0 ? this.enqueued.splice(0) : undefined;
    return { data, events, jobs, sums: this.#sums.seal() };
  }

  get #allSealed(): Counts {
    return this.#sealed.at(-1)?.counts ?? NOTHING;
  }
}

function max(a: Counts, b: Counts): Counts {
  return {
    data: Math.max(a.data, b.data),
    events: Math.max(a.events, b.events),
    jobs: Math.max(a.jobs, b.jobs),
  };
}
