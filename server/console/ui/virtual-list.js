// A list that has elements only for the rows in sight, so its length costs nothing.
//
// Rows may differ in height, and may come and go anywhere. So the list remembers which row is at the
// top of its box, its anchor, and after each redraw puts that row back where it was. The scroll bar
// only estimates the room for the rows that are not drawn.

import { h, redraw } from "./dom.js";

const SPARE_ROWS = 12;
/** Browsers cannot scroll an element that is much taller. */
const MAX_HEIGHT = 8_000_000;
/** Setting the scroll position stops a smooth scroll, so that waits until one has been over this long. */
const SETTLE_MS = 300;

/** @template T */
export class VirtualList {
  /** The row that the keyboard or the last click has come to. @type {T | undefined} */
  cursor;
  /** Whether the list shows its end, and stays there as rows come. */
  isAtEnd;
  /** Whether there is more to scroll down to. */
  hasMoreBelow = false;
  /** @type {T[]} */
  visible = [];
  #options;
  /** @type {T[]} */
  #rows = [];
  /** `offset` is how far the row is scrolled out of the box. @type {{ row?: T, index: number, offset: number }} */
  #anchor = { index: 0, offset: 0 };
  /** The index of the first row that is drawn. */
  #first = 0;
  /** The height that a row which is not drawn is taken to have. */
  #usualHeight = 0;
  #mustShowCursor = false;
  #scroll = { top: 0, at: 0 };
  /** @type {HTMLElement | undefined} */
  #box;

  /**
   * @param {object} options
   * @param {string} options.label
   * @param {number} options.rowHeight the least that a row has
   * @param {boolean} options.followsEnd whether it opens at its end, and stays there as rows come
   * @param {(row: T) => [Properties, Child]} options.draw
   * @param {(row: T) => void} options.onPick called for a click, or for Enter
   * @param {(key: string, row: T | undefined) => void} [options.onKey] called for other keys
   */
  constructor(options) {
    this.#options = options;
    this.isAtEnd = options.followsEnd;
  }

  /** Puts a row at the top of the box, or this many pixels above it. */
  scrollTo(/** @type {number} */ index, offset = 0) {
    this.isAtEnd = false;
    this.#anchor = { index, offset };
  }

  scrollToEnd() {
    this.isAtEnd = true;
  }

  /** The row at the top of the box, and how far it is scrolled out. */
  get top() {
    return this.#anchor;
  }

  /** @param {T[]} rows */
  view(rows) {
    const { label, rowHeight, draw } = this.#options;
    this.#readScroll();
    this.#rows = rows;
    const fitting = Math.ceil((this.#box?.clientHeight || innerHeight) / rowHeight);
    const index = this.isAtEnd ? Math.max(0, rows.length - fitting) : this.#findAnchor();
    this.#first = Math.max(0, Math.min(index, rows.length - fitting) - SPARE_ROWS);
    this.visible = rows.slice(this.#first, index + fitting + SPARE_ROWS);
    const cursorId = `${label}-cursor`.replaceAll(" ", "-");
    const options = this.visible.map((row) => {
      const [properties, content] = draw(row);
      const id = row === this.cursor ? cursorId : undefined;
      const onclick = () => this.#click(row);
      return h("div", { ...properties, key: row, role: "option", id, onclick }, content);
    });
    const properties = {
      class: "list",
      role: "listbox",
      tabindex: 0,
      "aria-label": label,
      "aria-activedescendant": this.#drawnAt(this.cursor) >= 0 ? cursorId : undefined,
      vars: { row: `${rowHeight}px` },
      onscroll: redraw,
      onkeydown: (/** @type {KeyboardEvent} */ event) => this.#press(event),
      ondrawn: (/** @type {HTMLElement} */ box) => this.#place(box),
    };
    return h("div", properties, h("div", "canvas", h("div", "rows", options)));
  }

  /** Its place among the drawn rows, or -1. @param {T | undefined} row */
  #drawnAt(row) {
    return row === undefined ? -1 : this.visible.indexOf(row);
  }

  /** Finds the anchor again, since rows may have come or gone above it. */
  #findAnchor() {
    const [rows, { row, index, offset }] = [this.#rows, this.#anchor];
    const found = row === undefined || rows[index] === row ? index : rows.indexOf(row);
    const place = Math.max(0, Math.min(found < 0 ? index : found, rows.length - 1));
    this.#anchor = { row: rows[place], index: place, offset };
    return place;
  }

  /** @param {HTMLElement} box */
  #partsOf(box) {
    const canvas = /** @type {HTMLElement} */ (box.firstChild);
    const block = /** @type {HTMLElement} */ (canvas.firstChild);
    return { canvas, block, elements: /** @type {HTMLElement[]} */ ([...block.children]) };
  }

  /** Moves the anchor to wherever the reader has scrolled since the last redraw. */
  #readScroll() {
    const box = this.#box;
    if (!box?.isConnected || box.scrollTop === this.#scroll.top) return;
    const isAtBottom = box.scrollHeight - box.scrollTop - box.clientHeight < 2;
    this.#scroll = { top: box.scrollTop, at: performance.now() };
    this.isAtEnd = this.#options.followsEnd && isAtBottom;
    this.#readAnchor(box);
    if (isAtBottom && this.#first + this.visible.length < this.#rows.length) {
      this.#anchor = { index: this.#rows.length - 1, offset: 0 };
    }
  }

  /** @param {HTMLElement} box */
  #readAnchor(box) {
    const { canvas, block, elements } = this.#partsOf(box);
    const inside = box.scrollTop - block.offsetTop;
    const at = elements.findIndex((it) => it.offsetTop + it.offsetHeight > inside);
    if (inside >= 0 && at >= 0) {
      const offset = inside - elements[at].offsetTop;
      this.#anchor = { row: this.visible[at], index: this.#first + at, offset };
      return;
    }
    // The box is past the drawn rows, so its place in the empty room says which row it is at.
    const last = this.#first + elements.length;
    const below = canvas.offsetHeight - block.offsetTop - block.offsetHeight;
    const place =
      inside < 0
        ? (this.#first * Math.max(0, box.scrollTop)) / (block.offsetTop || 1)
        : last + ((this.#rows.length - last) * (inside - block.offsetHeight)) / (below || 1);
    this.#anchor = { index: Math.floor(place), offset: (place % 1) * this.#options.rowHeight };
  }

  /** Sizes the room around the drawn rows, and scrolls to the anchor. @param {HTMLElement} box */
  #place(box) {
    this.#box = box;
    const { canvas, block, elements } = this.#partsOf(box);
    const height = block.offsetHeight;
    const anchor = elements[this.#anchor.index - this.#first];
    let inside = this.isAtEnd
      ? Math.max(0, height - box.clientHeight)
      : (anchor?.offsetTop ?? 0) + this.#anchor.offset;
    const cursor = this.#mustShowCursor && elements[this.#drawnAt(this.cursor)];
    if (cursor) {
      const bottom = cursor.offsetTop + cursor.offsetHeight;
      inside = Math.min(cursor.offsetTop, Math.max(inside, bottom - box.clientHeight));
    }
    this.#mustShowCursor = false;

    const isScrolling = performance.now() - this.#scroll.at < SETTLE_MS;
    if (!isScrolling && elements.length > 0) this.#usualHeight = height / elements.length;
    const roomPerRow = Math.min(this.#usualHeight, MAX_HEIGHT / (this.#rows.length || 1));
    const undisturbed = box.scrollTop - inside;
    const keepsScroll = isScrolling && !this.isAtEnd && undisturbed > 0 && this.#first > 0;
    const above = Math.round(keepsScroll ? undisturbed : this.#first * roomPerRow);
    const below = (this.#rows.length - this.#first - elements.length) * roomPerRow;
    canvas.style.height = `${Math.round(above + height + below)}px`;
    block.style.top = `${above}px`;
    if (Math.abs(box.scrollTop - above - inside) >= 1) box.scrollTop = above + inside;
    this.#scroll.top = box.scrollTop;
    const hasMoreBelow = box.scrollHeight - box.scrollTop - box.clientHeight >= 2;
    if (hasMoreBelow !== this.hasMoreBelow) redraw();
    this.hasMoreBelow = hasMoreBelow;
    if (elements.length > 0 && box.clientHeight > 0) this.#readAnchor(box);
  }

  /** @param {T} row */
  #click(row) {
    // A click that ends a selection of text is no choice of a row.
    if (!getSelection()?.isCollapsed) return;
    this.cursor = row;
    this.#options.onPick(row);
  }

  /** @param {KeyboardEvent} event */
  #press(event) {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const [rows, { key }] = [this.#rows, event];
    const drawnAt = this.#drawnAt(this.cursor);
    const from = drawnAt < 0 ? undefined : this.#first + drawnAt;
    /** @type {Record<string, number>} */
    const targets = {
      ArrowUp: from === undefined ? this.#anchor.index : from - 1,
      ArrowDown: from === undefined ? this.#anchor.index : from + 1,
      Home: 0,
      End: rows.length - 1,
    };
    if (key in targets) {
      event.preventDefault();
      this.cursor = rows[targets[key]] ?? this.cursor;
      this.#mustShowCursor = true;
      this.isAtEnd = key === "End" && this.#options.followsEnd;
      if (key === "Home" || key === "End") this.#anchor = { index: targets[key], offset: 0 };
    } else if (key === "Enter" && this.cursor !== undefined) {
      this.#options.onPick(this.cursor);
    }
    this.#options.onKey?.(key, this.cursor);
  }
}
