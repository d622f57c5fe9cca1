// Values that programs really send over HTTP, and that must come back as they went in.

import { afterAll, expect, test } from "vitest";

import { ask, send } from "./api.js";
import { startServer } from "./server.js";

const server = await startServer();
afterAll(server.stop);

const call = (...request) => ask(server.url, ...request);

test("half an emoji is stored, and is whole once it is joined with the next chunk", async () => {
  const halves = ["wave \ud83c", "\udf0a!"];
  for (const field of ["data", "text"]) {
    await call("append", { stream: field, entries: halves.map((half) => ({ [field]: half })) });
    const { records } = await call("read", { stream: field });
    expect(records.map((record) => record.data).join("")).toBe("wave 🌊!");
  }
});

test("a job's result and its errors may end in half an emoji", async () => {
  const [queue, half] = ["halves", "wave \ud83c"];
  await call("enqueue", { queue, jobs: [{ text: half }, { data: 2 }, { data: 3 }] });
  const { jobs } = await call("claim", { queue, max_jobs: 3 });
  const verdicts = [
    { complete: { text: half } },
    { retry: { error: half } },
    { fail: { error: half } },
  ];
  const attempts = jobs.map(({ id, attempt }, index) => ({ id, attempt, ...verdicts[index] }));
  expect(await call("finish", { queue, attempts })).toEqual({ answers: [{}, {}, {}] });
  const [done, ...failed] = await Promise.all(jobs.map(({ id }) => call("get_job", { id })));
  expect([done.data, done.outcome.result]).toEqual([half, half]);
  for (const job of failed) expect(job.failures[0].error).toMatch(/^wave \ufffd+$/);
});

test.for([
  ["text/event-stream", /^data: /],
  ["application/x-ndjson", /^/],
])("%s names its charset, and has no other line break than LF", async ([accept, prefix]) => {
  const [stream, text] = [accept.replace("/", "-"), "é\u0085\u2028\u2029"];
  const entries = [
    { data: text },
    { text },
    { text: text.repeat(20_000) },
    { data: 1, headers: { text } },
  ];
  await call("append", { stream, entries });
  for (const [route, fields] of [
    ["follow", { stream }],
    ["feed", { prefix: stream }],
  ]) {
    const response = await send(server.url, route, { ...fields, wait: false }, { accept });
    expect(response.headers.get("content-type")).toBe(`${accept}; charset=utf-8`);
    const lines = (await response.text())
      .split(/[\n\u0085\u2028\u2029]/)
      .filter((line) => line.includes("offset"));
    expect(lines.map((line) => JSON.parse(line.replace(prefix, "")))).toMatchObject(entries);
  }
});

test("a time that was computed may have a fraction, and a wait may be negative", async () => {
  const queue = "computed";
  const { settings } = await call("configure_queue", {
    queue,
    backoff_ms: 1234.5,
    timeout_ms: 59_999.1,
  });
  expect(settings).toMatchObject({ backoff_ms: 1235, timeout_ms: 60_000 });
  await call("enqueue", {
    queue,
    jobs: [
      { data: "later", delay_ms: 1_234_567.5 },
      { data: "now", delay_ms: -5 },
    ],
  });
  const { jobs } = await call("claim", { queue, max_jobs: 2, wait_ms: -1, lease_ms: 30_000.5 });
  expect(jobs).toMatchObject([{ data: "now", lease_ms: 30_001 }]);
  const retry = { error: "again", after_ms: -5.5 };
  await call("finish", { queue, attempts: [{ id: jobs[0].id, attempt: 1, retry }] });
  expect((await call("claim", { queue })).jobs).toMatchObject([{ data: "now", attempt: 2 }]);

  await call("read", { stream: `job:${jobs[0].id}`, wait_ms: -0.5 });
  await expect(call("read", { stream: "run", wait_ms: NaN })).rejects.toThrow("must be a number");
  await expect(call("set_age_limit", { all_streams: true, max_age_ms: -5 })).rejects.toThrow(
    "cannot be negative",
  );
});
