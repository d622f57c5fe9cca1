/** One producer's books: its next sequence, what is unanswered, and what has stopped it. */

import { AnabranchError, StoppedError, TooLargeError } from "./errors.js";
import { toJson } from "./json.js";
import { describe } from "./reasons.js";
import type { StreamRef } from "./stream-ref.js";
import type { Connection } from "./transport/connection.js";
import { Backoff, isPassing } from "./transport/retry.js";

const MAX_UNANSWERED_BYTES = 256 << 20;
/** What a queued batch costs in memory, beyond its content. */
const BATCH_OVERHEAD_BYTES = 512;
/** A batch that has gathered this much takes in no more. */
const GATHERED_ENTRIES = 1000;
const GATHERED_CHARACTERS = 256 << 10;
/** These hold for every later batch as well, and the caller needs to know which it is. */
const LASTING = new Set(["closed", "deleted", "fenced", "lease_lost"]);

/** The batch is on disk, at the offsets from `first` up to but not including `next`. */
export interface Ack {
  first: number;
  next: number;
  /** It had landed before, and nothing was written now. */
  duplicate: boolean;
  /** One id for each job of the batch, in order. */
  jobs: string[];
}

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
}

export class Ledger {
  /** Whether the latest refusal was an outage that outlasted the retry time. */
  hasGivenUp = false;
  #lane: Lane = {};
  /** Settles when every batch queued so far has. It never rejects. */
  #answered: Promise<unknown> = Promise.resolve();
  #unansweredBytes = 0;

  constructor(
    private readonly connection: Connection,
    private readonly stream: StreamRef,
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
    const bytes = () => batch.entries.length + BATCH_OVERHEAD_BYTES;
    // It may reject before the batch's turn comes.
    batch.after?.catch(() => {});
    if (this.#unansweredBytes > MAX_UNANSWERED_BYTES) {
      lane.overflow ??= new TooLargeError("this producer has over 256 MiB of unanswered batches");
    }
    const { overflow } = lane;
    if (overflow) batch = { entries: "" };
    this.#unansweredBytes += bytes();
    const answer = this.#answered.then(async () => {
      if (lane.gathering?.get(batch.producer)?.batch === batch)
        lane.gathering.delete(batch.producer);
      try {
        if (lane.refusal) throw stoppedBy(lane.refusal.error);
        if (overflow) throw overflow;
        if (batch.after) await batch.after;
        return await this.#send(batch);
      } catch (error) {
        if (!lane.refusal) this.hasGivenUp = isPassing(error);
        lane.refusal ??= { error };
        throw error;
      } finally {
        this.#unansweredBytes -= bytes();
      }
    });
    this.#answered = answer.catch(() => {});
    return new PendingAck(answer, (error) => {
      if (error === lane.refusal?.error) this.#reopen(lane);
    });
  }

  async flush(): Promise<void> {
    const lane = this.#lane;
    await this.#answered;
    if (!lane.refusal) return;
    this.#reopen(lane);
    throw lane.refusal.error;
  }

  /** The caller has seen the refusal, so its next batch takes the refused one's place. */
  #reopen(lane: Lane): void {
    if (this.#lane === lane) this.#lane = {};
  }

  async #send({ entries, fields, producer: id = this.next.id }: Batch): Promise<Ack> {
    const { streamId, attempt, sequence } = this.next;
    const producer = { id, attempt, sequence };
    const head = toJson({ stream: this.stream, stream_id: streamId, producer }).slice(0, -1);
    const request = {
      path: "v1/append",
      body: `${head},${fields ? `${fields},` : ""}"entries":[${entries}]}`,
      replyHas: "next",
    };
    const backoff = new Backoff(this.connection, "write");
    const [ack, headers] = await this.connection.call<Ack>(request, backoff);
    this.next.sequence += 1;
    this.next.streamId ??= Number(headers.get("anabranch-stream-id")) || undefined;
    return ack;
  }
}

function stoppedBy(cause: unknown): AnabranchError {
  if (cause instanceof AnabranchError && LASTING.has(cause.kind)) return cause;
  const problem = cause instanceof AnabranchError ? cause.problem : describe(cause);
  return new StoppedError(`an earlier batch of this producer failed: ${problem}`, { cause });
}

/** A promise that tells when its rejection reaches the caller, and may be left unawaited. */
export class PendingAck implements Promise<Ack> {
  readonly [Symbol.toStringTag] = "PendingAck";

  constructor(
    /** To await this does not count as seeing a refusal. */
    readonly answer: Promise<Ack>,
    readonly onSeen: (error: unknown) => void = () => {},
  ) {
    answer.catch(() => {});
  }

  then: Promise<Ack>["then"] = (onAck, onError) => {
    const seen = this.answer.catch((error: unknown) => {
      this.onSeen(error);
      throw error;
    });
    return seen.then(onAck, onError);
  };

  catch: Promise<Ack>["catch"] = (onError) => this.then(undefined, onError);
  finally: Promise<Ack>["finally"] = (onEnd) => this.then().finally(onEnd);
}
