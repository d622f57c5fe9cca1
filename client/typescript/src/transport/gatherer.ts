/**
 * Sends the small writes that are made together in one request.
 *
 * No write waits for the answer to another, so one that is alone leaves at once. Under load, each
 * reply wakes many callers, and their next writes travel together.
 */

import { AnabranchError, NotFoundError, TooLargeError } from "../errors.js";
import type { Connection } from "./connection.js";
import { Exchange } from "./exchange.js";
import { copyOf, type ErrorForm, notAnabranch, readError } from "./failures.js";
import { soon } from "./node.js";

/** With several requests under way, the server works on one while the client works on another. */
const MOST_CALLS = 512;
/** A character takes up to three bytes, and the server takes 1 MiB with what wraps the calls. */
const MOST_CHARACTERS = 256 << 10;

/** The calls that `/v1/batch` takes, each with a field that its reply must have. */
const REPLY_HAS = {
  append: "next",
  enqueue: "jobs",
  renew: "answers",
  finish: "answers",
  signal: "duplicate",
};

export type GatheredCall = keyof typeof REPLY_HAS;

/** A reply or a failure. The reply to an append that gave no `stream_id` has that too. */
export type Answer<T> = (T & { stream_id?: number }) | AnabranchError;

export interface Body {
  json: string;
  /** The entries of the producer's next batches, without their brackets. Each counts as a call. */
  later?: string[];
}

/** The calls of one caller, which stay together and in order. */
interface Run {
  call: GatheredCall;
  /** It is emptied once it has been sent, which spares the garbage collector. */
  bodies: Body[];
  calls: number;
  characters: number;
  resolve(answers: unknown[]): void;
  reject(error: unknown): void;
}

export class Gatherer {
  readonly #connection: Connection;
  #waiting: Run[] = [];
  #mostCharacters = MOST_CHARACTERS;

  constructor(connection: Connection) {
    this.#connection = connection;
  }

  /** Whether so much can travel in one request. */
  fits(calls: number, characters: number): boolean {
    return calls <= MOST_CALLS && characters <= this.#mostCharacters;
  }

  /**
   * Tries each call once, and gives the answers to as many of the first as it has dealt with. Several
   * bodies are the appends of one producer, of which none lands behind a refused one.
   */
  send<T>(call: GatheredCall, bodies: Body[]): Promise<Answer<T>[]> {
    let [calls, characters] = [0, 0];
    for (const { json, later = [] } of bodies) {
      calls += 1 + later.length;
      characters += later.reduce((sum, entries) => sum + entries.length, json.length);
    }
    return new Promise((resolve, reject) => {
      const run = { call, bodies, calls, characters, resolve, reject } as Run;
      if (this.#waiting.push(run) === 1) soon(() => this.#sendAll(this.#waiting.splice(0)));
    });
  }

  #sendAll(runs: Run[]): void {
    let [together, calls, characters] = [[] as Run[], 0, 0];
    for (const run of runs) {
      if (!this.fits(run.calls, run.characters)) {
        this.#sendRequest([run], 1);
        continue;
      }
      if (!this.fits(calls + run.calls, characters + run.characters)) {
        this.#sendRequest(together, calls);
        [together, calls, characters] = [[], 0, 0];
      }
      together.push(run);
      calls += run.calls;
      characters += run.characters;
    }
    if (calls > 0) this.#sendRequest(together, calls);
  }

  #sendRequest(runs: Run[], calls: number): void {
    const sending = calls > 1 ? this.#sendBatch(runs, calls) : this.#sendFirst(runs[0] as Run);
    sending.catch((error: unknown) => {
      for (const { resolve, reject } of runs) {
        if (error instanceof AnabranchError) resolve([calls > 1 ? copyOf(error) : error]);
        else reject(error);
      }
    });
  }

  /** A call that is alone takes its own route. */
  async #sendFirst({ call, bodies: [body], resolve }: Run): Promise<void> {
    const request = { path: `v1/${call}`, body: body?.json, replyHas: REPLY_HAS[call] };
    const [reply, response] = await new Exchange(this.#connection, request).ask<object>();
    const streamId = Number(response.header("anabranch-stream-id"));
    resolve([streamId ? { ...reply, stream_id: streamId } : reply]);
  }

  async #sendBatch(runs: Run[], calls: number): Promise<void> {
    const request = { path: "v1/batch", body: takeBodies(runs), replyHas: "answers" };
    const exchange = new Exchange(this.#connection, request);
    let forms: { error?: ErrorForm }[];
    try {
      [{ answers: forms }] = await exchange.ask<{ answers: typeof forms }>();
    } catch (error) {
      if (!(error instanceof TooLargeError || error instanceof NotFoundError)) throw error;
      // A proxy may take less than the server does, and no call must fail for its company.
      const characters = runs.reduce((sum, run) => sum + run.characters, 0);
      this.#mostCharacters = Math.min(this.#mostCharacters, characters / 2);
      return runs.forEach(({ resolve }) => resolve([]));
    }
    if (forms?.length !== calls) throw notAnabranch(exchange.url);
    const answers = forms.map((form) => (form.error ? readError(form.error) : form));
    for (const answer of answers) if (answer instanceof AnabranchError) exchange.blame(answer);
    let start = 0;
    for (const run of runs) run.resolve(answers.slice(start, (start += run.calls)));
  }
}

function takeBodies(runs: Run[]): string {
  let [json, lane] = ["", 0];
  for (const { call, calls, bodies } of runs) {
    const head = `{"call":"${call}",${calls > 1 ? `"lane":${++lane},` : ""}"body":`;
    for (const { json: body, later } of bodies.splice(0)) {
      json += `${json && ","}${head}${body}${later ? `,"then":[[${later.join("],[")}]]` : ""}}`;
    }
  }
  return `{"calls":[${json}]}`;
}
