/** The AI SDK's `ChatTransport`, over the route that `serveChat` answers. */

import type {
  AbstractChat,
  ChatRequestOptions,
  ChatTransport,
  UIMessage,
  UIMessageChunk,
} from "ai";
import { InvalidError } from "../errors.js";
import { randomId } from "../values.js";
import { readPages } from "./follow.js";
import type { Loaded, Question, Sent } from "./protocol.js";
import { RouteClient, type RouteOptions } from "./route-client.js";

/** A `Chat`, or what `useChat` returns. */
export type AttachableChat<Message extends UIMessage = UIMessage> = Pick<
  AbstractChat<Message>,
  "id" | "messages" | "sendMessage" | "resumeStream" | "stop"
> & { setMessages?: (messages: Message[]) => void };

type SendOptions<Message extends UIMessage> = Parameters<ChatTransport<Message>["sendMessages"]>[0];
type Call = ChatRequestOptions & { chatId: string; abortSignal?: AbortSignal };

interface Attachment {
  chat: AttachableChat;
  /** Settles when the sends and stops so far have been answered. Each waits for those before it. */
  changes: Promise<unknown>;
  /** The options of the chat's last request, whose headers a stop needs too. */
  options: ChatRequestOptions;
  /** A turn that the chat's next request is to join, and not to send again. */
  rejoined?: Loaded;
}

/**
 * `useChat` returns a new object at each render, and its `sendMessage` stays the same. An attachment
 * lives as long as that function, so a server that renders pages keeps no chat.
 */
const attachments = new WeakMap<object, Attachment>();

/**
 * Has a job answer each message. Leaving the page or unmounting only stops reading, and
 * `resume: true` loads the chat and reads on.
 */
export class DurableChatTransport<
  Message extends UIMessage = UIMessage,
> implements ChatTransport<Message> {
  readonly resumeStreamIsReplay = true;
  readonly #options: RouteOptions;
  readonly #attached = new Map<string, WeakRef<Attachment>>();
  readonly #collected = new FinalizationRegistry<string>((id) => {
    if (!this.#attached.get(id)?.deref()) this.#attached.delete(id);
  });

  constructor(options: RouteOptions = {}) {
    this.#options = options;
  }

  /**
   * Lets the transport set the chat's messages after a reload or a retry, which no chunk can do. Call
   * it at every render. The `stop` that it gives cancels the answer and all that it has started.
   * The chat's own `stop` cannot, since `useChat` also calls that when it unmounts.
   */
  attach(attachable: AttachableChat<Message>): { stop: () => Promise<void> } {
    const chat = attachable as unknown as AttachableChat;
    const known = attachments.get(chat.sendMessage);
    const attachment = known ?? { chat, changes: Promise.resolve(), options: {} };
    attachments.set(chat.sendMessage, Object.assign(attachment, { chat }));
    if (this.#attached.get(chat.id)?.deref() !== attachment) {
      this.#attached.set(chat.id, new WeakRef(attachment));
      this.#collected.register(attachment, chat.id);
    }
    const stop = async () => {
      const route = new RouteClient(this.#options, attachment.options);
      const cancelling = inTurn(attachment, () => route.ask({ action: "stop", chatId: chat.id }));
      await Promise.all([chat.stop(), cancelling]);
    };
    return { stop };
  }

  async sendMessages(call: SendOptions<Message>): Promise<ReadableStream<UIMessageChunk>> {
    const [attachment, route] = this.#begin(call);
    const { rejoined } = attachment;
    attachment.rejoined = undefined;
    if (rejoined) return read(attachment, route, call, rejoined);
    const { chatId, messages, trigger, messageId } = call;
    const question = { messages, trigger, messageId };
    // A message is sent even if the chat is unmounted meanwhile, so this takes no signal.
    const { turn } = await inTurn(attachment, async () => {
      const body = await route.body();
      return route.ask<Sent>({ action: "send", chatId, key: randomId(), body, ...question });
    });
    return read(attachment, route, call, { turn, question });
  }

  async reconnectToStream(call: Call): Promise<ReadableStream<UIMessageChunk> | null> {
    const [attachment, route] = this.#begin(call);
    const { changes, options } = attachment;
    await changes;
    const request = { action: "load", chatId: call.chatId } as const;
    const loaded = await route.ask<Loaded | null>(request, call.abortSignal);
    const { chat } = attachment;
    const isOvertaken = attachment.changes !== changes || call.abortSignal?.aborted;
    if (!loaded || isOvertaken || isBehind(loaded, chat.messages)) return null;

    const { messages } = loaded.question;
    if (chat.setMessages) chat.setMessages(messages);
    else chat.messages = messages;
    if (!continuedBy(loaded.question)) return read(attachment, route, call, loaded);
    // A resumed stream begins an empty message. Only a send adds to one, as after a tool's approval.
    setTimeout(() => {
      attachment.rejoined = loaded;
      void chat.sendMessage(undefined, options);
    });
    return null;
  }

  #begin({ chatId, headers, body, metadata }: Call): [Attachment, RouteClient] {
    const attachment = this.#attached.get(chatId)?.deref();
    if (!attachment) throw new InvalidError("give the chat to transport.attach before it is used");
    attachment.options = { headers, body, metadata };
    return [attachment, new RouteClient(this.#options, attachment.options)];
  }
}

function inTurn<T>(attachment: Attachment, change: () => Promise<T>): Promise<T> {
  const changing = attachment.changes.then(change);
  attachment.changes = changing.catch(() => {});
  return changing;
}

function read(
  { chat, options }: Attachment,
  route: RouteClient,
  { chatId, abortSignal }: Call,
  { turn, question, page }: Omit<Loaded, "page"> & Partial<Loaded>,
): ReadableStream<UIMessageChunk> {
  const chunks = readPages((signal) => route.follow(chatId, turn, page, signal), {
    signal: abortSignal,
    message: continuedBy(question),
    onStale: () => void chat.stop().then(() => chat.resumeStream(options)),
  });
  // After a stream that merely ends, `sendAutomaticallyWhen` could take up a stopped answer again.
  const transform: TransformerTransformCallback<UIMessageChunk, UIMessageChunk> = (chunk, out) => {
    if (chunk.type === "abort") throw new DOMException("The answer was stopped", "AbortError");
    out.enqueue(chunk);
  };
  return chunks.pipeThrough(new TransformStream({ transform }));
}

/** The assistant's message that a turn adds to, by the same rule as the AI SDK's. */
function continuedBy({ messages, trigger, messageId }: Question): UIMessage | undefined {
  const message = messages.find(({ id }) => id === messageId) ?? messages.at(-1);
  return trigger === "submit-message" && message?.role === "assistant" ? message : undefined;
}

/** Whether a turn is over and the chat has moved on, as with messages that the application stores. */
function isBehind({ question, page }: Loaded, messages: UIMessage[]): boolean {
  const asked = new Set(question.messages.map(({ id }) => id));
  return (
    page.end !== undefined && messages.some(({ id, role }) => role === "user" && !asked.has(id))
  );
}
