/** Has the waits for outcomes that begin together share one request, and so one connection. */

import { AnabranchError, NotFoundError, TooLargeError } from "../errors.js";
import type { OutcomeForm } from "../forms.js";
import { toJson } from "../json.js";
import type { Connection } from "./connection.js";
import { Exchange } from "./exchange.js";
import { copyOf, type ErrorForm, readError } from "./failures.js";
import { soon } from "./node.js";
import { Backoff } from "./retry.js";

/** As many as `/v1/await_any` takes. */
const MOST_WAITS = 64;

type Query = { stream: string; stream_id: number | undefined; wait_ms: number };

interface Awaited {
  stream_id: number;
  outcome?: OutcomeForm;
}

interface Wait {
  query: Query;
  signal: AbortSignal | undefined;
  /** It gives nothing if the request has ended without an answer to this wait. */
  resolve(awaited: Awaited | undefined): void;
  reject(error: unknown): void;
}

export class Outcomes {
  readonly #connection: Connection;
  #waiting: Wait[] = [];
  #mostWaits = MOST_WAITS;

  constructor(connection: Connection) {
    this.#connection = connection;
  }

  /** Does what the call `await_outcome` does. */
  async await(query: Query, signal?: AbortSignal): Promise<Awaited> {
    const backoff = new Backoff(this.#connection, "read");
    for (;;) {
      signal?.throwIfAborted();
      try {
        const awaited = await new Promise<Awaited | undefined>((resolve, reject) => {
          if (this.#waiting.push({ query, signal, resolve, reject }) === 1)
            soon(() => this.#sendAll());
        });
        if (awaited) return awaited;
        backoff.reset();
      } catch (error) {
        if (signal?.aborted || !(error instanceof AnabranchError)) throw error;
        await backoff.pause(error, signal);
      }
    }
  }

  #sendAll(): void {
    const waiting = this.#waiting.splice(0).filter(({ signal, reject }) => {
      if (signal?.aborted) reject(signal.reason);
      return !signal?.aborted;
    });
    for (let start = 0; start < waiting.length;) {
      const waits = waiting.slice(start, (start += this.#mostWaits));
      const sending =
        waits.length > 1 ? this.#sendTogether(waits) : this.#sendAlone(waits[0] as Wait);
      sending.catch((error: unknown) => {
        const isShared = waits.length > 1 && error instanceof AnabranchError;
        for (const { reject } of waits) reject(isShared ? copyOf(error) : error);
      });
    }
  }

  async #sendAlone({ query, signal, resolve }: Wait): Promise<void> {
    const request = { path: "v1/await_outcome", query, waitMs: query.wait_ms, signal };
    resolve((await new Exchange(this.#connection, request).ask<Awaited>())[0]);
  }

  async #sendTogether(waits: Wait[]): Promise<void> {
    const { signal, stopListening } = whenAllAbort(waits);
    const exchange = new Exchange(this.#connection, {
      path: "v1/await_any",
      body: toJson({ waits: waits.map(({ query }) => query) }),
      waitMs: Math.min(...waits.map(({ query }) => query.wait_ms)),
      replyHas: "answers",
      signal,
    });
    try {
      const [{ answers }] = await exchange.ask<{ answers: AnswerForm[] }>();
      for (const { index, awaited, error: form } of answers) {
        const error = form && readError(form);
        if (error) exchange.blame(error);
        if (error) waits[index]?.reject(error);
        else waits[index]?.resolve(awaited);
      }
    } catch (error) {
      // A proxy may take less than the server does, and no wait must fail for its company.
      if (!(error instanceof TooLargeError || error instanceof NotFoundError)) throw error;
      this.#mostWaits = Math.min(this.#mostWaits, waits.length >> 1);
    } finally {
      stopListening();
    }
    for (const { resolve } of waits) resolve(undefined);
  }
}

interface AnswerForm {
  index: number;
  awaited?: Awaited;
  error?: ErrorForm;
}

/** Ends each wait when its signal is aborted, and gives a signal for when none is left. */
function whenAllAbort(waits: Wait[]): { signal: AbortSignal; stopListening(): void } {
  const all = new AbortController();
  // Many waits often have one signal, which Node would warn of if each had a listener.
  const signals = new Set(waits.map(({ signal }) => signal));
  const onAbort = () => {
    for (const { signal, reject } of waits) if (signal?.aborted) reject(signal.reason);
    if (waits.every(({ signal }) => signal?.aborted)) all.abort();
  };
  for (const signal of signals) signal?.addEventListener("abort", onAbort);
  const stopListening = () => signals.forEach((it) => it?.removeEventListener("abort", onAbort));
  return { signal: all.signal, stopListening };
}
