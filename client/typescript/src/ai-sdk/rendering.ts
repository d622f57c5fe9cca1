/** Turns the records of a tree of messages into the chunks of one, with its sub-agents as parts. */

import { isToolUIPart, readUIMessageStream, type UIMessage, type UIMessageChunk } from "ai";
import { type ChunkRecord, TOOL_LINK } from "./records.js";

/** The data of a `data-agent` part, which shows the message of a linked job or stream. */
export interface AgentPart {
  /** The names of the links that lead to it. */
  path: string[];
  message: UIMessage;
}

export type Emit = (chunk: UIMessageChunk) => void;

/** Whether a record is shown in a part of its own, and neither in the root nor in a tool call. */
export function isInAgentPart({ path }: ChunkRecord): boolean {
  return path.at(-1)?.startsWith(TOOL_LINK) === false;
}

export class Rendering {
  readonly #emit: Emit;
  /** For each tool call that has no result yet, how to add to the message that has the call. */
  readonly #openCalls = new Map<string, Emit>();
  /** A tool's sub-agent is known by its link, since a retry gives it another stream. */
  readonly #agents = new Map<string, SubAgent>();

  /** `continued` is the message that the root's chunks add to, if they begin none. */
  constructor(emit: Emit, continued: UIMessage | undefined) {
    this.#emit = underOneId(emit, continued?.id);
    for (const part of continued?.parts.filter(isToolUIPart) ?? []) {
      if (part.state === "approval-responded") this.#openCalls.set(part.toolCallId, this.#emit);
    }
  }

  add(record: ChunkRecord): void {
    const { chunk, path } = record;
    const emit = path.length === 0 ? this.#emit : this.#agentOf(record).emit;
    emit(chunk);
    if (chunk.type === "tool-input-available") {
      this.#openCalls.set(chunk.toolCallId, emit);
      this.#agents.get(TOOL_LINK + chunk.toolCallId)?.show();
    } else if (
      chunk.type === "tool-output-error" ||
      (chunk.type === "tool-output-available" && !chunk.preliminary)
    ) {
      this.#openCalls.delete(chunk.toolCallId);
      this.#agents.get(TOOL_LINK + chunk.toolCallId)?.discard();
      this.#agents.delete(TOOL_LINK + chunk.toolCallId);
    }
  }

  /** Returns once every sub-agent shows all that it was given. */
  async finish(): Promise<void> {
    // A sub-agent shows in one that began before it.
    for (const agent of [...this.#agents.values()].reverse()) await agent.finish();
  }

  discard(): void {
    this.#agents.forEach((agent) => agent.discard());
  }

  #agentOf(record: ChunkRecord): SubAgent {
    const { stream, path } = record;
    const key = isInAgentPart(record) ? stream : (path.at(-1) as string);
    let agent = this.#agents.get(key);
    if (agent) return agent;
    const toolCallId = key.slice(TOOL_LINK.length);
    agent = new SubAgent((message) => {
      if (isInAgentPart(record)) {
        return this.#emit({ type: "data-agent", id: stream, data: { path, message } });
      }
      const emit = this.#openCalls.get(toolCallId);
      emit?.({ type: "tool-output-available", toolCallId, output: message, preliminary: true });
    });
    this.#agents.set(key, agent);
    // Its part takes its place now, so that the order of the parts follows from the log alone.
    agent.show();
    return agent;
  }
}

/** Has the AI SDK build a sub-agent's message, and shows each state of it. */
class SubAgent {
  readonly emit: Emit;
  readonly #writer: WritableStreamDefaultWriter<UIMessageChunk>;
  readonly #built: Promise<void>;
  #onMessage: ((message: UIMessage) => void) | undefined;
  #message: UIMessage = { id: "", role: "assistant", parts: [] };

  constructor(onMessage: (message: UIMessage) => void) {
    const { readable, writable } = new TransformStream<UIMessageChunk, UIMessageChunk>();
    this.#onMessage = onMessage;
    this.#writer = writable.getWriter();
    // The AI SDK stops reading at a chunk that fits nowhere, and the message then stays as it is.
    this.emit = underOneId((chunk) => void this.#writer.write(chunk).catch(() => {}));
    this.#built = this.#build(readable);
  }

  show(): void {
    this.#onMessage?.(this.#message);
  }

  async finish(): Promise<void> {
    this.#writer.close().catch(() => {});
    await this.#built;
  }

  discard(): void {
    this.#onMessage = undefined;
    this.#writer.abort().catch(() => {});
  }

  async #build(stream: ReadableStream<UIMessageChunk>): Promise<void> {
    for await (this.#message of readUIMessageStream({ stream })) this.show();
  }
}

/** A later `start` with another id would have the AI SDK begin a second message. */
function underOneId(emit: Emit, messageId?: string): Emit {
  return (chunk) =>
    emit(chunk.type === "start" ? { ...chunk, messageId: (messageId ??= chunk.messageId) } : chunk);
}
