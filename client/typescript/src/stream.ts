/** Everything that is done to one stream. */

import { Consumer } from "./consumer.js";
import { ClosedError, DeniedError, IndeterminateError, NotFoundError } from "./errors.js";
import { Follower, type FollowOptions } from "./follow.js";
import { type ItemForm, readInfo, readOutcome, readRecord } from "./forms.js";
import type { Cancellation, StreamInfo, Trimmed } from "./info.js";
import type { Outcome, StreamRecord } from "./items.js";
import { type Identity, Ledger } from "./ledger.js";
import { type Ack } from "./pending-ack.js";
import { StreamProducer } from "./producer.js";
import { howItEnded } from "./reasons.js";
import { type Forceable, REMOVAL_WAIT_MS, setMaxAge } from "./retention.js";
import { type StreamLike, type StreamRef, toRef } from "./stream-ref.js";
import { type Abortable, type Connection, LONG_POLL_MS } from "./transport/connection.js";
import type { Request } from "./transport/exchange.js";
import { isGone } from "./transport/retry.js";
import { randomId } from "./values.js";

const FIRST_ATTEMPT = 1;
/** A cascade answers when it is done, which takes longer the more jobs it reaches. */
const CASCADE_WAIT_MS = 3_600_000;
/** A read's first page is small, so that it comes soon. Later ones are large, to need few calls. */
const LONG_READ_RECORDS = 10_000;

/** Where a read starts. Give at most one of these: the default is the oldest retained record. */
export interface ReadOptions extends Abortable {
  /** Starts at this offset. */
  from?: number;
  /** Starts this many data records before the end. */
  last?: number;
  /** Starts at the first record that was written at or after this time. */
  since?: Date;
}

/** The options of `StreamHandle.fork`. */
export interface ForkOptions {
  /** The offset of the first record to leave out. By default the fork has them all. */
  before?: number;
  /** When the fork is deleted. */
  expires?: Date;
  /** The fork is deleted after this long without an append or a read. */
  idleExpiryMs?: number;
}

interface ReadPage {
  records: ItemForm[];
  next: number;
  info: { stream_id: number; next: number };
}

interface ProducerInfo {
  streamId?: number;
  attempt?: number;
  nextSequence: number;
}

/** The calls on one stream, which need not exist yet. Get one from `Client.stream`. */
export class StreamHandle {
  readonly name: StreamRef;
  readonly #connection: Connection;

  /** @internal */
  constructor(connection: Connection, name: StreamRef) {
    this.#connection = connection;
    this.name = name;
  }

  /** Fetches the stream's state and offsets. Throws `NotFoundError` if it does not exist. */
  async info(): Promise<StreamInfo> {
    return readInfo(await this.#connection.query("get_stream", { stream: String(this.name) }));
  }

  /**
   * Creates the stream `name`, which begins with this one's records. They are shared and not
   * copied, and later appends to either stream do not show in the other. Repeating the call returns
   * the same fork.
   */
  async fork(name: StreamLike, options: ForkOptions = {}): Promise<StreamHandle> {
    const { before, expires, idleExpiryMs } = options;
    const stream = toRef(name);
    const request = { source: this.name, stream, before, expires, idle_expiry_ms: idleExpiryMs };
    await this.#connection.write("fork_stream", request);
    return new StreamHandle(this.#connection, stream);
  }

  /** Returns a new producer with a random id. Its resends are stored only once. */
  producer(): StreamProducer {
    return this.producerAt(randomId(), FIRST_ATTEMPT, 0);
  }

  /** Returns the producer called `id`, whose next batch has this attempt and sequence. */
  producerAt(id: string, attempt: number, sequence: number): StreamProducer {
    return this.#producer({ id, attempt, sequence });
  }

  /** Returns the producer called `id`, set to carry on after its last stored batch. */
  async resumeProducer(id: string): Promise<StreamProducer> {
    const { attempt = FIRST_ATTEMPT, nextSequence, streamId } = await this.#producerInfo(id);
    return this.#producer({ id, attempt, sequence: nextSequence, streamId });
  }

  /**
   * Returns the producer called `id`, set to start over in a new attempt. Its first batch fences
   * the earlier attempts and supersedes their data.
   */
  async restartProducer(id: string): Promise<StreamProducer> {
    const { attempt = FIRST_ATTEMPT - 1, streamId } = await this.#producerInfo(id);
    return this.#producer({ id, attempt: attempt + 1, sequence: 0, streamId });
  }

  #producer(identity: Identity): StreamProducer {
    const ledger = new Ledger(this.#connection, this.name, identity);
    return new StreamProducer(this.#connection, this.name, ledger);
  }

  async #producerInfo(producer: string): Promise<ProducerInfo> {
    const query = { stream: String(this.name), producer };
    return readInfo(await this.#connection.query("get_producer", query));
  }

  /** Appends one batch under an idempotency key. A repeat from any process stores nothing. */
  async appendOnce(key: string, ...batch: unknown[]): Promise<Ack> {
    return this.producerAt(key, FIRST_ATTEMPT, 0).append(...batch);
  }

  /** Reads this stream's own records up to its present end, and follows no links. */
  async *read<T = unknown>(options: ReadOptions = {}): AsyncGenerator<StreamRecord<T>> {
    const { from, last, since, signal } = options;
    const readPage = (start: Request["query"]) =>
      this.#connection.query<ReadPage>("read", { stream: String(this.name), ...start }, { signal });
    let page = await readPage({ from, last, since: since?.toISOString() });
    // The first page fixes which stream is read, and where it ends.
    const { stream_id, next: end } = page.info;
    for (;;) {
      yield* page.records.filter(({ offset }) => offset < end).map(readRecord<T>);
      if (page.next >= end) return;
      page = await readPage({ from: page.next, stream_id, limit: LONG_READ_RECORDS });
    }
  }

  /** Follows the merged view of this stream and all that it links. Read it with `for await`. */
  follow<T = unknown>(options: FollowOptions = {}): Follower<T> {
    return new Follower(this.#connection, this.name, options);
  }

  /**
   * Waits for the stream to close, and returns how it ended. It also waits for a workflow's stream
   * to be created. An unknown job throws `NotFoundError`.
   */
  async outcome({ signal }: Abortable = {}): Promise<Outcome> {
    let stream_id: number | undefined;
    // The first call does not wait, so that the later ones stay with the stream that it saw. No
    // other stream ever has a job's name.
    for (let waitMs = this.name.isJob ? LONG_POLL_MS : 0; ; waitMs = LONG_POLL_MS) {
      const query = { stream: String(this.name), stream_id, wait_ms: waitMs };
      try {
        const awaited = await this.#connection.outcomes.await(query, signal);
        if (awaited.outcome) return readOutcome(awaited.outcome);
        stream_id = awaited.stream_id;
      } catch (error) {
        if (!(error instanceof NotFoundError) || this.name.isJob) throw error;
      }
    }
  }

  /** Waits for the stream's result. If it failed or was cancelled, this throws a `ClosedError`. */
  async result<T = unknown>(options?: Abortable): Promise<T> {
    const outcome = await this.outcome(options);
    if (outcome.state === "completed") return outcome.result as T;
    throw Object.assign(new ClosedError(`${this.name} ${howItEnded(outcome)}`), { outcome });
  }

  /** Closes the stream as cancelled and, with `cascade`, every stream and job that it links. */
  async cancel({ cascade = false } = {}): Promise<Cancellation> {
    const request = { stream: this.name, cascade };
    const patience = { waitMs: cascade ? CASCADE_WAIT_MS : 0 };
    const meant = await this.info().catch((error: unknown) => {
      // A token may have the right to cancel, and none to look.
      if (!(error instanceof NotFoundError || error instanceof DeniedError)) throw error;
    });
    try {
      return await this.#connection.writeAtMostOnce("cancel", request, patience);
    } catch (error) {
      if (!(error instanceof IndeterminateError)) throw error;
      // A repeat is harmless as long as the name means the same stream.
      const now = await this.info().catch(() => {});
      if (!meant || now?.streamId !== meant.streamId) throw error;
      // If the repeat fails too, the first try may still have landed.
      return this.#connection
        .write<Cancellation>("cancel", request, patience)
        .catch(() => Promise.reject(error));
    }
  }

  /** Drops the records below the offset `before`, as far as consumers and jobs allow. */
  async trim(before: number, { force }: Forceable = {}): Promise<Trimmed> {
    return readInfo(await this.#remove("trim", await this.info(), { before, force }));
  }

  /** Deletes the stream. It throws `BlockedError` if a consumer or an unfinished job needs it. */
  async delete({ force }: Forceable = {}): Promise<void> {
    await this.#remove("delete", await this.info(), { force }).catch((error: unknown) => {
      // It was there when the call began, so either this call or another has deleted it.
      if (!isGone(error)) throw error;
    });
  }

  /** The stream's id keeps a repeat of the call away from a newer stream of the same name. */
  #remove(call: string, { streamId }: StreamInfo, fields: object): Promise<unknown> {
    const request = { stream: this.name, stream_id: streamId, ...fields };
    return this.#connection.write(call, request, { waitMs: REMOVAL_WAIT_MS });
  }

  /**
   * Has the server trim this stream's records once they are older than `maxAgeMs`, in place of the
   * namespace's limit. `null` removes the stream's own limit.
   */
  setMaxAge(maxAgeMs: number | null): Promise<void> {
    return setMaxAge(this.#connection, { stream: String(this.name) }, maxAgeMs);
  }

  /** Loads a named consumer of this stream's merged view. Its first save creates it. */
  consumer(name: string): Promise<Consumer> {
    return new Consumer(this.#connection, this.name, name).reload();
  }
}
