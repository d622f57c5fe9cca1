// A bar for each stream, job, step and wait of a run.

import { field, setFields } from "../route.js";
import { h } from "../ui/dom.js";
import { count, dayAndTime, duration, fullDate, shortName } from "../ui/format.js";
import { VirtualList } from "../ui/virtual-list.js";
import { badge, tone } from "../ui/widgets.js";
import { Scale } from "./scale.js";

/** @import { Lane } from "./lane.js" */
/** @import { Run } from "./run.js" */

const ROW_HEIGHT = 28;
const AXIS_STEPS = 4;
const STEP_HINT = "A step's start is not recorded, so this counts from the job's result before it.";

export class Timeline {
  #run;
  /** @type {VirtualList<Lane>} */
  #list = new VirtualList({
    label: "Timeline",
    rowHeight: ROW_HEIGHT,
    followsEnd: false,
    draw: (lane) => this.#lane(lane),
    onPick: (lane) => setFields({ child: lane.id === field("child") ? "" : lane.id }),
    onKey: (key, lane) => {
      if (lane && (key === "ArrowLeft" || key === "ArrowRight"))
        this.#fold(lane, key === "ArrowLeft");
    },
  });
  /** @type {Set<Lane>} */
  #folded = new Set();
  /** Each parent before its children. @type {Lane[]} */
  #lanes = [];
  /** How many lanes the tree had when those were listed. */
  #listedAt = 0;
  /** The lane that the page's address named when it opened, until it has been scrolled to. */
  #sought = field("child");
  #end = 0;
  #scale = new Scale(0, 0, []);

  /** @param {Run} run */
  constructor(run) {
    this.#run = run;
  }

  get visible() {
    return this.#list.visible;
  }

  view() {
    const { tree, end, progress } = this.#run;
    const { start } = tree.root;
    this.#end = progress.hasCaughtUp ? end : tree.latest;
    this.#scale = new Scale(start, this.#end, tree.silencesUpTo(this.#end));
    if (this.#listedAt !== tree.lanes.size) {
      [this.#lanes, this.#listedAt] = [this.#unfolded(tree.root, []), tree.lanes.size];
    }
    const sought = this.#sought && tree.lanes.get(this.#sought);
    if (sought) {
      this.#list.scrollTo(this.#lanes.indexOf(sought), -2 * ROW_HEIGHT);
      this.#sought = "";
    }
    const ticks = Array.from({ length: AXIS_STEPS + 1 }, (_, index) =>
      h("span", {}, index ? duration(this.#scale.timeAt(index / AXIS_STEPS) - start) : "0"),
    );
    const began = h("time", { title: fullDate(start) }, dayAndTime(start));
    return h(
      "section",
      { class: "card timeline", "aria-busy": !progress.hasCaughtUp },
      h("div", "card-head lane", h("h2", "cut", "Timeline", began), h("div", "axis", ticks)),
      this.#list.view(this.#lanes),
    );
  }

  /** @param {Lane} lane @param {Lane[]} lanes */
  #unfolded(lane, lanes) {
    lanes.push(lane);
    if (!this.#folded.has(lane)) for (const child of lane.children) this.#unfolded(child, lanes);
    return lanes;
  }

  /** @param {Lane} lane @param {boolean} isFolded */
  #fold(lane, isFolded) {
    if (isFolded) this.#folded.add(lane);
    else this.#folded.delete(lane);
    this.#listedAt = 0;
  }

  /** @param {Lane} lane @returns {[Properties, Child]} */
  #lane(lane) {
    const properties = {
      class: `lane is-${lane.kind}`,
      "aria-selected": lane.id !== "" && lane.id === field("child"),
      vars: { hue: lane.hue, depth: lane.trail.length - 1 },
    };
    const end = lane.isLive ? this.#end : lane.end;
    const isStep = lane.kind === "step";
    const title = isStep ? STEP_HINT : count(lane.records, "record");
    const totals = h("div", { class: "totals", title }, isStep && "~", duration(end - lane.start));
    return [properties, [this.#label(lane), this.#track(lane, end), totals]];
  }

  /** @param {Lane} lane */
  #label(lane) {
    const { name, stream, kind, isLinked } = lane;
    const isFolded = this.#folded.has(lane);
    const onclick = (/** @type {Event} */ event) => {
      event.stopPropagation();
      this.#fold(lane, !isFolded);
    };
    const fold = { class: isFolded ? "fold folded" : "fold", title: "Fold or unfold", onclick };
    // Unless the view is being read at its end, a lane that seems to go on may long have ended.
    const { hasCaughtUp, error } = this.#run.progress;
    const isKnown = !lane.isLive || (hasCaughtUp && (error?.retryable ?? true));
    return h(
      "div",
      "label",
      h("span", lane.children.length > 0 ? fold : "fold leaf"),
      h("span", { class: "name cut", title: `${name}\n${shortName(stream)}` }, name),
      kind !== "stream" && h("span", "kind", isLinked ? kind : "job, no link"),
      lane.trail.length === 2 && this.#run.inherits(lane) && h("span", "kind", "inherited"),
      isKnown && stateBadge(lane),
    );
  }

  /** @param {Lane} lane @param {number} end */
  #track(lane, end) {
    const { start, state, pausedSince, pauses, marks, isLinked, isLive } = lane;
    const share = (/** @type {number} */ time) => this.#scale.placeOf(time).toFixed(4);
    /** @param {string} classes @param {number} from @param {number} to */
    const span = (classes, from, to) =>
      h("i", { class: classes, vars: { from: share(from), to: share(to) } });
    if (!isLinked || state === "skipped") return h("div", "track", span("bar outside", start, end));
    const ticks = marks.map((time) => `M${share(time)} 0v1`).join("");
    return h(
      "div",
      "track",
      this.#scale.shortened.map(({ from, to }) => span("shortened", from, to)),
      span(`bar ${tone(state)}${lane.kind === "wait" ? " pause" : ""}`, start, end),
      pauses.map(({ from, to }) => span("pause", from, to)),
      isLive && pausedSince !== undefined && span("pause", pausedSince, end),
      h("svg", { viewBox: "0 0 1 1", preserveAspectRatio: "none" }, h("path", { d: ticks })),
    );
  }
}

/** @param {Lane} lane */
function stateBadge({ name, state, reason, joining, parent, info, isLive }) {
  if (isLive && joining !== undefined) return badge("paused", `waits for ${joining}`);
  if (isLive && info) return badge(info.state);
  const isAwaited = state === "open" && parent?.owner.isLive && parent.owner.joining === name;
  return badge(state, reason ? `${state}: ${reason}` : isAwaited ? "awaited" : state);
}
