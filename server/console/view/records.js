// The items of the view, in their merged order or nested under their links.

import { h, styled, update } from "../dom.js";
import { duration } from "../format.js";
import { button } from "../widgets.js";
import { describe } from "./describe.js";
import { inspector } from "./inspector.js";
import { VirtualList } from "./virtual-list.js";

/** @import { Branch } from "./branch.js" */
/** @import { Row, Tree } from "./tree.js" */

const ROW_HEIGHT = 25;

export class Records {
  /** Only this branch, and what it links, is shown. @type {Branch | undefined} */
  focus;
  #tree;
  #list;
  #onUnfocus;
  #controls = h("div", "actions");
  #inspector = h("aside", { className: "card inspector", hidden: true });
  #isNested = false;
  #hidesSuperseded = false;
  /** @type {Row[]} */
  #rows = [];
  /** How many items the tree had taken when `#rows` was made. */
  #madeAt = -1;
  /** @type {Row | undefined} */
  #selected;

  /** @param {Tree} tree @param {AbortSignal} signal @param {() => void} onUnfocus */
  constructor(tree, signal, onUnfocus) {
    this.#tree = tree;
    this.#onUnfocus = onUnfocus;
    /** @type {VirtualList<Row>} */
    this.#list = new VirtualList({
      label: "Merged view",
      rowHeight: ROW_HEIGHT,
      signal,
      create: (row) => this.#line(row),
      refresh: (row, line) => {
        line.classList.toggle("void", tree.isSuperseded(row.item));
        line.classList.toggle("selected", row === this.#selected);
      },
    });
    this.#list.element.addEventListener("scroll", () => this.#drawControls());
    this.#list.element.onkeydown = (event) => this.#onKey(event);
    const head = h("div", "card-head", h("h2", {}, "Merged view"), this.#controls);
    this.element = h(
      "div",
      "records",
      h("section", "card", head, this.#list.element),
      this.#inspector,
    );
  }

  /** @param {Branch | undefined} branch */
  focusOn(branch) {
    this.#change(() => (this.focus = branch));
  }

  /** A reader at the end stays there as items come. */
  draw() {
    const taken = this.#tree.rows.length + this.#tree.dropped;
    if (this.#madeAt !== taken) [this.#rows, this.#madeAt] = [this.#choose(), taken];
    this.#list.show(this.#rows, this.#list.isAtEnd && !this.#selected);
    this.#drawControls();
  }

  #choose() {
    const [tree, focus] = [this.#tree, this.focus];
    let rows = tree.rows;
    if (focus) rows = rows.filter((row) => row.branch.trail.includes(focus));
    if (this.#hidesSuperseded) rows = rows.filter((row) => !tree.isSuperseded(row.item));
    return this.#isNested ? nested(rows) : rows;
  }

  /** @param {() => unknown} change */
  #change(change) {
    change();
    this.#madeAt = -1;
    this.draw();
  }

  #drawControls() {
    /** @param {string} label @param {boolean} isOn @param {() => unknown} change */
    const toggle = (label, isOn, change) =>
      Object.assign(
        button(label, () => this.#change(change)),
        { ariaPressed: String(isOn) },
      );
    const toLatest = () => {
      this.#select(undefined);
      this.#list.show(this.#rows, true);
    };
    update(
      this.#controls,
      h("span", {}, !this.#list.isAtEnd && button("↓ Latest", toLatest, "quiet")),
      h("span", {}, this.focus && button(`Only ${this.focus.name} ✕`, this.#onUnfocus)),
      h(
        "span",
        {},
        this.#tree.hasSuperseded &&
          toggle(
            "Hide superseded",
            this.#hidesSuperseded,
            () => (this.#hidesSuperseded = !this.#hidesSuperseded),
          ),
      ),
      h("span", "switch", [
        toggle("In order", !this.#isNested, () => (this.#isNested = false)),
        toggle("By stream", this.#isNested, () => (this.#isNested = true)),
      ]),
    );
  }

  /** @param {Row} row */
  #line(row) {
    const { item, branch, time, waited } = row;
    const line = h(
      "div",
      { className: "line", role: "listitem", onclick: () => this.#select(row) },
      h("time", {}, item.time && `+${duration(time - this.#tree.root.start)}`),
      h(
        "span",
        "rails",
        branch.trail.map(({ hue }) => styled(h("i"), { hue })),
      ),
      h("span", "source", branch.name),
      describe(item),
      waited > 0 && h("span", "faint", `after ${duration(waited)}`),
    );
    return styled(line, { hue: branch.hue });
  }

  /** @param {Row | undefined} row */
  #select(row) {
    this.#selected = row;
    this.#inspector.hidden = !row;
    update(this.#inspector, row && inspector(row, () => this.#select(undefined)));
    this.#list.show(this.#rows);
  }

  /** @param {KeyboardEvent} event */
  #onKey(event) {
    if (event.key === "Escape") return this.#select(undefined);
    const step = { ArrowUp: -1, ArrowDown: 1 }[event.key];
    if (!step) return;
    const index =
      this.#rows.indexOf(this.#selected ?? this.#list.visible[0]) + (this.#selected ? step : 0);
    if (!this.#rows[index]) return;
    event.preventDefault();
    this.#select(this.#rows[index]);
    this.#list.reveal(index);
  }
}

/** Puts each branch's rows under the record that last linked it. @param {Row[]} rows */
function nested(rows) {
  /** @typedef {(Row | Group)[]} Group */
  /** @type {Group} */
  const top = [];
  /** @type {Map<Branch, Group>} */
  const groups = new Map();
  for (const row of rows) {
    const group = groups.get(row.branch) ?? top;
    group.push(row);
    if (!row.opens) continue;
    /** @type {Group} */
    const inner = [];
    groups.set(row.opens, inner);
    group.push(inner);
  }
  /** @type {Row[]} */
  const flat = [];
  /** @type {(entry: Row | Group) => unknown} */
  const walk = (entry) => (Array.isArray(entry) ? entry.forEach(walk) : flat.push(entry));
  walk(top);
  return flat;
}
