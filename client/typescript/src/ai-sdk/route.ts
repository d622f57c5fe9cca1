/** The application's route for its chats. It alone speaks to the server, so no browser has a token. */

import type { Client } from "../client.js";
import { type JobOptions, JobSpec } from "../entries.js";
import { AnabranchError, InvalidError } from "../errors.js";
import type { StreamRecord } from "../items.js";
import type { JobHandle } from "../jobs/handle.js";
import { checkName, JOB_PREFIX, StreamRef } from "../stream-ref.js";
import type { StreamHandle } from "../stream.js";
import { isGone } from "../transport/retry.js";
import {
  type ChatRequest,
  type ChatTurn,
  HEARTBEAT_MS,
  type Loaded,
  type Sent,
} from "./protocol.js";
import { followPages, type Page } from "./records.js";
import { readRequest } from "./route-request.js";

export interface ServeChatOptions {
  client: Client;
  /** The queue of the jobs that answer. */
  queue: string;
  /** Whom your own sign-in says that the request is from. Each user has chats of their own. */
  user: string;
  /** Called before a turn is enqueued. It may give options for the job, or a refusal to send. */
  beforeTurn?: (turn: ChatTurn) => Awaitable<JobOptions | Response | undefined>;
}

type Awaitable<T> = T | Promise<T>;
type Requested<Action> = Extract<ChatRequest, { action: Action }>;

interface LastTurn {
  /** Where the chat's stream links the job. */
  offset: number;
  job: JobHandle;
  payload: ChatTurn;
}

/** What a browser is told of these kinds of error, whose own words may name a server. */
const REFUSALS: Record<string, [status: number, text: string]> = {
  bad_position: [400, "That is no position in this answer."],
  divergent: [409, "Another message was sent under this key."],
  not_found: [404, "The answer no longer exists."],
  deleted: [404, "The answer no longer exists."],
  trimmed: [404, "The answer no longer exists."],
  too_large: [413, "The chat is too large to be stored."],
  unavailable: [503, "The chat cannot be reached."],
  indeterminate: [503, "The chat cannot be reached."],
};

/** Answers a request of a `DurableChatTransport`: to send a message, to resume, or to stop. */
export async function serveChat(request: Request, options: ServeChatOptions): Promise<Response> {
  // A user who turned out to be undefined must not come to share the chats of all such users.
  checkName("a chat's user", options.user);
  checkName("a queue's name", options.queue);
  try {
    const asked = await readRequest(request);
    const chat = new Chat(options, asked.chatId, request.signal);
    if (asked.action === "send") return await chat.send(asked);
    if (asked.action === "follow") return await chat.follow(asked);
    return Response.json(asked.action === "load" ? await chat.load() : await chat.stop());
  } catch (error) {
    // The status is the one that proxies log for a client that has left.
    if (request.signal.aborted) return new Response(null, { status: 499 });
    if (!(error instanceof AnabranchError)) throw error;
    if (error.kind === "invalid") return new Response(error.problem, { status: 400 });
    const [status, text] = REFUSALS[error.kind] ?? [];
    if (!status) throw error;
    return new Response(text, { status });
  }
}

/** A chat is a stream, in which each turn is a note and a linked job. */
class Chat {
  readonly #stream: StreamHandle;

  constructor(
    private readonly options: ServeChatOptions,
    private readonly id: string,
    private readonly signal: AbortSignal,
  ) {
    this.#stream = options.client.stream(new StreamRef(`chat:${options.user}`, id));
  }

  async send({ key, messages, trigger, messageId, body }: Requested<"send">): Promise<Response> {
    const { queue, user, beforeTurn } = this.options;
    const turn: ChatTurn = { user, chatId: this.id, messages, trigger, messageId, body };
    const options = await beforeTurn?.(turn);
    if (options instanceof Response) return options;
    const previous = await this.#lastTurn();
    const link = `turn ${key}`;
    const job = new JobSpec(queue, turn, { group: user, ...options, link });
    const { first } = await this.#stream.appendOnce(key, { turn: link }, job);
    // An answer that a later turn has replaced is out of the reach of Stop, so it must not go on.
    if (previous && previous.offset < first) {
      if ((await previous.job.stream.info()).state === "open") await this.#cancel(previous);
    }
    return Response.json({ turn: first + 1 } satisfies Sent);
  }

  async load(): Promise<Loaded | null> {
    const last = await this.#lastTurn();
    if (!last) return null;
    const { messages, trigger, messageId } = last.payload;
    const pages = followPages(last.job.stream, undefined, this.signal);
    const page = (await pages.next()).value as Page;
    return { turn: last.offset, question: { messages, trigger, messageId }, page };
  }

  async stop(): Promise<null> {
    const last = await this.#lastTurn();
    if (last) await this.#cancel(last);
    return null;
  }

  async follow({ turn, after }: Requested<"follow">): Promise<Response> {
    const { value: record } = await this.#stream.read({ from: turn }).next();
    const job = record && this.#jobOf(record);
    if (!job) throw new InvalidError(`the chat has no turn ${turn}`);
    const left = new AbortController();
    const signal = AbortSignal.any([this.signal, left.signal]);
    const pages = followPages(job.stream, after, signal);
    // The first page is read before the reply begins, so that a refusal has its status.
    const first = (await pages.next()).value as Page;
    const headers = {
      // Proxies and compressors pass this type on as it comes.
      "content-type": "text/event-stream",
      "cache-control": "no-store, no-transform",
      "x-accel-buffering": "no",
    };
    return new Response(asEvents(first, pages, left), { headers });
  }

  /** A fork of a chat has its source's turns too, and those remain the source's to stop. */
  async #cancel({ offset, job }: LastTurn): Promise<void> {
    const { forkedFrom } = await this.#stream.info();
    if (offset >= (forkedFrom?.before ?? 0)) await job.cancel({ cascade: true });
  }

  /** Its job is the successor, if the first has died and was retried. */
  async #lastTurn(): Promise<LastTurn | undefined> {
    let link: string | undefined;
    let last: LastTurn | undefined;
    try {
      // A turn's note is the only data, so the read begins at the last of them.
      for await (const record of this.#stream.read({ last: 1 })) {
        const [{ offset }, job] = [record, this.#jobOf(record)];
        if (job && record.kind === "job") {
          [link, last] = [record.link, { offset, job, payload: record.data as ChatTurn }];
        } else if (job && last && record.kind === "open" && record.name === link) {
          last = { ...last, offset, job };
        }
      }
    } catch (error) {
      if (!isGone(error)) throw error;
    }
    return last;
  }

  /** A job's successor is linked by an `open`. */
  #jobOf(record: StreamRecord): JobHandle | undefined {
    const { client } = this.options;
    if (record.kind === "job") return client.job(record.id);
    const target = record.kind === "open" ? StreamRef.parse(record.target) : undefined;
    return target?.isJob ? client.job(target.workflow.slice(JOB_PREFIX.length)) : undefined;
  }
}

function asEvents(
  first: Page,
  pages: AsyncGenerator<Page, void>,
  left: AbortController,
): ReadableStream<Uint8Array> {
  const encoder = new TextEncoder();
  const event = (page: Page) => encoder.encode(`data: ${JSON.stringify(page)}\n\n`);
  let heartbeat: ReturnType<typeof setInterval>;
  return new ReadableStream({
    start: (out) => out.enqueue(event(first)),
    async pull(out) {
      heartbeat = setInterval(() => out.enqueue(encoder.encode(":\n\n")), HEARTBEAT_MS);
      // After a failure the transport asks again, and that request is told what is wrong.
      const next = await pages.next().catch(() => undefined);
      clearInterval(heartbeat);
      if (left.signal.aborted) return;
      if (next?.value) out.enqueue(event(next.value));
      else out.close();
    },
    cancel() {
      clearInterval(heartbeat);
      left.abort();
    },
  });
}
