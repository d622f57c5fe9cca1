/** The answer to a batch, and the promise of it. */

/** The batch is on disk, at the offsets from `first` up to but not including `next`. */
export interface Ack {
  first: number;
  next: number;
  /** Whether the batch had been stored before, so that nothing was written now. */
  duplicate: boolean;
  /** One id for each job of the batch, in order. */
  jobs: string[];
}

/** A promise that tells when its rejection reaches the caller. */
export class PendingAck implements Promise<Ack> {
  readonly [Symbol.toStringTag] = "PendingAck";
  /** Most batches of a pipeline are never awaited, so this is made only when it is asked for. */
  #answer: Promise<Ack> | undefined;
  #settle: ((answer: Ack | Promise<never>) => void) | undefined;
  #ack: Ack | undefined;

  /** Without an `answer`, it waits for `acknowledge` or `refuse`. */
  constructor(
    answer: Promise<Ack> | undefined,
    readonly onSeen: (error: unknown) => void = () => {},
  ) {
    this.#answer = answer;
  }

  /** To await this does not count as seeing a refusal. */
  get answer(): Promise<Ack> {
    return (this.#answer ??= new Promise((settle) => {
      if (this.#ack) settle(this.#ack);
      else this.#settle = settle;
    }));
  }

  acknowledge(ack: Ack): void {
    this.#ack = ack;
    this.#settle?.(ack);
  }

  refuse(error: unknown): void {
    // The caller need not await it.
    this.answer.catch(() => {});
    this.#settle?.(Promise.reject(error));
  }

  then<A = Ack, B = never>(
    onAck?: ((ack: Ack) => A | PromiseLike<A>) | null,
    onError?: ((error: unknown) => B | PromiseLike<B>) | null,
  ): Promise<A | B> {
    return this.answer.then(onAck, (error: unknown) => {
      this.onSeen(error);
      if (typeof onError === "function") return onError(error);
      throw error;
    });
  }

  catch<B = never>(onError?: ((error: unknown) => B | PromiseLike<B>) | null): Promise<Ack | B> {
    return this.then(undefined, onError);
  }

  finally(onEnd?: (() => void) | null): Promise<Ack> {
    return this.then().finally(onEnd);
  }
}
