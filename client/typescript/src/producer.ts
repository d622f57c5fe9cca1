/** The calls that write to a stream. */

import * as entries from "./entries.js";
import { readInfo } from "./forms.js";
import type { StreamInfo } from "./info.js";
import { toJson } from "./json.js";
import { type Ack, type Identity, Ledger } from "./ledger.js";
import { type StreamLike, type StreamRef, toRef } from "./stream-ref.js";
import type { Connection } from "./transport/connection.js";

/** With this much gathered, `pipe` waits before it takes more from its source. */
const PIPED_BATCH_ENTRIES = 1000;
const PIPED_BATCH_CHARACTERS = 256 << 10;

/**
 * Writes batches to one stream, each exactly once and in the order of the calls.
 *
 * A call queues its batch at once. Await it to know that the batch is on disk, or go on and `flush`
 * later. A refused batch stops all that were queued behind it, and every new one until the refusal
 * has been thrown, by awaiting that batch or by `flush`. The next batch then takes its place. After
 * an error that `mayHaveWritten`, send the same batch again: if it had landed, it is a duplicate.
 */
export class StreamProducer {
  readonly name: StreamRef;
  readonly #connection: Connection;
  readonly #ledger: Ledger;

  /** @internal */
  constructor(connection: Connection, name: StreamRef, identity: Identity) {
    this.name = name;
    this.#connection = connection;
    this.#ledger = new Ledger(connection, name, identity);
  }

  get attempt(): number {
    return this.#ledger.next.attempt;
  }

  /** How many batches this attempt has stored. */
  get sequence(): number {
    return this.#ledger.next.sequence;
  }

  /** @internal */
  get hasGivenUp(): boolean {
    return this.#ledger.hasGivenUp;
  }

  /**
   * Queues one batch of values, `StreamLink`s, `Join`s, `JobSpec`s and, last, an outcome. An entry
   * that cannot be encoded throws here, and nothing is queued.
   */
  append(...batch: unknown[]): Promise<Ack> {
    return this.appendWith({}, batch);
  }

  /** Appends only if `expectedOffset` is the stream's next offset. */
  appendAt(expectedOffset: number, ...batch: unknown[]): Promise<Ack> {
    return this.appendWith({ expected_offset: expectedOffset ?? NaN }, batch);
  }

  /** @internal */
  appendWith(fields: object, batch: unknown[]): Promise<Ack> {
    const append = { ...fields, entries: batch.map(entries.writeEntry) };
    return this.#ledger.enter(toJson(append).slice(1, -1));
  }

  /**
   * Appends all that `source` yields, such as a model's tokens. What arrives while one batch is on
   * its way goes into the next, so a round trip does not limit the rate. A refusal ends the source.
   */
  async pipe(source: AsyncIterable<unknown> | Iterable<unknown>): Promise<void> {
    let [gathered, characters]: [string[], number] = [[], 0];
    let sending: Promise<void> | undefined;
    let refusal: { error: unknown } | undefined;
    const send = (): void => {
      sending = undefined;
      if (gathered.length === 0) return;
      const ack = this.#ledger.enter(`"entries":[${gathered.join(",")}]`);
      [gathered, characters] = [[], 0];
      sending = ack.then(send, (error: unknown) => void (refusal = { error }));
    };
    try {
      for await (const entry of source) {
        const json = toJson(entries.writeEntry(entry));
        characters += json.length;
        gathered.push(json);
        if (!sending) send();
        if (gathered.length >= PIPED_BATCH_ENTRIES || characters >= PIPED_BATCH_CHARACTERS) {
          await sending;
        }
        if (refusal) break;
      }
    } finally {
      while (sending && !refusal) await sending;
    }
    if (refusal) throw refusal.error;
  }

  /** Waits for every batch queued so far, and throws a refusal that has not been thrown. */
  flush(): Promise<void> {
    return this.#ledger.flush();
  }

  /** Brings a workflow's stream into the view. */
  link(name: string, stream: StreamLike, options?: entries.LinkOptions): Promise<Ack> {
    return this.append(new entries.StreamLink(name, stream, options));
  }

  /** Holds back the rest of this stream, in the view, until the link is done. */
  join(name: string, until?: number): Promise<Ack> {
    return this.append(new entries.Join(name, until));
  }

  /** Joins at `child`'s present end, and gives that offset, where its next turn's link starts. */
  async joinAtEnd(name: string, child: StreamLike): Promise<number> {
    // The child may exist only through a link that is still on its way.
    await this.flush();
    const stream = String(toRef(child));
    const { next } = readInfo<StreamInfo>(await this.#connection.query("get_stream", { stream }));
    await this.join(name, next);
    return next;
  }

  /** Enqueues a job, whose id is in the `Ack`. With a `link` name it shows in the view. */
  enqueue(queue: string, payload: unknown, options?: entries.JobSpec["options"]): Promise<Ack> {
    return this.append(new entries.JobSpec(queue, payload, options));
  }

  /** Closes the stream as completed, with a result if one is given. */
  close(result?: unknown): Promise<Ack> {
    return this.append(new entries.Completed(result));
  }

  /** Closes the stream as failed, with a value or an `Error`. */
  fail(error: unknown): Promise<Ack> {
    return this.append(new entries.Failed(error));
  }
}
