// Who is let in over HTTP. `server/tests/cli/access` holds the same of gRPC, right by right.

import { once } from "node:events";
import { get } from "node:http";
import { SignJWT } from "jose";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { ask, readUntil, send } from "./api.js";
import { startServer } from "./server.js";

const SECRET = "a secret for tests, and long enough";
const PAGE = "https://app.example.com";

const sign = (anabranch, seconds = 600) =>
  new SignJWT({ anabranch, exp: Date.now() / 1000 + seconds })
    .setProtectedHeader({ alg: "HS256" })
    .sign(Buffer.from(SECRET));
const bearer = async (...token) => ({ authorization: `Bearer ${await sign(...token)}` });

/** `fetch` would not send another Host. */
async function statusOf(url, headers) {
  const [response] = await once(get(url, { headers, agent: false }), "response");
  return response.resume().statusCode;
}

/** A request for each call, on workflow `run` and queue `mail`. */
function requests(id) {
  const [stream, queue] = ["run", "mail"];
  const consumer = { stream, name: "reader" };
  const schedule = { queue, name: "daily" };
  return {
    append: { stream, entries: [{ data: 1 }] },
    get_producer: { stream, producer: "agent" },
    create_stream: { stream: "run/log" },
    fork_stream: { source: stream, stream: "run/fork" },
    get_ancestry: { stream },
    follow: { stream, wait: false },
    feed: { wait: false },
    read: { stream },
    await_outcome: { stream },
    get_stream: { stream },
    list_streams: { prefix: "run/" },
    list_runs: {},
    search: { text: "run" },
    set_age_limit: { stream },
    list_age_limits: {},
    save_consumer: { ...consumer, position: "none", version: 0 },
    get_consumer: consumer,
    list_consumers: { stream },
    delete_consumer: consumer,
    enqueue: { queue, jobs: [{ data: 1, unique: "once" }] },
    claim: { queue },
    end_claim: { queue, id: 1 },
    renew: { queue, leases: [] },
    finish: { queue, attempts: [] },
    finish_and_claim: { queue, attempts: [] },
    get_job: { id },
    find_job: { queue, unique: "once" },
    list_jobs: { queue },
    list_recent_jobs: { queue },
    read_journal: { id },
    signal: { id, name: "go" },
    cancel_job: { id },
    retry_dead: { queue, all: true },
    discard_dead: { queue, all: true },
    configure_queue: { queue, paused: true },
    get_queue: { queue },
    get_queue_history: { queue },
    list_groups: { queue },
    list_queues: {},
    set_schedule: { ...schedule, cron: "@daily", data: 1 },
    get_schedule: schedule,
    list_schedules: { queue },
    pause_schedule: schedule,
    resume_schedule: schedule,
    run_schedule: schedule,
    delete_schedule: schedule,
    cancel: { stream },
    trim: { stream, before: 1, force: true },
    delete: { stream, force: true },
    delete_all: { workflow: stream },
    delete_queue: { queue },
  };
}

/** A request for each route that carries other calls. */
function bundlesOf(requests) {
  const batched = ["append", "enqueue", "renew", "finish", "signal"];
  return {
    batch: { calls: batched.map((call) => ({ call, body: requests[call] })) },
    await_any: { waits: [requests.await_outcome] },
  };
}

describe("with a secret", () => {
  let url, stop;
  beforeAll(async () => {
    const env = { ANABRANCH_SECRET: SECRET };
    ({ url, stop } = await startServer({ env, flags: ["--allow-origin", PAGE] }));
  });
  afterAll(() => stop?.());

  test("every call refuses no token, an expired one, a foreign one and a narrow one", async () => {
    const all = { rights: ["admin"], all_workflows: true, all_queues: true };
    const inAcme = (headers) => ({ ...headers, "anabranch-namespace": "acme" });
    const owner = await bearer({ ...all, namespace: "acme" });
    const entries = [{ job: { queue: "mail", data: 1 } }];
    const { jobs } = await ask(url, "append", { stream: "run", entries }, owner);
    const table = Object.entries(requests(jobs[0]));
    const bundles = Object.entries(bundlesOf(requests(jobs[0])));
    const { paths } = await (await fetch(`${url}/v1/openapi.json`, { headers: owner })).json();
    const routes = [...table, ...bundles, ["session"], ["shards"]].map(([call]) => `/v1/${call}`);
    expect(routes.sort()).toEqual(Object.keys(paths).sort());

    const narrow = { rights: ["admin"], namespace: "acme", workflows: ["ru"], queues: ["mai"] };
    const narrowed = await bearer(narrow);
    for (const [headers, status, kind] of [
      [{}, 401, "unauthenticated"],
      [await bearer(undefined, -1), 401, "unauthenticated"],
      [await bearer({ ...all, namespace: "other" }), 403, "denied"],
      [narrowed, 403, "denied"],
    ]) {
      for (const [call, fields] of table) {
        const response = await send(url, call, fields, inAcme(headers));
        // The feed is narrowed to what a token covers, which for this one is nothing.
        if (call === "feed" && headers === narrowed) {
          expect(await response.json()).toMatchObject({ end: "caught_up" });
          continue;
        }
        if (["list_runs", "search"].includes(call) && headers === narrowed) {
          const { items, workflows } = await response.json();
          expect(items ?? workflows).toEqual([]);
          continue;
        }
        expect([call, response.status, (await response.json()).error.kind]).toEqual([call, status, kind]);
      }
      // With a good token, each call of a bundle is refused by itself.
      for (const [call, fields] of bundles) {
        const reply = await (await send(url, call, fields, inAcme(headers))).json();
        const parts = fields.calls ?? fields.waits;
        const kinds = (reply.answers ?? parts.map(() => reply)).map((answer) => answer.error?.kind);
        expect([call, kinds]).toEqual([call, parts.map(() => kind)]);
      }
    }
    expect(await ask(url, "get_stream", { stream: "run" }, owner)).toMatchObject({ floor: 0, next: 1 });
    const fromTheEngine = { save_consumer: 400, get_consumer: 404, delete_consumer: 404 };
    for (const [call, fields] of table) {
      const response = await send(url, call, fields, inAcme(owner));
      expect(response.status, await response.text()).toBe(fromTheEngine[call] ?? 200);
    }
  });

  test("a token is told its own rights, and only an admin of everything the shards", async () => {
    const claim = { rights: ["read", "work"], namespace: "acme", queues: ["mail"] };
    const session = await ask(url, "session", {}, await bearer(claim));
    expect(session).toMatchObject({ ...claim, all_namespaces: false, all_workflows: false, workflows: [] });
    expect(Date.parse(session.expires)).toBeGreaterThan(Date.parse(session.time));
    expect((await ask(url, "session", {}, await bearer())).rights).toHaveLength(7);
    expect(await statusOf(`${url}/v1/session`)).toBe(401);

    const admin = { rights: ["admin"], all_workflows: true, all_queues: true };
    expect(await statusOf(`${url}/v1/shards`, await bearer(admin))).toBe(403);
    expect(await ask(url, "shards", {}, await bearer())).toEqual({ shards: [] });
  });

  test("the other routes are guarded too, and only health is not", async () => {
    const reader = await bearer({ rights: ["read"], workflows: ["run"] });
    for (const path of ["/queue/mail?status=READY", "/v1/stream/theirs"]) {
      expect([await statusOf(url + path), await statusOf(url + path, reader)]).toEqual([401, 403]);
    }
    expect(await statusOf(`${url}/v1/openapi.json`)).toBe(401);
    expect(await statusOf(`${url}/healthz`, { host: "log.example.com" })).toBe(200);
  });

  test("a Durable Streams read takes a token in its query, and a write does not", async () => {
    const token = (right) => sign({ rights: [right], workflows: ["page"] });
    const [reader, writer] = [await token("read"), await token("write")];
    const stream = `${url}/v1/stream/page`;
    const put = async (query, headers) =>
      (await fetch(stream + query, { method: "PUT", headers })).status;
    expect([await put(`?token=${reader}`), await put(`?token=${writer}`)]).toEqual([403, 403]);
    expect(await put("", { authorization: `Bearer ${writer}`, "stream-closed": "true" })).toBe(201);
    const events = await fetch(`${stream}?offset=-1&live=sse&token=${reader}`);
    expect(await events.text()).toContain("streamClosed");
  });

  test("no link or position reaches a stream that its holder may not read", async () => {
    const admin = await bearer();
    await ask(url, "append", { stream: "theirs", entries: [{ close: {} }] }, admin);
    const view = await (await send(url, "follow", { stream: "theirs" }, admin)).text();
    const { position } = JSON.parse(view.split("\n")[0]);
    const holder = await bearer({ rights: ["read", "write"], workflows: ["mine"] });
    const status = async (...request) => (await send(url, ...request)).status;
    const entries = [{ open: { name: "c", stream: "theirs" } }];
    const resuming = { ...holder, "last-event-id": position };
    expect(await status("append", { stream: "mine", entries }, holder)).toBe(403);
    expect(await status("follow", { stream: "theirs" }, resuming)).toBe(403);
    expect(await status("follow", { stream: "mine" }, resuming)).toBe(400);
  });

  test("a token in a query can only read, serves only a follow, and ends it at its expiry", async () => {
    const claim = (...rights) => ({ rights, workflows: ["live"] });
    const status = async (call, token) => (await send(url, call, { stream: "live", token })).status;
    expect(await status("follow", await sign())).toBe(403);
    expect(await status("follow", await sign(claim("read", "cancel")))).toBe(403);
    expect(await status("read", await sign(claim("read")))).toBe(401);

    const token = await sign(claim("read"), 3);
    const response = await send(url, "follow", { stream: "live", token }, { accept: "text/event-stream" });
    expect(await response.text()).toMatch(/event: failure\ndata: .*has expired.*\n\n$/);
    expect(await status("follow", token)).toBe(401);
  });

  test("live readers of one stream each stop at their own token's expiry", async () => {
    const owner = { ...(await bearer()), "content-type": "text/plain" };
    const write = (method, body) => fetch(`${url}/v1/stream/shared`, { method, headers: owner, body });
    const read = async (workflow, seconds) => {
      const headers = await bearer({ rights: ["read"], workflows: [workflow] }, seconds);
      return fetch(`${url}/v1/stream/shared?offset=now&live=sse`, { headers });
    };
    await write("PUT");
    const [brief, lasting] = [await read("shared", 2), await read("shared", 600)];
    expect((await read("other", 600)).status).toBe(403);
    await write("POST", "early");
    expect(await brief.text()).toContain("data:early");
    await write("POST", "late");
    expect(await readUntil(lasting.body.getReader(), "data:late")).toContain("data:early");
  });

  test("only an allowed page may read answers, refusals included", async () => {
    const allowed = async (origin, method, headers) => {
      const response = await fetch(`${url}/v1/append`, { method, headers: { origin, ...headers } });
      return [response.status, response.headers.get("access-control-allow-origin")];
    };
    const preflight = { "access-control-request-method": "POST" };
    expect(await allowed(PAGE, "OPTIONS", preflight)).toEqual([200, PAGE]);
    expect(await allowed(PAGE, "POST")).toEqual([401, PAGE]);
    expect(await allowed("https://example.org", "OPTIONS", preflight)).toEqual([200, null]);
  });
});

test("without a secret, a foreign Host or Origin is refused", async ({ onTestFinished }) => {
  const { url, stop } = await startServer({ flags: ["--allow-origin", PAGE] });
  onTestFinished(stop);
  for (const [headers, status] of [
    [{}, 200],
    [{ origin: url }, 200],
    [{ origin: PAGE }, 200],
    [{ origin: "https://example.org" }, 403],
    [{ origin: "null" }, 403],
    [{ host: "example.org" }, 403],
    [{ "sec-fetch-site": "cross-site", "sec-fetch-dest": "script" }, 403],
  ]) {
    expect(await statusOf(`${url}/v1/list_streams`, headers), JSON.stringify(headers)).toBe(status);
  }
});

test("a Durable Streams append is open to an allowed page and to no other", async ({ onTestFinished }) => {
  const { url, stop } = await startServer({ flags: ["--allow-origin", PAGE] });
  onTestFinished(stop);
  const [stream, text] = [`${url}/v1/stream/page`, { "content-type": "text/plain" }];
  await fetch(stream, { method: "PUT", headers: text });
  for (const [body, headers, answer] of [
    ["a", {}, [204, null]],
    ["b", { origin: PAGE }, [204, PAGE]],
    ["c", { origin: "https://example.org" }, [403, null]],
  ]) {
    const response = await fetch(stream, { method: "POST", headers: { ...text, ...headers }, body });
    expect([response.status, response.headers.get("access-control-allow-origin")]).toEqual(answer);
    // With an origin or without, the request has passed the CORS layer.
    expect(response.headers.get("vary")).toContain("origin");
  }
  expect(await (await fetch(stream)).text()).toBe("ab");
});
