import { expect, test } from "vitest";
import { ask, send } from "../api.js";
import { collect, dataOf, useServer } from "./harness.js";

const server = useServer();
const write = (stream, ...batch) =>
  server.client
    .stream(stream)
    .producer()
    .append(...batch);
const feed = (options) => collect(server.client.feed({ wait: false, ...options }));

test("the feed is in commit order, and can be narrowed or resumed", async () => {
  await write("a-1/tokens", 1);
  await write("a-2", { n: 2 });
  await write("b", 3);
  const [first] = await feed({ prefix: "a-" });
  expect(first).toMatchObject({ stream: "a-1/tokens", path: [], data: 1 });
  expect(dataOf(await feed({ topic: "tokens" }))).toEqual([1]);
  expect(dataOf(await feed({ where: { n: 2 } }))).toEqual([{ n: 2 }]);
  expect(dataOf(await feed({ since: first.time }))).toEqual([1, { n: 2 }, 3]);
  expect(await feed({ since: new Date(Date.now() + 60_000) })).toEqual([]);

  await ask(server.url, "delete", { stream: "a-2" });
  expect(await feed({ after: first.position })).toMatchObject([
    { stream: "a-2/events", report: "UNAVAILABLE", reason: "deleted" },
    { data: 3 },
  ]);
});

test("a consumer of the feed keeps its scope, and holds back what it has not read", async () => {
  const { client } = server;
  await write("run/usage", 1, 2);
  const consumer = await client.feedConsumer("billing", { topic: "usage" });
  const [first] = await collect(consumer.follow({ wait: false }));
  await consumer.saveWith(first.position, client.stream("bills").producer(), "billed");
  expect(await collect(client.feedConsumers())).toMatchObject([
    { stream: "/feed", name: "billing", lag: 1, topic: "usage" },
  ]);
  const refusal = await send(server.url, "delete", { stream: "run/usage" });
  expect((await refusal.json()).error.kind).toBe("blocked");

  const loaded = await client.feedConsumer("billing");
  expect(dataOf(await collect(loaded.follow({ wait: false })))).toEqual([2]);
});
