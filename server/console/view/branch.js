// A stream or a job in a view's tree.

/** No bar is drawn with more ticks, or more waits. */
const MAX_MARKS = 160;

export class Branch {
  /** @type {Branch[]} */
  children = [];
  /** `open`, `joined`, `skipped`, `unavailable`, an outcome or, outside the view, `enqueued`. */
  state = "open";
  reason = "";
  records = 0;
  /** The offset of its next record. */
  next = 0;
  start = 0;
  end = 0;
  /** When it wrote, thinned out to one in each `markGap` milliseconds. @type {number[]} */
  marks = [];
  markGap = 1;
  /** The latest times that JOINs held it back. @type {{ from: number, to: number }[]} */
  waits = [];
  /** The JOIN that holds it back now. @type {{ name: string, since: number } | undefined} */
  waiting;

  /** @param {string} name @param {string} stream @param {number} hue @param {Branch} [parent] */
  constructor(name, stream, hue, parent) {
    this.name = name;
    this.stream = stream;
    this.hue = hue;
    this.parent = parent;
    /** From the root down to this one. @type {Branch[]} */
    this.trail = [...(parent?.trail ?? []), this];
    this.job = /^job:(\w+)/.exec(stream)?.[1];
    parent?.children.push(this);
  }

  get isLive() {
    return this.state === "open" || this.state === "enqueued";
  }

  /** @param {number} from @param {number} to */
  wait(from, to) {
    const last = this.waits.at(-1);
    if (last && from <= last.to) last.to = to;
    else if (this.waits.push({ from, to }) > MAX_MARKS) this.waits.shift();
  }

  /** @param {number} time */
  mark(time) {
    if (time - (this.marks.at(-1) ?? 0) < this.markGap) return;
    this.marks.push(time);
    while (this.marks.length > MAX_MARKS) {
      this.markGap *= 2;
      const slot = (/** @type {number} */ mark) => Math.floor(mark / this.markGap);
      this.marks = this.marks.filter((mark, index, all) => slot(mark) !== slot(all[index - 1]));
    }
  }
}
