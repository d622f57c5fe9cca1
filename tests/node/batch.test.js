// Many calls in one request.

import { afterAll, expect, test } from "vitest";
import { ask, send } from "./api.js";
import { makeToken } from "./sdk/harness.js";
import { startServer } from "./server.js";

const SECRET = "a secret of at least thirty-two bytes";
const server = await startServer({
  flags: ["--max-record-bytes", "4096", "--max-batch-bytes", "8192"],
  env: { ANABRANCH_SECRET: SECRET },
});
afterAll(server.stop);

const bearing = async (...flags) => ({ authorization: `Bearer ${await makeToken(SECRET, ...flags)}` });
const admin = await bearing();
const append = (stream, entry, lane) => ({ call: "append", lane, body: { stream, entries: [entry] } });
const enqueue = (queue, job) => ({ call: "enqueue", body: { queue, jobs: [job] } });
const answersTo = async (calls, token = admin) => (await ask(server.url, "batch", { calls }, token)).answers;
const kinds = (answers) => answers.map(({ error }) => error?.kind ?? "ok");

test("each call is answered in its place, and a refusal stops only its own lane", async () => {
  const answers = await answersTo([
    append("a", { data: 0 }, 1),
    enqueue("q", { data: 1 }),
    append("a", { dta: 1 }, 1),
    append("b", { text: "x".repeat(5000) }, 2),
    enqueue("q", {}),
    append("a", { data: 2 }, 1),
    append("b", { data: 3 }, 2),
    append("c", {}),
    append("a", { data: 4 }),
  ]);
  expect(kinds(answers).join(" ")).toBe("ok ok invalid too_large invalid stopped stopped invalid ok");
  const { records, info } = await ask(server.url, "read", { stream: "a" }, admin);
  expect(records.map(({ data }) => data)).toEqual([0, 4]);
  expect(answers[8]).toMatchObject({ first: 1, next: 2, stream_id: info.stream_id });
});

test("further batches take their producer's next sequences, and stop at a refusal", async () => {
  const producer = { id: "agent", attempt: 1, sequence: 0 };
  const body = { stream: "runs", producer, expected_offset: 0, entries: [{ data: 0 }] };
  const run = (...then) => answersTo([{ call: "append", lane: 1, body, then }, enqueue("q", {})]);
  const first = await run([{ data: 1 }, { data: 2 }], 7, [{ data: 3 }]);
  expect(kinds(first)).toEqual(["ok", "ok", "invalid", "stopped", "invalid"]);
  expect((await run([{ data: 1 }, { data: 2 }], [{ data: 3 }])).slice(0, 3)).toMatchObject([
    { first: 0, duplicate: true },
    { first: 1, duplicate: true },
    { first: 3, duplicate: false },
  ]);
  const standing = await ask(server.url, "get_producer", { stream: "runs", producer: "agent" }, admin);
  expect(standing.next_sequence).toBe(3);
  const unreadable = { call: "append", body: { stream: "runs" }, then: [[{ data: 4 }]] };
  expect(kinds(await answersTo([unreadable]))).toEqual(["invalid", "invalid"]);
});

test("each call needs its own rights", async () => {
  const calls = [append("mine", { data: 1 }), append("theirs", { data: 1 }), enqueue("q", { data: 1 })];
  const writer = await bearing("--rights", "write", "--workflow", "mine");
  expect(kinds(await answersTo(calls, writer))).toEqual(["ok", "denied", "denied"]);
  const reader = await bearing("--rights", "read");
  expect(kinds(await answersTo(calls, reader))).toEqual(["denied", "denied", "denied"]);
  expect((await send(server.url, "batch", { calls })).status).toBe(401);
});

test("the results that refusals carry are bounded, and hidden from a token that cannot read", async () => {
  const result = "x".repeat(3000);
  await answersTo([append("closed", { close: { result } })]);
  const late = Array(3).fill(append("closed", { data: 1 }));
  const results = async (token) => (await answersTo(late, token)).map((it) => it.error.outcome.result);
  expect(await results(admin)).toEqual([result, result, undefined]);
  expect(await results(await bearing("--rights", "write"))).toEqual(Array(3).fill(undefined));
});

test("each of several waits needs its own rights, and their results are bounded", async () => {
  await answersTo([append("ended", { close: { result: "x".repeat(3000) } }), append("open", { data: 1 })]);
  const awaitAny = async (token, ...streams) => {
    const waits = streams.map((stream) => ({ stream, wait_ms: 3_600_000 }));
    return (await ask(server.url, "await_any", { waits }, token)).answers;
  };
  const narrow = await bearing("--rights", "read", "--workflow", "open");
  expect(await awaitAny(narrow, "open", "ended")).toMatchObject([{ index: 1, error: { kind: "denied" } }]);
  expect((await awaitAny(admin, ...Array(10).fill("ended"))).length).toBeLessThanOrEqual(3);
});

const good = append("unwritten", { data: 1 });

test.for([
  [[good, { call: "claim", body: { queue: "q" } }], 400, "calls[1].call: unknown variant `claim`"],
  [[good, { call: "append" }], 400, "missing field `body`"],
  [[good, { ...enqueue("q", { data: 1 }), lane: 1 }], 400, "only an append can have a lane"],
  [[{ ...good, then: Array(1000).fill(good.body.entries) }], 413, "the number of calls is 1001"],
  [Array(1001).fill(good), 413, "the number of calls is 1001"],
  [[good, append("big", { text: "x".repeat(1 << 20) })], 413, "that of /v1/batch"],
])("malformed batch %# is refused whole, with its cause", async ([calls, status, cause]) => {
  const response = await send(server.url, "batch", { calls }, admin);
  const { message } = (await response.json()).error;
  expect([response.status, message]).toEqual([status, expect.stringContaining(cause)]);
  expect((await send(server.url, "get_stream", { stream: "unwritten" }, admin)).status).toBe(404);
});
