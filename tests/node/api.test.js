// The JSON API: what each call does, that its document describes it, and bad input.

import Ajv from "ajv/dist/2020.js";
import { afterAll, beforeAll, expect, test } from "vitest";
import { ask, jsonLines, send } from "./api.js";
import { startServer } from "./server.js";

let server;
beforeAll(async () => {
  server = await startServer({ flags: ["--max-batch-records", "100"] });
});
afterAll(() => server?.stop());

/** Makes calls, and holds each request and reply to the document, with no field undescribed. */
async function describedApi() {
  const text = await (await fetch(`${server.url}/v1/openapi.json`)).text();
  const closed = (_, it) => (it?.type === "object" ? { additionalProperties: false, ...it } : it);
  const { paths, components } = JSON.parse(text, closed);
  const ajv = new Ajv({ strict: false, validateFormats: false });
  ajv.addSchema({ components }, "api");
  const check = (schema, value) => {
    const local = JSON.parse(JSON.stringify(schema).replaceAll('"#/', '"api#/'));
    expect(ajv.validate(local, value) || ajv.errorsText(), JSON.stringify(value)).toBe(true);
  };
  const unused = new Set(Object.keys(paths));
  const call = async (name, fields) => {
    unused.delete(`/v1/${name}`);
    const { get, post } = paths[`/v1/${name}`];
    if (post) check(post.requestBody.content["application/json"].schema, fields);
    for (const [field, value] of get ? Object.entries(fields) : []) {
      check(get.parameters.find((parameter) => parameter.name === field).schema, value);
    }
    const response = await send(server.url, name, fields);
    const described = response.ok ? (get ?? post).responses[200] : components.responses.Refusal;
    const replies = jsonLines(await response.text());
    const { schema } = described.content[response.headers.get("content-type")];
    replies.forEach((reply) => check(schema, reply));
    return ["follow", "feed"].includes(name) ? replies : replies[0];
  };
  return { call, unused };
}

async function useStreams(call) {
  const stream = "run";
  const created = await call("create_stream", {
    stream: "child",
    content_type: "application/json",
    idle_expiry_ms: 3_600_000,
    entries: [{ text: "a line", headers: { lang: "en" } }, { close: { result: [1] } }],
  });
  expect(created).toMatchObject({ existed: false, info: { state: "completed", next: 2 } });
  const producer = { id: "agent", attempt: 1, sequence: 0 };
  const link = [{ open: { name: "c", stream: "child", patience_ms: 0 } }, { join: { name: "c" } }];
  const batch = { stream, producer, entries: [{ base64: "/wA=" }, ...link] };
  expect(await call("append", batch)).toEqual({ first: 0, next: 3, duplicate: false, jobs: [] });
  expect(await call("append", batch)).toMatchObject({ first: 0, duplicate: true });
  const again = { ...batch, producer: { ...producer, attempt: 2 } };
  await call("append", { ...again, entries: [{ job: { queue: "sms", data: null, link: "j" } }] });
  const { error } = await call("append", { ...batch, producer: { ...producer, sequence: 1 } });
  expect(error).toMatchObject({ kind: "fenced", attempt: 2, retryable: false });
  expect(error.may_have_written).toBe(false);
  const standing = await call("get_producer", { stream, producer: "agent" });
  expect(standing).toMatchObject({ attempt: 2, next_sequence: 1 });

  expect(await call("feed", { prefix: stream, wait: false })).toContainEqual(expect.objectContaining({ offset: 0 }));
  const view = await call("follow", { stream, wait: false });
  expect(view.filter((it) => it.report).map((it) => it.report)).toEqual(["OPENED", "DONE", "OPENED"]);
  const { end, position } = view.at(-1);
  expect(end).toBe("caught_up");
  const page = await call("read", { stream, from: 0, limit: 2 });
  expect(page).toMatchObject({ next: 2, records: [{ base64: "/wA=" }, { open: { from: 0 } }] });

  const consumer = { stream, name: "reader" };
  await call("save_consumer", { ...consumer, position, version: 0 });
  const save = { ...consumer, position, version: 1 };
  await call("append", { stream: "out", entries: [{ data: 1 }], expected_offset: 0, save });
  expect(await call("get_consumer", consumer)).toMatchObject({ version: 2, lag: 0 });
  expect((await call("list_consumers", {})).items).toHaveLength(1);
  await call("delete_consumer", consumer);
  expect((await call("get_consumer", consumer)).error.kind).toBe("not_found");

  const first = await call("list_streams", { limit: 2 });
  expect((await call("list_streams", { after: first.next })).items[0].stream).toBe("run/events");
  expect(await call("trim", { stream, before: 1 })).toEqual({ floor: 1 });
  expect((await call("read", { stream, from: 0 })).error).toMatchObject({ floor: 1 });
  await call("set_age_limit", { stream, max_age_ms: 3_600_000 });
  expect((await call("list_age_limits", {})).items).toMatchObject([{ max_age_ms: 3_600_000 }]);
  const awaited = call("await_outcome", { stream, wait_ms: 20_000 });
  expect(await call("cancel", { stream, cascade: true })).toEqual({ streams: 2, state: "cancelled" });
  expect((await awaited).outcome).toEqual({ cancelled: true });
  await call("delete", { stream, stream_id: (await call("get_stream", { stream })).stream_id });
  expect(await call("delete_all", { prefix: "chi" })).toMatchObject({ streams: 1, kept: 0 });
}

async function useUniqueKeys(call) {
  const job = { data: 1, unique: "once", group: "tenant" };
  const { jobs, existed } = await call("enqueue", { queue: "unique", jobs: [job, job] });
  expect(existed).toEqual([1]);
  const found = await call("find_job", { queue: "unique", unique: "once" });
  expect(found).toMatchObject({ ...job, id: jobs[0] });
  await call("delete_queue", { queue: "unique" });
}

async function useJobs(call) {
  const queue = "mail";
  const configured = await call("configure_queue", { queue, max_attempts: 1, timeout_ms: 60_000 });
  expect(configured.settings).toMatchObject({ max_attempts: 1, timeout_ms: 60_000 });
  let idle;
  void call("claim", { queue, wait_ms: 3_600_000, id: 7 }).then((reply) => (idle = reply));
  while (!idle) expect(await call("end_claim", { queue, id: 7 })).toEqual({});
  expect(idle).toEqual({ jobs: [] });
  const request = { queue, idempotency_key: "k", jobs: [0, 1, 2, 3].map((data) => ({ data })) };
  const { jobs } = await call("enqueue", request);
  expect(await call("enqueue", request)).toEqual({ jobs, duplicate: true });
  const claimed = await call("claim", { queue, max_jobs: 4, lease_ms: 50_000 });
  expect(claimed.jobs[3]).toMatchObject({ id: jobs[3], attempt: 1, data: 3, lease_ms: 50_000 });
  const leases = [1, 2].map((attempt) => ({ id: jobs[0], attempt }));
  const { answers } = await call("renew", { queue, leases });
  expect(answers.map(({ error }) => error?.kind)).toEqual([undefined, "lease_lost"]);

  const verdicts = [
    { complete: { data: { sent: true } } },
    { retry: { error: "later", after_ms: 1 } },
    { fail: { error: "never" } },
    { release: {} },
  ];
  const attempts = verdicts.map((verdict, index) => ({ id: jobs[index], attempt: 1, ...verdict }));
  expect(await call("finish", { queue, attempts })).toEqual({ answers: [{}, {}, {}, {}] });
  expect((await call("get_job", { id: jobs[0] })).outcome).toEqual({ result: { sent: true } });
  const listed = await call("list_jobs", { queue, state: "ready,dead" });
  expect(listed.items.map((job) => job.failures[0]?.error)).toEqual([undefined, "later", "never"]);
  const turnover = { queue, attempts: attempts.slice(0, 1), lease_ms: 40_000 };
  expect(await call("finish_and_claim", turnover)).toMatchObject({
    answers: [{}],
    jobs: [{ id: jobs[3], attempt: 2, data: 3, lease_ms: 40_000 }],
  });
  await call("cancel_job", { id: jobs[3] });
  const retried = await call("retry_dead", { queue, id: jobs[1] });
  expect((await call("get_job", { id: retried.id })).origin).toBe(jobs[1]);
  expect(await call("discard_dead", { queue, all: true })).toEqual({ count: 1 });
  const { counts } = await call("get_queue", { queue });
  expect(counts).toMatchObject({ ready: 1, succeeded: 1, dead: 0, cancelled: 1 });

  const target = { url: `${server.url}/unused`, secret: "shh", headers: { "x-key": "k" } };
  const pushed = await call("configure_queue", { queue, paused: true, target });
  expect(pushed.target).toBe(target.url);
  expect((await call("configure_queue", { queue, remove_target: true })).target).toBeUndefined();
  await call("delete_queue", { queue });
  expect((await call("list_queues", {})).items.map(({ name }) => name)).toEqual(["sms"]);
}

async function useJournal(call) {
  const queue = "agents";
  const [id] = (await call("enqueue", { queue, jobs: [{ data: 1 }] })).jobs;
  expect((await call("claim", { queue })).jobs[0]).not.toHaveProperty("has_journal");
  let sequence = 0;
  const record = (key, event, data, ...before) => {
    const producer = { id: `worker/${key}`, attempt: 1, sequence: sequence++ };
    const headers = { "anabranch-event": event, "anabranch-sealed": "[]" };
    return call("append", { stream: `job:${id}`, producer, entries: [...before, { data, headers }] });
  };
  await record("step:plan#1", "finished", { topics: 2 });
  const [child] = (await record("spawn:c#1", "finished", null, { job: { queue: "c", data: 1 } })).jobs;
  const streams = [`job:${child}/events`];
  await record("all:#1", "waiting", { streams });
  await record("signal:go#1", "waiting", { signal: "go", timeout_ms: 3_600_000 });
  const { next: seen, ...page } = await call("read_journal", { id });
  expect(page).toMatchObject({
    more: false,
    entries: [{ key: "step:plan#1", data: { topics: 2 }, sealed: "[]" }, { job: child }, {}, {}],
  });
  expect(await call("read_journal", { id, from: seen, wait_ms: 1 })).toMatchObject({ entries: [] });
  const suspend = (attempt) => call("finish", { queue, attempts: [{ id, attempt, wait: { seen } }] });
  expect(await suspend(1)).toEqual({ answers: [{}] });
  expect(await call("get_job", { id })).toMatchObject({
    state: "waiting",
    waits: [{ streams, open: 1 }, { signal: "go", until: expect.any(String) }],
  });
  expect((await call("get_queue", { queue })).counts.waiting).toBe(1);

  const watched = call("read_journal", { id, from: seen, wait_ms: 20_000 });
  const signal = { id, name: "go", value: { data: [true] }, idempotency_key: "k" };
  expect(await call("signal", signal)).toEqual({ duplicate: false });
  expect(await call("signal", signal)).toEqual({ duplicate: true });
  expect((await call("signal", { ...signal, value: { text: "no" } })).error.kind).toBe("divergent");
  expect((await watched).entries).toEqual([{ key: "signal:go#1", event: "signalled", data: [true] }]);
  expect((await call("claim", { queue })).jobs).toMatchObject([{ attempt: 2, has_journal: true }]);
  // The worker has not seen the signal, so the job does not wait.
  await suspend(2);
  expect((await call("get_job", { id })).state).toBe("ready");

  await call("cancel_job", { id: child });
  expect((await call("read_journal", { id, from: seen + 1, wait_ms: 20_000 })).entries).toEqual([
    { key: "all:#1", event: "closed", index: 0, outcome: { cancelled: true } },
    { key: "all:#1", event: "woken" },
  ]);
  await call("cancel_job", { id });
  expect((await call("signal", { id, name: "go" })).error.kind).toBe("conflict");
}

async function useSchedules(call) {
  const schedule = { queue: "reports", name: "leap" };
  const spec = { cron: "0 0 29 2 *", tz: "Europe/Berlin", missed: "skip", text: "hi" };
  const set = await call("set_schedule", { ...schedule, ...spec, group: "acme" });
  expect(set).toMatchObject({ ...schedule, ...spec, options: { group: "acme" }, jobs: 0 });
  expect((await call("list_schedules", {})).items).toEqual([set]);
  expect(await call("pause_schedule", schedule)).not.toHaveProperty("next_tick");
  const { id } = await call("run_schedule", schedule);
  await call("resume_schedule", schedule);
  expect(await call("get_schedule", schedule)).toEqual({ ...set, jobs: 1, last_job: id });
  await call("delete_schedule", schedule);
  expect((await call("list_schedules", { queue: "reports" })).items).toEqual([]);
}

async function useBatch(call) {
  const queue = "batched";
  const [id] = (await call("enqueue", { queue, jobs: [{ data: 1 }] })).jobs;
  await call("claim", { queue });
  const calls = [
    { call: "append", lane: 1, body: { stream: "batched", entries: [{ data: 1 }] }, then: [[{ data: 2 }]] },
    { call: "enqueue", body: { queue, jobs: [{ data: 2 }] } },
    { call: "renew", body: { queue, leases: [{ id, attempt: 1 }] } },
    { call: "signal", body: { id, name: "go" } },
    { call: "finish", body: { queue } },
  ];
  const { answers } = await call("batch", { calls });
  expect(answers.map(({ error }) => error?.kind)).toEqual([...Array(5), "invalid"]);

  await call("cancel_job", { id });
  const waits = ["batched", `job:${id}`, "a/b/c/d"].map((stream) => ({ stream, wait_ms: 3_600_000 }));
  expect((await call("await_any", { waits: waits.slice(0, 2) })).answers).toMatchObject([
    { index: 1, awaited: { outcome: { cancelled: true } } },
  ]);
  expect((await call("await_any", { waits: [waits[0], waits[2]] })).answers).toMatchObject([
    { index: 1, error: { kind: "invalid" } },
  ]);
  expect(await call("await_any", { waits: [] })).toEqual({ answers: [] });
}

async function useForks(call) {
  const { info: source } = await call("create_stream", { stream: "chat", entries: [{ data: 0 }, { data: 1 }] });
  const { stream_id } = source;
  const request = { source: "chat", source_id: stream_id, stream: "retry", before: 1, entries: [{ data: 2 }] };
  const { info, existed } = await call("fork_stream", request);
  expect([info.next, info.forked_from, existed]).toEqual([2, { stream: "chat/events", stream_id, before: 1 }, false]);
  expect(await call("fork_stream", request)).toEqual({ info, existed: true });
  const ancestors = [{ stream_id, before: 1 }];
  expect(await call("get_ancestry", { stream: "retry" })).toEqual({ info, deleted: false, ancestors });
  await call("delete", { stream: "chat" });
  expect(await call("get_ancestry", { stream: "chat" })).toEqual({ info: source, deleted: true, ancestors: [] });
}

async function useListsAndSearch(call) {
  const queue = "found";
  const job = (data) => ({ data, key: "k", group: "acme", unique: `found-${data}` });
  const { jobs } = await call("enqueue", { queue, jobs: [job(1), job(2)] });
  const newest = await call("list_recent_jobs", { queue, limit: 1 });
  expect(newest.items).toMatchObject([{ id: jobs[1], hold: { reason: "key", behind: jobs[0] } }]);
  const oldest = await call("list_recent_jobs", { queue, limit: 1, after: newest.next });
  expect(oldest).toEqual({ items: [expect.objectContaining({ id: jobs[0] })], previous: expect.any(String) });
  expect(await call("list_recent_jobs", { queue, before: oldest.previous })).toMatchObject({ items: newest.items });
  expect(await call("list_groups", { queue })).toMatchObject({ items: [{ name: "acme", ready: 1 }] });
  expect((await call("get_queue_history", { queue })).minutes.at(-1)).toMatchObject({ ready: 1, delayed: 1 });
  const missing = await call("configure_queue", { queue: "gone", paused: true, must_exist: true });
  expect(missing.error.kind).toBe("not_found");

  await call("append", { stream: "found-1", entries: [{ data: 1 }] });
  const runs = await call("list_runs", { state: "open", kind: "workflow", limit: 1 });
  expect(runs.items).toMatchObject([{ stream: "found-1/events", records: 1 }]);
  const matches = await call("search", { text: "found-1" });
  expect(matches).toMatchObject({ workflows: runs.items, jobs: [{ id: jobs[0] }], queues: [], more: false });
  expect(await call("session", {})).toMatchObject({ namespace: "default", all_queues: true, cluster: false });
  expect(await call("shards", {})).toEqual({ shards: [] });
}

test("every call works, and is as the OpenAPI document says", async () => {
  const { call, unused } = await describedApi();
  await useStreams(call);
  await useJobs(call);
  await useUniqueKeys(call);
  await useJournal(call);
  await useSchedules(call);
  await useBatch(call);
  await useForks(call);
  await useListsAndSearch(call);
  expect([...unused]).toEqual([]);
});

test("a JSON payload keeps its bytes, whatever editor saved the request", async () => {
  const payload = String.raw`{"b": 1e400,  "a":123456789012345678901234, "b":"\u00e9 é"}`;
  const body = `\ufeff{\r\n "stream": "exact",\r\n "entries": [{"data": ${payload}}]\r\n}\r\n`;
  await ask(server.url, "append", body, { "content-type": "Application/JSON; charset=utf-8" });
  for (const call of ["read?", "follow?wait=false&"]) {
    const response = await fetch(`${server.url}/v1/${call}stream=exact`);
    expect(await response.text()).toContain(`"data":${payload}`);
  }
});

test("an ack's stream id keeps a later batch out of a recreated stream", async () => {
  const batch = { stream: "pinned", entries: [{ data: 1 }] };
  const { headers } = await send(server.url, "append", batch);
  await ask(server.url, "delete", { stream: "pinned" });
  await ask(server.url, "append", batch);
  const stream_id = Number(headers.get("anabranch-stream-id"));
  expect((await send(server.url, "append", { ...batch, stream_id })).status).toBe(410);
});

const good = { stream: "bad", entries: [{ data: 1 }] };
const id = "0000000000000007";
const verdict = (fields) => ({ queue: "q", attempts: [{ id, attempt: 1, ...fields }] });
const entries = (...rest) => ({ stream: "bad", entries: [{ data: 1 }, ...rest] });

test.for([
  ["append", '{"stream": "bad", "entries": [', 400, "not valid JSON"],
  ["append", `${JSON.stringify(good)} {}`, 400, "trailing"],
  ["append", "", 400, "JSON object, and found nothing"],
  ["append", Buffer.from(JSON.stringify(good), "utf16le"), 400, "not valid JSON"],
  ["append", Buffer.from('{"stream": "café"}', "latin1"), 400, "not UTF-8"],
  ["append", { ...good, stream: "a\nb" }, 400, "stream: a workflow id cannot hold"],
  ["append", { ...good, produser: {} }, 400, "unknown field `produser`"],
  ["append", { ...good, entries: { data: 1 } }, 400, "entries: expected a list"],
  ["append", entries(2), 400, "entries[1]: expected a JSON object"],
  ["append", entries({ join: { name: "a", until: -1 } }), 400, "entries[1]: join.until"],
  ["append", entries(...Array(100).fill({})), 413, "is 101, and the limit (max-batch-records)"],
  ["append", entries({ text: "x".repeat(5 << 20) }), 413, "max-record-bytes"],
  ["append", good, 415, "application/json", { "content-type": "text/plain" }],
  ["append", good, 415, "Content-Encoding", { "content-encoding": "gzip" }],
  ["delete?force=true", { stream: "bad" }, 400, "in its body"],
  ["append?namespace=caf%E9", good, 400, "must be UTF-8"],
  ["delete_all", {}, 400, "exactly one of"],
  ["set_age_limit", { max_age_ms: 1 }, 400, "exactly one of"],
  ["discard_dead", { queue: "q", id: null }, 400, "exactly one of"],
  ["finish", { queue: "q", attempts: [{ id: "1", attempt: 1, release: {} }] }, 400, "job id"],
  ["finish", verdict({ wait: {} }), 400, "missing field `seen`"],
  ["finish", verdict({ wait: { seen: -1 } }), 400, "wait.seen"],
  ["finish", verdict({ wait: { seen: 0 }, release: {} }), 400, "exactly one of"],
  ["signal", { id }, 400, "missing field `name`"],
  ["signal", { id, name: "" }, 400, "cannot be empty"],
  ["signal", { id: "1", name: "go" }, 400, "job id"],
  ["signal", { id, name: "go", value: true }, 400, "value"],
  ["signal", { id, name: "go", value: { data: 1, text: "a" } }, 400, "one of"],
  ["signal", { id, name: "go", value: { text: "x".repeat(5 << 20) } }, 413, "max-record-bytes"],
  ["signal", { id, name: "go" }, 404, id],
  ["read_journal", { id, from: -1 }, 400, "from: invalid digit"],
  ["read_journal", { id, wait_ms: "soon" }, 400, "wait_ms"],
  ["read_journal", { id }, 404, id],
  ["read", { stream: "bad", since: "soon" }, 400, "since is written"],
  ["read", { stream: "bad", from: 0, last: 1 }, 400, "at most one of from, last and since"],
  ["create_stream", { stream: "bad", expires: "soon" }, 400, "expires is written"],
  ["read", { stream: "bad", from: "x" }, 400, "from: invalid digit"],
  ["list_jobs", { queue: "q", state: "done" }, 400, "not a job's state"],
  ["list_runs", { kind: "stream" }, 400, "not a kind of run"],
  ["list_runs", { before: "x" }, 400, "`before` is not the `previous`"],
  ["list_runs", { after: "1", before: "2" }, 400, "at most one of after and before"],
  ["search", { text: "a", limit: 0 }, 400, "at least 1"],
  ["follow", {}, 400, "missing field `stream`"],
  ["follow", { stream: "bad", max_dept: 1 }, 400, "unknown field `max_dept`"],
  ["follow", { stream: "bad", after: "nonsense" }, 400, "position cannot be used"],
  ["follow", { stream: "bad", wait: false }, 404, "bad/events"],
  ["await_any", { waits: Array(65).fill({ stream: "bad" }) }, 413, "the number of waits is 65"],
  ["appen", good, 404, "no route"],
  ["read?stream=bad", {}, 405, "does not take POST"],
])("bad input %# to %s is refused with its cause", async ([call, fields, status, cause, headers]) => {
  const response = await send(server.url, call, fields, headers);
  expect([response.status, (await response.json()).error.message]).toEqual([
    status,
    expect.stringContaining(cause),
  ]);
  expect((await send(server.url, "get_stream", { stream: "bad" })).status).toBe(404);
});
