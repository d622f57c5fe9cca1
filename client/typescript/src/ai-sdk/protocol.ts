/** What the transport and the route say to each other. Every request is a POST of JSON. */

import type { UIMessage } from "ai";
import type { FollowPosition } from "../items.js";
import type { Page } from "./records.js";

/** The payload of the job that answers one request of a chat. */
export interface ChatTurn<Message extends UIMessage = UIMessage> {
  /** Whom the route said that the request is from. All other fields are the browser's word. */
  user: string;
  chatId: string;
  messages: Message[];
  trigger: "submit-message" | "regenerate-message";
  messageId?: string;
  /** The `body` of the transport and of the request, merged. */
  body: Record<string, unknown>;
}

export type Question = Pick<ChatTurn, "messages" | "trigger" | "messageId">;

export type ChatRequest = { chatId: string } & (
  | ({ action: "send"; key: string; body: ChatTurn["body"] } & Question)
  | { action: "load" }
  | { action: "stop" }
  /** The reply has a server-sent event for each `Page`. */
  | { action: "follow"; turn: number; after?: FollowPosition }
);

/** A turn is named by its offset in the chat's stream, so no request can name another's. */
export interface Sent {
  turn: number;
}

/** The last turn of a chat, and its answer so far. */
export interface Loaded extends Sent {
  question: Question;
  page: Page;
}

export const HEARTBEAT_MS = 15_000;
