// A stand-in model, and an agent on it that can be made to hang at any of its calls.

import { convertToModelMessages, stepCountIs, streamText, tool } from "ai";
import * as mocks from "ai/test";
import { durable, pipeSubAgent, pipeUIMessageStream } from "anabranch/ai-sdk";
import { z } from "zod";

/** The newest model interface that this version has. */
export const MockModel = mocks.MockLanguageModelV4 ?? mocks.MockLanguageModelV3;

export const usage = { inputTokens: { total: 1 }, outputTokens: { total: 2 } };

export const forever = () => new Promise(() => {});

export const said = (text, kind = "text") => [
  { type: `${kind}-start`, id: kind },
  ...text.split(/(?= )/).map((delta) => ({ type: `${kind}-delta`, id: kind, delta })),
  { type: `${kind}-end`, id: kind },
];

export const called = (toolName, input = {}) => [
  { type: "tool-input-start", id: `call-${toolName}`, toolName },
  { type: "tool-input-delta", id: `call-${toolName}`, delta: JSON.stringify(input) },
  { type: "tool-input-end", id: `call-${toolName}` },
  { type: "tool-call", toolCallId: `call-${toolName}`, toolName, input: JSON.stringify(input) },
];

/** `reply` is a generator of a call's parts. It is given how many steps with tools came before. */
export function standIn(reply) {
  async function* parts(options) {
    const step = options.prompt.filter(({ role }) => role === "tool").length;
    yield { type: "response-metadata", id: "response", timestamp: new Date(0) };
    let unified = "stop";
    for await (const part of reply(step, options)) {
      if (part.type === "tool-call") unified = "tool-calls";
      yield part;
    }
    yield { type: "finish", finishReason: { unified }, usage };
  }
  return new MockModel({
    doStream: async (options) => ({ stream: ReadableStream.from(parts(options)) }),
  });
}

export const toolOf = (execute, more) => tool({ inputSchema: z.object({}), execute, ...more });

/** Answers a turn as the adapter's page says to. */
export async function answer(job, { model, tools, ...more }) {
  const result = streamText({
    ...durable(job, { model, tools }),
    messages: await convertToModelMessages(job.data.messages, { ignoreIncompleteToolCalls: true }),
    stopWhen: stepCountIs(100),
    onError: () => {},
    ...more,
  });
  await pipeUIMessageStream(result.toUIMessageStream(), job);
}

export const CALLS = ["plan", "gauge", "broken", "dig", "archive", "notes", "summary"];

/**
 * Has tools that stream, fail and run a sub-agent with a tool of its own. `onCall` is told of each
 * call. In its first attempt, the call that the turn's `hangAt` names says something else and hangs.
 */
export function researcher(job, onCall) {
  const hangs = (call) => (onCall(call), job.attempt === 1 && job.data.body.hangAt === call);
  async function* reply(call, parts) {
    if (!hangs(call)) return yield* parts;
    yield* said("Half of another answer").slice(0, -1);
    await forever();
  }
  const toolResults = ({ prompt }) =>
    prompt
      .flatMap(({ role, content }) => (role === "tool" ? content : []))
      .map(({ toolName, output }) => `${toolName}: ${JSON.stringify(output.value)}`)
      .sort();
  const model = standIn((step, options) => {
    if (step === 0) {
      const plan = [...said("It needs data", "reasoning"), ...said("Let me look.")];
      return reply("plan", [...plan, ...called("gauge"), ...called("broken")]);
    }
    if (step === 1) return called("research");
    return reply("summary", said(`To sum up. ${toolResults(options).join(", ")}`));
  });
  const subModel = standIn((step, options) =>
    step === 0
      ? reply("dig", [...said("Digging."), ...called("archive")])
      : reply("notes", said(`Found ${toolResults(options)}`)),
  );
  const archive = toolOf(() => (hangs("archive") ? forever() : { year: 1910 }));
  const tools = {
    gauge: toolOf(async function* () {
      const isHanging = hangs("gauge");
      yield { state: "reading" };
      if (isHanging) await forever();
      yield { metres: 4.2, at: new Date(0) };
    }),
    broken: toolOf(() => {
      onCall("broken");
      throw new Error("the line is down");
    }),
    research: toolOf(
      (_, { toolCallId }) => {
        const agent = durable(job, { model: subModel, tools: { archive } });
        const result = streamText({ ...agent, prompt: "Floods", stopWhen: stepCountIs(5) });
        return pipeSubAgent(result.toUIMessageStream(), job, toolCallId);
      },
      { toModelOutput: ({ output }) => ({ type: "text", value: output.parts.at(-1).text }) },
    ),
  };
  return answer(job, { model, tools });
}
