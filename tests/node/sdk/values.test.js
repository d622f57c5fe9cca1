// A value comes back as it went in, or is refused.

import { Data, InvalidError, JobError } from "anabranch";
import { expect, test, vi } from "vitest";
import { fromBase64, writePayload } from "../../../client/typescript/src/values.ts";
import { send } from "../api.js";
import { collect, dataOf, useServer } from "./harness.js";

const server = useServer();

/** Writes the values, and gives them as a read and as a follow return them. */
async function roundTrip(name, ...values) {
  const stream = server.client.stream(name);
  await stream.producer().append(...values);
  const read = dataOf(await collect(stream.read()));
  expect(dataOf(await collect(stream.follow({ wait: false })))).toEqual(read);
  return read;
}

test("an integer past the safe range is a bigint, and no other value becomes one", async () => {
  const values = [
    712345678901234567n,
    { ids: [-(2n ** 63n), 10n ** 400n, 2n ** 53n], safe: Number.MAX_SAFE_INTEGER },
    [1e18, -(2 ** 53), 1e21, 0.1234567890123456, 1234567890123456.5],
    { "1234567890123456789": 'a: 1234567890123456789 \\" ,1234567890123456789 \\', id: 2n ** 64n },
    Object.fromEntries([["__proto__", 2n ** 64n]]),
  ];
  expect(await roundTrip("numbers", ...values)).toEqual(values);
  const stored = await (await send(server.url, "read", { stream: "numbers" })).text();
  expect(stored).toContain('"data":712345678901234567');
});

test("a bigint is exact in a result, an error and a filter", async () => {
  const [id, neighbour] = [712345678901234567n, 712345678901234568n];
  const [done, failed] = [server.client.stream("done"), server.client.stream("failed")];
  await done.producer().append({ id }, { id: neighbour });
  await done.producer().close({ id });
  await failed.producer().fail({ id });
  expect(await done.result()).toEqual({ id });
  await expect(failed.result()).rejects.toThrow(String(id));
  expect(dataOf(await collect(done.follow({ where: { id } })))).toEqual([{ id }]);
});

test("a bigint in a very deep payload fails no reply", async () => {
  const depth = 100_000;
  const json = `${"[".repeat(depth)}712345678901234567${"]".repeat(depth)}`;
  const stream = server.client.stream("deep");
  await stream.producer().append(new Data(json, { contentType: "application/json" }));
  let [part] = dataOf(await collect(stream.read()));
  while (Array.isArray(part)) [part] = part;
  expect(part).toBe(712345678901234567n);
});

test("the halves of an emoji are stored, and are whole once they are joined", async () => {
  const halves = ["wave \ud83c", "\udf0a"];
  const chunks = await roundTrip("halves", ...halves, ...halves.map((half) => Data.text(half)));
  expect(chunks.join("")).toBe("wave 🌊wave 🌊");
  const markdown = new Data(halves[0], { contentType: "text/markdown" });
  expect(() => server.client.stream("halves").producer().append(markdown)).toThrow(/half a char/);
});

test("what JSON would quietly change is refused", () => {
  const producer = server.client.stream("changed").producer();
  const generator = (function* () {})();
  for (const value of [
    [undefined],
    new Date(NaN),
    /a/,
    new Blob(["a"]),
    generator,
    new WeakMap(),
  ]) {
    expect(() => producer.append({ value })).toThrow(InvalidError);
  }
});

test("a computed delay that has passed is now, and a fraction is rounded", async () => {
  const queue = server.client.queue("delays");
  const late = await (await queue.enqueue(1, { delayMs: 1234.5, backoffMs: 0.5 })).info();
  expect(late.due - late.enqueued).toBe(1235);
  await server.client.job(late.id).cancel();

  const job = await queue.enqueue(2, { delayMs: -5, backoffMs: 3_600_000 });
  const [first] = await queue.claim({ waitMs: -20_000 });
  await first.fail(new JobError("busy", { retryAfterMs: -5 }));
  expect(await queue.claim({ waitMs: 5000.5 })).toMatchObject([{ id: job.id, attempt: 2 }]);

  expect((await queue.configure({ timeoutMs: 0.2 })).settings.timeoutMs).toBe(1);
  await expect(queue.configure({ timeoutMs: -0.2 })).rejects.toThrow(InvalidError);
});

test("bytes are encoded alike where there is no Buffer", () => {
  const bytes = new Uint8Array(20_000).map((_, index) => index).subarray(7);
  const both = () => [writePayload(bytes).base64, fromBase64("/wAB")];
  const expected = [Buffer.from(bytes).toString("base64"), new Uint8Array([255, 0, 1])];
  expect(both()).toEqual(expected);
  vi.stubGlobal("Buffer", undefined);
  try {
    expect(both()).toEqual(expected);
  } finally {
    vi.unstubAllGlobals();
  }
});
