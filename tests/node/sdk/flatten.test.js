import { expect, test } from "vitest";
import { flatten } from "../../../client/typescript/src/flatten.js";

/** Gives the runs, and notes how its generator ended. */
function source(...runs) {
  const ended = [];
  async function* all() {
    try {
      for (const run of runs) yield run[Symbol.iterator]();
    } catch (error) {
      ended.push(error);
      throw error;
    } finally {
      ended.push("closed");
    }
  }
  return [flatten(all()), ended];
}

test("calls that do not wait for each other get the values in order, across empty runs", async () => {
  const [values] = source([1, 2], [], [], [3]);
  const answers = await Promise.all([1, 2, 3, 4, 5].map(() => values.next()));
  expect(answers.map(({ value, done }) => (done ? "done" : value))).toEqual([
    1,
    2,
    3,
    "done",
    "done",
  ]);
});

test("leaving in the midst of a run closes the source, and nothing more is given", async () => {
  const [values, ended] = source([1, 2, 3]);
  for await (const value of values) if (value === 2) break;
  expect([ended, (await values.next()).done]).toEqual([["closed"], true]);
});

test("a run's error goes through the source to the loop", async () => {
  const error = new Error("broken");
  function* breaks() {
    yield 1;
    throw error;
  }
  const [values, ended] = source(breaks(), [2]);
  await values.next();
  await expect(values.next()).rejects.toBe(error);
  expect([ended, (await values.next()).done]).toEqual([[error, "closed"], true]);
});
