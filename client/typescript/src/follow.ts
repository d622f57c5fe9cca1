/** Reading a merged view or the feed, across any number of connections. */

import { AnabranchError, BadPositionError, InvalidError, UnavailableError } from "./errors.js";
import { flatten } from "./flatten.js";
import { snakeCased } from "./forms.js";
import type { FollowItem, FollowPosition } from "./items.js";
import { parseJson, toJson } from "./json.js";
import { ItemReader } from "./rows.js";
import type { StreamRef } from "./stream-ref.js";
import type { Abortable, Connection } from "./transport/connection.js";
import { EventParser, type ServerEvent } from "./transport/events.js";
import { Exchange, type Request } from "./transport/exchange.js";
import { type ErrorForm, notAnabranch, readError } from "./transport/failures.js";
import { Backoff } from "./transport/retry.js";

const EVENT_STREAM = "text/event-stream";
/** A follow that has been open this long was working, so its failure is a new one. */
const HEALTHY_MS = 1000;

interface Mark {
  position: string;
  end?: "finished" | "caught_up";
}

/** By default a follow starts at the oldest retained record. */
export interface FollowOptions extends Abortable {
  /** A position to resume from. */
  after?: FollowPosition | null;
  /** Without `after`, skips what has been written by the time the follower is first read. */
  now?: boolean;
  /** Without `after`, starts this many data records before the end, counting those that match. */
  last?: number;
  /** Leaves out data whose JSON lacks these values. A key such as "a.b" names a nested field. */
  where?: Record<string, unknown>;
  /** Gives one branch of the view: the items whose path begins with these names. */
  under?: readonly string[];
  /** How deep links are followed; the root is 0. By default 32, or what the position says. */
  maxDepth?: number;
  /** How many linked streams may be open at once. By default 10,000, or what the position says. */
  maxOpen?: number;
  /** If false, stops once caught up, and does not wait for the stream to exist. */
  wait?: boolean;
}

/** The part of the feed that a reader sees, and that a consumer keeps from being removed. */
export interface FeedScope {
  /** Only the streams on this topic. */
  topic?: string;
  /** Only the workflows whose ids start with this. */
  prefix?: string;
}

/** The options of `Client.feed`. */
export interface FeedOptions
  extends FeedScope, Pick<FollowOptions, "after" | "now" | "where" | "wait" | "signal"> {
  /** Without `after`, starts at the first record that was written at or after this time. */
  since?: Date;
}

/**
 * Gives the items of a merged view or the feed, each once and in order, to a `for await` loop.
 *
 * It reconnects and resumes by itself. Leaving the loop ends the call to the server. Another loop,
 * also after an error, goes on from `position`.
 */
export class Follower<T = unknown> implements AsyncIterable<FollowItem<T>> {
  readonly #connection: Connection;
  readonly #stream: StreamRef;
  readonly #options: Omit<FollowOptions & FeedOptions, "after" | "where" | "under">;
  readonly #filter: Request["query"];
  readonly #items = new ItemReader<T>();
  #position: FollowPosition | undefined;
  #end: "finished" | "caught_up" | undefined;
  #reading = false;

  /** @internal */
  constructor(
    connection: Connection,
    stream: StreamRef,
    { after, where, under, ...options }: FollowOptions & FeedOptions,
  ) {
    this.#connection = connection;
    this.#stream = stream;
    this.#options = options;
    this.#filter = filterQuery(where, under);
    this.#position = after?.trim() || undefined;
    if (!/^[\w.~-]*$/.test(this.#position ?? ""))
      throw new BadPositionError("after is not a position that a follow gave");
  }

  /** The position after the last item that was read. At first it is `after`, if any. */
  get position(): FollowPosition | undefined {
    return this.#position;
  }

  /**
   * Why the last loop ran out of items: "finished" if the view is over, and "caught_up" at the end
   * of a follow with `wait: false`.
   */
  get end(): "finished" | "caught_up" | undefined {
    return this.#end;
  }

  [Symbol.asyncIterator](): AsyncGenerator<FollowItem<T>, void> {
    return flatten(this.#runs());
  }

  /** The items of each piece of a response. */
  async *#runs(): AsyncGenerator<Iterator<FollowItem<T>, void>, void> {
    if (this.#reading) throw new InvalidError("a follower can be read by only one loop at a time");
    this.#reading = true;
    this.#end = undefined;
    try {
      for await (const events of this.#events()) {
        yield this.#itemsOf(events);
        if (this.#end) return;
      }
    } finally {
      this.#reading = false;
    }
  }

  *#itemsOf(events: ServerEvent[]): Generator<FollowItem<T>, void> {
    const { signal } = this.#options;
    for (const event of events) {
      signal?.throwIfAborted();
      for (const item of this.#items.read(event) ?? this.#note(event)) {
        signal?.throwIfAborted();
        this.#position = item.position;
        yield item;
      }
      if (this.#end) return;
    }
  }

  /** Takes in an event that has no items. */
  #note({ id, data }: ServerEvent): [] {
    const mark = (data ? JSON.parse(data) : { position: id }) as Mark;
    [this.#position, this.#end] = [mark.position, mark.end];
    return [];
  }

  /** The events of one follow after another, each resuming after what has been taken. */
  async *#events(): AsyncGenerator<ServerEvent[], never> {
    const backoff = new Backoff(this.#connection, "read");
    for (;;) {
      const exchange = new Exchange(this.#connection, this.#request());
      let [openedAt, failure]: [number, AnabranchError?] = [Infinity];
      try {
        const response = await exchange.send();
        if (!response.header("content-type")?.startsWith(EVENT_STREAM)) {
          throw notAnabranch(exchange.url);
        }
        openedAt = performance.now();
        backoff.admitted();
        const parser = new EventParser();
        const read = () => exchange.read(response, this.#connection.silenceMs);
        for (let chunk; (chunk = await read()) !== undefined;) {
          const events = parser.push(chunk);
          const failed = events.at(-1)?.event === "failure" ? events.pop() : undefined;
          if (events.length > 0) backoff.reset();
          yield events;
          if (failed) throw readError((parseJson(failed.data) as { error: ErrorForm }).error);
        }
        throw new UnavailableError(`the follow was cut off by ${exchange.url}`);
      } catch (error) {
        if (!(error instanceof AnabranchError)) throw error;
        exchange.blame((failure = error));
      } finally {
        exchange.close();
      }
      if (performance.now() - openedAt >= HEALTHY_MS) backoff.reset();
      await backoff.pause(failure, this.#options.signal);
    }
  }

  /** Only server-sent events carry a position for every item. */
  #request(): Request {
    const { signal, now, last, since, ...options } = this.#options;
    const after = this.#position;
    const stream = this.#stream.isFeed ? undefined : String(this.#stream);
    return {
      path: stream ? "v1/follow" : "v1/feed",
      query: {
        ...snakeCased(options),
        ...this.#filter,
        ...(!after && { now, last, since: since?.toISOString() }),
        stream,
      },
      headers: { accept: `${EVENT_STREAM}; form=rows`, ...(after && { "last-event-id": after }) },
      signal,
    };
  }
}

function filterQuery(where: FollowOptions["where"], under: FollowOptions["under"]) {
  if (typeof under === "string") throw new InvalidError('under is a list, such as ["research"]');
  const condition = ([key, value]: [string, unknown]) => {
    if (value === undefined) throw new InvalidError(`the where key ${key} has no value`);
    return `${key.replaceAll("=", "%3D")}=${toJson(value)}`;
  };
  const names = under?.map((name) => name.replace(/[%/]/g, encodeURIComponent));
  return {
    where: Object.entries(where ?? {}).map(condition),
    under: names?.length ? names.join("/") : undefined,
  };
}
