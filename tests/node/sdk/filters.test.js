import { InvalidError, StreamLink } from "anabranch";
import { expect, test } from "vitest";
import { ask } from "../api.js";
import { collect, dataOf, useServer } from "./harness.js";

const server = useServer();
const write = (stream, ...batch) =>
  server.client
    .stream(stream)
    .producer()
    .append(...batch);
const follow = async (stream, options) =>
  dataOf(await collect(server.client.stream(stream).follow({ wait: false, ...options })));

test("last, where and under narrow a follow, whatever their names and values hold", async () => {
  const [one, two] = [
    { "a=b": "1", tool: { n: 1 } },
    { "a=b": 1, tool: { n: 2 } },
  ];
  await write("run", one, "plan", new StreamLink("50%/b", "child"));
  await write("child", two, "think");
  expect(await follow("run", { last: 3 })).toEqual(["plan", two, "think"]);
  expect(await follow("run", { where: { "a=b": "1" } })).toEqual([one]);
  expect(await follow("run", { where: { "a=b": 1, "tool.n": 2 }, last: 5 })).toEqual([two]);
  expect(await follow("run", { under: ["50%/b"] })).toEqual([two, "think"]);
  expect(await follow("run", { under: [], where: {} })).toHaveLength(4);
  for (const options of [{ under: "a" }, { under: [""] }, { where: { a: undefined } }]) {
    await expect(follow("run", options)).rejects.toThrow(InvalidError);
  }
});

test("a position moves on while nothing matches, and a resume keeps the filter but not last", async () => {
  await write("quiet", { n: 1 }, { n: 1 });
  const follower = server.client.stream("quiet").follow({ where: { n: 1 }, last: 1 });
  const items = follower[Symbol.asyncIterator]();
  const { value: first } = await items.next();
  const next = items.next();
  await write("quiet", "hidden");
  await expect.poll(() => follow("quiet", { after: follower.position })).toEqual([]);
  await write("quiet", { n: 1 }, "hidden", { n: 1 }, { n: 1 });
  const offsets = [first.offset, (await next).value.offset];
  await items.return();
  for await (const { offset } of follower) {
    offsets.push(offset);
    if (offset === 6) break;
  }
  expect(offsets).toEqual([1, 3, 5, 6]);
});

test("a consumer says when its place was trimmed", async () => {
  await write("cut", 1, 2, 3);
  const consumer = await server.client.stream("cut").consumer("audit");
  await consumer.save((await collect(consumer.follow({ wait: false })))[0].position);
  await ask(server.url, "trim", { stream: "cut", before: 3, force: true });
  expect(await collect(server.client.consumers())).toMatchObject([{ trimmed: true, lag: 0 }]);
});
