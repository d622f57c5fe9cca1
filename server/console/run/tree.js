// What the items of a merged view add up to: a lane for each stream, job, step and wait.

import { now } from "../data/clock.js";
import { outcomeState, shortName } from "../ui/format.js";
import { Journal } from "./journal.js";
import { Lane } from "./lane.js";

/** @import { Entry } from "./entry.js" */

/** Past either, the older half of the entries is dropped, so that the tab does not run out of memory. */
const MAX_ENTRIES = 3_000_000;
const MAX_CHARACTERS = 600 << 20;
/** How long a JOIN waits for a silent stream whose link names no patience. */
const DEFAULT_PATIENCE_MS = 60_000;
/** A time this long with no record is a silence. The timeline is told of the longest few. */
const [SILENCE_MS, MAX_SILENCES] = [60_000, 12];

export class Tree {
  /** @type {Entry[]} */
  entries = [];
  dropped = 0;
  characters = 0;
  /** How many links were skipped for `max_depth` or `max_open`. */
  pastLimits = 0;
  /** The latest time in the view. */
  latest = 0;
  /** How the root closed, once the view has come to that. @type {Outcome | undefined} */
  outcome;
  /** @type {import("./scale.js").Span[]} */
  #silences = [];
  /** Every lane by its id. @type {Map<string, Lane>} */
  lanes = new Map();
  /** The lanes of streams and jobs, by path and stream. @type {Map<string, Lane>} */
  streams = new Map();
  /** How long each JOIN held its stream back. @type {WeakMap<Entry, number>} */
  waited = new WeakMap();
  /** The lane that each link or job brought into the view. @type {WeakMap<Entry, Lane>} */
  opened = new WeakMap();
  /** How many `superseded` records have come. */
  supersessions = 0;
  /** The attempt that superseded all before it, by its writer. @type {Map<string, number>} */
  #attempts = new Map();
  /** @type {Map<Lane, Journal>} */
  #journals = new Map();
  /** The lane that the last item gave up on. @type {Lane | undefined} */
  #givenUp;

  /** @param {string} stream */
  constructor(stream) {
    this.root = this.#addLane({ id: "", name: shortName(stream), stream });
    if (this.root.job) this.root.state = "queued";
    this.streams.set("", this.root);
  }

  get size() {
    return this.entries.length + this.dropped;
  }

  /** @param {Entry} entry */
  isSuperseded({ form, value }) {
    if (this.supersessions === 0 || value === undefined) return false;
    return (form.attempt ?? 0) < (this.#attempts.get(writerOf(form)) ?? 0);
  }

  /** @param {Entry[]} entries @param {number} characters how long their JSON was */
  add(entries, characters) {
    for (const entry of entries) {
      entry.time ||= this.latest;
      if (entry.time > this.latest) this.#advanceTo(entry.time);
      // A stream that was written before it was linked begins before its parent.
      if (entry.time < (this.root.start || Infinity)) this.root.start = entry.time;
      entry.lane = entry.model?.lane ?? this.#laneOf(entry.form);
      if (entry.form.report) this.#addReport(entry);
      else this.#addRecord(entry);
      this.entries.push(entry);
    }
    this.characters += characters;
    if (this.entries.length <= MAX_ENTRIES && this.characters <= MAX_CHARACTERS) return;
    this.dropped += this.entries.splice(0, this.entries.length >> 1).length;
    this.characters /= 2;
  }

  /** The longest times with no record, in order. @param {number} end where the run has come to */
  silencesUpTo(end) {
    const isSilent = end - this.latest > SILENCE_MS;
    return isSilent ? [...this.#silences, { from: this.latest, to: end }] : this.#silences;
  }

  /** @param {number} time */
  #advanceTo(time) {
    if (this.latest > 0) this.#silences = this.silencesUpTo(time);
    this.latest = time;
    if (this.#silences.length <= MAX_SILENCES) return;
    const lengths = this.#silences.map(({ from, to }) => to - from);
    this.#silences.splice(lengths.indexOf(Math.min(...lengths)), 1);
  }

  /** @param {Item} form */
  #laneOf(form) {
    const lane = form.depth ? this.#streamLane(form.path, form.stream, this.root) : this.root;
    return lane.job ? this.#journalOf(lane).laneOf(form) : lane;
  }

  /** @param {string[]} path @param {string} stream @param {Lane} parent */
  #streamLane(path, stream, parent) {
    // No name has a line break.
    const key = `${path.join("\n")}\n${stream}`;
    let lane = this.streams.get(key);
    if (lane) return lane;
    const name = path.at(-1) ?? "";
    // Many links can have one name. All but the first have their stream in their id too.
    const isTaken = this.lanes.has(`${parent.id}/${name}`);
    const id = `${parent.id}/${name}${isTaken ? `=${stream}` : ""}`;
    lane = this.#addLane({ id, name, stream }, parent);
    if (lane.job) [lane.state, lane.pausedSince] = ["queued", this.latest];
    this.streams.set(key, lane);
    return lane;
  }

  /** @param {ConstructorParameters<typeof Lane>[0]} fields @param {Lane} [parent] */
  #addLane(fields, parent) {
    const lane = new Lane(fields, parent);
    lane.start = lane.end = this.latest;
    this.lanes.set(lane.id, lane);
    return lane;
  }

  /** @param {Lane} job */
  #journalOf(job) {
    let journal = this.#journals.get(job);
    if (journal) return journal;
    if (job.isLive) job.pausedSince ??= job.start;
    journal = new Journal(job, (parent, key, name, part) =>
      this.#addLane({ id: `${parent.id}/${key}`, name, stream: job.stream, part }, parent),
    );
    this.#journals.set(job, journal);
    return journal;
  }

  /** @param {Entry} entry */
  #addRecord(entry) {
    const { form, lane, time } = entry;
    const { owner } = lane;
    owner.next = (entry.offset ?? 0) + 1;
    if (lane.kind !== "wait" && !form.superseded) lane.wrote(time);
    if (owner.job) this.#journalOf(owner).add(entry);
    if (entry.value === undefined) this.#addStructure(entry);
    this.#givenUp = undefined;
  }

  /** @param {Entry} entry a record that is not data */
  #addStructure(entry) {
    const { form, lane } = entry;
    const { open, job, close, join, path } = form;
    if (join) this.#addJoin(entry);
    if (close) lane.close(outcomeState(close), entry.time);
    if (close && lane === this.root) this.outcome = close;
    if (form.superseded) {
      this.#attempts.set(writerOf(form), form.attempt ?? 0);
      this.supersessions += 1;
    }
    // A plain job's own record is the first of its stream. Its queue says more than its id does.
    const isOwnJob = job !== undefined && job.id === lane.owner.job;
    if (isOwnJob && lane === this.root) lane.name = job.queue;
    const target = open?.stream ?? (job && `job:${job.id}/events`);
    if (!target || isOwnJob) return;
    const name = open?.name ?? job?.link ?? job?.queue ?? "";
    const child = this.#streamLane([...path, name], target, lane);
    child.isLinked = Boolean(open ?? job?.link);
    child.linkedAt = entry.offset;
    child.patience = open?.patience_ms;
    child.next ||= open?.from ?? 0;
    if (child.isLinked) (lane.owner.links ??= new Map()).set(name, child);
    this.opened.set(entry, child);
  }

  /** A JOIN comes once it is over, with the time at which it was written. @param {Entry} entry */
  #addJoin(entry) {
    const [lane, written] = [entry.lane.owner, entry.time];
    const child = lane.links?.get(entry.form.join?.name ?? "");
    if (child && child === this.#givenUp) {
      // A report has no time, so the moment of giving up follows from the rule for patience.
      const deadline = Math.max(written, child.lastWrite) + (child.patience ?? DEFAULT_PATIENCE_MS);
      child.end = Math.min(deadline, now());
      if (child.end > this.latest) this.#advanceTo(child.end);
    }
    this.waited.set(entry, this.latest - written);
    entry.time = this.latest;
    [lane.joining, lane.pausedSince] = [undefined, written];
    lane.resume(this.latest);
    lane.end = Math.max(lane.end, this.latest);
  }

  /** @param {Entry} entry */
  #addReport({ form: { report, reason = "", outcome }, lane }) {
    this.#givenUp = reason === "stalled" || reason === "not_found" ? lane : undefined;
    if (reason === "depth" || reason === "limit") this.pastLimits += 1;
    if (outcome) return lane.close(outcomeState(outcome), lane.end);
    // A link that is repeated while it is open changes nothing.
    if (report === "SKIPPED" && reason === "open" && lane.wasOpened) return;
    lane.wasOpened ||= report === "OPENED";
    const open = lane.job ? (lane.isLive ? lane.state : "queued") : "open";
    const states = { OPENED: open, DONE: "joined", SKIPPED: "skipped", UNAVAILABLE: "unavailable" };
    lane.state = states[report ?? "OPENED"];
    lane.reason = report === "OPENED" ? "" : reason.replace("_", " ");
  }
}

/**
 * The streams of one job count as one. A successor puts the dead job before its producer.
 * @param {Item} item
 */
function writerOf({ stream, producer = "" }) {
  if (!stream.startsWith("job:")) return `${stream}\n${producer}`;
  return producer.startsWith("job:") ? producer : `${stream.split("/")[0]}/${producer}`;
}
