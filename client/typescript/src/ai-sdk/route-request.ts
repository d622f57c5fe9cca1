/** Reads a browser's request to the route, and trusts nothing about its shape. */

import { InvalidError, TooLargeError } from "../errors.js";
import { checkName } from "../stream-ref.js";
import type { ChatRequest } from "./protocol.js";

/** The server's own limit for a record, which is lower by default, decides about the rest. */
const MAX_REQUEST_BYTES = 16 << 20;

export async function readRequest(request: Request): Promise<ChatRequest> {
  // Another site's page can send a user's cookies along, but not with this content type.
  const isJson = /^application\/json\s*(;|$)/i.test(request.headers.get("content-type") ?? "");
  if (request.method !== "POST" || !isJson) throw new InvalidError("a chat takes a POST of JSON");
  const asked = (await readJson(request)) as ChatRequest | null;
  const expect = (holds: boolean, what: string) => {
    if (!holds) throw new InvalidError(`a chat's request needs ${what}`);
  };
  const isObject = (value: unknown) => typeof value === "object" && value !== null;
  const isOptionalText = (value: unknown) => value === undefined || typeof value === "string";
  if (asked?.action === "send") {
    const { key, messages, trigger, messageId, body } = asked;
    expect(typeof key === "string" && /^\w{1,64}$/.test(key), "a key");
    expect(Array.isArray(messages), "a list of messages");
    const isWhole = messages.every((it) => Array.isArray(it?.parts) && it.parts.every(isObject));
    expect(isWhole, "messages that have parts");
    expect(trigger === "submit-message" || trigger === "regenerate-message", "a trigger");
    expect(isOptionalText(messageId) && isObject(body), "a text as messageId, an object as body");
  } else if (asked?.action === "follow") {
    expect(Number.isSafeInteger(asked.turn) && asked.turn >= 0, "a turn");
    expect(isOptionalText(asked.after), "a text as its position");
  } else expect(asked?.action === "load" || asked?.action === "stop", "an action");
  checkName("a chat's id", asked?.chatId as string);
  return asked as ChatRequest;
}

async function readJson({ body }: Request): Promise<unknown> {
  const decoder = new TextDecoder();
  let [text, bytes] = ["", 0];
  for await (const piece of body ?? []) {
    if ((bytes += piece.length) > MAX_REQUEST_BYTES) throw new TooLargeError("a chat's request");
    text += decoder.decode(piece, { stream: true });
  }
  try {
    return JSON.parse(text);
  } catch {
    throw new InvalidError("a chat's request is not JSON");
  }
}
