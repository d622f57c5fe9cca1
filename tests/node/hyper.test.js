// The hyper queue API, as its own client and stock libraries see it.

import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { on, once } from "node:events";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import http from "node:http";
import https from "node:https";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { text } from "node:stream/consumers";

import { connect, createHyperVerify } from "hyper-connect";
import { SignJWT, jwtVerify } from "jose";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";

import { startServer } from "./server.js";

const SECRET = "a-server-secret-of-more-than-32-bytes";
const key = (secret) => new TextEncoder().encode(secret);
const folder = mkdtempSync(join(tmpdir(), "anabranch-"));
let server, token, trusted;

function certificate(name) {
  const [cert, key] = ["crt", "key"].map((ending) => join(folder, `${name}.${ending}`));
  const request = `req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=${name}
    -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE`.split(/\s+/);
  execFileSync("openssl", [...request, "-out", cert, "-keyout", key], { stdio: "pipe" });
  return { file: cert, cert: readFileSync(cert), key: readFileSync(key) };
}

beforeAll(async () => {
  trusted = certificate("trusted");
  server = await startServer({ env: { ANABRANCH_SECRET: SECRET, SSL_CERT_FILE: trusted.file } });
  const claims = new SignJWT().setProtectedHeader({ alg: "HS256" }).setExpirationTime("1h");
  token = await claims.sign(key(SECRET));
});

afterAll(async () => {
  await server?.stop();
  rmSync(folder, { recursive: true });
});

const client = (name, password = SECRET) =>
  connect(`${server.url.replace("//", `//app:${password}@`)}/${name}`);

/** Resolves to the reply's JSON, with its HTTP status as `code`. */
async function call(method, path, body, headers = {}) {
  const reply = await fetch(server.url + path, {
    method,
    body: typeof body === "object" ? JSON.stringify(body) : body,
    headers: { authorization: `Bearer ${token}`, "content-type": "application/json", ...headers },
  });
  expect(reply.headers.get("content-type")).toBe("application/json");
  return { code: reply.status, ...(await reply.json()) };
}

/** A target on loopback. `next(status)` answers its next delivery, and resolves to that. */
async function startTarget(tls) {
  const target = (tls ? https.createServer(tls) : http.createServer()).listen(0, "127.0.0.1");
  const requests = on(target, "request");
  await once(target, "listening");
  onTestFinished(() => target.close().closeAllConnections());
  const next = async (status = 200) => {
    const [request, response] = (await requests.next()).value;
    const body = await text(request);
    response.writeHead(status).end();
    return { headers: request.headers, body };
  };
  return { url: `${tls ? "https" : "http"}://127.0.0.1:${target.address().port}/hook`, next };
}

async function deadJobs(queue, count) {
  const errors = async () => (await client(queue).queue.errors()).jobs;
  await expect.poll(errors, { timeout: 20_000 }).toHaveLength(count);
  return errors();
}

test("hyper-connect creates, enqueues, lists and destroys", async () => {
  const [{ queue, info }, target] = [client("Orders"), await startTarget()];
  expect(await info.services()).toMatchObject({ services: ["queue"] });
  expect(await queue.create(target.url)).toMatchObject({ ok: true });
  expect(await queue.create(target.url)).toMatchObject({ ok: true });
  expect((await call("GET", "/queue")).queues).toContain("orders");

  const { id } = await queue.enqueue({ order: 1 });
  await target.next(400);
  const error = expect.stringContaining("400");
  expect(await deadJobs("ORDERS", 1)).toEqual([{ id, status: "ERROR", job: { order: 1 }, error }]);

  await call("PUT", "/queue/orders", { target: target.url, paused: true });
  const waiting = await queue.enqueue({ order: 2 });
  expect((await queue.queued()).jobs).toEqual([
    { id: waiting.id, status: "READY", job: { order: 2 } },
  ]);

  expect(await queue.destroy(true)).toMatchObject({ ok: true });
  expect(await queue.enqueue({ order: 3 })).toMatchObject({ ok: false, status: 404 });
  expect(await client("orders", "wrong").queue.queued()).toMatchObject({ ok: false, status: 401 });
});

test("hyper's verifier and a stock JWT library accept a delivery", async () => {
  const [{ queue }, target] = [client("signed"), await startTarget()];
  await queue.create(target.url, "shh-é");
  const { id } = await queue.enqueue({ z: "é\u2028😀", a: [1.5e300, null] });
  const { headers, body } = await target.next();

  const verify = (secret) => createHyperVerify(secret, "1m");
  expect(verify("shh-é")(headers["x-hyper-signature"], JSON.parse(body))).toEqual({ ok: true });
  expect(verify("other")(headers["x-hyper-signature"], JSON.parse(body)).ok).toBe(false);

  const bearer = headers.authorization.replace("Bearer ", "");
  const { payload } = await jwtVerify(bearer, key("shh-é"), { audience: "anabranch-push" });
  const digest = createHash("sha256").update(body).digest("hex");
  expect(payload).toMatchObject({ sub: id, queue: "signed", attempt: 1, body_sha256: digest });

  // A receiver whose clock is slow finds neither proof dated in its future.
  const slowClock = Date.now() - 2_000;
  expect(payload.exp - payload.iat).toBe(6 * 60);
  expect(payload.iat * 1_000).toBeLessThan(slowClock);
  expect(Number(headers["x-hyper-signature"].match(/t=(\d+)/)[1])).toBeLessThan(slowClock);
});

test("a delivery's token is refused here, even if it is signed with the server's secret", async () => {
  const [{ queue }, target] = [client("careless"), await startTarget()];
  await queue.create(target.url, SECRET);
  await queue.enqueue({});
  const { authorization } = (await target.next()).headers;
  expect(await call("GET", "/queue", undefined, { authorization })).toMatchObject({ status: 401 });
});

test("an https target needs a certificate that is trusted", async () => {
  const [good, bad] = [await startTarget(trusted), await startTarget(certificate("stranger"))];
  await call("PUT", "/queue/tls", { target: good.url, max_attempts: 1, headers: { "x-a": "b" } });
  const body = ' {"b": 1.0, "a": 1e400}\n';
  await call("POST", "/queue/tls", body);
  expect(await good.next()).toMatchObject({ body, headers: { "x-a": "b" } });
  await call("PUT", "/queue/tls", { target: bad.url });
  await call("POST", "/queue/tls", {});
  expect((await deadJobs("tls", 1))[0].error).toContain("certificate");
});

test("a job is retried or cancelled only through its own queue", async () => {
  const target = await startTarget();
  for (const name of ["ours", "theirs"]) await call("PUT", `/queue/${name}`, { target: target.url });
  const { id } = await call("POST", "/queue/ours", {});
  await target.next(400);
  await deadJobs("ours", 1);
  for (const action of ["_retry", "_cancel"]) {
    expect((await call("POST", `/queue/theirs/${id}/${action}`)).code).toBe(404);
  }

  const retried = await call("POST", `/queue/ours/${id}/_retry`);
  const { headers } = await target.next(400);
  expect([headers["anabranch-job-id"], headers["anabranch-origin-id"]]).toEqual([retried.id, id]);
  await deadJobs("ours", 1);
  expect((await call("POST", `/queue/ours/${retried.id}/_cancel`)).code).toBe(200);
  await deadJobs("ours", 0);
});

test("a key dedupes, a long list is paged, and a cancelled job leaves it", async () => {
  await call("PUT", "/queue/held", { target: (await startTarget()).url, paused: true });
  const post = (n, job = { n }) => call("POST", "/queue/held", job, { "idempotency-key": `k${n}` });
  const large = "x".repeat(600_000);
  const ids = [];
  for (const n of [0, 1, 2]) ids.push((await post(n, { large })).id);
  expect(await post(0, { large })).toEqual({ code: 201, ok: true, id: ids[0] });
  expect((await post(0)).code).toBe(409);

  const list = async (query = "") => call("GET", `/queue/held?status=READY${query}`);
  const first = await list();
  const second = await list(`&after=${first.next}`);
  expect([...first.jobs, ...second.jobs].map((job) => job.id)).toEqual(ids);
  expect(second.next).toBeUndefined();

  expect((await call("POST", `/queue/held/${ids[0]}/_retry`)).code).toBe(409);
  const cancel = () => call("POST", `/queue/held/${ids[0]}/_cancel`);
  expect([await cancel(), await cancel()]).toEqual(Array(2).fill({ code: 200, ok: true, id: ids[0] }));
  expect((await list()).jobs[0].id).toBe(ids[1]);
});

test("every error has hyper's shape, and repeats no secret", async () => {
  const target = (await startTarget()).url;
  await call("PUT", "/queue/errors", { target });
  const cases = [
    [400, "PUT", "/queue/errors", '{"target": '],
    [400, "POST", "/queue/errors", "{} {}"],
    [400, "POST", "/queue/errors", ""],
    [401, "GET", "/queue", undefined, { authorization: "" }],
    [404, "POST", "/queue/missing", {}],
    [404, "DELETE", "/queue/missing"],
    [404, "GET", "/queue/missing?status=READY"],
    [404, "POST", "/queue/errors/not-an-id/_cancel"],
    [404, "POST", "/queue/errors/0000000000000001/_retry"],
    [404, "GET", "/queue/errors/what"],
    [405, "PATCH", "/queue/errors", {}],
    [413, "POST", "/queue/errors", `"${"x".repeat(4 << 20)}"`],
    [415, "POST", "/queue/errors", "{}", { "content-type": "text/plain" }],
    [422, "PUT", "/queue/bad%20name", { target }],
    [422, "PUT", "/queue/%ff", { target }],
    [422, "PUT", "/queue/errors", { secret: "hunter" }],
    [422, "PUT", "/queue/errors", { target: "hunter" }],
    [422, "PUT", "/queue/errors", { target, secret: 4815162342 }],
    [422, "PUT", "/queue/errors", { target, headers: "hunter" }],
    [422, "PUT", "/queue/errors", { target, headers: { a: "hunter\r\nb: c" } }],
    [422, "PUT", "/queue/errors", { target, secert: "hunter" }],
    [422, "PUT", "/queue/errors", { target, max_attempts: 0 }],
    [422, "GET", "/queue/errors"],
    [422, "GET", "/queue/errors?status=DONE"],
  ];
  for (const [status, ...request] of cases) {
    const msg = expect.not.stringMatching(/hunter|4815162342|^$/);
    const expected = { code: status, ok: false, status, msg };
    expect.soft(await call(...request), `${request[0]} ${request[1]}`).toEqual(expected);
  }
});
