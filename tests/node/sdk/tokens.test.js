import { Client, DeniedError, UnauthenticatedError } from "anabranch";
import { expect, test, vi } from "vitest";
import { collect, dataOf, deferred, makeToken, range, useServer } from "./harness.js";

const SECRET = "a secret of at least thirty-two bytes";
const server = useServer({ env: { ANABRANCH_SECRET: SECRET } });

test("calls that are refused together ask for one fresh token", async () => {
  const token = vi.fn(() => makeToken(SECRET)).mockReturnValueOnce("stale");
  const stream = new Client(server.url, { token }).stream("together");
  await Promise.all(range(5).map((number) => stream.producer().append(number)));
  expect(token).toHaveBeenCalledTimes(2);
});

test("a follow outlives its token", async () => {
  const lasting = await makeToken(SECRET);
  const producer = new Client(server.url, { token: lasting }).stream("outlives").producer();
  await producer.append("before");
  const renewed = deferred();
  let hasBegun = false;
  const token = () => (hasBegun ? (renewed.resolve(), lasting) : makeToken(SECRET, "--ttl", "3s"));
  const follower = new Client(server.url, { token }).stream("outlives").follow();
  const items = follower[Symbol.asyncIterator]();
  expect((await items.next()).value.data).toBe("before");
  hasBegun = true;
  const rest = collect(items);
  await renewed;
  await producer.append("after");
  await producer.close();
  expect(dataOf(await rest)).toEqual(["after"]);
});

test("a token function that fails is tried again", async () => {
  const token = vi.fn(() => makeToken(SECRET)).mockRejectedValueOnce(new Error("offline"));
  expect(await collect(new Client(server.url, { token }).queues())).toEqual([]);
});

test("a fresh token that is refused as well ends the call", async () => {
  const token = vi.fn(() => "wrong");
  await expect(new Client(server.url, { token }).stream("a").info()).rejects.toThrow(
    UnauthenticatedError,
  );
  expect(token).toHaveBeenCalledTimes(2);
});

test("a token that may only cancel can do so", async () => {
  const stream = async (...flags) =>
    new Client(server.url, { token: await makeToken(SECRET, ...flags) }).stream("stoppable");
  await (await stream()).producer().append(1);
  const stopper = await stream("--rights", "cancel", "--workflow", "stoppable");
  expect((await stopper.cancel()).state).toBe("cancelled");
});

test("a token that does not cover a call is denied", async () => {
  const client = new Client(server.url, { token: await makeToken(SECRET, "--rights", "read") });
  await expect(client.stream("a").producer().append(1)).rejects.toThrow(DeniedError);
});
