// A stand-in for a model, which needs no key and no network. Put your provider's model in its place.

import { generateId, simulateReadableStream } from "ai";
import { MockLanguageModelV3 } from "ai/test";

export const model = new MockLanguageModelV3({
  async doStream({ prompt, tools }) {
    const question = prompt.findLast(({ role }) => role === "user").content[0].text;
    const { role, content } = prompt.at(-1);
    if (!tools) return reply("notes", `Notes on: ${question}`);
    if (role === "tool") return reply("summary", `To sum up. ${content.at(-1).output.value}`);
    return reply("plan", "Let me look into that.", { gauge: {}, research: { topic: question } });
  },
});

function reply(purpose, text, toolInputs = {}) {
  console.log(`calling ${purpose}`);
  const calls = Object.entries(toolInputs).map(([toolName, input]) => ({
    type: "tool-call",
    toolCallId: generateId(),
    toolName,
    input: JSON.stringify(input),
  }));
  const chunks = [
    { type: "text-start", id: "text" },
    ...text.split(/(?= )/).map((delta) => ({ type: "text-delta", id: "text", delta })),
    { type: "text-end", id: "text" },
    ...calls,
    {
      type: "finish",
      finishReason: { unified: calls.length > 0 ? "tool-calls" : "stop" },
      usage: { inputTokens: {}, outputTokens: {} },
    },
  ];
  return { stream: simulateReadableStream({ chunks, chunkDelayInMs: 80 }) };
}
