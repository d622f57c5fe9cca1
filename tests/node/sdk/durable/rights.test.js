// What a narrow token can do with a durable job.

import { Client, DeniedError } from "anabranch";
import { beforeAll, expect, test } from "vitest";
import { send } from "../../api.js";
import { failureOf, makeToken, useServer } from "../harness.js";
import { startCase } from "./harness.js";

const SECRET = "a secret of at least thirty-two bytes";
const server = useServer({ env: { ANABRANCH_SECRET: SECRET } });
const clientWith = async (...flags) =>
  new Client(server.url, { token: await makeToken(SECRET, ...flags) });

let owner;
beforeAll(async () => void (owner = await clientWith()));

/** The case's worker can work and write its two queues, and nothing else. */
async function startNarrowCase() {
  const it = await startCase(owner);
  const flags = ["--rights", "work,write", "--queue", it.queue.name, "--queue", it.children.name];
  const token = await makeToken(SECRET, ...flags);
  const client = new Client(server.url, { token });
  const job = (id) => client.job(id);
  const claim = async () => (await client.queue(it.queue.name).claim({ waitMs: 20_000 }))[0];
  const readJournal = async ({ id }) =>
    (await send(server.url, "read_journal", { id }, { authorization: `Bearer ${token}` })).status;
  return Object.assign(it, { client, job, claim, readJournal });
}

test("a token to signal one job can do that and nothing else, and a reader cannot signal", async () => {
  const [it, other] = [await startCase(owner), await startCase(owner)];
  const client = await clientWith("--rights", "signal", "--job", it.handle.id);
  const job = client.job(it.handle.id);
  await job.signal("approval", "yes");
  const refused = [
    ...[client.job(other.handle.id).signal("approval"), job.info(), job.cancel(), job.result()],
    ...[job.stream.producer().append(1), client.queue(it.queue.name).claim()],
  ];
  for (const error of await Promise.all(refused.map(failureOf))) expect(error.kind).toBe("denied");
  const reader = await clientWith("--rights", "read,work", "--queue", it.queue.name);
  await expect(reader.job(it.handle.id).signal("approval")).rejects.toThrow(DeniedError);
  expect(await it.attempt((job) => job.waitSignal("approval"))).toBe("yes");
});

test("a worker can wait for its own children and write child streams", async () => {
  const it = await startNarrowCase();
  const handler = async (job) => {
    await job.step("tool", () => job.output.child("tool").append("used"));
    return job.waitAll([await it.spawn(job, "child")]);
  };
  expect(await it.attempt(handler)).toBe("waits");
  await (await it.claimChildren())[0].complete("found");
  expect([await it.attempt(handler), await it.shown()]).toEqual([["found"], ["used"]]);
});

test("a worker cannot wait for a job that it may not read, or read another queue's journal", async () => {
  const [it, other] = [await startNarrowCase(), await startCase(owner)];
  await other.attempt((job) => job.step("keep", () => "a secret"));
  const unread = await it.children.enqueue("not its child");
  for (const { id } of [other.handle, unread]) {
    const job = await it.claim();
    await expect(job.run(() => job.waitAll([it.job(id)]))).rejects.toThrow(DeniedError);
    await job.release();
  }
  expect(await it.records()).not.toContain("closed");
  expect([await it.readJournal(it.handle), await it.readJournal(other.handle)]).toEqual([200, 403]);
});

test("a job can be enqueued or spawned after only those that the token covers", async () => {
  const [it, other] = [await startNarrowCase(), await startCase(owner)];
  const enqueue = (job) => it.client.queue(it.children.name).enqueue(1, { after: [job] });
  expect((await owner.job((await enqueue(it.handle)).id).info()).state).toBe("waiting");
  await expect(enqueue(other.handle)).rejects.toThrow(DeniedError);
  const job = await it.claim();
  const spawn = () => job.spawn(it.children, 1, { after: [other.handle] });
  await expect(job.run(spawn)).rejects.toThrow(DeniedError);
});
