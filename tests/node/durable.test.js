// What the protocol's own suite leaves open.

import { afterAll, expect, test } from "vitest";

import { startServer } from "./server.js";

const server = await startServer();
afterAll(server.stop);

const json = { "Content-Type": "application/json" };
const text = { "Content-Type": "text/plain" };
const url = (path) => `${server.url}/v1/stream/${path}`;
const put = (path, headers, body) => fetch(url(path), { method: "PUT", headers, body });
const post = (path, headers, body) => fetch(url(path), { method: "POST", headers, body });
const offsetOf = (response) => response.headers.get("Stream-Next-Offset");

async function expectRefusal(request, status, cause) {
  const response = await request;
  expect([response.status, await response.text()]).toEqual([status, expect.stringContaining(cause)]);
}

test("forks and subscriptions are refused by name, and create nothing", async () => {
  await expectRefusal(put("fork", { "Stream-Forked-From": "/v1/stream/a" }), 400, "forks");
  await expectRefusal(put("__ds/subscriptions/a", json, "{}"), 400, "subscriptions");
  await expectRefusal(fetch(url("fork")), 404, "does not exist");
});

test("a close leaves the offset where it was, and changes the ETag", async () => {
  const created = await put("closing", text, "a");
  const tag = (await fetch(url("closing"))).headers.get("ETag");
  expect(offsetOf(await post("closing", { "Stream-Closed": "true" }))).toBe(offsetOf(created));
  const again = await fetch(url("closing"), { headers: { "If-None-Match": tag } });
  expect([again.status, again.headers.get("Stream-Closed")]).toEqual([200, "true"]);
});

test("an offset past the end, or from a deleted stream of the same name, is refused", async () => {
  const offset = offsetOf(await put("reborn", text, "old"));
  const beyond = offset.replace(/1$/, "2");
  await expectRefusal(fetch(url(`reborn?offset=${beyond}&live=sse`)), 400, "past the end");
  await fetch(url("reborn"), { method: "DELETE" });
  await put("reborn", text, "new");
  await expectRefusal(fetch(url(`reborn?offset=${offset}`)), 404, "was deleted");
});

test("a delete ends the live reads of a stream", async () => {
  const offset = offsetOf(await put("doomed", text));
  const polling = fetch(url(`doomed?offset=${offset}&live=long-poll`));
  const events = await fetch(url(`doomed?offset=${offset}&live=sse`));
  await fetch(url("doomed"), { method: "DELETE" });
  await expectRefusal(polling, 404, "was deleted");
  expect(await events.text()).not.toContain("streamClosed");
});

test("a long stream comes in parts, and only the last says that it is closed", async () => {
  const values = Array.from({ length: 2_500 }, (_, index) => index);
  await put("long", { ...json, "Stream-Closed": "true" }, JSON.stringify(values));
  const parts = [];
  for (let offset = "-1", closed = false; !closed; ) {
    const part = await fetch(url(`long?offset=${offset}`));
    [offset, closed] = [offsetOf(part), part.headers.has("Stream-Closed")];
    expect(part.headers.has("Stream-Up-To-Date")).toBe(closed);
    parts.push(await part.json());
  }
  expect(parts.length).toBeGreaterThan(1);
  expect(parts.flat()).toEqual(values);
});

test("JSON keeps its numbers and key order, after a BOM and across CRLF", async () => {
  await put("exact", json, '\uFEFF[\r\n{"b":1e400,\r\n"a":12345678901234567890123}\r\n]\r\n');
  expect(await (await fetch(url("exact"))).text()).toBe('[{"b":1e400,"a":12345678901234567890123}]');
});

test("an event stream keeps a line's leading space", async () => {
  await put("spaced", { ...text, "Stream-Closed": "true" }, " a\r\nb\r");
  const events = await (await fetch(url("spaced?offset=-1&live=sse"))).text();
  expect(events).toContain("event: data\ndata:  a\ndata:b\ndata:\n\nevent: control\n");
});

test("an event stream joins a character that two appends cut apart", async () => {
  const bytes = Buffer.from("a😀b");
  await put("cut", text, bytes.subarray(0, 2));
  const events = await fetch(url("cut?offset=-1&live=sse"));
  await post("cut", text, bytes.subarray(2, 4));
  await post("cut", { ...text, "Stream-Closed": "true" }, bytes.subarray(4));
  expect(await events.text()).toMatch(/^event: data\ndata:a😀b\n\nevent: control\n.*"streamClosed"/u);
});

test("line breaks in JSON cannot forge an event", async () => {
  await put("forged", { ...json, "Stream-Closed": "true" }, '{"a":\n\n"\\n\\nevent: x"\r\r}');
  const events = await (await fetch(url("forged?offset=-1&live=sse"))).text();
  expect(events).toContain('event: data\ndata:[{"a":"\\n\\nevent: x"}]\n\nevent: control\n');
});

test("what is past a limit is refused with its name, and nothing lands", async () => {
  await put("limited", json);
  const producer = { "Producer-Id": "p", "Producer-Epoch": `${2 ** 32}`, "Producer-Seq": "0" };
  const values = JSON.stringify(Array(10_001).fill(0));
  await expectRefusal(post("limited", json, values), 413, "max-batch-records");
  await expectRefusal(post("limited", json, `"${"a".repeat(4 << 20)}"`), 413, "max-record-bytes");
  await expectRefusal(post("limited", { ...json, ...producer }, "1"), 400, "4294967295");
  expect(await (await fetch(url("limited"))).json()).toEqual([]);
});

test("an expiry is the same in any time zone", async () => {
  await put("zoned", { "Stream-Expires-At": "2999-01-01T05:30:00+05:30" });
  const again = await put("zoned", { "Stream-Expires-At": "2999-01-01T00:00:00Z" });
  expect(again.status).toBe(200);
});

test("a stream that claims to be a web page is neither run nor shared by a cache", async () => {
  await put("page", { "Content-Type": "text/html" }, "<p>hello</p>");
  const { headers } = await fetch(url("page"));
  expect(headers.get("Content-Security-Policy")).toContain("sandbox");
  expect(headers.get("Cache-Control")).toBe("private, no-cache");
});
