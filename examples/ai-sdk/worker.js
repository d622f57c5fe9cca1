// An agent with a tool and a sub-agent, which answers each turn of a chat. See docs/adapters/ai-sdk.md.

import { env } from "node:process";
import { setTimeout } from "node:timers/promises";
import { convertToModelMessages, stepCountIs, streamText, tool } from "ai";
import { Client, WorkerPool } from "anabranch";
import { durable, pipeSubAgent, pipeUIMessageStream } from "anabranch/ai-sdk";
import { z } from "zod";
import { model } from "./model.js";

async function answer(job, abortSignal) {
  const tools = { gauge, research: research(job) };
  // Stop can leave a tool call without a result in the history.
  const options = { tools, ignoreIncompleteToolCalls: true };
  const result = streamText({
    ...durable(job, { model, tools }),
    messages: await convertToModelMessages(job.data.messages, options),
    stopWhen: stepCountIs(5),
    abortSignal,
  });
  await pipeUIMessageStream(result.toUIMessageStream(), job);
}

const gauge = tool({
  description: "Reads the level of the river",
  inputSchema: z.object({}),
  async execute() {
    console.log("calling gauge");
    return setTimeout(300, { metres: 4.2 });
  },
});

const research = (job) =>
  tool({
    description: "Has another agent look into a topic",
    inputSchema: z.object({ topic: z.string() }),
    execute({ topic }, { toolCallId, abortSignal }) {
      const result = streamText({ ...durable(job, { model }), prompt: topic, abortSignal });
      return pipeSubAgent(result.toUIMessageStream(), job, toolCallId);
    },
    // The page shows the sub-agent's whole message, and the model is given only its last part.
    toModelOutput: ({ output }) => ({ type: "text", value: output.parts.at(-1)?.text ?? "" }),
  });

const queue = new Client(env.ANABRANCH_URL ?? "http://127.0.0.1:7420").queue("chat");
// The job of a worker that has died goes to another once its lease has run out.
await queue.configure({ leaseMs: 3000 });
await new WorkerPool(queue, answer, { workers: 20 }).run();
