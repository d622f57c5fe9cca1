/** One try at a request. No step of it waits for ever. */

import { AnabranchError, UnauthenticatedError, UnavailableError } from "../errors.js";
import type { Connection } from "./connection.js";
import { lostConnection, refusal } from "./failures.js";

/** A body has a millisecond more to go up for each of these. */
const SLOWEST_BYTES_PER_MS = 50;

export interface Request {
  path: string;
  /** A list repeats its parameter. */
  query?: Record<string, string | string[] | number | boolean | undefined>;
  /** Makes it a POST. */
  body?: string;
  headers?: Record<string, string>;
  /** A field that the reply must have, or else it is a proxy's page that happens to be JSON. */
  replyHas?: string;
  /** How long the server may hold back its answer. */
  waitMs?: number;
  signal?: AbortSignal;
}

export class Exchange {
  readonly url: string;
  readonly #connection: Connection;
  readonly #request: Request;
  readonly #token: Promise<string | undefined>;
  readonly #controller = new AbortController();
  readonly #abort = () => this.#controller.abort(this.#request.signal?.reason);

  constructor(connection: Connection, request: Request) {
    request.signal?.throwIfAborted();
    request.signal?.addEventListener("abort", this.#abort);
    this.#connection = connection;
    this.#request = request;
    this.url = connection.url;
    this.#token = connection.tokens.current();
  }

  /** Gives a response whose status is 200. */
  async send(): Promise<Response> {
    const { path, query, body, waitMs = 0 } = this.#request;
    const { fetch, namespace, timeoutMs } = this.#connection;
    const url = new URL(`${this.url}/${path}`);
    for (const [name, value] of Object.entries({ ...query, namespace })) {
      for (const each of [value].flat()) {
        if (each !== undefined) url.searchParams.append(name, String(each));
      }
    }
    const sending = fetch(url, {
      method: body === undefined ? "GET" : "POST",
      headers: await this.#headers(),
      body,
      cache: "no-store",
      signal: this.#controller.signal,
    });
    const uploadMs = (body?.length ?? 0) / SLOWEST_BYTES_PER_MS;
    const response = await this.#within(timeoutMs + waitMs + uploadMs, sending);
    if (response.status === 200) return response;
    // A proxy that checks tokens refuses an old one in words of its own.
    if (response.status === 401) this.#connection.tokens.discard(this.#token);
    throw refusal(this.url, response.status, await this.text(response));
  }

  async text(response: Response): Promise<string> {
    let text = "";
    for await (const chunk of this.chunks(response, this.#connection.timeoutMs)) text += chunk;
    return text;
  }

  /** Silence counts only while a chunk is awaited, so a slow reader is never taken for it. */
  async *chunks(response: Response, silenceMs: number): AsyncGenerator<string> {
    const reader = response.body?.getReader();
    const decoder = new TextDecoder();
    while (reader) {
      const { done, value } = await this.#within(silenceMs, reader.read());
      if (done) return;
      yield decoder.decode(value, { stream: true });
    }
  }

  /** Has the next try use another token or server, if this one was at fault. */
  blame(error: AnabranchError): void {
    if (error instanceof UnauthenticatedError) this.#connection.tokens.discard(this.#token);
    if (error.retryable) this.#connection.leave(this.url);
  }

  close(): void {
    this.#request.signal?.removeEventListener("abort", this.#abort);
    this.#controller.abort();
  }

  async #headers(): Promise<Record<string, string>> {
    const headers = { ...this.#request.headers };
    if (this.#request.body !== undefined) headers["content-type"] = "application/json";
    const late = () => new UnavailableError("the token function did not answer in time");
    try {
      const token = await this.#within(this.#connection.timeoutMs, this.#token, late);
      return token ? { ...headers, authorization: `Bearer ${token}` } : headers;
    } catch (error) {
      this.#connection.tokens.discard(this.#token);
      throw error;
    }
  }

  async #within<T>(
    ms: number,
    step: Promise<T>,
    late = () => new Error(`it was silent for ${Math.round(ms)} ms`),
  ): Promise<T> {
    const { signal } = this.#controller;
    const timer = setTimeout(() => this.#controller.abort(late()), ms);
    let interrupt = () => {};
    try {
      return await new Promise<T>((resolve, reject) => {
        interrupt = () => reject(signal.reason);
        signal.addEventListener("abort", interrupt);
        step.then(resolve, reject);
      });
    } catch (cause) {
      this.#request.signal?.throwIfAborted();
      throw cause instanceof AnabranchError ? cause : lostConnection(this.url, cause);
    } finally {
      clearTimeout(timer);
      signal.removeEventListener("abort", interrupt);
    }
  }
}
