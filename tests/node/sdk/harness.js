// What the SDK's tests share.

import { execFile } from "node:child_process";
import { once } from "node:events";
import { connect, createServer } from "node:net";
import { promisify } from "node:util";
import { Client } from "anabranch";
import { afterAll, beforeAll, onTestFinished } from "vitest";
import { binary, environment, startServer } from "../server.js";

export const run = promisify(execFile);

/** One server for the file. `url`, `restart` and `client` are there once its tests run. */
export function useServer(options) {
  const server = {};
  beforeAll(async () => {
    Object.assign(server, await startServer(options));
    server.client = new Client(server.url);
  });
  afterAll(() => server.stop());
  return server;
}

export async function makeToken(secret, ...flags) {
  const env = environment({ ANABRANCH_SECRET: secret });
  return (await run(binary, ["token", ...flags], { env })).stdout.trim();
}

export async function collect(items) {
  const all = [];
  for await (const item of items) all.push(item);
  return all;
}

export const dataOf = (items) =>
  items.filter(({ kind }) => kind === "data").map(({ data }) => data);

export const range = (length) => Array.from({ length }, (_, index) => index);

/** The error that a promise must end with. */
export const failureOf = (promise) =>
  promise.then(
    (value) => Promise.reject(new Error(`it gave ${JSON.stringify(value)}`)),
    (error) => error,
  );

export function deferred() {
  let resolve;
  const promise = new Promise((settle) => (resolve = settle));
  return Object.assign(promise, { resolve });
}

/** Listens on a free port until the test ends, and gives its URL. */
export async function listen(server) {
  const sockets = new Set();
  server.on("connection", (socket) => sockets.add(socket.on("error", () => {})));
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => {
    server.close();
    sockets.forEach((socket) => socket.destroy());
  });
  return `http://127.0.0.1:${server.address().port}`;
}

/** The URL of a server that has gone. */
export async function deadUrl() {
  const server = createServer();
  const url = await listen(server);
  await once(server.close(), "close");
  return url;
}

/** Forwards to `url`. After `freeze`, the connections that it has stay open and carry nothing. */
export async function startProxy(url) {
  const upstreams = [];
  const proxy = createServer((socket) => {
    const upstream = connect(new URL(url).port, "127.0.0.1").on("error", () => socket.destroy());
    socket.on("close", () => upstream.destroy());
    socket.pipe(upstream).pipe(socket);
    upstreams.push(upstream);
  });
  return { url: await listen(proxy), freeze: () => upstreams.forEach((it) => it.unpipe()) };
}

/** A `fetch` that loses the server's answers while `isLost` says so. */
export const losingReplies = (isLost) => async (url, init) => {
  const response = await fetch(url, init);
  if (!isLost()) return response;
  await response.text();
  throw new TypeError("the reply was lost");
};
