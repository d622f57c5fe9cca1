// What a retry repeats and what it does not, for each way of calling a model or a tool.

import {
  APICallError,
  createUIMessageStream,
  generateText,
  smoothStream,
  stepCountIs,
  streamText,
  ToolLoopAgent,
} from "ai";
import { JobError } from "anabranch";
import { durable, pipeSubAgent, pipeUIMessageStream } from "anabranch/ai-sdk";
import { expect, onTestFinished, test } from "vitest";
import { deferred, failureOf, useServer } from "../sdk/harness.js";
import { answer, called, forever, MockModel, said, standIn, toolOf, usage } from "./agent.js";
import { plain, reloaded, settles, shows, startChat, textOf, watch } from "./harness.js";

const server = useServer();

const refusal = (statusCode) =>
  new APICallError({
    message: `status ${statusCode} for the key sk-secret`,
    url: "stand-in",
    statusCode,
    responseHeaders: { "retry-after-ms": "0" },
  });

/** Says half of something, and breaks off once `cut` has resolved. */
async function* breaksOff(cut) {
  yield* said("Half of it").slice(0, -1);
  await cut;
  throw new TypeError("terminated");
}

test("an answer that breaks off is replaced, and version 7 does that within one request", async () => {
  const [cut, calls, finishes] = [deferred(), [], []];
  const { open } = await startChat(server.client, (job) => {
    const model = standIn((step) => {
      calls.push(step);
      if (step === 0) return [...said("One two three."), ...called("gauge")];
      return job.attempt === 1 ? breaksOff(cut) : said("Whole");
    });
    const tools = { gauge: toolOf(() => calls.push("gauge")) };
    return answer(job, { model, tools, experimental_transform: smoothStream({ delayInMs: 1 }) });
  });
  const chat = open({ onFinish: ({ isAbort }) => finishes.push(isAbort) });
  void chat.sendMessage({ text: "Why?" });
  await shows(chat, "Half of");
  cut.resolve();

  await settles(chat, "One two three.|Whole");
  expect(calls).toEqual([0, "gauge", 1, 1]);
  expect(finishes).toEqual(process.env.AI_SDK === "7" ? [false] : [true, false]);
  expect(await reloaded(open())).toEqual(plain(chat.messages));
});

test("a call that the AI SDK retried by itself is not made again by a replay", async () => {
  const calls = [];
  const { open } = await startChat(server.client, (job) => {
    const replies = standIn((step) => {
      if (step === 0) return called("gauge");
      return job.attempt === 1 ? breaksOff() : said("Whole");
    });
    const doStream = (options) => {
      if (calls.push(job.attempt) === 1) throw refusal(429);
      return replies.doStream(options);
    };
    return answer(job, { model: new MockModel({ doStream }), tools: { gauge: toolOf(() => 1) } });
  });
  const chat = open();
  void chat.sendMessage({ text: "Why?" });
  await settles(chat, "Whole");
  expect(calls).toEqual([1, 1, 1, 2]);
});

test("an error that cannot pass kills the job at once, and its successor gives the whole message", async () => {
  const calls = [];
  const { open, queue, jobs } = await startChat(server.client, (job) => {
    const replies = standIn((step) => (step ? said("Whole") : [...said("First"), ...called("a")]));
    const doStream = (options) => {
      if (calls.push("model") === 2) throw refusal(401);
      return replies.doStream(options);
    };
    const tools = { a: toolOf(() => 1) };
    return answer(job, { model: new MockModel({ doStream }), tools });
  });
  const chat = open();
  await chat.sendMessage({ text: "Why?" });
  expect([chat.status, chat.error.message]).toEqual(["error", "An error occurred."]);
  await expect.poll(jobs).toMatchObject([{ state: "dead", attempts: 1 }]);
  expect((await jobs())[0].outcome.error).toContain("status 401");

  await queue.retryDead();
  expect((await reloaded(open())).map(textOf)).toEqual(["Why?", "First|Whole"]);
  expect(calls).toHaveLength(3);
});

test("a job that dies outside its message shows an error, and not its reason", async () => {
  const { open } = await startChat(server.client, () => Promise.reject(new Error("sk-secret")));
  const chat = open();
  await chat.sendMessage({ text: "Why?" });
  expect([chat.status, chat.error.message]).toEqual(["error", "An error occurred."]);
});

test("a model that is not durable has its whole message replaced", async () => {
  const cut = deferred();
  const { open, jobs } = await startChat(server.client, async (job) => {
    const model = standIn((step) => {
      if (step === 0) return [...said(`Attempt ${job.attempt}`), ...called("a")];
      return job.attempt === 1 ? breaksOff(cut) : said("Whole");
    });
    const tools = { a: toolOf(() => 1) };
    const result = streamText({ model, tools, prompt: "Why?", stopWhen: stepCountIs(2) });
    await pipeUIMessageStream(result.toUIMessageStream(), job);
  });
  const chat = open();
  void chat.sendMessage({ text: "Why?" });
  await shows(chat, "Half of it");
  const watcher = watch(server.client.job((await jobs())[0].id).stream);
  await expect.poll(() => textOf(watcher.latest)).toContain("Half of it");
  cut.resolve();

  await settles(chat, "Attempt 2|Whole");
  expect(plain(chat.messages.slice(1))).toEqual([await watcher.done]);
});

test("a message in a plain stream is replaced by that of a restarted producer", async () => {
  const stream = server.client.stream("plain");
  const pipe = async (reply) => {
    const producer = await stream.restartProducer("agent");
    const result = streamText({ model: standIn(reply), prompt: "Why?" });
    await pipeUIMessageStream(result.toUIMessageStream(), producer);
    return producer;
  };
  const watcher = watch(stream);
  void pipe(() => breaksOff(forever()));
  await expect.poll(() => textOf(watcher.latest)).toBe("Half of it");
  await (await pipe(() => said("Whole"))).close();

  expect(textOf(await watcher.done)).toBe("Whole");
  expect(await watch(stream).done).toEqual(await watcher.done);
});

test("a tool's JobError retries the job, and what a finished tool wrote is there once", async () => {
  const [wrote, calls] = [deferred(), []];
  const { open } = await startChat(server.client, (job) => {
    const execute = ({ writer }) => {
      writer.write({ type: "data-status", id: "status", data: "begun" });
      const model = standIn((step) => (step ? said("Whole") : [...called("a"), ...called("b")]));
      const tools = {
        a: toolOf(() => (calls.push("a"), writer.write({ type: "data-level", data: 4.2 }), "a")),
        b: toolOf(async () => {
          calls.push("b");
          if (job.attempt === 1) throw await wrote.then(() => new JobError("busy"));
          return "b";
        }),
      };
      const agent = durable(job, { model, tools, writer });
      const options = { prompt: "Why?", stopWhen: stepCountIs(2), onError: () => {} };
      writer.merge(streamText({ ...agent, ...options }).toUIMessageStream());
    };
    return pipeUIMessageStream(createUIMessageStream({ execute }), job);
  });
  const chat = open();
  void chat.sendMessage({ text: "Why?" });
  await shows(chat, '"output":"a"');
  wrote.resolve();

  await settles(chat, "Whole");
  expect(calls).toEqual(["a", "b", "b"]);
  expect(chat.messages).toHaveLength(2);
  expect(chat.lastMessage.parts.map(({ type }) => type)).toEqual([
    "data-status",
    "step-start",
    "tool-a",
    "tool-b",
    "data-level",
    "step-start",
    "text",
  ]);
  expect(await reloaded(open())).toEqual(plain(chat.messages));
});

test("a sub-agent's lasting error is its tool's error, and a passing one retries the job", async () => {
  const { open, jobs } = await startChat(server.client, (job) => {
    const subAgent = (model) =>
      toolOf((_, { toolCallId }) => {
        const result = streamText({ ...durable(job, { model }), prompt: "Why?", onError() {} });
        return pipeSubAgent(result.toUIMessageStream(), job, toolCallId);
      });
    const tools = {
      lost: subAgent(new MockModel({ doStream: () => Promise.reject(refusal(400)) })),
      late: subAgent(standIn(() => (job.attempt === 1 ? breaksOff() : said("Found")))),
    };
    const model = standIn((step) => [called("lost"), called("late"), said("Whole")][step]);
    return answer(job, { model, tools });
  });
  const chat = open();
  void chat.sendMessage({ text: "Why?" });
  await settles(chat, "Whole");
  const [lost, late] = chat.lastMessage.parts.filter(({ toolCallId }) => toolCallId);
  expect([lost.state, textOf(late.output)]).toEqual(["output-error", "Found"]);
  expect(await jobs()).toMatchObject([{ attempts: 2 }]);
});

test("a spawned job's message is a part, in which its retry replaces what broke off", async () => {
  const cut = deferred();
  const { open, queue } = await startChat(server.client, async (job) => {
    if (job.data === "child") {
      const model = standIn(() => (job.attempt === 1 ? breaksOff(cut) : said("Found")));
      const result = streamText({ ...durable(job, { model }), prompt: "Why?", onError() {} });
      return pipeUIMessageStream(result.toUIMessageStream(), job);
    }
    await answer(job, { model: standIn(() => said("Asking")) });
    await job.waitAll([await job.spawn(queue, "child", { name: "history" })]);
    await answer(job, { model: standIn(() => said("Whole")) });
  });
  const chat = open();
  void chat.sendMessage({ text: "Why?" });
  await shows(chat, "Half of it");
  cut.resolve();

  await settles(chat, "Asking|Whole");
  const { parts } = chat.lastMessage;
  expect(parts.map(({ type }) => type).join()).toBe("step-start,text,data-agent,step-start,text");
  expect([parts[2].data.path, textOf(parts[2].data.message)]).toEqual([["history"], "Found"]);
  expect(await reloaded(open())).toEqual(plain(chat.messages));
});

test("generateText and an agent are durable too, and dates and bytes come back as they were", async () => {
  const output = { at: new Date(0), bytes: new Uint8Array([255]), text: "$anabranch-date:0" };
  const [calls, seen] = [[], []];
  const { queue } = await startChat(server.client, async (job) => {
    const doGenerate = async ({ tools }) => {
      calls.push("model");
      const content = tools ? called("a").slice(-1) : [{ type: "text", text: "Title" }];
      return { content, finishReason: { unified: "stop" }, usage, warnings: [] };
    };
    const model = new MockModel({ doGenerate });
    const { text } = await generateText({ ...durable(job, { model }), prompt: "Why?" });
    const tools = { a: toolOf(() => (calls.push("tool"), output)) };
    const agent = new ToolLoopAgent({
      ...durable(job, { model, tools }),
      stopWhen: stepCountIs(1),
    });
    seen.push([text, (await agent.generate({ prompt: "Why?" })).toolResults[0].output]);
    if (job.attempt === 1) throw new Error("crashed");
  });
  await (await queue.enqueue(null)).result();
  expect(calls).toEqual(["model", "model", "tool"]);
  expect(seen).toEqual(Array(2).fill(["Title", output]));
});

test("a model's name is looked up in the default provider", async () => {
  // With this set, no name can reach the gateway.
  globalThis.AI_SDK_DEFAULT_PROVIDER = { languageModel: (name) => standIn(() => said(name)) };
  onTestFinished(() => delete globalThis.AI_SDK_DEFAULT_PROVIDER);
  const { open } = await startChat(server.client, (job) => answer(job, { model: "stand-in" }));
  const chat = open();
  await chat.sendMessage({ text: "Why?" });
  expect(textOf(chat.lastMessage)).toBe("stand-in");
});

test("a tool's result that is too large kills the job, and says so", async () => {
  const { open, jobs } = await startChat(server.client, (job) => {
    const tools = { a: toolOf(() => "x".repeat(5 << 20)) };
    return answer(job, { model: standIn(() => called("a")), tools });
  });
  const chat = open();
  await chat.sendMessage({ text: "Why?" });
  expect(chat.status).toBe("error");
  expect(await jobs()).toMatchObject([{ state: "dead", attempts: 1 }]);
  expect((await jobs())[0].outcome.error).toMatch(/step:a call-a.*bytes/);
});

test("a misuse is refused by name", async () => {
  const { queue } = await startChat(server.client, async (job) => {
    const misuses = [
      pipeUIMessageStream(new ReadableStream(), job.output),
      pipeUIMessageStream({}, job),
      pipeUIMessageStream(new ReadableStream(), job.handle),
      pipeSubAgent(new ReadableStream(), job, "call"),
    ];
    return (await Promise.all(misuses.map(failureOf))).map(({ problem }) => problem);
  });
  expect(await (await queue.enqueue(null)).result()).toEqual([
    "pipe into the job, not its output",
    "this takes a UI message stream, such as result.toUIMessageStream()",
    "this needs the job that a handler was given",
    "a sub-agent runs in a tool that durable gave, under that call's id",
  ]);
});
