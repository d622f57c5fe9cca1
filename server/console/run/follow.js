// Reads a merged view or the feed, in the short form that docs/http.md calls rows.

import { ApiError, parseJson, send } from "../data/api.js";
import { repeat } from "../data/poll.js";
import { Entry } from "./entry.js";

/** How often a view is asked for news: just after it had some, and once it has gone quiet. */
const [BUSY_MS, QUIET_MS] = [100, 1000];
const SILENCE_MS = 45_000;
/** Reading stops this often, so that the page can scroll and take clicks meanwhile. */
const SLICE_MS = 6;
/** A row has its slot, its offset, how much later than its model it is, its mark and its value. */
const ROW_FIELDS = 5;

/**
 * @typedef {object} Batch
 * @property {Entry[]} entries
 * @property {number} characters how long their JSON was
 * @property {string} position where to go on after them
 * @property {"finished" | "caught_up"} [end]
 */

/**
 * Keeps up with a view until it is finished, and goes on where it was after any outage.
 * @param {"follow" | "feed"} call
 * @param {Fields} query
 * @param {Fields} start where the first request begins
 * @param {AbortSignal} signal
 * @param {(batch: Batch) => unknown} onBatch reading waits for a promise that it gives
 */
export function follow(call, query, start, signal, onBatch) {
  const progress = {
    /** Whether it has come to the end of the view at least once. */
    hasCaughtUp: false,
    isFinished: false,
    /** Why the last request failed. @type {ApiError | undefined} */
    error: undefined,
  };
  const over = new AbortController();
  let [after, pause] = ["", BUSY_MS];
  repeat(AbortSignal.any([signal, over.signal]), async () => {
    pause = Math.min(pause * 1.5, QUIET_MS);
    try {
      for await (const batch of read(call, { ...query, ...(after ? { after } : start) }, signal)) {
        after = batch.position || after;
        if (batch.entries.length > 0) pause = BUSY_MS;
        progress.error = undefined;
        progress.hasCaughtUp ||= batch.end !== undefined;
        progress.isFinished = batch.end === "finished";
        await onBatch(batch);
      }
    } catch (cause) {
      progress.error = ApiError.of(cause);
      pause = QUIET_MS;
    }
    const { error, isFinished } = progress;
    // A stream that does not exist yet may still begin.
    const mayPass = !error || error.retryable || (error.kind === "not_found" && !after);
    if (isFinished || !mayPass) over.abort();
    return pause;
  });
  return progress;
}

/**
 * All that a view has at this moment. The last batch has an `end`.
 * @param {"follow" | "feed"} call @param {Fields} query @param {AbortSignal} signal
 * @returns {AsyncGenerator<Batch>}
 */
export async function* read(call, query, signal) {
  const decoder = new Decoder();
  let sliceStart = performance.now();
  for await (const events of eventsOf(call, { ...query, wait: false }, signal)) {
    for (const event of events) {
      decoder.add(event);
      if (decoder.batch.end) return yield decoder.take();
      if (performance.now() - sliceStart < SLICE_MS) continue;
      yield decoder.take();
      await new Promise((resolve) => setTimeout(resolve));
      sliceStart = performance.now();
    }
    yield decoder.take();
  }
  throw new TypeError("the answer was cut off");
}

/** Turns server-sent events into entries. */
class Decoder {
  /** @type {Batch} */
  batch = { entries: [], characters: 0, position: "" };
  /** Each slot's model, and its position without the mark. @type {[Entry, string][]} */
  #slots = [];

  take() {
    const { batch } = this;
    this.batch = { entries: [], characters: 0, position: "" };
    return batch;
  }

  /** @param {string} text */
  add(text) {
    /** @type {Record<string, string>} */
    const fields = {};
    for (const line of text.split("\n")) {
      const colon = line.indexOf(": ");
      fields[line.slice(0, colon)] = line.slice(colon + 2);
    }
    const [{ event, id, data }, { batch }] = [fields, this];
    batch.position = id ?? batch.position;
    if (!data) return;
    batch.characters += data.length;
    const value = parseJson(data);
    if (event === "failure") throw new ApiError(value.error);
    if (event === "end") [batch.end, batch.position] = [value.end, value.position];
    else if (event === "rows") this.#addRows(value);
    else if (event === "model") {
      const model = Entry.of(value[1]);
      this.#slots[value[0]] = [model, id.slice(0, id.lastIndexOf("."))];
      batch.entries.push(model);
    } else if (!event) batch.entries.push(Entry.of(value));
  }

  /** @param {any[]} values */
  #addRows(values) {
    for (let at = 0; at < values.length; at += ROW_FIELDS) {
      const [model] = this.#slots[values[at]];
      const time = model.time + values[at + 2];
      this.batch.entries.push(new Entry(model.form, values[at + 1], time, values[at + 4], model));
    }
    const [slot, , , mark] = values.slice(-ROW_FIELDS);
    this.batch.position = this.#slots[slot][1] + mark;
  }
}

/**
 * The text of one answer's events, as they come.
 * @param {string} call @param {Fields} query @param {AbortSignal} signal
 */
async function* eventsOf(call, query, signal) {
  const request = new AbortController();
  /** @template T @param {Promise<T>} promise */
  const unlessSilent = (promise) => {
    const timer = setTimeout(() => request.abort(), SILENCE_MS);
    return promise.finally(() => clearTimeout(timer));
  };
  const init = {
    headers: { accept: "text/event-stream; form=rows" },
    signal: AbortSignal.any([signal, request.signal]),
  };
  const { body } = await unlessSilent(send(call, query, init));
  const reader = body?.pipeThrough(new TextDecoderStream()).getReader();
  try {
    for (let partial = ""; reader;) {
      const { done, value } = await unlessSilent(reader.read());
      if (done) return;
      partial += value;
      if (!value.includes("\n")) continue;
      const events = partial.split("\n\n");
      partial = events.pop() ?? "";
      yield events;
    }
  } finally {
    // An answer that has all but ended is left to end, so that its connection is used again.
    setTimeout(() => request.abort(), BUSY_MS);
  }
}
