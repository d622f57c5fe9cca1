/** The items in the events of a follow, where most data records are short rows. */

import { type ItemForm, readDataRecord, readItem } from "./forms.js";
import type { FollowItem } from "./items.js";
import { parseJson } from "./json.js";
import type { ServerEvent } from "./transport/events.js";
import { fromBase64 } from "./values.js";

/** A row has its slot, its offset, how much later than its model it is, its mark and its value. */
const ROW_FIELDS = 5;

/** A whole record, which the later rows of its slot are like. */
interface Model {
  form: ItemForm;
  timeMs: number;
  /** Its position without its mark. */
  page: string;
}

export class ItemReader<T> {
  readonly #models: Model[] = [];

  /** Gives nothing for an event of another kind. */
  read({ event, id, data }: ServerEvent): Iterable<FollowItem<T>> | undefined {
    if (event === "rows") return this.#readRows(parseJson(data) as unknown[]);
    if (event === "" && data !== "") return [whole(parseJson(data) as ItemForm, id)];
    if (event !== "model") return undefined;
    const [slot, form] = parseJson(data) as [number, ItemForm];
    const page = id.slice(0, id.lastIndexOf("."));
    this.#models[slot] = { form, timeMs: Date.parse(form.time), page };
    return [whole(form, id)];
  }

  /** Each item is made when it is asked for, so few outlive a collection of garbage. */
  *#readRows(fields: unknown[]): Generator<FollowItem<T>> {
    for (let at = 0; at < fields.length; at += ROW_FIELDS) {
      const { form, timeMs, page } = this.#models[fields[at] as number] as Model;
      const time = new Date(timeMs + (fields[at + 2] as number));
      const value =
        form.base64 === undefined ? fields[at + 4] : fromBase64(fields[at + 4] as string);
      const item = readDataRecord(form, fields[at + 1] as number, time, value) as FollowItem<T>;
      item.position = page + (fields[at + 3] as string);
      yield item;
    }
  }
}

function whole<T>(form: ItemForm, position: string): FollowItem<T> {
  return Object.assign(readItem<T>(form), { position });
}
