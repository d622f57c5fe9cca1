/** What the transport does otherwise on Node, whose `fetch` costs several times its HTTP client. */

import type { Carrier, Incoming, Outgoing, Transfer } from "./carrier.js";

/** As long as `fetch` waits for a connection. */
const CONNECT_TIMEOUT_MS = 10_000;
const REDIRECTS = new Set([301, 302, 303, 307, 308]);

/** As much of Node's own types as is needed. */
interface Globals {
  process?: { getBuiltinModule?(name: string): HttpModule };
  navigator?: { userAgent?: string };
  Buffer: { from(text: string): Uint8Array };
  setImmediate(task: () => void): unknown;
}

interface HttpModule {
  request(url: URL, options: object): ClientRequest;
}

interface ClientRequest {
  socket?: { connecting: boolean } | null;
  on(event: "response", listener: (message: Message) => void): this;
  on(event: "error" | "timeout", listener: (error: Error) => void): this;
  end(body?: Uint8Array): void;
  destroy(error?: Error): void;
}

interface Message {
  statusCode: number;
  headers: Record<string, string | undefined>;
  readableEnded: boolean;
  setEncoding(encoding: "utf8"): void;
  read(): string | null;
  on(event: "readable" | "end" | "error", listener: (error?: Error) => void): this;
}

const { process, navigator, Buffer, setImmediate } = globalThis as unknown as Globals;
/** Other runtimes imitate Node's modules on top of their own `fetch`, and name themselves. */
const IS_NODE = !!process?.getBuiltinModule && /^Node\.js|^$/.test(navigator?.userAgent ?? "");

/**
 * Runs a task once the code that is ready to run has run. Elsewhere than on Node that is a
 * microtask: a hidden page delays its timers, and an edge runtime keeps each request's I/O apart.
 */
export const soon: (task: () => void) => unknown = IS_NODE
  ? setImmediate
  : (task) => queueMicrotask(task);

/** Node's own client, or else `fallback`. That also takes over a request that is redirected. */
export function nodeClientOr(fallback: Carrier): Carrier {
  return IS_NODE ? (request) => send(request, fallback) : fallback;
}

function send(outgoing: Outgoing, fallback: Carrier): Transfer {
  const { url, method, headers, body } = outgoing;
  const http = process?.getBuiltinModule?.(url.protocol.slice(0, -1)) as HttpModule;
  const request = http.request(url, { method, headers, timeout: CONNECT_TIMEOUT_MS });
  let received: Message | undefined;
  let redirected: Transfer | undefined;
  const response = new Promise<Incoming>((resolve, reject) => {
    request
      .on("error", (cause) => reject(broken(cause)))
      .on("timeout", () => {
        const late = Object.assign(new Error("no connection"), { code: "CONNECT_TIMEOUT" });
        if (request.socket?.connecting) request.destroy(late);
      })
      .on("response", (message) => {
        if (!REDIRECTS.has(message.statusCode)) return resolve(incoming((received = message)));
        resolve((redirected = fallback(outgoing)).response);
      })
      // A string would be copied twice more, to be measured and to be joined to the headers.
      .end(body === undefined ? undefined : Buffer.from(body));
  });
  const close = () => {
    redirected?.close();
    if (!received?.readableEnded) request.destroy();
  };
  return { response, close };
}

function incoming(message: Message): Incoming {
  let failure: Error | undefined;
  let wake = () => {};
  const onChange = (error?: Error) => {
    failure ??= error;
    wake();
  };
  message.setEncoding("utf8");
  message.on("readable", onChange).on("end", onChange).on("error", onChange);
  return {
    status: message.statusCode,
    header: (name) => message.headers[name],
    async read() {
      for (;;) {
        const chunk = message.read();
        if (chunk !== null) return chunk;
        if (message.readableEnded) return undefined;
        if (failure) throw broken(failure);
        await new Promise<void>((resolve) => (wake = resolve));
      }
    },
  };
}

/** As with `fetch`, the system's error is the cause. */
function broken(cause: Error): Error {
  return new Error(cause.message, { cause });
}
