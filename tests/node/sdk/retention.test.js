import { BlockedError, Client, InvalidError, JobError, NotFoundError } from "anabranch";
import { expect, test } from "vitest";
import { collect, dataOf, losingReplies, useServer } from "./harness.js";

const DAY_MS = 86_400_000;
const server = useServer();

async function write(client, name) {
  const stream = client.stream(name);
  await stream.producer().append(0, 1, 2);
  return stream;
}

/** Saves a consumer that has taken only the first record. */
async function holdBack(stream) {
  const consumer = await stream.consumer("slow");
  const [first] = await collect(stream.follow({ wait: false }));
  await consumer.save(first.position);
  return consumer;
}

test("a trim and a delete stop at a consumer, until it is forced aside or deleted", async () => {
  const stream = await write(server.client, "held");
  const consumer = await holdBack(stream);
  expect(await stream.trim(2)).toEqual({ floor: 1, stoppedBy: expect.stringContaining("slow") });
  await expect(stream.delete()).rejects.toThrow(BlockedError);
  expect(await stream.trim(2, { force: true })).toEqual({ floor: 2 });
  expect(dataOf(await collect(stream.read()))).toEqual([2]);
  await consumer.delete();
  expect(await collect(server.client.consumers())).toEqual([]);
  await stream.delete();
  await expect(stream.info()).rejects.toThrow(NotFoundError);
});

test("many streams are deleted by workflow, by prefix or all at once", async () => {
  const client = new Client(server.url, { namespace: "bulk" });
  for (const name of ["a-1", "a-1/notes", "a-2", "b"]) await write(client, name);
  await holdBack(await write(client, "a-3"));
  expect(await client.deleteAll({ workflow: "a-1" })).toMatchObject({ streams: 2, kept: 0 });
  expect(await client.deleteAll({ prefix: "a-" })).toMatchObject({ streams: 1, kept: 1 });
  await expect(client.deleteAll({ prefix: undefined })).rejects.toThrow(InvalidError);
  const all = await client.deleteAll({ everything: true }, { force: true });
  expect(all).toEqual({ streams: 2, kept: 0, stoppedBy: [] });
});

test("age limits are set, listed and removed", async () => {
  const client = new Client(server.url, { namespace: "aged" });
  const stream = await write(client, "run");
  await client.setMaxAge(30 * DAY_MS);
  await stream.setMaxAge(DAY_MS);
  const own = { stream: "run/events", maxAgeMs: DAY_MS, blocked: 0 };
  expect(await collect(client.ageLimits())).toEqual([{ maxAgeMs: 30 * DAY_MS, blocked: 0 }, own]);
  await expect(client.setMaxAge(undefined)).rejects.toThrow(InvalidError);
  await client.setMaxAge(null);
  expect(await collect(client.ageLimits())).toEqual([own]);
});

test("dead jobs are retried and discarded, and their queue is deleted", async () => {
  const queue = server.client.queue("dead");
  const killAll = async () => {
    const jobs = await queue.claim({ maxJobs: 3 });
    for (const job of jobs) await job.fail(new JobError("no", { permanent: true }));
  };
  const [first] = await queue.enqueueAll([1, 2, 3]);
  await killAll();
  await first.discard();
  expect(await queue.retryDead()).toBe(2);
  await killAll();
  expect(await queue.discardDead()).toBe(2);
  await queue.delete();
  await expect(queue.info()).rejects.toThrow(NotFoundError);
});

test("a delete whose reply is lost still succeeds", async () => {
  await write(server.client, "unanswered");
  await server.client.queue("unanswered").enqueue(1);
  let calls = 0;
  const losing = losingReplies(() => calls++ % 2 === 0);
  const client = new Client(server.url, {
    fetch: (url, init) => (init.method === "POST" ? losing : fetch)(url, init),
  });
  await client.stream("unanswered").delete();
  await client.queue("unanswered").delete();
  expect(calls).toBe(3);
});
