import { gateway, type LanguageModel, type ToolSet } from "ai";
import { InvalidError } from "../errors.js";
import type { Job } from "../jobs/job.js";
import { AgentRun } from "./agent-run.js";
import { durableModel, type Model } from "./model.js";
import { durableTools, type Write } from "./tools.js";

export interface DurableOptions<Tools extends ToolSet | undefined = undefined> {
  model: LanguageModel;
  tools?: Tools;
  /** Names the steps of the model's calls. Agents that run at once in one step each need their own. */
  name?: string;
  /** The writer of `createUIMessageStream`, if the tools write to it. */
  writer?: { write(chunk: never): void };
}

const watchedWriters = new WeakSet<object>();

/**
 * Gives a model and tools whose calls are steps of the job, so that a retry repeats none that has
 * finished. Spread the result into the options of `streamText`, `generateText` or an agent.
 */
export function durable<Tools extends ToolSet | undefined = undefined>(
  job: Job,
  { model, tools, name = "model", writer }: DurableOptions<Tools>,
): { model: Model; tools: Tools } {
  const run = AgentRun.of(job);
  if (!model) throw new InvalidError("durable needs a model");
  // The AI SDK resolves a model's name in the same way.
  const provider = globalThis.AI_SDK_DEFAULT_PROVIDER ?? gateway;
  const resolved = typeof model === "string" ? provider.languageModel(model) : model;
  const write = writer && watchWriter(run, writer as { write: Write });
  return {
    model: durableModel(run, name, resolved),
    tools: (tools && durableTools(run, tools, write)) as Tools,
  };
}

/** Has each write noted for the tools that it is made in. They hold the writer, so it is changed. */
function watchWriter(run: AgentRun, writer: { write: Write }): Write {
  if (watchedWriters.has(writer)) return writer.write;
  watchedWriters.add(writer);
  const write = writer.write.bind(writer);
  return (writer.write = (chunk) => {
    for (let step = run.job.enclosingStep; step; step = step.parent) {
      run.toolWrites.get(step)?.push(structuredClone(chunk));
    }
    write(chunk);
  });
}
