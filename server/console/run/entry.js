// One item of a view or of the feed. A run may have millions, so those that the server sends as rows
// share all that they have in common.

/** @import { Lane } from "./lane.js" */

export class Entry {
  /** The part of its run that it belongs to. @type {Lane} */
  lane = /** @type {any} */ (undefined);

  /**
   * @param {Item} form its fields, but for the next three, which may be those of its `model`
   * @param {number | undefined} offset
   * @param {number} time 0 for a report, until its run gives it one
   * @param {unknown} value its `data`, `text` or `base64`. It is undefined for all but data records
   * @param {Entry} [model] an earlier entry with the same `form`
   */
  constructor(form, offset, time, value, model) {
    this.form = form;
    this.offset = offset;
    this.time = time;
    this.value = value;
    this.model = model;
  }

  /** @param {Item} item */
  static of(item) {
    const value = item.text ?? item.base64 ?? item.data;
    return new Entry(item, item.offset, item.time ? Date.parse(item.time) : 0, value);
  }

  /** What a job's own record says, such as `started` or `info`. */
  get event() {
    return this.form.headers?.["anabranch-event"];
  }

  /** @returns {Payload | undefined} */
  get payload() {
    const { form, value } = this;
    if (value === undefined) return undefined;
    if (form.base64 !== undefined) return { base64: String(value) };
    return form.text === undefined ? { data: value } : { text: String(value) };
  }
}
