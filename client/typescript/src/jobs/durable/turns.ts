/**
 * Hands a handler its results one at a time, in the order in which they were recorded.
 *
 * A call is known by how often its name has come up. Branches that run at once reach their next
 * calls in the order in which they get their results, so that order must be the same on every
 * replay. Each result therefore waits for its turn. A turn is a task of its own on the event loop,
 * so it comes only when every promise that the turn before has settled has been followed up.
 */

/** An order behind all that has been recorded. */
export const LAST = Infinity;

const nextTask: (task: () => void) => unknown =
  (globalThis as { setImmediate?: typeof nextTask }).setImmediate ?? ((task) => setTimeout(task));

export class Turns {
  /** Sorted by order, and then by arrival. Those before `#given` have had their turns. */
  #line: { order: number; give: () => void }[] = [];
  #given = 0;
  #isScheduled = false;
  #isClosed = false;
  /** Called when the handler has nothing to do, and no turn is left to give. */
  onIdle = () => {};

  take(order: number): Promise<void> {
    if (this.#isClosed) return Promise.resolve();
    const place = partitionPoint(this.#line, (other) => other.order <= order, this.#given);
    this.nudge();
    return new Promise((give) => this.#line.splice(place, 0, { order, give }));
  }

  /** Has the next turn given, or else `onIdle` called, once the handler has nothing to do. */
  nudge(): void {
    if (this.#isScheduled || this.#isClosed) return;
    this.#isScheduled = true;
    nextTask(() => this.#giveNext());
  }

  /** Lets everyone go, now that no handler is left to keep in order. */
  close(): void {
    this.#isClosed = true;
    for (const { give } of this.#line.splice(0)) give();
  }

  #giveNext(): void {
    this.#isScheduled = false;
    if (this.#isClosed) return;
    const next = this.#line[this.#given];
    if (!next) return this.onIdle();
    this.#given += 1;
    if (this.#given * 2 >= this.#line.length) {
      this.#line = this.#line.slice(this.#given);
      this.#given = 0;
    }
    next.give();
    this.nudge();
  }
}

/** The place of the first item from `start` on that is not `isBefore`, in a list that is sorted so. */
export function partitionPoint<T>(items: T[], isBefore: (item: T) => boolean, start = 0): number {
  let end = items.length;
  while (start < end) {
    const middle = (start + end) >>> 1;
    if (isBefore(items[middle] as T)) start = middle + 1;
    else end = middle;
  }
  return start;
}
