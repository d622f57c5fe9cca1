// Never run. `make lint` compiles it against each version, which also checks the adapter's own types.

import { Chat, useChat } from "@ai-sdk/react";
import {
  convertToModelMessages,
  createUIMessageStream,
  type LanguageModel,
  stepCountIs,
  streamText,
  tool,
  ToolLoopAgent,
  type UIMessage,
} from "ai";
import { z } from "zod";
import {
  type AgentPart,
  type ChatTurn,
  durable,
  DurableChatTransport,
  pipeUIMessageStream,
} from "../../../client/typescript/src/ai-sdk/index.js";
import type { Job } from "../../../client/typescript/src/index.js";

const tools = {
  gauge: tool({ inputSchema: z.object({ river: z.string() }), execute: () => ({ metres: 4 }) }),
};

export async function answer(job: Job<ChatTurn>, model: LanguageModel): Promise<void> {
  const result = streamText({
    ...durable(job, { model, tools }),
    messages: await convertToModelMessages(job.data.messages),
    stopWhen: stepCountIs(5),
  });
  await pipeUIMessageStream(result.toUIMessageStream(), job);
  const [reading] = await result.staticToolResults;
  void (reading?.output.metres satisfies number | undefined);
  // @ts-expect-error: the tools keep their types.
  void reading?.output.feet;

  streamText({ ...durable(job, { model }), prompt: "Why?" });
  new ToolLoopAgent(durable(job, { model, tools }));
  createUIMessageStream({ execute: ({ writer }) => void durable(job, { model, tools, writer }) });
}

type Message = UIMessage<{ tokens: number }, { agent: AgentPart }>;

export function page(): void {
  const transport = new DurableChatTransport<Message>({ headers: async () => ({ a: "b" }) });
  transport.attach(useChat<Message>({ transport, resume: true }));
  transport.attach(new Chat<Message>({ transport }));
  const plain = new DurableChatTransport();
  plain.attach(useChat({ transport: plain }));
}
