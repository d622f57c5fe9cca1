/** The calls that write to a stream. */

import * as entries from "./entries.js";
import { readInfo } from "./forms.js";
import type { StreamInfo } from "./info.js";
import { toJson } from "./json.js";
import type { Batch, Identity } from "./ledger.js";
import type { Ack, PendingAck } from "./pending-ack.js";
import { type StreamLike, type StreamRef, toRef } from "./stream-ref.js";
import type { TraceContext } from "./trace.js";
import type { Connection } from "./transport/connection.js";

/** A pipe has one batch on its way, and gathers the next meanwhile. */
const PIPED_BATCHES = 2;

/** Where a producer's batches go: to a ledger, or first through a job's journal. */
export interface Sink {
  readonly next: Identity;
  /** For the output of a job, the trace that it was enqueued in. */
  readonly trace?: TraceContext | undefined;
  /** `forms` are the batch's entries before they were turned into JSON. */
  enter(batch: Batch, forms: object[]): PendingAck;
  flush(): Promise<void>;
}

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
  readonly #sink: Sink;

  /** @internal */
  constructor(connection: Connection, name: StreamRef, sink: Sink) {
    this.name = name;
    this.#connection = connection;
    this.#sink = sink;
  }

  /** The attempt that this producer writes in, from 1. */
  get attempt(): number {
    return this.#sink.next.attempt;
  }

  /** How many batches this attempt has stored. */
  get sequence(): number {
    return this.#sink.next.sequence;
  }

  /**
   * Queues one batch of values, `StreamLink`s, `Join`s, `JobSpec`s and, last, an outcome. An entry
   * that cannot be encoded throws here, and nothing is queued.
   */
  append(...batch: unknown[]): Promise<Ack> {
    return this.appendWith(undefined, batch);
  }

  /** Appends only if `expectedOffset` is the stream's next offset, or else throws `MovedError`. */
  appendAt(expectedOffset: number, ...batch: unknown[]): Promise<Ack> {
    return this.appendWith({ expected_offset: expectedOffset ?? NaN }, batch);
  }

  /** @internal */
  appendWith(fields: object | undefined, batch: unknown[]): Promise<Ack> {
    const forms = batch.map((entry) => entries.writeEntry(entry, this.#sink.trace));
    const json = {
      entries: toJson(forms).slice(1, -1),
      fields: fields && toJson(fields).slice(1, -1),
    };
    return this.#sink.enter(json, forms);
  }

  /**
   * Appends all that `source` yields, such as a model's tokens. What arrives while one batch is on
   * its way goes into the next, so a round trip does not limit the rate. A refusal ends the source.
   */
  async pipe(source: AsyncIterable<unknown> | Iterable<unknown>): Promise<void> {
    const unanswered: PendingAck[] = [];
    const drain = async () => {
      for (const ack of unanswered) await ack;
    };
    let isRefused = false;
    try {
      for await (const entry of source) {
        if (isRefused) break;
        const form = entries.writeEntry(entry, this.#sink.trace);
        const ack = this.#sink.enter({ entries: toJson(form), mayGather: true }, [form]);
        if (ack === unanswered.at(-1)) continue;
        ack.answer.catch(() => (isRefused = true));
        if (unanswered.push(ack) <= PIPED_BATCHES) continue;
        await unanswered[0];
        void unanswered.shift();
      }
    } catch (error) {
      await drain().catch(() => {});
      throw error;
    }
    await drain();
  }

  /** Waits until all queued batches are answered, and throws any refusal not yet thrown. */
  flush(): Promise<void> {
    return this.#sink.flush();
  }

  /** Links another stream into this stream's view, under `name`. */
  link(name: string, stream: StreamLike, options?: entries.LinkOptions): Promise<Ack> {
    return this.append(new entries.StreamLink(name, stream, options));
  }

  /** Makes followers finish the link `name` before they go on with this stream. See `Join`. */
  join(name: string, until?: number): Promise<Ack> {
    return this.append(new entries.Join(name, until));
  }

  /**
   * Joins the link `name` at the present end of `child`, which stays open for more. Returns that
   * offset. To show the child's next turn, link it again from there.
   */
  async joinAtEnd(name: string, child: StreamLike): Promise<number> {
    // The child may exist only through a link that is still on its way.
    await this.flush();
    const stream = String(toRef(child));
    const { next } = readInfo<StreamInfo>(await this.#connection.query("get_stream", { stream }));
    await this.join(name, next);
    return next;
  }

  /**
   * Enqueues a job from this stream. The job's id is in the `jobs` of the `Ack`. With a `link`
   * name, the job's output shows in this stream's view.
   */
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
