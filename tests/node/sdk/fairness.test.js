import { InvalidError } from "anabranch";
import { expect, test } from "vitest";
import { useServer } from "./harness.js";

const server = useServer();

test("a small group does not wait behind a large one", async () => {
  const queue = server.client.queue("fair");
  expect((await queue.configure({ groupConcurrency: 2 })).settings.groupConcurrency).toBe(2);
  await queue.enqueueAll([0, 1, 2, 3], { group: "large" });
  const small = await queue.enqueue("hello", { group: "small" });
  expect((await small.info()).group).toBe("small");
  const claimed = await queue.claim({ maxJobs: 10 });
  expect(claimed.map((job) => `${job.group} ${job.data}`)).toEqual([
    "large 0",
    "small hello",
    "large 1",
  ]);
});

test("a job is debounced, timed and found by its unique key", async () => {
  const queue = server.client.queue("found");
  const debounce = { key: "doc", timeMs: 600_000, maxMs: 3_600_000 };
  const burst = await queue.enqueueAll(["old", "new"], { debounce });
  const infos = await Promise.all(burst.map((job) => job.info()));
  expect(infos.map((info) => info.state)).toEqual(["cancelled", "delayed"]);

  const at = new Date("2090-01-01T00:00:00Z");
  const [first, second] = await queue.enqueueAll([1, 2], { unique: "once", at });
  expect([first.existed, second.existed]).toEqual([false, true]);
  const found = await (await queue.find("once")).info();
  expect(found).toMatchObject({ id: first.id, unique: "once", due: at });
  expect(await queue.find("twice")).toBeUndefined();
  await expect(queue.enqueue(1, { at: new Date("noon") })).rejects.toThrow(InvalidError);
});
