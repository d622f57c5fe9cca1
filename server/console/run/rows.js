// Turns a run's entries into the rows that a reader chose to see. It takes each entry once, as it comes.

import { carriesOn, wordsOf } from "./tokens.js";

/** @import { Entry } from "./entry.js" */
/** @import { Lane } from "./lane.js" */
/** @import { Tree } from "./tree.js" */

/** A text goes on in a new row at the first end of a sentence past this length. */
const PARAGRAPH_CHARACTERS = 1200;
/** No row is joined to more than this, even if no sentence ends. */
const MAX_CHARACTERS = 4000;
const END_OF_SENTENCE = /(\n|[.!?。]\s*)$/;

/**
 * @typedef {object} Choice
 * @property {Lane} [lane] only this lane, and those below it
 * @property {boolean} isNested each stream's rows lie under the record that linked it
 * @property {boolean} joinsTokens
 * @property {boolean} hidesSuperseded
 * @property {number} [forkedAt] a fork's own text begins a new row at this offset of the root
 */

/** One entry, or tokens in a row from one writer. */
export class Row {
  count = 1;
  /** Whether its text began in the row before. */
  isContinued = false;
  /** Whether more tokens may yet be joined to it. */
  isOpen = false;

  /** @param {Entry} entry @param {string} [text] its words, if it is shown as text */
  constructor(entry, text) {
    this.first = entry;
    this.last = entry;
    this.text = text;
  }

  /** Also true of a copy of one of its records, from another read. @param {Entry} entry */
  holds(entry) {
    const { first, last } = this;
    if (entry.offset === undefined) return first === entry;
    const isInRange =
      (first.offset ?? Infinity) <= entry.offset && entry.offset <= (last.offset ?? 0);
    return isInRange && first.form.stream === entry.form.stream;
  }
}

/** @typedef {(Row | Group)[]} Group */

export class Rows {
  /** In the view's order. Rows are only ever added at its end. @type {Row[]} */
  inOrder = [];
  #tree;
  #choice;
  #taken = 0;
  #madeWith;
  /** Each lane's last row, while tokens can be joined to it. @type {Map<Lane, Row>} */
  #open = new Map();
  /** @type {Group} */
  #outermost = [];
  /** Where each stream's next rows go when they are nested. @type {Map<Lane, Group>} */
  #groups = new Map();
  /** @type {Row[]} */
  #nested = [];

  /** @param {Tree} tree @param {Choice} choice */
  constructor(tree, choice) {
    this.#tree = tree;
    this.#choice = choice;
    this.#madeWith = this.#removals();
  }

  /** Whether entries that have rows here have since been dropped, or hidden. */
  get isOutdated() {
    return this.#madeWith !== this.#removals();
  }

  #removals() {
    return this.#tree.dropped + (this.#choice.hidesSuperseded ? this.#tree.supersessions : 0);
  }

  /** Takes the entries that have come since the last call, and gives all rows in the chosen order. */
  update() {
    const [tree, { lane, hidesSuperseded, isNested }] = [this.#tree, this.#choice];
    for (; this.#taken < tree.entries.length; this.#taken += 1) {
      const entry = tree.entries[this.#taken];
      if (lane && !entry.lane.isWithin(lane)) continue;
      if (!(hidesSuperseded && tree.isSuperseded(entry))) this.#add(entry);
    }
    if (!isNested) return this.inOrder;
    if (this.#nested.length < this.inOrder.length) this.#nested = flatten(this.#outermost, []);
    return this.#nested;
  }

  /** @param {Entry} entry */
  #add(entry) {
    const { joinsTokens, isNested, forkedAt } = this.#choice;
    if (joinsTokens && isBookkeeping(entry)) return;
    const isText = joinsTokens && !entry.event && entry.form.base64 === undefined;
    const words = isText ? wordsOf(entry.value) : undefined;
    const before = this.#open.get(entry.lane);
    const isFirstOwn = entry.offset === forkedAt && entry.lane === this.#tree.root;
    const continues =
      before !== undefined && words !== undefined && !isFirstOwn && isNextToken(before, entry);
    if (continues && !isFull(before, words)) {
      before.text += words;
      before.last = entry;
      before.count += 1;
      return;
    }
    const row = new Row(entry, words);
    row.isContinued = continues;
    row.isOpen = words !== undefined;
    if (before) before.isOpen = false;
    if (row.isOpen) this.#open.set(entry.lane, row);
    else if (before) this.#open.delete(entry.lane);
    this.inOrder.push(row);
    if (isNested) this.#nest(row);
  }

  /** @param {Row} row */
  #nest(row) {
    const group = this.#groups.get(row.first.lane.owner) ?? this.#outermost;
    group.push(row);
    const opened = this.#tree.opened.get(row.first);
    if (!opened) return;
    /** @type {Group} */
    const inner = [];
    this.#groups.set(opened, inner);
    group.push(inner);
  }
}

/** @param {Row} row @param {Entry} entry */
function isNextToken({ last, count, isContinued }, { form, value }) {
  const isSameWriter = last.form.producer === form.producer && last.form.attempt === form.attempt;
  return isSameWriter && carriesOn(last.value, value, count > 1 || isContinued);
}

/** @param {Row} row @param {string} words */
function isFull({ text = "", last }, words) {
  if (text.length + words.length > MAX_CHARACTERS) return true;
  return text.length > PARAGRAPH_CHARACTERS && END_OF_SENTENCE.test(wordsOf(last.value) ?? "");
}

/** Whether it only repeats what the rows beside it say. @param {Entry} entry */
function isBookkeeping({ form, event, value }) {
  if (form.report === "OPENED") return !form.reason;
  if (form.report === "DONE") return form.outcome !== undefined;
  if (event === "finished") return value === "" && !/\/step:[^/]*$/.test(form.producer ?? "");
  return event === "sealed" || event === "closed";
}

/** @param {Group} group @param {Row[]} rows */
function flatten(group, rows) {
  for (const each of group) {
    if (each instanceof Row) rows.push(each);
    else flatten(each, rows);
  }
  return rows;
}
