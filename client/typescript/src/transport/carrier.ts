/** What carries one HTTP request and its response. This one does it with `fetch`. */

export interface Outgoing {
  url: URL;
  method: "GET" | "POST";
  headers: Record<string, string>;
  body: string | undefined;
}

export interface Incoming {
  status: number;
  header(name: string): string | undefined;
  /** Gives the next piece of the body, and `undefined` at its end. */
  read(): Promise<string | undefined>;
}

export interface Transfer {
  response: Promise<Incoming>;
  /** Hangs up, unless the whole response has been read. */
  close(): void;
}

export type Carrier = (request: Outgoing) => Transfer;

export function overFetch(send: typeof fetch): Carrier {
  return ({ url, ...request }) => {
    const controller = new AbortController();
    const sending = send(url, { ...request, cache: "no-store", signal: controller.signal });
    return { response: Promise.resolve(sending).then(incoming), close: () => controller.abort() };
  };
}

function incoming({ status, headers, body }: Response): Incoming {
  const [reader, decoder] = [body?.getReader(), new TextDecoder()];
  return {
    status,
    header: (name) => headers.get(name) ?? undefined,
    async read() {
      const chunk = await reader?.read();
      return chunk && !chunk.done ? decoder.decode(chunk.value, { stream: true }) : undefined;
    },
  };
}
