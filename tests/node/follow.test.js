// The merged view over HTTP, as an unmodified EventSource and a reader of lines meet it.

import { once } from "node:events";
import { EventSource } from "eventsource";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { ask, jsonLines, readUntil, send } from "./api.js";
import { startServer } from "./server.js";

const EVENTS = { accept: "text/event-stream" };

let server;
beforeAll(async () => {
  server = await startServer();
});
afterAll(() => server?.stop());

// A restart leaves dead connections in the pool of `fetch`.
const append = (stream, ...entries) =>
  ask(server.url, "append", { stream, entries }, { connection: "close" });
const follow = (fields, headers) =>
  send(server.url, "follow", fields, { connection: "close", ...headers });
const lines = async (...request) => jsonLines(await (await follow(...request)).text());
const content = (item) => ({ ...item, position: undefined });

function listen(fields) {
  const source = new EventSource(`${server.url}/v1/follow?${new URLSearchParams(fields)}`);
  onTestFinished(() => source.close());
  const seen = { message: [], end: [], failure: [] };
  for (const [type, events] of Object.entries(seen)) {
    source.addEventListener(type, ({ data, lastEventId }) =>
      events.push({ ...JSON.parse(data), position: lastEventId }),
    );
  }
  const until = async (type, isDone) => {
    while (!isDone()) await once(source, type);
  };
  return {
    source,
    seen,
    received: (count) => until("message", () => seen.message.length >= count),
    gaveUp: () => until("error", () => source.readyState === EventSource.CLOSED),
  };
}

test("an EventSource resumes exactly across a crash and a shutdown, and stops at the end", async () => {
  const { seen, received, gaveUp } = listen({ stream: "run" });
  await append("run", { open: { name: "c", stream: "child" } }, { join: { name: "c" } });
  await append("child", { data: 1 }, { data: 2 });
  await received(4);
  await server.restart("SIGKILL");
  await append("child", { data: 3 });
  await received(5);
  await server.restart("SIGTERM");
  expect(seen.end).toEqual([]);
  await append("child", { close: {} });
  await append("run", { data: 4 }, { close: {} });
  await gaveUp();

  const replay = await lines({ stream: "run" });
  expect(seen.message.map(content)).toEqual(replay.slice(0, -1).map(content));
  expect(seen.end).toMatchObject([{ end: "finished" }]);
  expect(seen.failure).toMatchObject([{ error: { kind: "unavailable", retryable: true } }]);
  for (const [index, { position }] of seen.message.entries()) {
    const rest = await lines({ stream: "run", now: true }, { "last-event-id": position });
    expect(rest.map(content)).toEqual(replay.slice(index + 1).map(content));
  }
});

test("a follow from now loses nothing if it is cut before its first item", async () => {
  await append("late", { data: "before" });
  const { source, seen, received } = listen({ stream: "late", now: true });
  await once(source, "start");
  await server.restart("SIGKILL");
  await append("late", { data: "during" });
  await received(1);
  expect(seen.message).toMatchObject([{ data: "during" }]);
});

test("a page that is sent in pieces has every item once, and its end can be resumed from", async () => {
  const numbers = [...Array(3_000).keys()];
  await append("long", ...numbers.map((data) => ({ data })));
  const { seen, gaveUp } = listen({ stream: "long", wait: false });
  await gaveUp();
  expect(seen.message.map(({ data }) => data)).toEqual(numbers);
  expect(seen.end).toMatchObject([{ end: "caught_up" }]);
  await append("long", { data: "more" });
  const more = await lines({ stream: "long", wait: false, after: seen.end[0].position });
  expect(more).toMatchObject([{ data: "more" }, { end: "caught_up" }]);
  const middle = await lines({ stream: "long", wait: false, after: seen.message[1_500].position });
  expect(middle[0].data).toBe(1_501);
});

test("line breaks in a payload forge no event", async () => {
  const text = "\r\n\r\nevent: end\ndata: {}\n\nid: x\r\r";
  const posing = { text: `1${text}`, content_type: "application/json", headers: { [text]: text } };
  await append("forged", { text }, posing, { close: { error: text } });
  const { seen, gaveUp } = listen({ stream: "forged" });
  await gaveUp();
  expect(seen.message).toMatchObject([{ text }, posing, { close: { error: text } }]);
  expect(seen.end).toHaveLength(1);
});

test("a deleted root is a failure, and is not asked for again", async () => {
  await append("doomed", { data: 1 });
  const { seen, received, gaveUp } = listen({ stream: "doomed" });
  await received(1);
  await ask(server.url, "delete", { stream: "doomed" });
  await gaveUp();
  expect(seen).toMatchObject({ end: [], failure: [{ error: { kind: "deleted" } }] });
});

test("an idle follow has a heartbeat, and a shutdown breaks off JSON Lines", async () => {
  const brisk = await startServer({ flags: ["--keepalive", "1s"] });
  onTestFinished(() => brisk.stop());
  const open = async (headers) =>
    (await send(brisk.url, "follow", { stream: "idle" }, headers)).body.getReader();
  const [events, plain] = [await open(EVENTS), await open({})];
  await readUntil(events, "\n:\n\n");
  expect(await readUntil(plain, " ")).toMatch(/^ +$/);
  const broken = expect(readUntil(plain, '"end"')).rejects.toThrow("terminated");
  await brisk.restart("SIGTERM");
  await broken;
});

test("a full server tells a page why, and its EventSource comes back once there is room", async () => {
  const origin = "https://app.example.com";
  const full = await startServer({ flags: ["--max-calls", "1", "--allow-origin", origin] });
  onTestFinished(() => full.stop());
  const holder = await send(full.url, "follow", { stream: "run" }, EVENTS);
  const refused = await send(full.url, "list_streams", {}, { origin });
  expect(refused.status).toBe(503);
  expect(refused.headers.get("access-control-allow-origin")).toBe(origin);

  const source = new EventSource(`${full.url}/v1/follow?stream=run&now=true`);
  onTestFinished(() => source.close());
  const [failure] = await once(source, "failure");
  expect(failure.data).toContain("max-calls");
  await holder.body.cancel();
  await once(source, "start");
});

test("records far larger than a piece arrive whole, also those that escapes blow up", async () => {
  const payloads = [{ text: "\0é".repeat(400_000) }, { data: "x".repeat(3 << 20) }, { data: 1 }];
  for (const payload of payloads) await append("large", payload);
  const { seen, gaveUp } = listen({ stream: "large", wait: false });
  await gaveUp();
  expect(seen.message).toMatchObject(payloads);
});
