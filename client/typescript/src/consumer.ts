import { NotFoundError } from "./errors.js";
import { type FeedOptions, type FeedScope, Follower, type FollowOptions } from "./follow.js";
import type { ConsumerInfo } from "./info.js";
import type { FollowPosition } from "./items.js";
import type { Ack } from "./pending-ack.js";
import type { StreamProducer } from "./producer.js";
import type { StreamRef } from "./stream-ref.js";
import type { Connection } from "./transport/connection.js";

/**
 * A position in a merged view or the feed, which the server keeps under a name. Get one from
 * `StreamHandle.consumer` or `Client.feedConsumer`.
 *
 * A save throws `ConflictError` if someone else has saved a position since this object was loaded
 * or last saved. Then call `reload`, and follow from there.
 */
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

  /** Follows from the saved position. `now`, `last` and `since` apply only if none is saved. */
  follow<T = unknown>(
    options: Omit<FollowOptions, "after"> & Pick<FeedOptions, "since"> = {},
  ): Follower<T> {
    return new Follower(this.#connection, this.stream, {
      ...options,
      ...this.#scope,
      after: this.#saved.position,
    });
  }

  /** Saves an item's position, so that the next `follow` resumes after that item. */
  async save(position: FollowPosition): Promise<void> {
    const save = this.#form(position);
    await this.#connection.write("save_consumer", save);
    this.#saved = { position, version: save.version + 1 };
  }

  /**
   * Saves a position and appends `batch` through `output`, in one commit. So what you write for an
   * item is stored exactly once, even across a crash.
   */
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

  /** Loads the position that the server holds now. Call it after a `ConflictError`. */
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

  /** Deletes the consumer, so that it no longer keeps records from being trimmed or deleted. */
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
