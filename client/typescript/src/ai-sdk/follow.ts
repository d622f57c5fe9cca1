/** Reads a message from the log as a UI message stream, and takes back what a retry supersedes. */

import type { UIMessage, UIMessageChunk } from "ai";
import { ConflictError } from "../errors.js";
import type { StreamHandle } from "../stream.js";
import type { Abortable } from "../transport/connection.js";
import { randomId } from "../values.js";
import { assemble } from "./assemble.js";
import { type ChunkRecord, followPages, keep, type Page, without } from "./records.js";
import { type Emit, isInAgentPart, Rendering } from "./rendering.js";

/** The AI SDK's own words for an error that it hides. A job's error has a stack, and may hold secrets. */
const HIDDEN_ERROR = "An error occurred.";

export interface ReadOptions extends Abortable {
  /** The message that the answer adds to, if it begins none. */
  message?: UIMessage;
  /** Called, and nothing more is given, if the reader must begin the message again. */
  onStale?: () => void;
}

/**
 * Follows the message in a job's stream, or in any other, for `readUIMessageStream`. It ends when
 * that stream closes: with an `abort` chunk after a cancel, and with an `error` after a failure.
 */
export function followUIMessageStream(
  stream: StreamHandle,
  options: Omit<ReadOptions, "onStale"> = {},
): ReadableStream<UIMessageChunk> {
  return readPages((signal) => followPages(stream, undefined, signal), options);
}

export function readPages(
  pages: (signal: AbortSignal) => AsyncIterable<Page>,
  options: ReadOptions,
): ReadableStream<UIMessageChunk> {
  const left = new AbortController();
  const signal = options.signal ? AbortSignal.any([options.signal, left.signal]) : left.signal;
  return new ReadableStream({
    start(out) {
      const reader = new MessageReader((chunk) => signal.aborted || out.enqueue(chunk), options);
      reader
        .read(pages(signal))
        .then((hasEnded) => hasEnded && out.close())
        .catch((error: unknown) => out.error(error));
    },
    cancel: () => left.abort(),
  });
}

class MessageReader {
  /** The records that have been shown and still count. */
  #kept: ChunkRecord[] = [];
  #rendering: Rendering;
  #isMuted = false;
  /** `reset-step` leaves the step's own start in the message, so the retry's is not passed on. */
  #isStepOpen = false;

  constructor(
    private readonly emit: Emit,
    private readonly options: ReadOptions,
  ) {
    this.#rendering = this.#render();
  }

  /** Gives whether the message has ended, which it has not if the reader was told to begin again. */
  async read(pages: AsyncIterable<Page>): Promise<boolean> {
    try {
      for await (const { records, end } of pages) {
        for (const record of records) {
          if (record.kind === "data") {
            keep(this.#kept, record);
            this.#rendering.add(record);
          } else if (!(await this.#takeBack(without(this.#kept, record)))) return false;
        }
        if (end) await this.#end(end);
      }
      return true;
    } finally {
      this.#rendering.discard();
    }
  }

  async #end(state: Page["end"]): Promise<void> {
    await this.#rendering.finish();
    const last = this.#kept.findLast(isInRoot)?.chunk;
    if (state === "cancelled") this.emit({ type: "abort" });
    if (state === "failed" && last?.type !== "error") {
      this.emit({ type: "error", errorText: HIDDEN_ERROR });
    }
  }

  /** Makes the message what `kept` says. Gives false if it has left that to `onStale`. */
  async #takeBack(kept: ChunkRecord[]): Promise<boolean> {
    if (kept.length === this.#kept.length) return true;
    const remedy = await remedyFor(this.#kept, kept);
    this.#kept = kept;
    this.#rendering.discard();
    if (remedy === "restart") return this.#restart();
    if (remedy === "reset-step") this.emit({ type: "reset-step" } as unknown as UIMessageChunk);
    this.#isStepOpen ||= remedy === "reset-step";
    // The reader has the root's chunks already. Sub-agents show again once they are rebuilt.
    this.#isMuted = true;
    this.#rendering = this.#render();
    this.#isMuted = false;
    return true;
  }

  #restart(): boolean {
    const { onStale, message } = this.options;
    if (onStale) {
      onStale();
      return false;
    }
    if (message) throw new ConflictError("a retry has replaced a part of the message");
    // A `start` with another id has `readUIMessageStream` empty its message.
    this.emit({ type: "start", messageId: randomId() });
    this.#isStepOpen = false;
    this.#rendering = this.#render();
    return true;
  }

  #render(): Rendering {
    const rendering = new Rendering((chunk) => this.#pass(chunk), this.options.message);
    this.#kept.forEach((record) => rendering.add(record));
    return rendering;
  }

  #pass(chunk: UIMessageChunk): void {
    if (this.#isMuted) return;
    if (chunk.type === "start-step" && this.#isStepOpen) this.#isStepOpen = false;
    else this.emit(chunk);
  }
}

/** The least that takes a reader's message from the records `before` to those `after`. */
async function remedyFor(
  before: ChunkRecord[],
  after: ChunkRecord[],
): Promise<"redraw" | "reset-step" | "restart"> {
  const kept = new Set(after);
  const gone = before.filter((record) => isInRoot(record) && !kept.has(record));
  const agentParts = (records: ChunkRecord[]) =>
    new Set(records.filter(isInAgentPart).map(({ stream }) => stream)).size;
  // Each state of a sub-agent replaces the one before, but no chunk removes or moves its part.
  if (gone.length === 0) return agentParts(before) === agentParts(after) ? "redraw" : "restart";
  const isOneStep = gone.findLastIndex(({ chunk }) => chunk.type === "start-step") === 0;
  return isOneStep && agentParts(before) === 0 && (await knowsResetStep())
    ? "reset-step"
    : "restart";
}

/** Version 7 has a chunk that empties the current step, and version 6 passes over it in silence. */
async function knowsResetStep(): Promise<boolean> {
  const chunks = ["start", "text-start", "reset-step"].map((type) => ({ type, id: "probe" }));
  return (await assemble(chunks as UIMessageChunk[])).parts.length === 0;
}

function isInRoot({ path }: ChunkRecord): boolean {
  return path.length === 0;
}
