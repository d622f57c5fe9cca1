/** The way in, and the calls that concern a whole namespace. */

import { Consumer } from "./consumer.js";
import { type FeedOptions, type FeedScope, Follower } from "./follow.js";
import { readInfo } from "./forms.js";
import type { AgeLimit, ConsumerInfo, DeletedAll, QueueInfo, StreamInfo } from "./info.js";
import { JobHandle } from "./jobs/handle.js";
import { Queue } from "./jobs/queue.js";
import { readScheduleInfo, type ScheduleInfo } from "./jobs/schedules.js";
import { deleteAll, type DeleteScope, type Forceable, setMaxAge } from "./retention.js";
import { FEED, type StreamLike, toRef } from "./stream-ref.js";
import { StreamHandle } from "./stream.js";
import { type ClientOptions, Connection } from "./transport/connection.js";
import { Backoff } from "./transport/retry.js";

/** How long a refused first connection is tried again, for a server that is just starting. */
const CONNECT_RETRY_MS = 1000;

/** A way in to one namespace of a log. It holds nothing that needs closing. */
export class Client {
  readonly #connection: Connection;

  /** `url` is a server, or several of one cluster, in a list or with commas between them. */
  constructor(url: string | readonly string[], options: ClientOptions = {}) {
    this.#connection = new Connection(url, options);
  }

  /** Optional: reaches a server, and throws `UnavailableError` within seconds if none answers. */
  async connect(): Promise<this> {
    const backoff = new Backoff(this.#connection, "read", CONNECT_RETRY_MS);
    await this.#connection.call({ path: "healthz" }, backoff);
    return this;
  }

  /** Takes `WORKFLOW`, `WORKFLOW/TOPIC`, `WORKFLOW/TOPIC/ACTIVITY` or a `StreamRef`. */
  stream(stream: StreamLike): StreamHandle {
    return new StreamHandle(this.#connection, toRef(stream));
  }

  queue(name: string): Queue {
    return new Queue(this.#connection, name);
  }

  job(id: string): JobHandle {
    return new JobHandle(this.#connection, id);
  }

  /** The streams whose written names start with `prefix`, in order. */
  streams(prefix = ""): AsyncGenerator<StreamInfo> {
    return this.#connection.list("list_streams", { prefix }, readInfo<StreamInfo>);
  }

  /**
   * Deletes streams with their consumers and their jobs' streams. Those that a consumer or a job
   * still needs are kept, and counted. It is not repeated when its reply is lost.
   */
  deleteAll(scope: DeleteScope, options: Forceable = {}): Promise<DeletedAll> {
    return deleteAll(this.#connection, scope, options);
  }

  /** Has older records trimmed in every stream with no limit of its own. `null` removes the limit. */
  setMaxAge(maxAgeMs: number | null): Promise<void> {
    return setMaxAge(this.#connection, { allStreams: true }, maxAgeMs);
  }

  /** The namespace's age limit and then its streams' own, each with what has stopped it. */
  ageLimits(): AsyncGenerator<AgeLimit> {
    return this.#connection.list("list_age_limits", {}, readInfo<AgeLimit>);
  }

  queues(): AsyncGenerator<QueueInfo> {
    return this.#connection.list("list_queues", {}, readInfo<QueueInfo>);
  }

  /** The schedules of every queue. */
  schedules(): AsyncGenerator<ScheduleInfo> {
    return this.#connection.list("list_schedules", {}, readScheduleInfo);
  }

  consumers(): AsyncGenerator<ConsumerInfo> {
    return this.#connection.list("list_consumers", {}, readInfo<ConsumerInfo>);
  }

  /**
   * Every record of the namespace that the token covers, in commit order, for `for await`. A report
   * says that records ahead of the reader were trimmed or deleted.
   */
  feed<T = unknown>(options: FeedOptions = {}): Follower<T> {
    return new Follower(this.#connection, FEED, options);
  }

  /**
   * Loads a named consumer of the feed, which holds back removals from its first save on. With
   * neither a topic nor a prefix, it keeps those that it was saved with.
   */
  feedConsumer(name: string, scope: FeedScope = {}): Promise<Consumer> {
    return new Consumer(this.#connection, FEED, name, scope).reload();
  }

  feedConsumers(): AsyncGenerator<ConsumerInfo> {
    return this.#connection.list(
      "list_consumers",
      { stream: String(FEED) },
      readInfo<ConsumerInfo>,
    );
  }
}
