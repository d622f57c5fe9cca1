// What a follow over HTTP can leave out, and what it costs on the wire.

import { afterAll, beforeAll, expect, test } from "vitest";
import { ask, jsonLines, readUntil, send } from "./api.js";
import { startServer } from "./server.js";

const EVENTS = { accept: "text/event-stream" };

let server;
beforeAll(async () => {
  server = await startServer();
});
afterAll(() => server?.stop());

const append = (stream, ...entries) => ask(server.url, "append", { stream, entries });
const follow = (query, headers) => send(server.url, "follow", query, headers);
const lines = async (query) => jsonLines(await (await follow(`wait=false&${query}`)).text());
const data = async (query) => (await lines(query)).flatMap((line) => line.data ?? []);
const call = (n) => ({ type: "call", n });

test("last, where and under narrow a follow, and a follow from the last says where it starts", async () => {
  await append("run", { data: call(1) }, { data: 2 }, { open: { name: "a/b", stream: "child" } });
  await append("child", { data: call(3) }, { data: 4 });
  expect(await data("stream=run&where=type=call")).toEqual([call(1), call(3)]);
  expect(await data("stream=run&where=type%3Dcall&where=n%3D3")).toEqual([call(3)]);
  expect(await data("stream=run&under=a%252Fb")).toEqual([call(3), 4]);
  const [start, ...rest] = await lines("stream=run&last=2");
  expect(start.start).toBe("last");
  expect(rest).toMatchObject([{ data: call(3), path: ["a/b"] }, { data: 4 }, { end: "caught_up" }]);
  expect(await data(`stream=run&after=${start.position}`)).toEqual([call(3), 4]);
});

test.for([
  ["where=type", "KEY=VALUE"],
  ["where=a..b=1", "empty part"],
  ["under=a//b", "cannot be empty"],
  ["last=1&now=true", "at most one"],
  ["last=-1", "last"],
])("%s is refused", async ([query, cause]) => {
  const response = await follow(`stream=run&${query}`);
  expect(response.status).toBe(400);
  expect((await response.json()).error.message).toContain(cause);
});

test("a position moves on while nothing matches, as an id or as a line", async () => {
  await append("quiet", { data: "old" });
  const open = async (headers, start) => {
    const reader = (await follow("stream=quiet&now=true&where=a=1", headers)).body.getReader();
    await readUntil(reader, start);
    return reader;
  };
  const [events, plain] = [await open(EVENTS, '"now"}\n\n'), await open({}, '"now"}\n')];
  await append("quiet", { data: "hidden" });
  const [, id] = /^id: (\S+)\n\n$/.exec(await readUntil(events, "\n\n"));
  const [line] = jsonLines(await readUntil(plain, "\n"));
  expect(Object.keys(line)).toEqual(["position"]);
  await append("quiet", { data: "next" });
  for (const after of [id, line.position]) {
    expect(await data(`stream=quiet&after=${after}`)).toEqual(["next"]);
  }
  await Promise.all([events.cancel(), plain.cancel()]);
});

test("an item's position skips nothing that the filter hid after it, and a later one does", async () => {
  await append("mixed", { data: call(1) }, { data: "hidden" });
  const reader = (await follow("stream=mixed&where=type=call")).body.getReader();
  const [item, moved] = jsonLines(await readUntil(reader, '\n{"position"'));
  expect(await data(`stream=mixed&after=${item.position}`)).toEqual(["hidden"]);
  expect(await data(`stream=mixed&after=${moved.position}`)).toEqual([]);
  await reader.cancel();
});

test("with 1,000 open children, a live token costs its own JSON and under 500 bytes more", async () => {
  const link = (_, n) => ({ open: { name: `agent-${n}`, stream: `wide-child-${n}` } });
  await append("wide", ...Array.from({ length: 1_000 }, link));
  const events = (await follow("stream=wide&now=true", EVENTS)).body.getReader();
  await readUntil(events, '"now"}\n\n');
  for (const sequence of [0, 1, 2]) {
    const token = { token: `word ${sequence}` };
    const producer = { id: "a-random-producer-name", attempt: 1, sequence };
    await ask(server.url, "append", {
      stream: "wide-child-999",
      producer,
      entries: [{ data: token }],
    });
    const event = await readUntil(events, "}\n\n");
    expect(event).toContain(token.token);
    expect(event.length - JSON.stringify(token).length).toBeLessThan(500);
  }
  await events.cancel();
});
