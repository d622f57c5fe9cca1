/** Gives the values of many runs to one `for await` loop. */

type Next<T> = Promise<IteratorResult<T, void>>;

/**
 * Does what an async generator with `yield*` for each run would. That takes three turns of the
 * microtask queue for each value, and this takes one while a run has values left.
 */
export function flatten<T>(runs: AsyncGenerator<Iterator<T, void>, void>): AsyncGenerator<T, void> {
  let run: Iterator<T, void> | undefined;
  /** The last call that had to wait, until it has settled. Later calls go behind it. */
  let waiting: Next<T> | undefined;

  function inTurn(call: () => Next<T>): Next<T> {
    const own = (waiting ? waiting.then(call, call) : call()).finally(() => {
      if (waiting === own) waiting = undefined;
    });
    return (waiting = own);
  }

  async function end(tell: () => Promise<unknown>): Next<T> {
    run = undefined;
    await tell();
    return { done: true, value: undefined };
  }

  /** Gives nothing if the run is used up. */
  function fromRun(): Next<T> | undefined {
    try {
      const next = run?.next();
      return next?.done === false ? Promise.resolve(next) : undefined;
    } catch (error) {
      return end(() => runs.throw(error));
    }
  }

  async function fromAnyRun(): Next<T> {
    for (let next; ;) {
      if ((next = fromRun())) return next;
      const { done, value } = await runs.next();
      if (done) return { done, value };
      run = value;
    }
  }

  const calls = {
    next: () => (waiting ? undefined : fromRun()) ?? inTurn(fromAnyRun),
    return: () => inTurn(() => end(() => runs.return())),
    throw: (error: unknown) => inTurn(() => end(() => runs.throw(error))),
  };
  // It inherits the rest of a generator, which in newer runtimes includes `Symbol.asyncDispose`.
  return Object.setPrototypeOf(calls, Object.getPrototypeOf(runs));
}
