// What the protocol's own suite leaves open.

import { afterAll, expect, onTestFinished, test } from "vitest";

import { ask } from "./api.js";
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

test("subscriptions are refused by name", async () => {
  await expectRefusal(put("__ds/subscriptions/a", json, "{}"), 400, "subscriptions");
});

test("a fork takes the offsets of its ancestors as far as it has their records, and no others", async () => {
  const fork = (source, path, headers) => put(path, { "Stream-Forked-From": `/v1/stream/${source}`, ...headers });
  const afterA = offsetOf(await put("elder", text, "a"));
  await post("elder", text, "b");
  await fork("elder", "middle");
  const afterLate = offsetOf(await post("elder", text, "late"));
  await post("middle", text, "c");
  await fork("middle", "young");
  const foreign = offsetOf(await put("stranger", text, "x"));

  expect(await (await fetch(`${url("young")}?offset=${afterA}`)).text()).toBe("bc");
  for (const offset of [afterLate, foreign]) {
    await expectRefusal(fetch(`${url("young")}?offset=${offset}`), 404, "deleted");
    await expectRefusal(fork("young", "refused", { "Stream-Fork-Offset": offset }), 400, "no offset of");
  }
  await fork("young", "again", { "Stream-Fork-Offset": afterA });
  expect(await (await fetch(url("again"))).text()).toBe("a");
});

test("a repeated fork without the sub-offset that it was made with is a conflict", async () => {
  await put("whole", text, "hello");
  const headers = { "Stream-Forked-From": "/v1/stream/whole", "Stream-Fork-Offset": "-1" };
  expect((await put("part", { ...headers, "Stream-Fork-Sub-Offset": "2" })).status).toBe(201);
  await expectRefusal(put("part", headers), 409, "another sub-offset");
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

const read = async (path) => {
  const response = await fetch(url(path));
  return response.ok ? response.text() : response.status;
};

test.for([
  ["room-1", "room-1/events"],
  ["room-2/events", "room-2"],
  ["team/7/chat/42", "team/7/chat%2F42"],
  ["team/8/chat%2F42", "team/8/chat/42"],
  ["a/b/c%2Fd/e", "a/b/c/d%2Fe"],
  ["a/b/c/d/e/f/g", "a/b/c/d/e/f/g/"],
])("%s and %s are a stream each", async ([first, second]) => {
  const producer = { ...text, "Producer-Id": "p", "Producer-Epoch": "0", "Producer-Seq": "0" };
  expect((await put(first, text, "a")).status).toBe(201);
  expect((await post(first, producer, "b")).status).toBe(200);
  for (const method of ["HEAD", "GET", "DELETE"]) {
    expect((await fetch(url(second), { method })).status).toBe(404);
  }
  expect((await post(second, producer, "lost")).status).toBe(404);

  const created = await put(second, text, "x");
  expect(created.status).toBe(201);
  const events = await fetch(url(`${second}?offset=${offsetOf(created)}&live=sse`));
  expect((await post(second, producer, "y")).status).toBe(200);
  expect((await post(second, producer, "y")).status).toBe(204);
  expect([await read(first), await read(second)]).toEqual(["ab", "xy"]);

  await fetch(url(first), { method: "DELETE" });
  expect([await read(first), await read(second)]).toEqual([404, "xy"]);
  expect((await put(second, text)).status).toBe(200);
  expect((await put(first, text, "c")).status).toBe(201);
  await post(second, { "Stream-Closed": "true" });
  expect(await events.text()).toContain("data:y\n");
  await fetch(url(second), { method: "DELETE" });
  expect([await read(first), await read(second)]).toEqual(["c", 404]);
});

test("two spellings of a name that are created at once do not share a stream", async () => {
  const paths = Array.from({ length: 20 }, (_, index) => [`race-${index}`, `race-${index}/events`]).flat();
  await Promise.all(paths.map((path) => put(path, text, path)));
  expect(await Promise.all(paths.map(read))).toEqual(paths);
});

test("a stream without a tag, as the first release made them, is found under each old path", async () => {
  for (const stream of ["old", "old/chat/a%2Fb"]) {
    await ask(server.url, "create_stream", { stream, content_type: "text/plain", entries: [{ text: "a" }] });
  }
  expect((await put("old/events", text)).status).toBe(200);
  await post("old/events", text, "b");
  await post("old", text, "c");
  expect((await put("old/chat/a/b", text, "new")).status).toBe(201);
  await post("old/chat/a/b", text, "er");
  const paths = ["old", "old/events", "old/chat/a%2Fb", "old/chat/a/b"];
  expect(await Promise.all(paths.map(read))).toEqual(["abc", "abc", "a", "newer"]);
});

test("the path that is first has the name that it spells, on every interface", async () => {
  for (const [path, stream] of [
    ["named/events", "named"],
    ["named/a/b/c", "named/a/b%2Fc"],
    ["named", "named/events/~1"],
  ]) {
    await put(path, text, path);
    expect((await ask(server.url, "read", { stream })).records).toMatchObject([{ text: path }]);
  }
});

test("JSON events are ASCII, and text events name the charset if their stream does", async () => {
  await put("ascii", { ...json, "Stream-Closed": "true" }, '"é\u2028\u0085🌊"');
  expect(await read("ascii?offset=-1&live=sse")).toContain('data:["\\u00e9\\u2028\\u0085\\ud83c\\udf0a"]');
  await put("charset", { "Content-Type": "text/plain; charset=utf-8", "Stream-Closed": "true" }, "é");
  const { headers } = await fetch(url("charset?offset=-1&live=sse"));
  expect(headers.get("Content-Type")).toBe("text/event-stream; charset=utf-8");
});

test("behind a proxy that ends TLS, a new stream's location is https", async () => {
  const { headers } = await put("secure", { "X-Forwarded-Proto": "https" });
  expect(headers.get("Location")).toBe(url("secure").replace("http:", "https:"));
});

test("a short stream comes in one part, although a restart has packed its start", async () => {
  const own = await startServer({ flags: ["--pack-bytes", "2000"] });
  onTestFinished(own.stop);
  const [stream, headers] = [`${own.url}/v1/stream/split`, { ...text, Connection: "close" }];
  await fetch(stream, { method: "PUT", headers, body: "old ".repeat(1_000) });
  await own.restart("SIGTERM");
  await fetch(stream, { method: "POST", headers, body: "new" });
  expect(await (await fetch(stream)).text()).toBe(`${"old ".repeat(1_000)}new`);
});
