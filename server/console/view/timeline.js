// A bar for each stream and job of the tree.

import { h, styled, update } from "../dom.js";
import { count, duration, shortName } from "../format.js";
import { badge, tone } from "../widgets.js";
import { VirtualList } from "./virtual-list.js";

/** @import { Branch } from "./branch.js" */
/** @import { Tree } from "./tree.js" */

const ROW_HEIGHT = 30;
const AXIS_STEPS = 4;

export class Timeline {
  #tree;
  #list;
  #axis = h("div", "axis");
  /** @type {Branch[]} */
  #branches = [];
  /** @type {Branch | undefined} */
  #focus;
  #end = 0;

  /** @param {Tree} tree @param {AbortSignal} signal @param {(branch: Branch) => void} onSelect */
  constructor(tree, signal, onSelect) {
    this.#tree = tree;
    /** @type {VirtualList<Branch>} */
    this.#list = new VirtualList({
      label: "Timeline",
      rowHeight: ROW_HEIGHT,
      signal,
      create(branch) {
        const lane = h("div", {
          className: "lane",
          role: "listitem",
          onclick: () => onSelect(branch),
        });
        return styled(lane, { hue: branch.hue, depth: branch.trail.length - 1 });
      },
      refresh: (branch, lane) => {
        lane.classList.toggle("selected", branch === this.#focus);
        update(lane, this.#label(branch), this.#track(branch), this.#totals(branch));
      },
    });
    const head = h("div", "card-head lane", h("h2", {}, "Timeline"), this.#axis);
    this.element = h("section", "card timeline", head, this.#list.element);
  }

  get visible() {
    return this.#list.visible;
  }

  /** @param {Branch | undefined} focus */
  draw(focus) {
    const tree = this.#tree;
    [this.#focus, this.#end] = [focus, tree.end];
    if (this.#branches.length !== tree.branches.size) this.#branches = tree.inOrder();
    const step = (this.#end - tree.root.start) / AXIS_STEPS;
    const label = (/** @type {number} */ index) =>
      h("span", {}, index ? duration(step * index) : "0");
    update(
      this.#axis,
      Array.from({ length: AXIS_STEPS + 1 }, (_, index) => label(index)),
    );
    this.#list.show(this.#branches);
  }

  /** @param {Branch} branch */
  #label(branch) {
    const { name, stream, state, reason, job } = branch;
    const waiting = state === "open" && branch.waiting;
    const isAwaited = state === "open" && branch.parent?.waiting?.name === name;
    return h(
      "div",
      "label",
      h(
        "button",
        { className: "name", title: `Show only ${shortName(stream)} and what it links` },
        name,
      ),
      job && h("span", "faint", "job"),
      waiting
        ? badge("paused", `waits for ${waiting.name}`)
        : badge(state, reason ? `${state}: ${reason}` : isAwaited ? "awaited" : state),
    );
  }

  /** @param {Branch} branch */
  #track(branch) {
    const { start, state, waiting, waits, marks } = branch;
    const origin = this.#tree.root.start;
    const share = (/** @type {number} */ time) =>
      ((time - origin) / (this.#end - origin || 1)).toFixed(4);
    /** @param {string} className @param {number} from @param {number} to */
    const span = (className, from, to) =>
      styled(h("i", className), { from: share(from), to: share(to) });
    const end = this.#endOf(branch);
    return h(
      "div",
      "track",
      span(`bar ${tone(state)} ${state}`, start, end),
      waits.map(({ from, to }) => span("wait", from, to)),
      state === "open" &&
        waiting &&
        span("wait", Math.max(waiting.since, waits.at(-1)?.to ?? 0), end),
      marks.map((time) => span("mark", time, time)),
    );
  }

  /** @param {Branch} branch */
  #totals(branch) {
    const title = count(branch.records, "record");
    return h("div", { className: "totals", title }, duration(this.#endOf(branch) - branch.start));
  }

  /** @param {Branch} branch */
  #endOf(branch) {
    return branch.isLive ? this.#end : branch.end;
  }
}
