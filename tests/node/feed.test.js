// `GET /v1/feed`, as JSON Lines and as server-sent events.

import { afterAll, beforeAll, expect, test } from "vitest";
import { ask, jsonLines, readUntil, send } from "./api.js";
import { startServer } from "./server.js";

let server;
beforeAll(async () => {
  server = await startServer();
});
afterAll(() => server?.stop());

const append = (stream, ...values) =>
  ask(server.url, "append", { stream, entries: values.map((data) => ({ data })) });
const feed = (query, headers) => send(server.url, "feed", query, headers);
const lines = async (query) => jsonLines(await (await feed(`wait=false&${query}`)).text());
const data = async (query) => (await lines(query)).flatMap((line) => line.data ?? []);

test("the feed has a line for each record, and its query narrows it", async () => {
  await append("a-1/usage", 1);
  await append("b", { n: 2 });
  expect(await lines("")).toMatchObject([
    { stream: "a-1/usage", offset: 0, data: 1 },
    { stream: "b/events", offset: 0, data: { n: 2 } },
    { end: "caught_up" },
  ]);
  expect(await data("topic=usage&prefix=a-")).toEqual([1]);
  expect(await data("where=n=2")).toEqual([{ n: 2 }]);
  expect(await data("since=2000-01-01T00:00:00Z")).toHaveLength(2);
  expect(await data("since=2200-01-01T00:00:00Z")).toEqual([]);
});

test("events come live, and Last-Event-ID resumes after any of them", async () => {
  const events = { accept: "text/event-stream" };
  const live = (await feed("now=true", events)).body.getReader();
  await readUntil(live, "start");
  await append("live", "first", "second");
  const text = await readUntil(live, "second");
  await live.cancel();
  const event = text.split("\n\n").find((lines) => lines.includes("first"));
  const resuming = { ...events, "last-event-id": /^id: ?(.+)$/m.exec(event)[1] };
  const rest = await (await feed("now=true&wait=false", resuming)).text();
  expect([rest.includes("first"), rest.includes("second")]).toEqual([false, true]);
});

test.for([
  ["after=nonsense", "position cannot be used"],
  ["since=yesterday", "since"],
  ["now=true&since=2000-01-01T00:00:00Z", "at most one"],
  ["topic=", "cannot be empty"],
  ["stream=run", "unknown field `stream`"],
])("%s is refused", async ([query, cause]) => {
  const response = await feed(query);
  expect(response.status).toBe(400);
  expect((await response.json()).error.message).toContain(cause);
});
