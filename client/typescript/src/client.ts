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

/** A connection to one namespace of a server. It holds nothing that needs closing. */
export class Client {
  readonly #connection: Connection;

  /** `url` is a server, or several of one cluster, in a list or with commas between them. */
  constructor(url: string | readonly string[], options: ClientOptions = {}) {
    this.#connection = new Connection(url, options);
  }

  /**
   * Checks that a server answers, and throws `UnavailableError` within seconds if none does. The
   * other calls do not need it.
   */
  async connect(): Promise<this> {
    const backoff = new Backoff(this.#connection, "read", CONNECT_RETRY_MS);
    await this.#connection.call({ path: "healthz" }, backoff);
    return this;
  }

  /**
   * Returns a handle for a stream, which need not exist yet. The name is `WORKFLOW`,
   * `WORKFLOW/TOPIC`, `WORKFLOW/TOPIC/ACTIVITY` or a `StreamRef`.
   */
  stream(stream: StreamLike): StreamHandle {
    return new StreamHandle(this.#connection, toRef(stream));
  }

  /** Returns a handle for a queue, which need not exist yet. */
  queue(name: string): Queue {
    return new Queue(this.#connection, name);
  }

  /** Returns a handle for the job with this id, without checking that the job exists. */
  job(id: string): JobHandle {
    return new JobHandle(this.#connection, id);
  }

  /** Lists the streams whose names start with `prefix`, in the order of their names. */
  streams(prefix = ""): AsyncGenerator<StreamInfo> {
    return this.#connection.list("list_streams", { prefix }, readInfo<StreamInfo>);
  }

  /**
   * Deletes the streams in `scope`, with their consumers and their jobs' streams. Those that a
   * consumer or a job still needs are kept and counted, unless you `force` it. If the reply is
   * lost, the SDK does not resend this call, since a second round could delete newer streams.
   */
  deleteAll(scope: DeleteScope, options: Forceable = {}): Promise<DeletedAll> {
    return deleteAll(this.#connection, scope, options);
  }

  /**
   * Has the server trim records that are older than `maxAgeMs`, in every stream that has no age
   * limit of its own. `null` removes the limit.
   */
  setMaxAge(maxAgeMs: number | null): Promise<void> {
    return setMaxAge(this.#connection, { allStreams: true }, maxAgeMs);
  }

  /** Lists the namespace's age limit, and then those of single streams. */
  ageLimits(): AsyncGenerator<AgeLimit> {
    return this.#connection.list("list_age_limits", {}, readInfo<AgeLimit>);
  }

  /** Lists the namespace's queues, with their settings and their counts of jobs. */
  queues(): AsyncGenerator<QueueInfo> {
    return this.#connection.list("list_queues", {}, readInfo<QueueInfo>);
  }

  /** Lists the schedules of every queue. */
  schedules(): AsyncGenerator<ScheduleInfo> {
    return this.#connection.list("list_schedules", {}, readScheduleInfo);
  }

  /** Lists the named consumers of every stream. */
  consumers(): AsyncGenerator<ConsumerInfo> {
    return this.#connection.list("list_consumers", {}, readInfo<ConsumerInfo>);
  }

  /**
   * Follows every record of the namespace that the token covers, in commit order. Read the result
   * with `for await`. If records that the reader had yet to read are trimmed or deleted, it gets a
   * report in their place.
   */
  feed<T = unknown>(options: FeedOptions = {}): Follower<T> {
    return new Follower(this.#connection, FEED, options);
  }

  /**
   * Loads a named consumer of the feed. Its first save creates it, and from then on the records
   * that it has yet to read are kept from being trimmed or deleted. If `scope` has neither a topic
   * nor a prefix, the consumer uses those that it was saved with.
   */
  feedConsumer(name: string, scope: FeedScope = {}): Promise<Consumer> {
    return new Consumer(this.#connection, FEED, name, scope).reload();
  }

  /** Lists the named consumers of the feed. */
  feedConsumers(): AsyncGenerator<ConsumerInfo> {
    return this.#connection.list(
      "list_consumers",
      { stream: String(FEED) },
      readInfo<ConsumerInfo>,
    );
  }
}
