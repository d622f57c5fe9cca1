/** Tools whose every call is a step. */

import type { ToolSet, UIMessageChunk } from "ai";
import { readError, writeError } from "../jobs/durable/stored-error.js";
import { JobError } from "../jobs/failure.js";
import { isPassing } from "../transport/retry.js";
import type { PayloadForm } from "../values.js";
import type { AgentRun } from "./agent-run.js";
import { fromStored, toStored } from "./stored-value.js";

/** Some providers put a long signature into a call's id, and the name of a step has a limit. */
const ID_CHARACTERS = 100;

export type Write = (chunk: UIMessageChunk) => void;

interface CallOptions {
  toolCallId: string;
  abortSignal?: AbortSignal;
}

type Execute = (input: unknown, options: CallOptions) => unknown;

/** A tool's error is a result too: the model is told of it, so the tool must not run again. */
interface ToolResult {
  output?: unknown;
  error?: PayloadForm;
  written?: UIMessageChunk[];
}

/** `write` repeats what a finished call gave to the writer of its UI message stream. */
export function durableTools<Tools extends ToolSet>(
  run: AgentRun,
  tools: Tools,
  write: Write | undefined,
): Tools {
  const entries = Object.entries(tools).map(([name, tool]) => {
    if (!tool.execute) return [name, tool];
    const own = (tool.execute as Execute).bind(tool);
    const call = (input: unknown, options: CallOptions, onYield?: (output: unknown) => void) => {
      const work = () => lastOutput(own(input, run.withSignal(options)), onYield);
      return callOnce(run, `${name} ${options.toolCallId.slice(0, ID_CHARACTERS)}`, work, write);
    };
    // The AI SDK must know at once whether outputs will be streamed, and the step runs only later.
    const yields = Reflect.get(tool.execute, Symbol.toStringTag) === "AsyncGeneratorFunction";
    const execute: Execute = yields
      ? (input, options) => outputsOf((onYield) => call(input, options, onYield))
      : (input, options) => call(input, options);
    return [name, { ...tool, execute }];
  });
  return Object.fromEntries(entries) as Tools;
}

async function callOnce(
  run: AgentRun,
  name: string,
  work: () => Promise<unknown>,
  write: Write | undefined,
): Promise<unknown> {
  const { job, signal } = run;
  let ran: { thrown?: unknown } | undefined;
  const step = async (): Promise<unknown> => {
    signal.throwIfAborted();
    const written: UIMessageChunk[] = [];
    if (job.enclosingStep) run.toolWrites.set(job.enclosingStep, written);
    ran = {};
    try {
      return toStored({ output: await work(), written });
    } catch (thrown) {
      // These concern the job, and the model could do nothing about them.
      if (thrown instanceof JobError || isPassing(thrown) || signal.aborted) throw thrown;
      ran = { thrown };
      return toStored({ error: writeError(thrown, [], []), written });
    }
  };
  const stored = await job.step(name, step).catch((error: unknown) => {
    run.fail(error);
    throw error;
  });
  const { output, error, written = [] } = fromStored<ToolResult>(stored);
  if (!ran && write) written.forEach((chunk) => write(chunk));
  if (error) throw ran ? ran.thrown : readError(error, []).error;
  return output;
}

async function lastOutput(
  returned: unknown,
  onYield?: (output: unknown) => void,
): Promise<unknown> {
  if (!(Symbol.asyncIterator in Object(returned))) return returned;
  let last: unknown;
  for await (last of returned as AsyncIterable<unknown>) onYield?.(last);
  return last;
}

/** Yields a call's preliminary outputs, and then its result. */
async function* outputsOf(
  call: (onYield: (output: unknown) => void) => Promise<unknown>,
): AsyncGenerator<unknown> {
  const { readable, writable } = new TransformStream<unknown, unknown>();
  const writer = writable.getWriter();
  const result = call((output) => void writer.write(output).catch(() => {}));
  result.finally(() => writer.close()).catch(() => {});
  yield* readable;
  yield await result;
}
