// What the adapter's tests share.

import { join } from "node:path";
import { createInterface } from "node:readline";
import { Chat } from "@ai-sdk/react";
import { readUIMessageStream } from "ai";
import { WorkerPool } from "anabranch";
import { DurableChatTransport, followUIMessageStream, serveChat } from "anabranch/ai-sdk";
import { expect, inject, onTestFinished } from "vitest";
import { startProgram } from "../programs.js";
import { collect } from "../sdk/harness.js";
import { environment } from "../server.js";

/** Runs a program of the installed application until the test ends. `lines` is what it has printed. */
export function startInApp(path, settings) {
  const env = environment(settings);
  const program = startProgram(process.execPath, [join(inject("app"), path)], { env });
  program.lines = [];
  createInterface(program.stdout).on("line", (line) => program.lines.push(line));
  onTestFinished(() => program.stop());
  return program;
}

/** A `fetch` that gives each request to the route. */
export const routeTo = (options) => (api, init) =>
  serveChat(new Request(new URL(api, "http://app.invalid"), init), { user: "ada", ...options });

/** The AI SDK's own `Chat`, as one tab has it. Its `cancel` is the page's Stop. */
export function openChat(fetch, id, options) {
  const transport = new DurableChatTransport({ fetch });
  const chat = new Chat({ id, transport, ...options });
  onTestFinished(() => chat.stop());
  return Object.assign(chat, { cancel: transport.attach(chat).stop });
}

let queues = 0;

/** Runs `handler` in this process. `open` gives a tab on one chat, and `jobs` the turns so far. */
export async function startChat(client, handler, routeOptions) {
  const queue = client.queue(`chat-${++queues}`);
  await queue.configure({ backoffMs: 1, maxBackoffMs: 1, maxAttempts: 3 });
  const pool = new WorkerPool(queue, handler, { workers: 8, onWarning: () => {} });
  onTestFinished(() => pool.shutdown(0));
  const fetch = routeTo({ client, queue: queue.name, ...routeOptions });
  return {
    queue,
    fetch,
    open: (options) => openChat(fetch, queue.name, options),
    jobs: async () => (await collect(queue.jobs())).sort((a, b) => a.id.localeCompare(b.id)),
  };
}

/** A value as it would be after JSON, which has no fields that are undefined. */
export const plain = (value) => JSON.parse(JSON.stringify(value));

export const textOf = (message) =>
  message?.parts.flatMap((part) => (part.type === "text" ? [part.text] : [])).join("|");

export const shows = (chat, text) =>
  expect.poll(() => JSON.stringify(chat.messages)).toContain(text);

/** Waits for the chat to be idle with this text, since a retry may end one request and begin another. */
export const settles = (chat, text) =>
  expect.poll(() => [chat.status, textOf(chat.lastMessage)]).toEqual(["ready", text]);

/** What a tab that is opened now ends with. */
export async function reloaded(chat) {
  await chat.resumeStream();
  return plain(chat.messages);
}

/** Reads with the AI SDK's own reader. `latest` is the message so far, and `done` gives the last. */
export function watch(stream, options) {
  const watcher = {};
  watcher.done = (async () => {
    const chunks = followUIMessageStream(stream, options);
    for await (watcher.latest of readUIMessageStream({ stream: chunks, terminateOnError: true }));
    return plain(watcher.latest);
  })();
  return watcher;
}
