/** Folds a journal's entries into what is known of each call. */

import type { OutcomeForm } from "../../forms.js";
import type { JournalEvent } from "../../items.js";
import type { PayloadForm } from "../../values.js";
import { around, type Counts, OUTSIDE, Scope, type Seal } from "./scope.js";

export interface EntryForm extends PayloadForm {
  key: string;
  event: JournalEvent;
  sealed?: string;
  job?: string;
  index?: number;
  outcome?: OutcomeForm;
}

export interface Call {
  /** Where an earlier run last recorded the call, and its output by then in each scope around it. */
  mark?: { order: number; written: Counts[] };
  /** What a replay is given in place of running the call. */
  stands?: "result" | "error";
  /** The entry with the result, the spawned job or the error. */
  entry?: EntryForm;
  /** It is there once a wait has begun. */
  wait?: WaitState;
}

export interface WaitState {
  /** An entry for each stream that has closed. */
  closed: EntryForm[];
  ending?: { entry: EntryForm; order: number };
}

const SEALING = new Set<JournalEvent>(["finished", "raised", "waiting", "sealed"]);

export class Replay {
  readonly calls = new Map<string, Call>();
  readonly scopes = new Map<string, Scope>();
  #lastOrder = 0;

  call(key: string): Call {
    let call = this.calls.get(key);
    if (!call) this.calls.set(key, (call = {}));
    return call;
  }

  scope(key: string): Scope {
    let scope = this.scopes.get(key);
    if (!scope) this.scopes.set(key, (scope = new Scope()));
    return scope;
  }

  scopesAround(key: string): Scope[] {
    return around(key).map((scope) => this.scope(scope));
  }

  nextOrder(): number {
    return ++this.#lastOrder;
  }

  add(entry: EntryForm): void {
    const call = this.call(entry.key);
    if (SEALING.has(entry.event)) this.#mark(call, entry);
    switch (entry.event) {
      case "finished":
        [call.stands, call.entry] = ["result", entry];
        break;
      case "raised":
        [call.stands, call.entry] = [undefined, entry];
        break;
      case "caught":
        call.stands = "error";
        break;
      case "forgotten":
        call.stands = call.wait = undefined;
        break;
      case "waiting":
        call.wait = { closed: [] };
        break;
      case "closed":
        call.wait?.closed.push(entry);
        break;
      case "woken":
      case "signalled":
      case "timed_out":
        if (call.wait) call.wait.ending = { entry, order: this.nextOrder() };
    }
  }

  #mark(call: Call, { key, sealed }: EntryForm): void {
    const scopes = around(key);
    if (!call.mark) this.scope(scopes.at(-1) ?? OUTSIDE).callsAhead += 1;
    const order = this.nextOrder();
    const seals = sealed === undefined ? [] : (JSON.parse(sealed) as Seal[]);
    const load = (scope: string, depth: number) =>
      this.scope(scope).load(order, seals[depth] ?? {});
    call.mark = { order, written: scopes.slice(0, seals.length).map(load) };
  }
}
