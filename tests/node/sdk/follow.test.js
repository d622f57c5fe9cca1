import { BadPositionError, ConflictError, Completed, Join, StreamLink } from "anabranch";
import { beforeAll, expect, test } from "vitest";
import { collect, dataOf, failureOf, range, useServer } from "./harness.js";

const server = useServer();
const shown = (items) => items.map((item) => ({ ...item, position: undefined }));

beforeAll(async () => {
  const write = (stream, ...batch) =>
    server.client
      .stream(stream)
      .producer()
      .append(...batch);
  await write("root", "plan", new StreamLink("a", "child"), new Join("a"), "end", new Completed());
  await write("child", "think", new StreamLink("b", "leaf"), new Join("b"), new Completed("ok"));
  await write("leaf", 1, 2, new Completed());
});

test("a follow gives the tree in order, with each item's place", async () => {
  const follower = server.client.stream("root").follow();
  const items = await collect(follower);
  expect(dataOf(items)).toEqual(["plan", "think", 1, 2, "end"]);
  expect(items.find(({ data }) => data === 2)).toMatchObject({
    depth: 2,
    path: ["a", "b"],
    offset: 1,
  });
  const done = items.findLast(({ report }) => report === "DONE");
  expect(done).toMatchObject({
    stream: "child/events",
    outcome: { state: "completed", result: "ok" },
  });
  expect(follower.end).toBe("finished");
});

test("every item's position resumes with exactly the rest", async () => {
  const root = server.client.stream("root");
  const items = await collect(root.follow());
  for (const [index, { position }] of items.entries()) {
    const rest = await collect(root.follow({ after: position }));
    expect(shown(rest)).toEqual(shown(items.slice(index + 1)));
  }
});

test("a loop that was left is carried on by the next", async () => {
  const follower = server.client.stream("root").follow();
  for await (const item of follower) if (item.data === "think") break;
  expect(dataOf(await collect(follower))).toEqual([1, 2, "end"]);
});

test("limits are passed on, and what they leave out is reported", async () => {
  const items = await collect(server.client.stream("root").follow({ maxDepth: 1 }));
  expect(dataOf(items)).toEqual(["plan", "think", "end"]);
  expect(items).toContainEqual(expect.objectContaining({ report: "SKIPPED", reason: "depth" }));
});

test("a follow from now keeps its place before it has had any item", async () => {
  const stream = server.client.stream("now");
  await stream.producer().append("old");
  const follower = stream.follow({ now: true, wait: false });
  expect(await collect(follower)).toEqual([]);
  await stream.producer().append("new");
  expect(dataOf(await collect(follower))).toEqual(["new"]);
  expect(follower.end).toBe("caught_up");
});

test("an abort ends a waiting follow with its reason", async () => {
  const stream = server.client.stream("aborted");
  await stream.producer().append("only");
  const stop = new AbortController();
  const items = stream.follow({ signal: stop.signal })[Symbol.asyncIterator]();
  await items.next();
  const waiting = failureOf(items.next());
  setImmediate(() => stop.abort("enough"));
  expect(await waiting).toBe("enough");
});

test("a position that is damaged or another stream's is refused", async () => {
  const [{ position }] = await collect(server.client.stream("leaf").follow());
  const follow = async (after) => collect(server.client.stream("root").follow({ after }));
  for (const after of [position, "nonsense", "né\nx"]) {
    await expect(follow(after)).rejects.toThrow(BadPositionError);
  }
});

test("a consumer saves with its output, and a stale one writes nothing", async () => {
  const [root, copy] = ["root", "copy"].map((name) => server.client.stream(name));
  const [consumer, stale] = [await root.consumer("copier"), await root.consumer("copier")];
  const [first, second] = await collect(consumer.follow());
  await consumer.saveWith(first.position, copy.producer(), first.data);
  await expect(stale.saveWith(second.position, copy.producer(), "x")).rejects.toThrow(
    ConflictError,
  );
  expect(dataOf(await collect(copy.read()))).toEqual(["plan"]);
  expect(dataOf(await collect((await stale.reload()).follow()))).toEqual(["think", 1, 2, "end"]);
  await consumer.save(second.position);
  expect(await collect(server.client.consumers())).toMatchObject([{ name: "copier", version: 2 }]);
});

test("a read starts at the last records or at a time, and pages on from there", async () => {
  const stream = server.client.stream("long");
  await stream.producer().append(...range(2_500));
  expect(dataOf(await collect(stream.read({ last: 1_500 })))).toEqual(range(2_500).slice(1_000));
  const [{ time }] = await collect(stream.read({ last: 1 }));
  expect(await collect(stream.read({ since: time }))).toHaveLength(2_500);
  expect(await collect(stream.read({ since: new Date(time.getTime() + 1) }))).toEqual([]);
});
