// What the route lets a browser see and do, on a server with a secret.

import { streamText } from "ai";
import { Client, WorkerPool } from "anabranch";
import { durable, pipeUIMessageStream } from "anabranch/ai-sdk";
import { beforeAll, expect, onTestFinished, test } from "vitest";
import { collect, deadUrl, failureOf, makeToken, useServer } from "../sdk/harness.js";
import { answer, called, forever, said, standIn, toolOf } from "./agent.js";
import { openChat, reloaded, routeTo, shows, startChat } from "./harness.js";

const SECRET = "a secret that is at least 32 bytes long";
const server = useServer({ env: { ANABRANCH_SECRET: SECRET } });
const clientWith = async (flags) =>
  new Client(server.url, { token: await makeToken(SECRET, ...flags.split(" ").filter(Boolean)) });

let admin;
beforeAll(async () => (admin = await clientWith("")));

const post = (fetch, body, type = "application/json") =>
  fetch("/api/chat", {
    method: "POST",
    headers: { "content-type": type },
    body: typeof body === "string" ? body : JSON.stringify(body),
  });

const SEND = { action: "send", key: "k", messages: [], trigger: "submit-message", body: {} };

test("the page's two tokens are enough, and one user cannot read or stop another's chat", async () => {
  const client = await clientWith(
    "--rights read,write,cancel --workflow-prefix chat: --queue chat",
  );
  const worker = await clientWith("--rights work,read,write --queue chat");
  const handler = (job) => {
    if (job.data === "child") return forever();
    const wait = toolOf(async () => (await job.spawn("chat", "child")).result());
    return answer(job, { model: standIn(() => called("wait")), tools: { wait } });
  };
  const pool = new WorkerPool(worker.queue("chat"), handler, { workers: 2, onWarning() {} });
  onTestFinished(() => pool.shutdown(0));
  const [ada, other] = ["ada", "ada/plans"].map((user) => routeTo({ client, queue: "chat", user }));
  const states = async () => (await collect(admin.queue("chat").jobs())).map(({ state }) => state);
  const chat = openChat(ada, "plans");
  void chat.sendMessage({ text: "Why?" });
  await shows(chat, "tool-wait");
  await expect.poll(states).toEqual(["running", "running"]);

  expect(await reloaded(openChat(other, "plans"))).toEqual([]);
  await openChat(other, "plans").cancel();
  const followed = await post(other, { action: "follow", chatId: "plans", turn: 1, user: "ada" });
  expect([followed.status, await states()]).toEqual([404, ["running", "running"]]);
  await chat.cancel();
  expect(await states()).toEqual(["cancelled", "cancelled"]);
});

test("a fork of a chat stops its own answers, and not the one that it has inherited", async () => {
  const { open, fetch, queue, jobs } = await startChat(admin, forever);
  const states = async () => (await jobs()).map(({ state }) => state);
  void open().sendMessage({ text: "Why?" });
  await expect.poll(states).toEqual(["running"]);
  await admin.stream(`chat:ada/${queue.name}`).fork("chat:ada/branch");

  const branch = openChat(fetch, "branch");
  await branch.cancel();
  void branch.sendMessage({ text: "And then?" });
  await expect.poll(states).toEqual(["running", "running"]);
  await branch.cancel();
  expect(await states()).toEqual(["running", "cancelled"]);
});

test("a browser is given the message, and no log line, other output, step or error", async () => {
  const { open, fetch, queue } = await startChat(admin, async (job) => {
    job.log("secret");
    job.output.append({ type: "data-other", data: "secret" });
    const model = standIn(() => [...said("secret", "reasoning"), ...said("Shown")]);
    const result = streamText({ ...durable(job, { model }), prompt: "secret" });
    await pipeUIMessageStream(result.toUIMessageStream({ sendReasoning: false }), job);
    throw new Error("secret");
  });
  await open().sendMessage({ text: "Why?" });
  for (const action of ["load", "follow"]) {
    const reply = await (await post(fetch, { action, chatId: queue.name, turn: 1 })).text();
    expect(reply).toContain("Shown");
    expect(reply).not.toContain("secret");
  }
});

test("beforeTurn refuses a turn, or gives its job options", async () => {
  const beforeTurn = ({ body }) =>
    body.isPaid ? { priority: 7 } : new Response("Out of credit", { status: 402 });
  const { open, jobs } = await startChat(admin, () => {}, { beforeTurn });
  const chat = open();
  await chat.sendMessage({ text: "Why?" });
  expect([chat.error.message, chat.error.statusCode]).toEqual(["Out of credit", 402]);
  await chat.sendMessage(undefined, { body: { isPaid: true } });
  expect(await jobs()).toMatchObject([{ priority: 7, group: "ada" }]);
});

test("a bad request is refused with its cause, and enqueues nothing", async () => {
  const { fetch, jobs } = await startChat(admin, () => {});
  const send = (more) => ({ ...SEND, chatId: "bad", ...more });
  const cases = [
    [[send(), "text/plain"], 400, "POST of JSON"],
    [["{"], 400, "not JSON"],
    [[null], 400, "an action"],
    [[send({ chatId: "" })], 400, "a chat's id"],
    [[send({ key: "a b" })], 400, "a key"],
    [[send({ messages: [{ parts: [null] }] })], 400, "messages that have parts"],
    [[send({ trigger: "other" })], 400, "a trigger"],
    [[{ action: "follow", chatId: "bad", turn: "1" }], 400, "a turn"],
    [[send({ body: { file: "x".repeat(5 << 20) } })], 413, "too large"],
    [[" ".repeat(17 << 20)], 413, "too large"],
  ];
  for (const [request, status, text] of cases) {
    const response = await post(fetch, ...request);
    expect([response.status, await response.text()]).toEqual([
      status,
      expect.stringContaining(text),
    ]);
  }
  expect(await jobs()).toEqual([]);
});

test("a route without a user throws, and one without its server does not name it", async () => {
  const load = { action: "load", chatId: "any" };
  const anonymous = routeTo({ client: admin, queue: "chat", user: undefined });
  expect((await failureOf(post(anonymous, load))).problem).toBe("a chat's user cannot be empty");
  const client = new Client(await deadUrl(), { retryTimeMs: 0 });
  const response = await post(routeTo({ client, queue: "chat" }), load);
  expect([response.status, await response.text()]).toEqual([503, "The chat cannot be reached."]);
});
