/** The adapter for the Vercel AI SDK. It is the only part of the package that imports `ai`. */

export { durable } from "./durable.js";
export type { DurableOptions } from "./durable.js";
export { followUIMessageStream } from "./follow.js";
export { pipeSubAgent, pipeUIMessageStream } from "./pipe.js";
export type { ChatTurn } from "./protocol.js";
export type { AgentPart } from "./rendering.js";
export { serveChat } from "./route.js";
export type { ServeChatOptions } from "./route.js";
export type { RouteOptions } from "./route-client.js";
export { DurableChatTransport } from "./transport.js";
export type { AttachableChat } from "./transport.js";
