/** The servers of one client, and the calls that are made on them. */

import { AnabranchError, IndeterminateError, InvalidError } from "../errors.js";
import { toJson } from "../json.js";
import { checkName } from "../stream-ref.js";
import { type Carrier, overFetch } from "./carrier.js";
import { Exchange, type Request } from "./exchange.js";
import { type GatheredCall, Gatherer } from "./gatherer.js";
import { nodeClientOr } from "./node.js";
import { Outcomes } from "./outcomes.js";
import { Backoff, isGone } from "./retry.js";
import { Tokens, type TokenSource } from "./tokens.js";

/** How long one call waits at the server. Short enough for the proxies on the way. */
export const LONG_POLL_MS = 20_000;
const DAY_MS = 86_400_000;

/** The options of a `Client`. */
export interface ClientOptions {
  /** The namespace to use. By default it is the token's, or else `default`. */
  namespace?: string;
  /** The token for a server that has a secret, or a function that fetches one. */
  token?: TokenSource;
  /** How long a call retries after a temporary failure. By default 30 s; may be `Infinity`. */
  retryTimeMs?: number;
  /** How long one try waits for an answer. By default 10 s. */
  timeoutMs?: number;
  /** A follow that hears nothing for this long reconnects. By default 45 s: two heartbeats. */
  silenceMs?: number;
  /** Is called with each temporary failure that is about to be retried. */
  onRetry?: (error: AnabranchError) => void;
  /** Carries every request. By default Node's own HTTP client does, or else the global `fetch`. */
  fetch?: typeof fetch;
}

/** The option of a call that can be aborted. */
export interface Abortable {
  /** Ends the call, which then throws the signal's reason. */
  signal?: AbortSignal;
}

type Query = Request["query"];

export class Connection {
  readonly urls: string[];
  readonly namespace: string | undefined;
  readonly tokens: Tokens;
  readonly retryTimeMs: number;
  readonly timeoutMs: number;
  readonly silenceMs: number;
  readonly onRetry: ClientOptions["onRetry"];
  readonly carrier: Carrier;
  readonly gatherer = new Gatherer(this);
  readonly outcomes = new Outcomes(this);
  /** The server that is tried first. */
  url: string;

  constructor(url: string | readonly string[], options: ClientOptions) {
    this.urls = [...new Set([url].flat().flatMap((urls) => String(urls).split(",").map(readUrl)))];
    if (this.urls[0] === undefined) throw new InvalidError("a client needs a server's URL");
    this.url = this.urls[0];
    // A tenant's id that turned out to be undefined must not come to mean the default namespace.
    if ("namespace" in options) checkName("a namespace's name", options.namespace as string);
    this.namespace = options.namespace;
    this.tokens = new Tokens(options.token);
    this.retryTimeMs = options.retryTimeMs ?? 30_000;
    this.timeoutMs = options.timeoutMs ?? 10_000;
    this.silenceMs = options.silenceMs ?? 45_000;
    if (!(this.retryTimeMs >= 0)) throw new InvalidError("retryTimeMs cannot be negative");
    if (![this.timeoutMs, this.silenceMs].every((ms) => ms > 0 && ms <= DAY_MS)) {
      throw new InvalidError("timeoutMs and silenceMs must be positive, and at most a day");
    }
    this.onRetry = options.onRetry;
    this.carrier = options.fetch
      ? overFetch(options.fetch)
      : nodeClientOr(overFetch((...request) => fetch(...request)));
  }

  /** Moves on to the next server, unless another call already has. */
  leave(url: string): void {
    if (url === this.url)
      this.url = this.urls[(this.urls.indexOf(url) + 1) % this.urls.length] ?? url;
  }

  query<T>(call: string, query: Query, more?: Partial<Request>): Promise<T> {
    return this.call<T>({ path: `v1/${call}`, query, ...more }, new Backoff(this, "read"));
  }

  async write<T>(call: string, fields: object, more?: Partial<Request>): Promise<T> {
    const request = { path: `v1/${call}`, body: toJson(fields), ...more };
    return this.call<T>(request, new Backoff(this, "write"));
  }

  /** For a write that may share its request with others. It takes its fields as JSON. */
  async writeGathered<T>(call: GatheredCall, body: string): Promise<T> {
    const backoff = new Backoff(this, "write");
    for (;;) {
      const [answer] = await this.gatherer.send<T>(call, [{ json: body }]);
      if (answer instanceof AnabranchError) await backoff.pause(answer);
      else if (answer) return answer;
    }
  }

  /** For a write that has no identity to be deduplicated by. */
  async writeAtMostOnce<T>(call: string, fields: object, more?: Partial<Request>): Promise<T> {
    const request = { path: `v1/${call}`, body: toJson(fields), ...more };
    return this.call<T>(request, new Backoff(this, "once"));
  }

  /**
   * Deletes by name, where a repeat could remove a newcomer. When the reply is lost, a look-up
   * settles whether the name is gone.
   */
  async remove(
    what: "queue" | "consumer" | "schedule",
    name: Query & object,
    more?: Partial<Request>,
  ): Promise<void> {
    try {
      await this.writeAtMostOnce(`delete_${what}`, name, more);
    } catch (error) {
      if (!(error instanceof IndeterminateError)) throw error;
      if (!(await this.query(`get_${what}`, name).then(() => false, isGone))) throw error;
    }
  }

  async *list<Form, T>(call: string, query: Query, read: (form: Form) => T): AsyncGenerator<T> {
    let after: string | undefined;
    do {
      const page = await this.query<{ items: Form[]; next?: string }>(call, { ...query, after });
      yield* page.items.map(read);
      after = page.next;
    } while (after !== undefined);
  }

  async call<T>(request: Request, backoff: Backoff): Promise<T> {
    for (;;) {
      const exchange = new Exchange(this, request);
      try {
        return (await exchange.ask<T>())[0];
      } catch (error) {
        if (!(error instanceof AnabranchError)) throw error;
        await backoff.pause(error, request.signal);
      }
    }
  }
}

function readUrl(text: string): string {
  const url = /^\s*https?:\/\/[^@?#]+$/i.test(text) && URL.canParse(text) && new URL(text);
  if (!url) throw new InvalidError("a server's URL is written like http://127.0.0.1:7420");
  return url.href.replace(/\/+$/, "");
}
