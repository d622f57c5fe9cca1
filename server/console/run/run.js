// Loads a run, and keeps it up to date.
//
// The whole view is read from its start, for the timeline and for search. If it turns out to be long,
// its end is fetched first, and is shown until the reading has come that far.

import { get } from "../data/api.js";
import { now } from "../data/clock.js";
import { watchCall } from "../data/poll.js";
import { redraw } from "../ui/dom.js";
import { Entry } from "./entry.js";
import { follow, read } from "./follow.js";
import { Tree } from "./tree.js";

/** A view with more than either is long. */
const LONG = { entries: 10_000, characters: 4 << 20 };
/** The end of a long view has no more than either. */
const ENDING = { records: 1500, characters: 1 << 20 };
const PROGRESS_MS = 250;

export class Run {
  /** The end of the view, while `tree` has yet to come to it. @type {Tree | undefined} */
  ending;
  /** Whether the view is too long to wait for, so that it is shown while it is being read. */
  isLong = false;
  #query;
  #signal;
  #drawnAt = 0;

  /** @param {string} stream @param {Fields} limits @param {AbortSignal} signal */
  constructor(stream, limits, signal) {
    this.#query = { stream, ...limits };
    this.#signal = signal;
    this.tree = new Tree(stream);
    /** A JOIN can hold back the root's close, so its state is asked for apart. @type {Resource<StreamInfo>} */
    this.info = watchCall(signal, "get_stream", () => ({ stream }));
    this.progress = follow("follow", this.#query, {}, signal, (batch) => this.#add(batch));
  }

  /** Where it was forked from, if it is a fork. */
  get fork() {
    return this.info.value?.forked_from;
  }

  /**
   * Whether a fork has this lane through a record of its source. A cancel of the fork leaves such a lane.
   * @param {import("./lane.js").Lane} lane
   */
  inherits({ trail }) {
    return (trail[1]?.linkedAt ?? Infinity) < (this.fork?.before ?? 0);
  }

  /** The root may have been written later than the view says: a JOIN holds it back, or it is a new fork. */
  get lastWrite() {
    return Math.max(this.tree.latest, Date.parse(this.info.value?.updated ?? "") || 0);
  }

  /** Whether anything in the view may still write. */
  get isGoingOn() {
    const { isFinished, error } = this.progress;
    return !isFinished && (!error || error.retryable);
  }

  /** Where the run's time has come to. */
  get end() {
    const { tree } = this;
    return Math.max(tree.latest, tree.root.end, this.isGoingOn ? now() : 0);
  }

  /** @param {import("./follow.js").Batch} batch */
  async #add({ entries, characters, end }) {
    const { tree } = this;
    tree.add(entries, characters);
    if (end) this.ending = undefined;
    if (!this.isLong && !this.progress.hasCaughtUp) {
      if (tree.size < LONG.entries && tree.characters < LONG.characters) return;
      // Without its ending, a long view is shown from its start.
      this.ending = await this.#readEnding().catch(() => undefined);
      this.isLong = true;
    }
    if (performance.now() - this.#drawnAt < PROGRESS_MS) return;
    this.#drawnAt = performance.now();
    redraw();
  }

  async #readEnding() {
    const { entries, characters, size, streams } = this.tree;
    const fitting = Math.ceil(ENDING.characters / (characters / size));
    const last = Math.min(ENDING.records, fitting);
    const ending = new Tree(this.#query.stream);
    // A follow's `last` counts only data, so in a job that only logs it would give the whole view.
    if (!entries.some((entry) => entry.value !== undefined && !entry.event)) {
      if (streams.size > 1) return undefined;
      const { records } = await readEnd(this.#query.stream, last, this.#signal);
      ending.add(records, 0);
      return ending;
    }
    for await (const batch of read("follow", { ...this.#query, last }, this.#signal)) {
      ending.add(batch.entries, batch.characters);
      if (ending.size > 2 * LONG.entries) return undefined;
    }
    return ending;
  }
}

/**
 * The last records of one stream, of whatever kind, and how many it retains.
 * @param {string} stream @param {number} most @param {AbortSignal} signal
 */
export async function readEnd(stream, most, signal) {
  /** @type {StreamInfo} */
  const { floor, next } = await get("get_stream", { stream }, signal);
  let from = Math.max(floor, next - most);
  for (;;) {
    /** @type {{ records: Item[], next: number }} */
    const page = await get("read", { stream, from, limit: most }, signal);
    if (page.next >= next || page.records.length === 0) {
      return { records: page.records.map(Entry.of), total: Math.max(next, page.next) - floor };
    }
    // The page was full before the end, so it says how many records of this size fit into one.
    from = Math.max(from + 1, next - page.records.length);
  }
}
