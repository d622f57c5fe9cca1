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

/** The batches between two refusals. Once one is refused, the rest of its lane is never sent. */
interface Lane {
  refusal?: { error: unknown };
  /** A batch was turned away as it was queued, so none may be queued behind it. */
  overflow?: TooLargeError;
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

  /** `fields` are the batch's own part of an append, as JSON without the braces. */
  enter(fields: string): Promise<Ack> {
    const lane = this.#lane;
    const bytes = fields.length + BATCH_OVERHEAD_BYTES;
    if (this.#unansweredBytes > MAX_UNANSWERED_BYTES) {
      lane.overflow ??= new TooLargeError("this producer has over 256 MiB of unanswered batches");
    }
    const { overflow } = lane;
    const send = overflow ? () => Promise.reject(overflow) : this.#sender(fields);
    this.#unansweredBytes += bytes;
    const answer = this.#answered.then(async () => {
      try {
        if (lane.refusal) throw stoppedBy(lane.refusal.error);
        return await send();
      } catch (error) {
        if (!lane.refusal) this.hasGivenUp = isPassing(error);
        lane.refusal ??= { error };
        throw error;
      } finally {
        this.#unansweredBytes -= bytes;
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

  #sender(fields: string): () => Promise<Ack> {
    return async () => {
      const { streamId, ...producer } = this.next;
      const head = toJson({ stream: this.stream, stream_id: streamId, producer });
      const request = {
        path: "v1/append",
        body: `${head.slice(0, -1)},${fields}}`,
        replyHas: "next",
      };
      const backoff = new Backoff(this.connection, "write");
      const [ack, headers] = await this.connection.call<Ack>(request, backoff);
      this.next.sequence += 1;
      this.next.streamId ??= Number(headers.get("anabranch-stream-id")) || undefined;
      return ack;
    };
  }
}

function stoppedBy(cause: unknown): AnabranchError {
  if (cause instanceof AnabranchError && LASTING.has(cause.kind)) return cause;
  const problem = cause instanceof AnabranchError ? cause.problem : describe(cause);
  return new StoppedError(`an earlier batch of this producer failed: ${problem}`, { cause });
}

/** A promise that tells when its rejection reaches the caller, and may be left unawaited. */
class PendingAck implements Promise<Ack> {
  readonly [Symbol.toStringTag] = "PendingAck";

  constructor(
    private readonly answer: Promise<Ack>,
    private readonly onSeen: (error: unknown) => void,
  ) {}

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
