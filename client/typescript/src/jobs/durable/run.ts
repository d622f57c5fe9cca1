/** Runs a handler against its job's journal, until it ends or has nothing left to do but wait. */

import { InvalidError } from "../../errors.js";
import { LONG_POLL_MS } from "../../transport/connection.js";
import { isPassing, OUTAGE_PAUSE_MS, sleep } from "../../transport/retry.js";
import type { Journal } from "./journal.js";
import type { EntryForm } from "./replay.js";
import { callsBehind } from "./steps.js";

/** What `Job.run` returns: either the handler's result, or that the job must now wait. */
export type Ran = { isWaiting: false; result: unknown } | { isWaiting: true };

interface JournalPage {
  entries: EntryForm[];
  next: number;
  more: boolean;
}

export class Run {
  /** The `next` of the last page of the journal that was read. */
  seen = 0;
  readonly #journal: Journal;
  #hasStarted = false;
  /** Cuts short the long poll that is under way. It is there while the job's waits are watched. */
  #watching: AbortController | undefined;

  constructor(journal: Journal) {
    this.#journal = journal;
  }

  async start(handler: () => Promise<unknown>, signal: AbortSignal): Promise<Ran> {
    const journal = this.#journal;
    if (this.#hasStarted)
      throw new InvalidError("this job has been run already: claim it again for a new attempt");
    this.#hasStarted = true;
    signal.throwIfAborted();
    journal.listen(signal, () => journal.stop(signal.reason));
    try {
      // The handler is called only once the journal has been read, since its output may be muted.
      if (journal.isReplay) await this.#readAll(undefined, signal);
      journal.phase = "running";
      return await new Promise<Ran>((resolve, reject) => {
        journal.turns.onIdle = () => this.#onIdle(() => resolve({ isWaiting: true }));
        this.#handle(handler).then(resolve, reject);
      });
    } catch (error) {
      if (journal.phase === "unstarted") journal.noteFailure(error);
      if (journal.halt) throw journal.halt.reason;
      // Only the error that ends an attempt is forgotten, so that its step or wait runs again.
      for (const key of callsBehind(journal, error)) journal.amend(key, "forgotten");
      throw error;
    } finally {
      if (journal.phase !== "suspended") journal.phase = "ended";
      journal.stop();
      this.#watching?.abort();
    }
  }

  async #handle(handler: () => Promise<unknown>): Promise<Ran> {
    const [result, { spawning }] = [await handler(), this.#journal];
    // Like output, a spawn need not be awaited.
    if (spawning.size > 0) await Promise.allSettled(spawning);
    this.#journal.checkRunning();
    return { isWaiting: false, result };
  }

  #onIdle(suspend: () => void): void {
    const journal = this.#journal;
    if (journal.blocked.size === 0) return;
    journal.isQuiet = journal.busy === 0;
    if (!this.#watching) this.#watch(suspend).catch((error: unknown) => journal.stop(error));
    else if (journal.isQuiet) this.#watching.abort();
  }

  /** Tells the handler of each wait that ends, and suspends it once it does nothing but wait. */
  async #watch(suspend: () => void): Promise<void> {
    const journal = this.#journal;
    while (journal.blocked.size > 0) {
      const [wasQuiet, { signal }] = [journal.isQuiet, (this.#watching = new AbortController())];
      try {
        await (wasQuiet ? this.#readAll(0) : this.#readAll(LONG_POLL_MS, signal));
      } catch (error) {
        if (!isPassing(error) && error !== signal.reason) throw error;
        // The engine checks the verdict against what was seen, so a failed look loses no wake-up.
        if (!wasQuiet) await sleep(OUTAGE_PAUSE_MS, signal);
      }
      const [key] = journal.blocked.keys();
      if (key === undefined || !wasQuiet || !journal.isQuiet) continue;
      journal.goOn();
      if (journal.hasUnsealedOutput) {
        await journal.record(key, "sealed");
      } else {
        journal.phase = "suspended";
        journal.stop();
        return suspend();
      }
    }
    this.#watching = undefined;
  }

  /** Takes in the journal from where the last read ended. With `waitMs`, it watches the waits. */
  async #readAll(waitMs: number | undefined, signal?: AbortSignal): Promise<void> {
    const { connection, job, replay, blocked } = this.#journal;
    for (let more = true; more;) {
      const query = { id: job, from: this.seen, wait_ms: waitMs };
      const options = { waitMs, signal, replyHas: "entries" };
      const page = await connection.query<JournalPage>("read_journal", query, options);
      for (const entry of page.entries) {
        replay.add(entry);
        const wake = entry.event === "closed" ? undefined : blocked.get(entry.key);
        if (!wake) continue;
        blocked.delete(entry.key);
        this.#journal.stir();
        wake();
      }
      [this.seen, more] = [page.next, page.more];
    }
  }
}
