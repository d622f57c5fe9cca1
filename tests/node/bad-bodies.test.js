// Bodies that never end, or cannot be read.

import { once } from "node:events";
import http from "node:http";
import { json } from "node:stream/consumers";
import { setTimeout } from "node:timers/promises";

import { DurableStream } from "@durable-streams/client";
import { afterAll, describe, expect, test } from "vitest";

import { startServer } from "./server.js";

const server = await startServer({
  flags: ["--stall-timeout", "1s", "--max-record-bytes", "4096", "--max-batch-bytes", "8192"],
});
afterAll(server.stop);

/** Sends `start` of a body that is never finished, and resolves to the refusal. */
async function refusal(method, path, start, more = {}) {
  const headers = { "Content-Type": "application/json", ...more };
  const request = http.request(server.url + path, { method, headers });
  request.write(start);
  const [response] = await once(request, "response");
  const reason = JSON.stringify(await json(response));
  request.destroy();
  return [response.statusCode, reason];
}

test.concurrent("a Durable Streams append that is streamed may trickle for longer than a stall", async () => {
  const url = `${server.url}/v1/stream/tokens`;
  const stream = await DurableStream.create({ url, contentType: "text/plain" });
  // The time that the body takes is what is tested.
  async function* tokens() {
    for (let count = 0; count < 20; count++) yield await setTimeout(100, "token ");
  }
  await stream.appendStream(tokens());
  expect(await (await fetch(stream.url)).text()).toBe("token ".repeat(20));
});

describe.concurrent.for([
  ["PUT", "/v1/stream/run"],
  ["POST", "/v1/stream/run"],
  ["PUT", "/queue/mail"],
  ["POST", "/queue/mail"],
  ["POST", "/v1/append", 2_200_000],
])("%s %s", ([method, path, tooMany = 10_000]) => {
  test("a client that stalls is told so", async () => {
    const expected = [408, expect.stringContaining("stall-timeout")];
    expect(await refusal(method, path, "[")).toEqual(expected);
  });

  test("a body is refused as soon as it passes the limit", async () => {
    const expected = [413, expect.stringMatching(/max-(record|batch)-bytes/)];
    expect(await refusal(method, path, " ".repeat(tooMany))).toEqual(expected);
  });

  test("a compressed body is refused, not stored as it is", async () => {
    const expected = [415, expect.stringContaining("Content-Encoding")];
    expect(await refusal(method, path, "[", { "Content-Encoding": "gzip" })).toEqual(expected);
  });
});
