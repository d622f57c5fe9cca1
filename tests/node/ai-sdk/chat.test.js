// The transport under the AI SDK's own Chat: stops, reloads, approvals and broken connections.

import { Chat } from "@ai-sdk/react";
import {
  lastAssistantMessageIsCompleteWithApprovalResponses,
  lastAssistantMessageIsCompleteWithToolCalls,
} from "ai";
import { DurableChatTransport } from "anabranch/ai-sdk";
import { expect, test } from "vitest";
import { collect, deferred, useServer } from "../sdk/harness.js";
import { answer, called, forever, said, standIn, toolOf } from "./agent.js";
import { openChat, plain, reloaded, settles, shows, startChat, textOf } from "./harness.js";

const server = useServer();

/** Says "Begun", and the rest once `gate` has resolved. */
const gated = (gate) =>
  standIn(async function* () {
    const [start, begun, ...rest] = said("Begun and ended");
    yield* [start, begun];
    await gate;
    yield* rest;
  });

const statesOf = async (jobs) => (await jobs()).map(({ state }) => state);

test("Stop aborts a tool, and cancels the jobs and streams that it has started", async () => {
  const signals = [];
  const { open, jobs, queue } = await startChat(server.client, (job, signal) => {
    if (job.data === "child") return (signals.push(signal), forever());
    const start = toolOf(async (_, { abortSignal }) => {
      signals.push(abortSignal);
      await job.output.link("linked", "linked-by-tool");
      return (await job.spawn(queue, "child")).result();
    });
    return answer(job, { model: standIn(() => called("start")), tools: { start } });
  });
  const chat = open();
  void chat.sendMessage({ text: "Why?" });
  await expect.poll(() => signals).toHaveLength(2);
  await chat.cancel();

  expect(chat.status).toBe("ready");
  expect(await statesOf(jobs)).toEqual(["cancelled", "cancelled"]);
  expect((await server.client.stream("linked-by-tool").info()).state).toBe("cancelled");
  await expect.poll(() => signals.map(({ aborted }) => aborted)).toEqual([true, true]);
});

test("Stop reaches a message that is still being sent, and not the one after it", async () => {
  const gate = deferred();
  const { open, jobs } = await startChat(server.client, (job) =>
    answer(job, { model: gated(gate) }),
  );
  const chat = open();
  const message = (text) => ({ parts: [{ type: "text", text }] });
  void chat.sendMessage(message("One"));
  await chat.cancel();
  expect(await statesOf(jobs)).toEqual(["cancelled"]);

  void chat.cancel();
  gate.resolve();
  await chat.sendMessage(message("Two"));
  expect(await statesOf(jobs)).toEqual(["cancelled", "succeeded"]);
});

test("an answer that another tab has stopped is not taken up again by itself", async () => {
  const { open, jobs } = await startChat(server.client, (job) => {
    const doStream = standIn((step) => (step === 0 ? called("a") : [])).doStream;
    const model = standIn();
    model.doStream = (options) => (options.prompt.length > 1 ? forever() : doStream(options));
    return answer(job, { model, tools: { a: toolOf(() => "done") } });
  });
  const options = { sendAutomaticallyWhen: lastAssistantMessageIsCompleteWithToolCalls };
  const chat = open(options);
  const sending = chat.sendMessage({ text: "Why?" });
  await shows(chat, "done");
  await open().cancel();
  await sending;

  expect(chat.status).toBe("ready");
  expect(await reloaded(open(options))).toEqual(plain(chat.messages));
  expect(await statesOf(jobs)).toEqual(["cancelled"]);
});

test("the chat's own stop only stops reading, and a resume completes the same message", async () => {
  const gate = deferred();
  const { open } = await startChat(server.client, (job) => answer(job, { model: gated(gate) }));
  const chat = open();
  void chat.sendMessage({ text: "Why?" });
  await shows(chat, "Begun");
  await chat.stop();
  gate.resolve();
  expect((await reloaded(chat)).map(textOf)).toEqual(["Why?", "Begun and ended"]);
});

test("a new turn cancels the one that it replaces, and a reload gives the whole chat", async () => {
  const { open, jobs } = await startChat(server.client, (job) => {
    const { messages, trigger } = job.data;
    const isStuck = messages.length === 3 && trigger === "submit-message";
    return answer(job, { model: gated(isStuck && forever()) });
  });
  const chat = open();
  expect(await reloaded(chat)).toEqual([]);
  await chat.sendMessage({ text: "One" });
  void chat.sendMessage({ text: "Two" });
  await expect.poll(() => textOf(chat.lastMessage)).toBe("Begun");
  await chat.stop();
  await chat.regenerate();

  expect(await statesOf(jobs)).toEqual(["succeeded", "cancelled", "succeeded"]);
  expect(chat.messages.map(textOf)).toEqual(["One", "Begun and ended", "Two", "Begun and ended"]);
  expect(await reloaded(open())).toEqual(plain(chat.messages));
  const later = [...plain(chat.messages), { id: "later", role: "user", parts: [] }];
  expect(await reloaded(open({ messages: later }))).toEqual(later);
});

test("an approved tool adds to its message, through a reload and a retry", async () => {
  const [cut, calls] = [deferred(), []];
  const { open, jobs } = await startChat(server.client, (job) => {
    const model = standIn(async function* (step) {
      if (step === 0) return yield* [...said("May I?"), ...called("open")];
      if (job.attempt > 1) return yield* said("Opened");
      yield* said("Half of it").slice(0, -1);
      throw await cut;
    });
    const tools = { open: toolOf(() => calls.push("open"), { needsApproval: true }) };
    return answer(job, { model, tools });
  });
  const options = { sendAutomaticallyWhen: lastAssistantMessageIsCompleteWithApprovalResponses };
  await open(options).sendMessage({ text: "Open the sluice" });
  const chat = open(options);
  const { approval } = (await reloaded(chat))[1].parts.at(-1);
  await chat.addToolApprovalResponse({ id: approval.id, approved: true, reason: "Rain" });
  await shows(chat, "Half of it");
  const joined = open(options);
  void joined.resumeStream();
  await shows(joined, "Half of it");
  cut.resolve(new Error("terminated"));

  await settles(chat, "May I?|Opened");
  const late = open(options);
  void late.resumeStream();
  for (const other of [joined, late]) {
    await settles(other, "May I?|Opened");
    expect(plain(other.messages)).toEqual(plain(chat.messages));
  }
  expect(chat.messages).toHaveLength(2);
  expect(chat.lastMessage.parts[2]).toMatchObject({ output: 1, approval: { reason: "Rain" } });
  expect([calls, await statesOf(jobs)]).toEqual([["open"], ["succeeded", "succeeded"]]);
});

test("a tool that the page runs has its output sent, and the answer goes on", async () => {
  const { open } = await startChat(server.client, (job) => {
    const model = standIn((step, { prompt }) =>
      step === 0 ? called("locate") : said(`In ${prompt.at(-1).content[0].output.value}`),
    );
    return answer(job, { model, tools: { locate: toolOf() } });
  });
  const chat = open({
    sendAutomaticallyWhen: lastAssistantMessageIsCompleteWithToolCalls,
    onToolCall: ({ toolCall: { toolCallId } }) =>
      void chat.addToolOutput({ tool: "locate", toolCallId, output: "Echuca" }),
  });
  void chat.sendMessage({ text: "Where?" });
  await settles(chat, "In Echuca");
  const late = open();
  void late.resumeStream();
  await settles(late, "In Echuca");
  expect(plain(late.messages)).toEqual(plain(chat.messages));
});

test("a lost reply sends one message, and a follow that is cut after every page repeats nothing", async () => {
  const gate = deferred();
  const { fetch, jobs } = await startChat(server.client, (job) =>
    answer(job, { model: gated(gate) }),
  );
  let requests = 0;
  const chat = openChat(async (api, init) => {
    const response = await fetch(api, init);
    if (++requests === 1) throw new TypeError("the reply was lost");
    if (JSON.parse(init.body).action !== "follow") return response;
    const reader = response.body.getReader();
    const { value } = await reader.read();
    await reader.cancel();
    return new Response(new Blob([value, "data: {"]));
  }, "cut");
  const sending = chat.sendMessage({ text: "Why?" });
  await shows(chat, "Begun");
  gate.resolve();
  await sending;
  expect(chat.messages.map(textOf)).toEqual(["Why?", "Begun and ended"]);
  expect(await statesOf(jobs)).toEqual(["succeeded"]);
});

test("the transport's headers and body reach the route and the job", async () => {
  const { fetch, queue } = await startChat(server.client, () => {});
  const seen = new Set();
  const transport = new DurableChatTransport({
    headers: async () => ({ authorization: "Bearer session" }),
    body: { tone: "dry", length: "long" },
    fetch: (api, init) => {
      seen.add([api, init.headers.get("authorization"), init.headers.get("x-tab")].join());
      return fetch(api, init);
    },
  });
  const chat = new Chat({ transport });
  await chat.sendMessage({ text: "Why?" });
  expect(chat.error.message).toContain("transport.attach");

  const { stop } = transport.attach(chat);
  await chat.sendMessage(undefined, { headers: { "x-tab": "1" }, body: { length: "short" } });
  await stop();
  expect([...seen]).toEqual(["/api/chat,Bearer session,1"]);
  expect(await collect(queue.jobs())).toMatchObject([
    { data: { user: "ada", chatId: chat.id, body: { tone: "dry", length: "short" } } },
  ]);
});
