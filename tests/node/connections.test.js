// Connections as clients, load balancers and strangers really hold them.

import { once } from "node:events";
import http2 from "node:http2";
import net from "node:net";
import { text } from "node:stream/consumers";
import { promisify } from "node:util";

import { SignJWT } from "jose";
import { expect, onTestFinished, test } from "vitest";

import { ask, readUntil, send } from "./api.js";
import { startServer } from "./server.js";

const SECRET = "a secret for tests, and long enough";
const sign = (anabranch) =>
  new SignJWT({ anabranch })
    .setProtectedHeader({ alg: "HS256" })
    .setExpirationTime("1h")
    .sign(Buffer.from(SECRET));
const bearer = { authorization: `Bearer ${await sign()}` };
const json = { "content-type": "application/json" };
const append = (url) =>
  ask(url, "append", { stream: "run", entries: [{ data: 1 }] }, { ...bearer, connection: "close" });
const closed = (emitter) => new Promise((resolve) => emitter.once("close", resolve));

async function guarded(...flags) {
  const server = await startServer({ flags, env: { ANABRANCH_SECRET: SECRET } });
  onTestFinished(server.stop);
  return server.url;
}

async function socket(url) {
  const opened = net.connect(Number(new URL(url).port), "127.0.0.1").on("error", () => {});
  onTestFinished(() => opened.destroy());
  await once(opened, "connect");
  return opened;
}

async function session(url) {
  const opened = http2.connect(url).on("error", () => {});
  onTestFinished(() => opened.destroy());
  await once(opened, "remoteSettings");
  return opened;
}

/** Opens a gRPC health watch, which takes no token and never ends. */
function watchHealth(over) {
  const path = "/grpc.health.v1.Health/Watch";
  const call = over.request({
    ":method": "POST",
    ":path": path,
    "content-type": "application/grpc",
  });
  return call.on("error", () => {}).end(Buffer.alloc(5));
}

test.for([
  [401, json],
  [415, bearer],
  [413, { ...bearer, ...json, "content-length": `${2 ** 30}` }],
])(
  "over HTTP/2 a %i is not followed by a reset while the body is being sent",
  async ([status, headers]) => {
    const client = await session(await guarded());
    const request = client.request({ ":method": "POST", ":path": "/v1/append", ...headers });
    request.on("error", () => {}).write("{");
    const [response] = await once(request, "response");
    expect(response[":status"]).toBe(status);
    await once(request.resume(), "end");
    // A reset would have been sent ahead of the answer to this.
    await promisify(client.ping.bind(client))();
    expect(request.closed).toBe(false);
  },
);

test("an idle connection outlasts many heartbeats, and is closed by a setting of its own", async () => {
  const health = "GET /healthz HTTP/1.1\r\nHost: localhost\r\n";
  const url = await guarded("--keepalive", "50ms");
  const kept = await socket(url);
  kept.write(`${health}\r\n`);
  await once(kept, "readable");
  const follow = await send(url, "follow", { stream: "idle" }, bearer);
  await readUntil(follow.body.getReader(), " ".repeat(5));
  kept.write(`${health}Connection: close\r\n\r\n`);
  expect((await text(kept)).match(/200 OK/g)).toHaveLength(2);

  const dropped = await socket(await guarded("--idle-timeout", "1s", "--keepalive", "1h"));
  dropped.write(`${health}\r\n`);
  expect(await text(dropped)).toContain("200 OK");
});

test("strangers' connections give way to new ones, and those that have shown a token stay", async () => {
  const url = await guarded("--max-connections", "5", "--stall-timeout", "1h");
  const token = await sign({ rights: ["read"], workflows: ["run"] });
  const followers = [
    await send(url, "follow", { stream: "run" }, bearer),
    await send(url, "follow", { stream: "run", token }),
  ];
  const watcher = await session(url);
  await once(watchHealth(watcher), "data");
  const displaced = closed(watcher);
  for (let count = 0; count < 200; count++) await socket(url);
  await displaced;

  await append(url);
  for (const follower of followers) await readUntil(follower.body.getReader(), "offset");
});

test("strangers' calls leave room for those with a token, and for a health check", async () => {
  const url = await guarded("--max-calls", "1");
  const watchers = [await session(url), await session(url)];
  const watches = (over, length) =>
    Promise.all(Array.from({ length }, () => once(watchHealth(over), "data")));
  await Promise.all(watchers.map((watcher) => watches(watcher, 513)));

  await append(url);
  expect((await fetch(`${url}/healthz`)).status).toBe(200);
  const hungUp = closed(watchers[0]);
  const [refusal] = await once(watchHealth(watchers[0]), "response");
  expect(decodeURIComponent(refusal["grpc-message"])).toContain("without a good token");
  await hungUp;
});

test("a stranger who goes on asking over HTTP/2 is hung up on, but no proxy that has a token", async () => {
  const url = await guarded();
  const statusOf = async (over, headers) => {
    const request = over.request({ ":path": "/v1/list_queues", ...headers }).on("error", () => {});
    return (await once(request.resume(), "response"))[0][":status"];
  };
  const [proxy, stranger] = [await session(url), await session(url)];
  const hungUp = closed(stranger);
  expect(await statusOf(proxy, bearer)).toBe(200);
  for (const over of [proxy, stranger]) {
    for (let round = 0; round < 10; round++)
      await Promise.all(Array.from({ length: 100 }, () => statusOf(over)));
    expect(await statusOf(over)).toBe(401);
  }
  await hungUp;
  expect(await statusOf(proxy, bearer)).toBe(200);
});
