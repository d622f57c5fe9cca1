/** Writes a UI message stream to the log. */

import type { UIMessage, UIMessageChunk } from "ai";
import { InvalidError } from "../errors.js";
import { type RunningStep, runInStep } from "../jobs/durable/enclosing.js";
import { JobOutput } from "../jobs/durable/output.js";
import { isUnfit, JobError, notStored } from "../jobs/failure.js";
import type { Job } from "../jobs/job.js";
import { StreamProducer } from "../producer.js";
import { type Data, randomId } from "../values.js";
import { AgentRun } from "./agent-run.js";
import { assemble } from "./assemble.js";
import { pushJoined } from "./deltas.js";
import { TOOL_LINK, writeChunk } from "./records.js";

type Chunks = ReadableStream<UIMessageChunk>;

/**
 * Writes a message to a job's stream, or through a producer, which it leaves open. In a job, each
 * finished step of a `durable` agent stays, and a retry replaces only the one that was cut off.
 * There an `error` chunk fails the attempt, for good unless a model's error may pass.
 */
export async function pipeUIMessageStream(
  stream: Chunks,
  target: Job | StreamProducer,
): Promise<void> {
  if (target instanceof JobOutput) throw new InvalidError("pipe into the job, not its output");
  if (target instanceof StreamProducer) {
    return target.pipe(withStart(stream, randomId()).pipeThrough(mapped(writeChunk)));
  }
  const run = AgentRun.of(target);
  await new SectionWriter(run, withStart(stream, target.origin), target.output).writeAll();
}

/**
 * For a tool's `execute`: writes a sub-agent's message to a linked stream, which readers show as
 * the output of that tool call while it runs. Gives the finished message.
 */
export async function pipeSubAgent<Message extends UIMessage = UIMessage>(
  stream: Chunks,
  job: Job,
  toolCallId: string,
): Promise<Message> {
  const run = AgentRun.of(job);
  if (!toolCallId || !job.enclosingStep) {
    throw new InvalidError("a sub-agent runs in a tool that durable gave, under that call's id");
  }
  const chunks: UIMessageChunk[] = [];
  const noted = mapped((chunk) => {
    pushJoined(chunks, chunk.type === "start" ? { ...chunk, messageId: toolCallId } : chunk);
    return chunk;
  });
  const output = job.output.child(TOOL_LINK + toolCallId);
  try {
    await new SectionWriter(
      run,
      withStart(stream, toolCallId).pipeThrough(noted),
      output,
    ).writeAll();
  } catch (error) {
    if (!(error instanceof JobError && error.options.permanent) || run.signal.aborted) throw error;
    // A sub-agent that no retry would help is its tool's error, which the parent's model is told.
    await output.fail(error);
    throw new Error(error.message, { cause: error });
  }
  await output.close();
  return assemble(chunks);
}

/** How much of a message one of the job's steps has written. */
interface Section {
  /** How many chunks in it are of a type with which a section can end. */
  boundaries: number;
  isLast: boolean;
}

/**
 * Writes a message in sections, each of which is a step of the job: the `start` chunk, and then each
 * of the agent's steps. A replay passes over a finished section by counting those boundaries. It
 * cannot count all chunks, since it has joined deltas and no preliminary outputs.
 */
class SectionWriter {
  readonly #reader: ReadableStreamDefaultReader<UIMessageChunk>;
  readonly #caller: RunningStep | undefined;

  constructor(
    private readonly run: AgentRun,
    stream: Chunks,
    private readonly output: StreamProducer,
  ) {
    this.#reader = stream.getReader();
    this.#caller = run.job.enclosingStep;
  }

  async writeAll(): Promise<void> {
    const { job, signal } = this.run;
    // The successor of a dead job has a stream of its own, in which it writes every section again.
    const name = job.id === job.origin ? "message" : `message ${job.id}`;
    const hangUp = () => void this.#reader.cancel().catch(() => {});
    signal.addEventListener("abort", hangUp);
    try {
      for (let section: Section | undefined; !section?.isLast;) {
        let writing: Promise<Section> | undefined;
        section = await job.step(name, () => (writing = this.#write()));
        if (!writing) await this.#skip(section);
      }
    } finally {
      signal.removeEventListener("abort", hangUp);
      hangUp();
    }
  }

  async #write(): Promise<Section> {
    const section = { boundaries: 0, isLast: false };
    await this.output.pipe(this.#records(section)).catch((error: unknown) => {
      throw isUnfit(error) ? notStored(error) : error;
    });
    return section;
  }

  async *#records(section: Section): AsyncGenerator<Data> {
    for (let chunk; (chunk = await this.#read());) {
      const failure = this.#failureOf(chunk);
      // An error ends the answer for its readers, so they are not told of one that will be retried.
      if (!failure || failure.options.permanent) yield writeChunk(chunk);
      if (failure) throw failure;
      if (!isBoundary(chunk)) continue;
      section.boundaries += 1;
      // A model that is not durable answers differently on a retry, so none of its steps may stay.
      if (chunk.type === "start" || this.run.hasStoredStream) return;
    }
    section.isLast = true;
  }

  async #skip({ boundaries, isLast }: Section): Promise<void> {
    for (let chunk; (isLast || boundaries > 0) && (chunk = await this.#read());) {
      const failure = this.#failureOf(chunk);
      if (failure) throw failure;
      if (isBoundary(chunk)) boundaries -= 1;
    }
  }

  async #read(): Promise<UIMessageChunk | undefined> {
    // A read can start a call of a model or a tool, whose step must not lie within a section's.
    const { value } = await runInStep(this.#caller, () => this.#reader.read());
    this.run.signal.throwIfAborted();
    return value;
  }

  #failureOf(chunk: UIMessageChunk): JobError | undefined {
    if (chunk.type !== "error") return undefined;
    const cause = this.run.modelFailures.get(this.#caller);
    if (cause && !cause.options.permanent) return cause;
    return new JobError(chunk.errorText, { permanent: true, cause });
  }
}

function isBoundary({ type }: UIMessageChunk): boolean {
  return type === "start" || type === "finish-step";
}

/** Has the message begin with a `start` that has an id, so that all its readers agree on one. */
function withStart(stream: Chunks, messageId: string): Chunks {
  if (typeof stream?.pipeThrough !== "function") {
    throw new InvalidError("this takes a UI message stream, such as result.toUIMessageStream()");
  }
  let hasStarted = false;
  const transform: TransformerTransformCallback<UIMessageChunk, UIMessageChunk> = (chunk, out) => {
    if (!hasStarted && chunk.type !== "start") out.enqueue({ type: "start", messageId });
    hasStarted = true;
    out.enqueue(
      chunk.type === "start" ? { ...chunk, messageId: chunk.messageId ?? messageId } : chunk,
    );
  };
  return stream.pipeThrough(new TransformStream({ transform }));
}

function mapped<T>(change: (chunk: UIMessageChunk) => T): TransformStream<UIMessageChunk, T> {
  return new TransformStream({ transform: (chunk, out) => out.enqueue(change(chunk)) });
}
