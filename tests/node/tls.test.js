// One TLS port for the command line's gRPC and for HTTPS, under an authority made for the test.

import { execFile } from "node:child_process";
import { once } from "node:events";
import { mkdtemp, readFile, rm } from "node:fs/promises";
import { get, request } from "node:https";
import { connect } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { promisify } from "node:util";
import { afterAll, beforeAll, expect, test } from "vitest";
import { binary, environment, startServer } from "./server.js";

let folder, server;
const run = (program, line) =>
  promisify(execFile)(program, line.split(" "), { cwd: folder, env: environment() });
const certify = (name, options = "") =>
  run(
    "openssl",
    `req -x509 -nodes -days 1 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=${name} ` +
      `-keyout ${name}.key -out ${name}.pem${options}`,
  );

beforeAll(async () => {
  folder = await mkdtemp(join(tmpdir(), "anabranch-tls-"));
  await certify("ca");
  await certify("other");
  const leaf = "-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
  await certify("server", ` -CA ca.pem -CAkey ca.key ${leaf}`);
  const files = ["--tls-cert", join(folder, "server.pem"), "--tls-key", join(folder, "server.key")];
  server = await startServer({ flags: [...files, "--stall-timeout", "2s"] });
});
afterAll(async () => {
  await server?.stop();
  await rm(folder, { recursive: true });
});

test("what gRPC writes over TLS is read over HTTPS", async () => {
  await run(binary, `close run --result 7 --url ${server.url} --tls-ca ca.pem`);
  const ca = await readFile(join(folder, "ca.pem"));
  const [response] = await once(get(`${server.url}/v1/await_outcome?stream=run`, { ca }), "response");
  expect((await json(response)).outcome).toEqual({ result: 7 });
});

test("a stream that is created over HTTPS is located there", async () => {
  const url = `${server.url}/v1/stream/new?namespace=acme`;
  const ca = await readFile(join(folder, "ca.pem"));
  const [response] = await once(request(url, { method: "PUT", ca }).end(), "response");
  expect(response.resume().headers.location).toBe(url);
});

test("a client goes no further with a server that it cannot verify", async () => {
  const plain = server.url.replace("https", "http");
  for (const [flags, cause] of [
    [`${server.url} --tls-ca other.pem`, "certificate"],
    [`${server.url} --tls-ca ca.key`, "not a PEM certificate"],
    [`${plain} --tls-ca ca.pem`, "not https"],
    [plain, "no server answers"],
  ]) {
    const { stderr } = await run(binary, `list --url ${flags}`).catch((failure) => failure);
    expect(stderr).toContain(cause);
  }
});

test("a client that never shakes hands is dropped", async () => {
  const socket = connect(new URL(server.url).port, "127.0.0.1").resume();
  expect(await once(socket, "close")).toEqual([false]);
});

test.for([
  ["--tls-cert server.pem --tls-key other.key", "other.key"],
  ["--tls-cert server.key --tls-key server.key", "server.key as a PEM certificate"],
  ["--tls-cert server.pem --tls-key missing.key", "missing.key"],
  ["--tls-cert server.pem", "--tls-key"],
])("serve %s is refused", async ([flags, cause]) => {
  const { stderr } = await run(binary, `serve --listen 127.0.0.1:0 ${flags}`).catch((it) => it);
  expect(stderr).toContain(cause);
});
