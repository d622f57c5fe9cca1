import { createServer as createWebServer } from "node:http";
import { createServer } from "node:net";
import { Client, IndeterminateError, UnavailableError } from "anabranch";
import { expect, test } from "vitest";
import { ask } from "../api.js";
import {
  collect,
  dataOf,
  deadUrl,
  failureOf,
  listen,
  losingReplies,
  range,
  startProxy,
  useServer,
} from "./harness.js";

const server = useServer({ flags: ["--keepalive", "1s"] });

test.each(["SIGKILL", "SIGTERM"])(
  "a restart by %s under a producer and a follower loses and repeats nothing",
  async (signal) => {
    const retries = { producer: 0, follower: 0 };
    const stream = (who) =>
      new Client(server.url, { onRetry: () => retries[who]++ }).stream(signal);
    const producer = stream("producer").producer();
    const numbers = range(300);
    // Batches that are queued together would all land before the first restart.
    const closing = (async () => {
      for (const number of numbers) {
        const ack = producer.append(number);
        if (number % 2) await ack;
      }
      await producer.close();
    })();

    const seen = [];
    for await (const item of stream("follower").follow()) {
      seen.push(item);
      if (item.data === 20 || item.data === 150) await server.restart(signal);
    }
    await closing;
    expect(dataOf(seen)).toEqual(numbers);
    expect(dataOf(await collect(server.client.stream(signal).read()))).toEqual(numbers);
    expect(Math.min(retries.producer, retries.follower)).toBeGreaterThan(0);
  },
);

test("a write whose reply is lost is stored once", async () => {
  let calls = 0;
  const client = new Client(server.url, { fetch: losingReplies(() => calls++ % 2 === 0) });
  expect(await client.stream("lost").producer().append("once")).toMatchObject({
    next: 1,
    duplicate: true,
  });
  await client.queue("lost").enqueue("once");
  expect((await server.client.queue("lost").info()).counts.ready).toBe(1);
});

test("a write that was given up on says that it may have landed, and is safe to resend", async () => {
  let isLost = true;
  const client = new Client(server.url, { fetch: losingReplies(() => isLost), retryTimeMs: 0 });
  const producer = client.stream("doubt").producer();
  const error = await failureOf(producer.append("once"));
  expect(error).toBeInstanceOf(IndeterminateError);
  expect(error).toMatchObject({ retryable: true, mayHaveWritten: true });
  isLost = false;
  expect(await producer.append("once")).toMatchObject({ next: 1, duplicate: true });
});

test("a cancel whose reply is lost is repeated, but not on a new stream of that name", async () => {
  const stream = server.client.stream("recancelled");
  const cancelAnd = (meanwhile) => {
    let cancels = 0;
    const losing = async (url, init) => {
      const response = await fetch(url, init);
      if (url.pathname !== "/v1/cancel" || cancels++ > 0) return response;
      await meanwhile();
      throw new TypeError("the reply was lost");
    };
    return new Client(server.url, { fetch: losing }).stream(stream).cancel();
  };
  await stream.producer().append("old");
  const recreate = async () => {
    await ask(server.url, "delete", { stream: "recancelled" });
    await stream.producer().append("new");
  };
  await expect(cancelAnd(recreate)).rejects.toThrow(IndeterminateError);
  expect((await stream.info()).state).toBe("open");
  expect((await cancelAnd(() => {})).state).toBe("cancelled");
});

test("a follow that is cut in the middle of an event repeats and loses nothing", async () => {
  const values = range(120).map((number) => `🌊${number}`);
  await server.client
    .stream("cut")
    .producer()
    .append(...values);
  let connections = 0;
  const cutting = async (url, init) => {
    const response = await fetch(url, init);
    const start = (await response.arrayBuffer()).slice(0, 1500 + connections++);
    return new Response(start, response);
  };
  const follower = new Client(server.url, { fetch: cutting }).stream("cut").follow({ wait: false });
  expect(dataOf(await collect(follower))).toEqual(values);
  expect(connections).toBeGreaterThan(3);
});

test("a follower notices a connection that has silently died, and resumes", async () => {
  const proxy = await startProxy(server.url);
  const problems = [];
  const client = new Client(proxy.url, {
    silenceMs: 1500,
    onRetry: (it) => problems.push(it.problem),
  });
  const producer = server.client.stream("silent").producer();
  await producer.append("before");
  const seen = [];
  for await (const item of client.stream("silent").follow()) {
    seen.push(item);
    if (item.data !== "before") continue;
    proxy.freeze();
    await producer.append("after");
    await producer.close();
  }
  expect(dataOf(seen)).toEqual(["before", "after"]);
  expect(problems[0]).toMatch(/silent for 1500 ms/);
});

test("a server that is down gives an error that names it and says what to do", async () => {
  const url = await deadUrl();
  const client = new Client(url, { retryTimeMs: 100 });
  const stream = client.stream("down");
  const calls = [
    client.connect(),
    stream.producer().append(1),
    collect(stream.follow()),
    stream.result(),
  ];
  for (const error of await Promise.all(calls.map(failureOf))) {
    expect(error).toBeInstanceOf(UnavailableError);
    expect(error).toMatchObject({ retryable: true, mayHaveWritten: false });
    expect(error.message).toContain(
      `cannot reach ${url}: ECONNREFUSED. Nothing was written. Check`,
    );
  }
});

test("a server that never answers is given up on", async () => {
  const client = new Client(await listen(createServer()), { timeoutMs: 50, retryTimeMs: 100 });
  await expect(client.stream("mute").info()).rejects.toThrow(UnavailableError);
  await expect(client.stream("mute").producer().append(1)).rejects.toThrow(IndeterminateError);
});

test("each address gets a try, and the one that works is kept", async () => {
  const gateway = await listen(createWebServer((_, reply) => reply.writeHead(502).end("<h1>Oops")));
  let retries = 0;
  const options = { retryTimeMs: 0, onRetry: () => retries++ };
  const stream = new Client([await deadUrl(), gateway, server.url], options).stream("several");
  await stream.producer().append(1);
  expect((await stream.info()).next).toBe(1);
  expect(retries).toBe(2);
});

test("another kind of server is named as such, once the retry time is over", async () => {
  const url = await listen(createWebServer((_, reply) => reply.end("<html>")));
  const stream = new Client(url, { retryTimeMs: 50 }).stream("a");
  await expect(stream.info()).rejects.toThrow(/gave up.*not answer as an Anabranch/);
  await expect(collect(stream.follow())).rejects.toThrow(/gave up.*not answer as an Anabranch/);
});

test("a gateway's JSON is taken neither for an acknowledgement nor for a refusal", async () => {
  const answers = [
    Response.json({ status: "down for maintenance" }),
    Response.json({ error: { kind: "no_route", message: "no route" } }, { status: 404 }),
  ];
  const client = new Client(server.url, {
    fetch: async (...it) => answers.shift() ?? fetch(...it),
  });
  expect(await client.stream("gateway").producer().append(1)).toMatchObject({ first: 0, next: 1 });
  expect(answers).toEqual([]);
});
