/** One try at a request. No step of it waits for ever. */

import { AnabranchError, UnauthenticatedError, UnavailableError } from "../errors.js";
import type { Incoming, Transfer } from "./carrier.js";
import type { Connection } from "./connection.js";
import { lostConnection, notAnabranch, parseOrSkip, refusal } from "./failures.js";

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
  #transfer: Transfer | undefined;
  /** Fails the step that is under way. */
  #interrupt: (reason: unknown) => void = () => {};
  readonly #abort = () => {
    this.#interrupt(this.#request.signal?.reason);
    this.#transfer?.close();
  };

  constructor(connection: Connection, request: Request) {
    request.signal?.throwIfAborted();
    request.signal?.addEventListener("abort", this.#abort);
    this.#connection = connection;
    this.#request = request;
    this.url = connection.url;
    this.#token = connection.tokens.current();
  }

  /** Makes the whole exchange, for a call that is answered with one JSON object. */
  async ask<T>(): Promise<[T, Incoming]> {
    try {
      const response = await this.send();
      const reply = parseOrSkip(await this.#text(response));
      if (!isReplyTo(this.#request, reply)) throw notAnabranch(this.url);
      return [reply as T, response];
    } catch (error) {
      if (error instanceof AnabranchError) this.blame(error);
      throw error;
    } finally {
      this.close();
    }
  }

  /** Gives a response whose status is 200. */
  async send(): Promise<Incoming> {
    const { path, query, body, waitMs = 0 } = this.#request;
    const { carrier, namespace, timeoutMs } = this.#connection;
    const url = new URL(`${this.url}/${path}${writeQuery({ ...query, namespace })}`);
    const method = body === undefined ? "GET" : "POST";
    const headers = await this.#headers();
    this.#request.signal?.throwIfAborted();
    this.#transfer = carrier({ url, method, headers, body });
    const uploadMs = (body?.length ?? 0) / SLOWEST_BYTES_PER_MS;
    const response = await this.#within(timeoutMs + waitMs + uploadMs, this.#transfer.response);
    if (response.status === 200) return response;
    // A proxy that checks tokens refuses an old one in words of its own.
    if (response.status === 401) this.#connection.tokens.discard(this.#token);
    throw refusal(this.url, response.status, await this.#text(response));
  }

  async #text(response: Incoming): Promise<string> {
    const { timeoutMs } = this.#connection;
    let text = "";
    for (let chunk; (chunk = await this.read(response, timeoutMs)) !== undefined;) text += chunk;
    return text;
  }

  /** Silence counts only while a chunk is awaited, so a slow reader is never taken for it. */
  read(response: Incoming, silenceMs: number): Promise<string | undefined> {
    return this.#within(silenceMs, response.read());
  }

  /** Has the next try use another token or server, if this one was at fault. */
  blame(error: AnabranchError): void {
    if (error instanceof UnauthenticatedError) this.#connection.tokens.discard(this.#token);
    if (error.retryable) this.#connection.leave(this.url);
  }

  close(): void {
    this.#request.signal?.removeEventListener("abort", this.#abort);
    this.#transfer?.close();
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

  #within<T>(
    ms: number,
    step: Promise<T>,
    late = () => new Error(`it was silent for ${Math.round(ms)} ms`),
  ): Promise<T> {
    const { signal } = this.#request;
    return new Promise<T>((resolve, reject) => {
      const fail = (this.#interrupt = (cause: unknown) => {
        clearTimeout(timer);
        if (signal?.aborted) reject(signal.reason);
        else reject(cause instanceof AnabranchError ? cause : lostConnection(this.url, cause));
      });
      const timer = setTimeout(() => fail(late()), ms);
      step.then((value) => {
        clearTimeout(timer);
        resolve(value);
      }, fail);
      if (signal?.aborted) fail(signal.reason);
    });
  }
}

function isReplyTo({ replyHas }: Request, reply: unknown): boolean {
  return typeof reply === "object" && reply !== null && (!replyHas || replyHas in reply);
}

function writeQuery(query: Request["query"] & object): string {
  const parameters = new URLSearchParams();
  for (const [name, value] of Object.entries(query)) {
    for (const each of Array.isArray(value) ? value : [value]) {
      if (each !== undefined) parameters.append(name, String(each));
    }
  }
  const text = String(parameters);
  return text && `?${text}`;
}
