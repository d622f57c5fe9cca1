/** One producer's books: its next sequence, what is unanswered, and what has stopped it. */

import { AnabranchError, InvalidError, StoppedError, TooLargeError } from "./errors.js";
import { toJson } from "./json.js";
import { type Ack, PendingAck } from "./pending-ack.js";
import { describe } from "./reasons.js";
import type { StreamRef } from "./stream-ref.js";
import type { Connection } from "./transport/connection.js";
import type { Body } from "./transport/gatherer.js";
import { Backoff, isPassing } from "./transport/retry.js";

const MAX_UNANSWERED_BYTES = 256 << 20;
/** What a queued batch costs in memory, beyond its content. */
const BATCH_OVERHEAD_BYTES = 512;
/** A batch that has gathered this much takes in no more. */
const GATHERED_ENTRIES = 1000;
const GATHERED_CHARACTERS = 256 << 10;
/** These hold for every later batch as well, and the caller needs to know which it is. */
const LASTING = new Set(["closed", "deleted", "fenced", "lease_lost"]);
const FLUSHED = Promise.resolve();

/** Whose the next batch is, and which stream it is pinned to. */
export interface Identity {
  id: string;
  attempt: number;
  sequence: number;
  streamId?: number;
}

export interface Batch {
  /** As JSON, without the brackets. */
  entries: string;
  /** Any other fields of the append, as JSON without the braces. */
  fields?: string;
  /** Replaces the producer's id. A job's steps have ids of their own, and share one sequence. */
  producer?: string;
  /** It is one entry, which may travel with other such entries of the same `producer`. */
  mayGather?: boolean;
  /** The batch is not sent before this settles, and is refused if this rejects. */
  after?: Promise<unknown>;
}

/** The batches between two refusals. Once one is refused, the rest of its lane is never sent. */
interface Lane {
  refusal?: { error: unknown };
  /** A batch was turned away as it was queued, so none may be queued behind it. */
  overflow?: TooLargeError;
  /** For each `producer`, its last batch, while that is unsent and may take in more entries. */
  gathering?: Map<string | undefined, { batch: Batch; count: number; ack: PendingAck }>;
  /** Is told of each error of the lane that reaches the caller. */
  onSeen?: (error: unknown) => void;
}

/** A batch that has no answer yet. */
interface Queued {
  batch: Batch;
  lane: Lane;
  /** It was turned away as it was queued, and only waits for its turn to say so. */
  overflow: TooLargeError | undefined;
  /** It travelled behind a batch that may have landed. */
  isInDoubt: boolean;
  ack: PendingAck;
  next: Queued | undefined;
}

/** One request is under way at a time, and takes as many of the queued batches as it can. */
export class Ledger {
  /** Whether the latest refusal was an outage that outlasted the retry time. */
  hasGivenUp = false;
  /** The latest refusal that has also stopped batches that were queued behind it. */
  droppedBy: { error: unknown } | undefined;
  #lane: Lane = {};
  #first: Queued | undefined;
  #last: Queued | undefined;
  #isSending = false;
  #unansweredBytes = 0;
  /** The JSON of the last append up to its sequence, which the next is likely to share. */
  #opening: { producer: string; streamId: number | undefined; json: string } | undefined;

  constructor(
    private readonly connection: Connection,
    readonly stream: StreamRef,
    readonly next: Identity,
  ) {}

  enter(batch: Batch): PendingAck {
    const lane = this.#lane;
    // No later entry may overtake this batch.
    if (!batch.mayGather) {
      lane.gathering = undefined;
      return this.#queue(lane, batch);
    }
    let gathering = lane.gathering?.get(batch.producer);
    if (gathering) {
      gathering.batch.entries += `,${batch.entries}`;
      this.#unansweredBytes += batch.entries.length + 1;
    } else {
      gathering = { batch, count: 0, ack: this.#queue(lane, batch) };
      if (!lane.overflow) (lane.gathering ??= new Map()).set(batch.producer, gathering);
    }
    const characters = gathering.batch.entries.length;
    if (++gathering.count >= GATHERED_ENTRIES || characters >= GATHERED_CHARACTERS) {
      lane.gathering?.delete(batch.producer);
    }
    return gathering.ack;
  }

  #queue(lane: Lane, batch: Batch): PendingAck {
    // It may reject before the batch's turn comes.
    batch.after?.catch(() => {});
    if (this.#unansweredBytes > MAX_UNANSWERED_BYTES) {
      lane.overflow ??= new TooLargeError("this producer has over 256 MiB of unanswered batches");
    }
    const { overflow } = lane;
    if (overflow) batch = { entries: "" };
    this.#unansweredBytes += batch.entries.length + BATCH_OVERHEAD_BYTES;
    const ack = new PendingAck(undefined, (lane.onSeen ??= this.#onSeen.bind(this, lane)));
    const queued = { batch, lane, overflow, isInDoubt: false, ack, next: undefined };
    if (this.#last) this.#last.next = queued;
    this.#first ??= queued;
    this.#last = queued;
    if (!this.#isSending) void this.#sendAll();
    return ack;
  }

  #onSeen(lane: Lane, error: unknown): void {
    if (error === lane.refusal?.error) this.#reopen(lane);
  }

  flush(): Promise<void> {
    const lane = this.#lane;
    // Most jobs write nothing, and each is flushed.
    return this.#last || lane.refusal ? this.#drain(lane) : FLUSHED;
  }

  async #drain(lane: Lane): Promise<void> {
    await this.#last?.ack.answer.catch(() => {});
    if (!lane.refusal) return;
    this.#reopen(lane);
    throw lane.refusal.error;
  }

  /** The caller has seen the refusal, so its next batch takes the refused one's place. */
  #reopen(lane: Lane): void {
    if (this.#lane === lane) this.#lane = {};
  }

  async #sendAll(): Promise<void> {
    this.#isSending = true;
    // What the caller queues before it next waits travels with its first batch.
    await undefined;
    for (let first; (first = this.#first);) {
      const { batch, lane } = first;
      if (isGathering(first)) lane.gathering?.delete(batch.producer);
      try {
        if (lane.refusal) throw stoppedBy(lane.refusal.error, first.isInDoubt);
        if (first.overflow) throw first.overflow;
        if (batch.after) await batch.after;
        await this.#sendRun();
      } catch (error) {
        if (lane.refusal) this.droppedBy = lane.refusal;
        else this.hasGivenUp = isPassing(error);
        lane.refusal ??= { error };
        this.#takeFirst().ack.refuse(error);
      }
    }
    this.#isSending = false;
  }

  /** Sends the first batch and those behind it that are ready. It throws for the first unanswered. */
  async #sendRun(): Promise<void> {
    const backoff = new Backoff(this.connection, "write");
    // No batch is added to a run that has been tried, so that its retry time is that of them all.
    for (let unanswered = Infinity; unanswered > 0;) {
      const [bodies, count] = this.#writeRun(unanswered);
      if (unanswered === Infinity) unanswered = count;
      for (const answer of await this.connection.gatherer.send<Ack>("append", bodies)) {
        if (answer instanceof AnabranchError) {
          await this.#pause(backoff, answer, unanswered);
          break;
        }
        const { first, next, duplicate, jobs, stream_id } = answer;
        unanswered -= 1;
        backoff.reset();
        this.next.sequence += 1;
        this.next.streamId ??= stream_id;
        this.#takeFirst().ack.acknowledge({ first, next, duplicate, jobs });
      }
    }
  }

  async #pause(backoff: Backoff, error: AnabranchError, unanswered: number): Promise<void> {
    try {
      await backoff.pause(error);
    } catch (error) {
      for (let queued = this.#first; queued && unanswered-- > 0; queued = queued.next) {
        queued.isInDoubt = error instanceof AnabranchError && error.mayHaveWritten;
      }
      throw error;
    }
  }

  /** Gives the JSON of the first batch and of all that may travel with it, and their number. */
  #writeRun(most: number): [Body[], number] {
    const bodies: Body[] = [];
    let [count, characters] = [0, 0];
    let last: Batch | undefined;
    for (let queued = this.#first; queued && count < most; queued = queued.next) {
      const { batch } = queued;
      const isLikeLast = last && last.producer === batch.producer && !batch.fields;
      const json = isLikeLast ? batch.entries : this.#write(batch, this.next.sequence + count);
      const fits = this.connection.gatherer.fits(count + 1, (characters += json.length));
      if (count > 0 && !(fits && isReady(queued))) break;
      if (isLikeLast) ((bodies.at(-1) as Body).later ??= []).push(json);
      else bodies.push({ json });
      last = batch;
      count += 1;
    }
    return [bodies, count];
  }

  #write({ entries, fields, producer = this.next.id }: Batch, sequence: number): string {
    const { streamId, attempt } = this.next;
    if (!Number.isFinite(sequence)) throw new InvalidError("a producer's sequence is a number");
    let opening = this.#opening;
    if (!opening || opening.producer !== producer || opening.streamId !== streamId) {
      const identity = { id: producer, attempt, sequence: 0 };
      const json = toJson({ stream: String(this.stream), stream_id: streamId, producer: identity });
      opening = this.#opening = { producer, streamId, json: json.slice(0, -"0}}".length) };
    }
    return `${opening.json}${sequence}${fields ? `},${fields},"entries":[` : '},"entries":['}${entries}]}`;
  }

  #takeFirst(): Queued {
    const first = this.#first as Queued;
    this.#first = first.next;
    // An old object that is garbage would otherwise keep the young ones behind it alive.
    first.next = undefined;
    if (!this.#first) this.#last = undefined;
    this.#unansweredBytes -= first.batch.entries.length + BATCH_OVERHEAD_BYTES;
    return first;
  }
}

function isGathering({ batch, lane }: Queued): boolean {
  return lane.gathering?.get(batch.producer)?.batch === batch;
}

/** Whether a batch may travel behind the one before it. One that still gathers gains by waiting. */
function isReady(queued: Queued): boolean {
  return !queued.overflow && !queued.batch.after && !isGathering(queued);
}

function stoppedBy(cause: unknown, mayHaveWritten: boolean): AnabranchError {
  if (cause instanceof AnabranchError && LASTING.has(cause.kind)) return cause;
  const problem = cause instanceof AnabranchError ? cause.problem : describe(cause);
  const error = new StoppedError(`an earlier batch of this producer failed: ${problem}`, { cause });
  return Object.assign(error, { mayHaveWritten });
}
