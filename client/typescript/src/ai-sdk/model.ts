/** A language model whose every call is a step. */

import type { LanguageModel, wrapLanguageModel } from "ai";
import { runInStep } from "../jobs/durable/enclosing.js";
import { JobError } from "../jobs/failure.js";
import { describe } from "../reasons.js";
import type { AgentRun } from "./agent-run.js";
import { pushJoined } from "./deltas.js";
import { fromStored, toStored } from "./stored-value.js";

/** The versions of the model interface differ in nothing that this file looks at. */
export type Model = ReturnType<typeof wrapLanguageModel>;
type CallOptions = Parameters<Model["doStream"]>[0];
type Streamed = Awaited<ReturnType<Model["doStream"]>>;
type Part = Streamed["stream"] extends ReadableStream<infer Each> ? Each : never;

/** These parts add nothing to a message, and raw ones would double the size of a step's result. */
const UNSTORED_PARTS = new Set(["raw", "ping"]);

export function durableModel(
  run: AgentRun,
  name: string,
  anyModel: Exclude<LanguageModel, string>,
): Model {
  const model = anyModel as Model;
  return {
    specificationVersion: model.specificationVersion,
    provider: model.provider,
    modelId: model.modelId,
    get supportedUrls() {
      return model.supportedUrls;
    },
    doGenerate: (options) =>
      callOnce(run, name, async () => {
        const result = await model.doGenerate(run.withSignal(options));
        // The request repeats the whole prompt, and the body repeats the content.
        const response = result.response && { ...result.response, body: undefined };
        return { ...result, request: undefined, response };
      }),
    doStream: (options) => streamOnce(run, name, model, run.withSignal(options)),
  };
}

/** Passes on a model's parts as they come, or all at once if an earlier attempt has stored them. */
function streamOnce(
  run: AgentRun,
  name: string,
  model: Model,
  options: CallOptions,
): Promise<Streamed> {
  run.hasStoredStream = true;
  const caller = run.job.enclosingStep;
  const { readable, writable } = new TransformStream<Part, Part>();
  const writer = writable.getWriter();
  // A stream may run its reader at once, and what the AI SDK does there is no part of this step.
  const pass = (part: Part) => runInStep(caller, () => writer.write(part).catch(() => {}));
  /** The AI SDK starts tools at `finish`, so that part is held back until the call is stored. */
  const held: Part[] = [];
  let hasBegun = false;

  return new Promise((resolve, reject) => {
    const call = async () => {
      const result = await model.doStream(options);
      hasBegun = true;
      resolve({ ...result, stream: readable });
      const parts: Part[] = [];
      for await (const part of result.stream) {
        options.abortSignal?.throwIfAborted();
        if (part.type === "error") throw part.error;
        if (!UNSTORED_PARTS.has(part.type)) pushJoined(parts, part);
        if (part.type === "finish" || held.length > 0) held.push(part);
        else void pass(part);
      }
      return parts;
    };
    callOnce(run, name, call, () => hasBegun)
      .then(
        (parts) => {
          resolve({ stream: readable });
          (hasBegun ? held : parts).forEach(pass);
        },
        (error: unknown) => (hasBegun ? pass({ type: "error", error }) : reject(error)),
      )
      .then(() => writer.close())
      // The reader has left.
      .catch(() => {});
  });
}

/** Throws the model's own error, since the AI SDK decides by its class whether to call again. */
async function callOnce<T>(
  run: AgentRun,
  name: string,
  call: () => Promise<T>,
  hasBegun = () => false,
): Promise<T> {
  const caller = run.job.enclosingStep;
  for (;;) {
    run.signal.throwIfAborted();
    run.modelFailures.delete(caller);
    let failure: { thrown: unknown } | undefined;
    const work = () =>
      call().then(toStored, (thrown: unknown) => {
        failure = { thrown };
        // An answer that breaks off may come whole the next time, unless its error says otherwise.
        const mayPass = (thrown as { isRetryable?: boolean } | null)?.isRetryable ?? hasBegun();
        const problem = `the model failed: ${describe(thrown)}`;
        throw new JobError(problem, { permanent: !mayPass, cause: thrown });
      });
    try {
      return fromStored(await run.job.step(name, work));
    } catch (error) {
      if (!(error instanceof JobError)) {
        run.fail(error);
        throw error;
      }
      // An earlier attempt called the model again after this error, and the next step is that call.
      if (!failure && !error.options.permanent) continue;
      run.modelFailures.set(caller, error);
      throw failure ? failure.thrown : (error.cause ?? error);
    }
  }
}
