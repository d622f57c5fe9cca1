// Searches a run's rows, a slice at a time, so that typing stays quick in a run of any size.

import { redraw } from "../ui/dom.js";
import { outcomePayload, valueText } from "../ui/format.js";

/** @import { Row } from "./rows.js" */

const SLICE_MS = 12;

export class Finder {
  /** @type {Row[]} */
  matches = [];
  isDone = false;
  #searched = 0;
  /** Rows that did not match, and may still grow. @type {Set<Row>} */
  #growing = new Set();

  /** @param {string} words */
  constructor(words) {
    this.words = words;
    this.pattern = new RegExp(words.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"), "i");
  }

  /** Goes on where the last call stopped. @param {Row[]} rows which only grow at their end */
  search(rows) {
    const deadline = performance.now() + SLICE_MS;
    for (const row of this.#growing) this.#try(row);
    while (this.#searched < rows.length) {
      this.#try(rows[this.#searched++]);
      if (this.#searched % 64 === 0 && performance.now() > deadline) break;
    }
    this.isDone = this.#searched === rows.length;
    if (!this.isDone) redraw();
    return this.matches;
  }

  /** @param {Row} row */
  #try(row) {
    const isMatch = this.pattern.test(contentOf(row)) || this.pattern.test(namesOf(row));
    if (isMatch) this.matches.push(row);
    if (!isMatch && row.isOpen) this.#growing.add(row);
    else this.#growing.delete(row);
  }
}

/** All that a row's payload says. @param {Row} row */
export function contentOf({ text, first: { form, value } }) {
  if (text !== undefined) return text;
  if (form.base64 !== undefined) return "";
  if (value !== undefined) return valueText(value);
  const payload = form.job ?? (form.close && outcomePayload(form.close));
  return payload?.text ?? valueText(payload?.data) ?? "";
}

/** What a row names, apart from its payload. @param {Row} row */
function namesOf({ first: { form, event, value, lane } }) {
  if (value !== undefined) return event ? `${event} ${lane.name}` : "";
  const { open, join, job, report, reason } = form;
  return [
    lane.name,
    open?.name,
    open?.stream,
    join?.name,
    job?.id,
    job?.link,
    job?.queue,
    report,
    reason,
  ].join(" ");
}
