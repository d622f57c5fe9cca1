/** A browser's requests to the route, made again until the route or the server is back. */

import { APICallError, type ChatRequestOptions } from "ai";
import { EventParser } from "../transport/events.js";
import { sleep } from "../transport/retry.js";
import { type ChatRequest, HEARTBEAT_MS } from "./protocol.js";
import type { Page } from "./records.js";

type Resolvable<T> = T | (() => T | PromiseLike<T>);

/** These mean what they do for the AI SDK's `DefaultChatTransport`. */
export interface RouteOptions {
  /** By default `/api/chat`. */
  api?: string;
  headers?: Resolvable<Record<string, string> | Headers>;
  body?: Resolvable<object>;
  credentials?: Resolvable<RequestCredentials>;
  fetch?: typeof fetch;
}

/** How long a send, a load or a stop is tried. A follow is tried for as long as it is read. */
const RETRY_TIME_MS = 30_000;
const FIRST_PAUSE_MS = 50;
const LONGEST_PAUSE_MS = 2000;
/** A follow that has missed two heartbeats has lost its connection, as it does when a laptop sleeps. */
const SILENCE_MS = 3 * HEARTBEAT_MS;
const PASSING_STATUSES = new Set([408, 502, 503, 504]);

export class RouteClient {
  constructor(
    private readonly options: RouteOptions,
    private readonly call: ChatRequestOptions,
  ) {}

  async body(): Promise<Record<string, unknown>> {
    return { ...(await resolve(this.options.body)), ...this.call.body };
  }

  async ask<T>(request: ChatRequest, signal?: AbortSignal): Promise<T> {
    const deadline = performance.now() + RETRY_TIME_MS;
    for (let failures = 0; ; failures++) {
      try {
        return (await (await this.#post(request, signal)).json()) as T;
      } catch (error) {
        if (!mayPass(error) || performance.now() > deadline) throw error;
      }
      await pause(failures, signal);
    }
  }

  /** Gives each page of a turn once, after `first` if that is there, over any number of connections. */
  async *follow(
    chatId: string,
    turn: number,
    first: Page | undefined,
    signal: AbortSignal,
  ): AsyncGenerator<Page> {
    if (first) yield first;
    let last = first;
    for (let failures = 0; !last?.end; failures++) {
      const request = { action: "follow", chatId, turn, after: last?.position } as const;
      const connection = new AbortController();
      try {
        const reading = AbortSignal.any([signal, connection.signal]);
        for await (last of this.#pages(request, reading, () => connection.abort())) {
          yield last;
          if (last.end) return;
          if (last.records.length > 0) failures = 0;
        }
      } catch (error) {
        if (!connection.signal.aborted && !mayPass(error)) throw error;
      } finally {
        connection.abort();
      }
      await pause(failures, signal);
    }
  }

  async *#pages(request: ChatRequest, signal: AbortSignal, onSilence: () => void) {
    const unlessSilent = <T>(step: Promise<T>) => {
      const timer = setTimeout(onSilence, SILENCE_MS);
      return step.finally(() => clearTimeout(timer));
    };
    const { body } = await unlessSilent(this.#post(request, signal));
    const reader = body?.pipeThrough(new TextDecoderStream()).getReader();
    const parser = new EventParser();
    for (let text; reader && (text = (await unlessSilent(reader.read())).value) !== undefined;) {
      for (const { data } of parser.push(text)) yield JSON.parse(data) as Page;
    }
  }

  async #post(request: ChatRequest, signal: AbortSignal | undefined): Promise<Response> {
    const { api = "/api/chat", fetch: send = fetch } = this.options;
    const headers = new Headers(await resolve(this.options.headers));
    new Headers(this.call.headers).forEach((value, name) => headers.set(name, value));
    headers.set("content-type", "application/json");
    const credentials = await resolve(this.options.credentials);
    const init = { method: "POST", headers, credentials, body: JSON.stringify(request), signal };
    // A stop must arrive even if the page is closed at once.
    const response = await send(api, { ...init, keepalive: request.action === "stop" });
    if (response.ok) return response;
    const { status: statusCode } = response;
    const message = (await response.text()) || `${api} answered with status ${statusCode}`;
    const isRetryable = PASSING_STATUSES.has(statusCode);
    throw new APICallError({ message, url: api, requestBodyValues: {}, statusCode, isRetryable });
  }
}

/** `fetch` reports a connection that fails or breaks as a `TypeError`. */
function mayPass(error: unknown): boolean {
  return APICallError.isInstance(error) ? error.isRetryable : error instanceof TypeError;
}

async function pause(failures: number, signal: AbortSignal | undefined): Promise<void> {
  const ms = Math.min(FIRST_PAUSE_MS * 2 ** failures, LONGEST_PAUSE_MS);
  // Jitter keeps the pages of a restarted application from all coming back at once.
  await sleep(ms * (0.5 + Math.random() / 2), signal);
  signal?.throwIfAborted();
}

async function resolve<T extends object | string>(
  value: Resolvable<T> | undefined,
): Promise<T | undefined> {
  return typeof value === "function" ? (value as () => T)() : value;
}
