// One line of a run's timeline: a stream, a job, or a job's step or wait.

import { jobOf } from "../ui/format.js";

/** No bar is drawn with more ticks, or more pauses. */
const MAX_MARKS = 160;
/** None is red, which would look like a failure. */
const HUES = [205, 285, 55, 150, 335, 250, 95];
const LIVE_STATES = new Set(["open", "queued", "running", "waiting", "retrying"]);
/** A job's stream closes with one word, and its queue has another. @type {Record<string, string>} */
const JOB_ENDINGS = { completed: "succeeded", failed: "dead" };

export class Lane {
  /** @type {Lane[]} */
  children = [];
  state = "open";
  /** Why it was skipped, or given up on. */
  reason = "";
  /** False for a job that has no link, whose records are therefore not in the view. */
  isLinked = true;
  /** The offset of the latest record that linked or enqueued it. @type {number | undefined} */
  linkedAt;
  /** Whether the view has ever taken it in. */
  wasOpened = false;
  /** Whether its stream is known to have closed. */
  wasClosed = false;
  records = 0;
  /** The offset of its next record. */
  next = 0;
  start = 0;
  end = 0;
  /** The latest write in it, or below it. */
  lastWrite = 0;
  /** When it wrote, thinned out to one in each `markGap` milliseconds. @type {number[]} */
  marks = [];
  markGap = 1;
  /** The latest times in which it was held back, or had no worker. @type {{ from: number, to: number }[]} */
  pauses = [];
  /** When the pause that it is in now began. @type {number | undefined} */
  pausedSince;
  /** The name of the link that a JOIN holds it back for now. @type {string | undefined} */
  joining;
  /** What its queue last said of a job. @type {JobInfo | undefined} */
  info;
  /** The lane of each name that it has linked. @type {Map<string, Lane> | undefined} */
  links;
  /** How long a JOIN waits for it, if its link says. @type {number | undefined} */
  patience;

  /**
   * @param {object} fields
   * @param {string} fields.id names it in the page's address
   * @param {string} fields.name
   * @param {string} fields.stream
   * @param {"step" | "wait"} [fields.part] if it is only a part of a job's stream
   * @param {Lane} [parent]
   */
  constructor({ id, name, stream, part }, parent) {
    this.id = id;
    this.name = name;
    this.stream = stream;
    this.parent = parent;
    this.job = part ? undefined : jobOf(stream);
    /** @type {"stream" | "job" | "step" | "wait"} */
    this.kind = part ?? (this.job ? "job" : "stream");
    /** The lane of the stream that holds its records. @type {Lane} */
    this.owner = part && parent ? parent.owner : this;
    /** From the root down to this one. @type {Lane[]} */
    this.trail = [...(parent?.trail ?? []), this];
    /** @type {number} */
    this.hue = part && parent ? parent.hue : hueUnder(parent);
    parent?.children.push(this);
  }

  get isLive() {
    return LIVE_STATES.has(this.state);
  }

  /** @param {Lane} other */
  isWithin(other) {
    return this.trail[other.trail.length - 1] === other;
  }

  /** @param {string} state how its stream closed @param {number} time */
  close(state, time) {
    this.state = this.job ? (JOB_ENDINGS[state] ?? state) : state;
    this.reason = "";
    this.wasClosed = true;
    this.end = Math.max(this.end, time);
    this.resume(time);
  }

  /** Ends the pause that it is in, if any. @param {number} time */
  resume(time) {
    const [from, last] = [this.pausedSince, this.pauses.at(-1)];
    this.pausedSince = undefined;
    if (from === undefined || time <= from) return;
    if (last && from <= last.to) last.to = Math.max(last.to, time);
    else if (this.pauses.push({ from, to: time }) > MAX_MARKS) this.pauses.shift();
  }

  /** @param {number} time */
  wrote(time) {
    this.records += 1;
    if (time < this.start) this.start = time;
    if (time > this.end) this.end = time;
    if (time > this.lastWrite) {
      for (const lane of this.trail) lane.lastWrite = Math.max(lane.lastWrite, time);
    }
    if (time - (this.marks[this.marks.length - 1] ?? 0) < this.markGap) return;
    this.marks.push(time);
    while (this.marks.length > MAX_MARKS) {
      this.markGap *= 2;
      const slot = (/** @type {number} */ mark) => Math.floor(mark / this.markGap);
      this.marks = this.marks.filter((mark, index, all) => slot(mark) !== slot(all[index - 1]));
    }
  }
}

/** A child's hue differs from its parent's and from its neighbours'. @param {Lane} [parent] */
function hueUnder(parent) {
  if (!parent) return HUES[0];
  const step = 1 + (parent.children.length % (HUES.length - 1));
  return HUES[(HUES.indexOf(parent.hue) + step) % HUES.length];
}
