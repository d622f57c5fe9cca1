// What the items of a merged view add up to: a branch for each link and job, and a row for each item.

import { outcomeState, shortName } from "../format.js";
import { Branch } from "./branch.js";

/** Past either, the older half of the rows is dropped. Browsers cannot scroll many more. */
const MAX_ROWS = 500_000;
const MAX_CHARACTERS = 200 << 20;
/** A view that has been silent for longer no longer stretches its timeline to the present. */
const ACTIVE_MS = 60_000;
const HUES = [205, 285, 55, 150, 345, 250, 95, 20];

/**
 * @typedef {object} Row
 * @property {Item} item
 * @property {Branch} branch
 * @property {number} time when it was written or, for a JOIN, released
 * @property {number} waited for a JOIN, how long it held its stream back
 * @property {number} characters
 * @property {Branch} [opens] the branch that this record brought into the view
 */

export class Tree {
  /** @type {Row[]} */
  rows = [];
  dropped = 0;
  /** How many links were skipped for `max_depth` or `max_open`. */
  pastLimits = 0;
  /** The latest time in the view. */
  now = 0;
  #characters = 0;
  /** The attempt that superseded all before it, by its writer. @type {Map<string, number>} */
  #attempts = new Map();

  /** @param {string} stream */
  constructor(stream) {
    this.root = new Branch(shortName(stream), stream, HUES[0]);
    /** By path and stream, which hold no line break. */
    this.branches = new Map([["", this.root]]);
  }

  get isEmpty() {
    return this.rows.length === 0;
  }

  get hasSuperseded() {
    return this.#attempts.size > 0;
  }

  get isActive() {
    return this.root.isLive && Date.now() - this.now < ACTIVE_MS;
  }

  /** Where the timeline ends. */
  get end() {
    return this.isActive ? Math.max(this.now, Date.now()) : this.now;
  }

  /** @param {Item} item */
  isSuperseded(item) {
    const { attempt = 0, data, text, base64 } = item;
    if (data === undefined && (text ?? base64) === undefined) return false;
    return attempt < (this.#attempts.get(writerOf(item)) ?? 0);
  }

  /** Each parent before its children. */
  inOrder() {
    /** @type {(branch: Branch) => Branch[]} */
    const walk = (branch) => [branch, ...branch.children.flatMap(walk)];
    return walk(this.root);
  }

  /** @param {Item[]} items @param {number} characters how long their JSON was */
  add(items, characters) {
    for (const item of items) {
      const branch = item.depth === 0 ? this.root : this.#branch(item.path, item.stream, this.root);
      const time = item.time ? Date.parse(item.time) : this.now;
      this.now = Math.max(this.now, time);
      this.root.start ||= time;
      const opens = item.report ? this.#report(branch, item) : this.#record(branch, item, time);
      const waited = item.join ? this.now - time : 0;
      if (waited > 0) branch.wait(time, this.now);
      const share = characters / items.length;
      this.rows.push({ item, branch, time: time + waited, waited, characters: share, opens });
    }
    this.#characters += characters;
    if (this.rows.length <= MAX_ROWS && this.#characters <= MAX_CHARACTERS) return;
    const dropped = this.rows.splice(0, this.rows.length >> 1);
    this.dropped += dropped.length;
    for (const row of dropped) this.#characters -= row.characters;
  }

  /** @param {string[]} path @param {string} stream @param {Branch} parent */
  #branch(path, stream, parent) {
    const key = `${path.join("\n")}\n${stream}`;
    let branch = this.branches.get(key);
    if (!branch) {
      branch = new Branch(
        path.at(-1) ?? "",
        stream,
        HUES[this.branches.size % HUES.length],
        parent,
      );
      branch.start = branch.end = this.now;
      branch.state = "enqueued";
      this.branches.set(key, branch);
    }
    return branch;
  }

  /** Gives the branch that the record links, if any. @param {Branch} branch @param {Item} item @param {number} time */
  #record(branch, item, time) {
    const { open, job, close, path } = item;
    branch.records += 1;
    branch.next = (item.offset ?? 0) + 1;
    branch.start = Math.min(branch.start, time);
    branch.end = Math.max(branch.end, time);
    branch.waiting = undefined;
    branch.mark(time);
    // A stream that was written before it was linked begins before its parent.
    this.root.start = Math.min(this.root.start, time);
    if (item.superseded) this.#attempts.set(writerOf(item), item.attempt ?? 0);
    if (close) [branch.state, branch.end] = [outcomeState(close), this.now];
    if (open) return this.#branch([...path, open.name], open.stream, branch);
    // A plain job's own record is the first of its stream.
    if (!job || job.id === branch.job) return undefined;
    return this.#branch([...path, job.link ?? job.queue], `job:${job.id}/events`, branch);
  }

  /** @param {Branch} branch @param {Item} item */
  #report(branch, { report, reason = "", outcome }) {
    if (reason === "depth" || reason === "limit") this.pastLimits += 1;
    // A link that is repeated while it is open changes nothing.
    if (report === "SKIPPED" && branch.state === "open") return undefined;
    const done = outcome ? outcomeState(outcome) : "joined";
    const states = { OPENED: "open", DONE: done, SKIPPED: "skipped", UNAVAILABLE: "unavailable" };
    branch.state = states[report ?? "OPENED"];
    branch.reason = report === "OPENED" ? "" : reason.replace("_", " ");
    return undefined;
  }
}

/**
 * The streams of one job count as one. A successor puts the dead job before its producer.
 * @param {Item} item
 */
function writerOf({ stream, producer = "" }) {
  if (!stream?.startsWith("job:")) return `${stream}\n${producer}`;
  return producer.startsWith("job:") ? producer : `${stream.split("/")[0]}/${producer}`;
}
