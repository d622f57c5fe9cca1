import { NotFoundError } from "./errors.js";
import { type FeedOptions, type FeedScope, Follower, type FollowOptions } from "./follow.js";
import type { ConsumerInfo } from "./info.js";
import type { FollowPosition } from "./items.js";
import type { Ack } from "./ledger.js";
import type { StreamProducer } from "./producer.js";
import type { StreamRef } from "./stream-ref.js";
import type { Connection } from "./transport/connection.js";

/** A follow position that the engine keeps. A save fails if another position was saved since. */
export class Consumer {
  readonly stream: StreamRef;
  readonly name: string;
  readonly #connection: Connection;
  #saved: { position?: FollowPosition; version: number } = { version: 0 };
  /** For the feed, the streams that it reads and holds back. */
  #scope: FeedScope;

  /** @internal */
  constructor(connection: Connection, stream: StreamRef, name: string, scope: FeedScope = {}) {
    this.#scope = scope;
    this.#connection = connection;
    this.stream = stream;
    this.name = name;
  }

  /** Follows from the saved position. `now`, `last` and `since` count only if there is none. */
  follow<T = unknown>(
    options: Omit<FollowOptions, "after"> & Pick<FeedOptions, "since"> = {},
  ): Follower<T> {
    return new Follower(this.#connection, this.stream, {
      ...options,
      ...this.#scope,
      after: this.#saved.position,
    });
  }

  async save(position: FollowPosition): Promise<void> {
    const save = this.#form(position);
    await this.#connection.write("save_consumer", save);
    this.#saved = { position, version: save.version + 1 };
  }

  /** Appends a batch and saves the position in one commit, so each item has its effect once. */
  async saveWith(
    position: FollowPosition,
    output: StreamProducer,
    ...batch: unknown[]
  ): Promise<Ack> {
    const save = this.#form(position);
    const ack = await output.appendWith({ save }, batch);
    this.#saved = { position, version: save.version + 1 };
    return ack;
  }

  /** Takes up whatever is saved now, as is needed after a `ConflictError`. */
  async reload(): Promise<this> {
    const query = { stream: String(this.stream), name: this.name };
    try {
      const info = await this.#connection.query<ConsumerInfo>("get_consumer", query);
      this.#saved = info;
      if ((this.#scope.topic ?? this.#scope.prefix) === undefined) {
        this.#scope = { topic: info.topic, prefix: info.prefix };
      }
    } catch (error) {
      if (!(error instanceof NotFoundError)) throw error;
      this.#saved = { version: 0 };
    }
    return this;
  }

  /** Deletes the consumer, so that it holds back no trim or delete. */
  async delete(): Promise<void> {
    await this.#connection.remove("consumer", { stream: String(this.stream), name: this.name });
    this.#saved = { version: 0 };
  }

  #form(position: FollowPosition) {
    return {
      stream: this.stream,
      name: this.name,
      position,
      version: this.#saved.version,
      ...this.#scope,
    };
  }
}
