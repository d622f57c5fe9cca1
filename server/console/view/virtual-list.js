// A list that has elements only for the rows in sight, so its length costs nothing.

import { h, styled } from "../dom.js";

const SPARE_ROWS = 6;

/** @template T */
export class VirtualList {
  /** @type {T[]} */
  visible = [];
  /** As of the last draw, so a list whose box has just shrunk is still at its end. */
  isAtEnd = true;
  #scrollTop = 0;
  #keepsToEnd = false;
  /** @type {T[]} */
  #items = [];
  /** @type {Map<T, HTMLElement>} */
  #elements = new Map();
  #canvas = h("div", "canvas");
  #rowHeight;
  #create;
  #refresh;

  /**
   * @param {object} options
   * @param {string} options.label
   * @param {number} options.rowHeight
   * @param {(item: T) => HTMLElement} options.create
   * @param {(item: T, element: HTMLElement) => void} options.refresh called at every draw
   * @param {AbortSignal} options.signal
   */
  constructor({ label, rowHeight, create, refresh, signal }) {
    this.#rowHeight = rowHeight;
    this.#create = create;
    this.#refresh = refresh;
    const properties = { className: "list", role: "list", ariaLabel: label, tabIndex: 0 };
    this.element = styled(h("div", properties, this.#canvas), { row: `${rowHeight}px` });
    this.element.onscroll = () => {
      if (this.element.scrollTop < this.#scrollTop) this.#keepsToEnd = false;
      this.#draw();
    };
    const resizes = new ResizeObserver(() => this.#draw());
    resizes.observe(this.element);
    signal.addEventListener("abort", () => resizes.disconnect());
  }

  /** @param {T[]} items @param {boolean} [toEnd] */
  show(items, toEnd = false) {
    this.#items = items;
    styled(this.#canvas, { rows: items.length });
    this.#keepsToEnd = toEnd;
    this.#draw();
  }

  /** Scrolls as little as will show this row. @param {number} index */
  reveal(index) {
    const [top, { scrollTop, clientHeight }] = [index * this.#rowHeight, this.element];
    this.element.scrollTop = Math.min(
      top,
      Math.max(scrollTop, top + this.#rowHeight - clientHeight),
    );
  }

  #draw() {
    if (this.#keepsToEnd) this.element.scrollTop = this.element.scrollHeight;
    const { scrollTop, clientHeight, scrollHeight } = this.element;
    this.#scrollTop = scrollTop;
    this.isAtEnd = scrollHeight - scrollTop - clientHeight < this.#rowHeight;
    const first = Math.max(0, Math.floor(scrollTop / this.#rowHeight) - SPARE_ROWS);
    this.visible = this.#items.slice(
      first,
      Math.ceil((scrollTop + clientHeight) / this.#rowHeight) + SPARE_ROWS,
    );
    const before = this.#elements;
    this.#elements = new Map(
      this.visible.map((item) => [item, before.get(item) ?? this.#create(item)]),
    );
    for (const [item, element] of before) if (!this.#elements.has(item)) element.remove();

    styled(this.#canvas, { first });
    let next = this.#canvas.firstChild;
    for (const [item, element] of this.#elements) {
      this.#refresh(item, element);
      // An element that stays where it is keeps its selection and focus.
      if (element === next) next = element.nextSibling;
      else this.#canvas.insertBefore(element, next);
    }
  }
}
