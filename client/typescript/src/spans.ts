/**
 * The spans of attempts and steps, for a program that has set up OpenTelemetry.
 *
 * Every copy of `@opentelemetry/api` 1.x shares its state through two symbols. Going by those needs
 * no import, which a bundler would have to resolve and an enqueue could not wait for.
 */

import { readTrace, type TraceContext } from "./trace.js";

const API_KEY = Symbol.for("opentelemetry.js.api.1");
const SPAN_KEY = Symbol.for("OpenTelemetry Context Key SPAN");
const CONSUMER_KIND = 4;
const ERROR_STATUS = 2;

type Attributes = Record<string, string | number | boolean>;

/** This and the next three are as much of the API as is needed. */
interface Api {
  trace: { getTracer(name: string): { startSpan(name: string, how: object, in_: Context): Span } };
  context: { active(): Context; with<T>(context: Context, work: () => T): T };
}

interface Context {
  getValue(key: symbol): unknown;
  setValue(key: symbol, value: unknown): Context;
  deleteValue(key: symbol): Context;
}

interface Span {
  spanContext(): SpanContext;
  setAttributes(attributes: Attributes): void;
  setStatus(status: { code: number }): void;
  end(): void;
}

interface SpanContext {
  traceId: string;
  spanId: string;
  traceFlags: number;
  traceState?: { serialize(): string };
  isRemote?: boolean;
}

function findApi(): Api | undefined {
  const api = (globalThis as { [API_KEY]?: Partial<Api> })[API_KEY];
  return api?.trace && api.context && (api as Api);
}

export function activeTrace(): TraceContext | undefined {
  const span = findApi()?.context.active().getValue(SPAN_KEY) as Span | undefined;
  if (!span) return undefined;
  const { traceId, spanId, traceFlags, traceState } = span.spanContext();
  const traceparent = `00-${traceId}-${spanId}-${traceFlags.toString(16).padStart(2, "0")}`;
  return readTrace({ traceparent, tracestate: traceState?.serialize() ?? "" });
}

/** The parent is the span that enqueued the job, and never one that is active around the pool. */
export function inAttemptSpan<Ran extends { isWaiting: boolean }>(
  job: { id: string; attempt: number; trace: TraceContext | undefined },
  queue: string,
  run: () => Promise<Ran>,
): Promise<Ran> {
  const api = findApi();
  if (!api) return run();
  const attributes = {
    "messaging.system": "anabranch",
    "messaging.operation.type": "process",
    "messaging.destination.name": queue,
    "messaging.message.id": job.id,
    "anabranch.attempt": job.attempt,
  };
  const [active, enqueuer] = [api.context.active(), job.trace && remoteSpan(job.trace)];
  const parent = enqueuer ? active.setValue(SPAN_KEY, enqueuer) : active.deleteValue(SPAN_KEY);
  const how = { kind: CONSUMER_KIND, attributes };
  return inSpan(api, parent, `process ${queue}`, how, async (span) => {
    const ran = await run();
    if (ran.isWaiting) span.setAttributes({ "anabranch.waiting": true });
    return ran;
  });
}

export function inStepSpan(key: string, work: () => unknown): unknown {
  const api = findApi();
  if (!api) return work();
  const name = key.slice(key.lastIndexOf("/") + 1 + "step:".length, key.lastIndexOf("#"));
  const how = { attributes: { "anabranch.step": key } };
  return inSpan(api, api.context.active(), `step ${decodeURIComponent(name)}`, how, () => work());
}

async function inSpan<T>(
  api: Api,
  parent: Context,
  name: string,
  how: object,
  work: (span: Span) => T,
): Promise<Awaited<T>> {
  const span = api.trace.getTracer("anabranch").startSpan(name, how, parent);
  try {
    return await api.context.with(parent.setValue(SPAN_KEY, span), () => work(span));
  } catch (error) {
    // An error's text may quote a payload or a secret, so the span gets only its type.
    span.setAttributes({ "error.type": error instanceof Error ? error.name : typeof error });
    span.setStatus({ code: ERROR_STATUS });
    throw error;
  } finally {
    span.end();
  }
}

/** Stands for a span of another process, of which a tracer asks only the context. */
function remoteSpan({ traceparent, tracestate }: TraceContext): Pick<Span, "spanContext"> {
  const [, traceId = "", spanId = "", flags = ""] = traceparent.split("-");
  const traceState = tracestate === undefined ? undefined : new TraceState(tracestate.split(","));
  const context = { traceId, spanId, traceFlags: parseInt(flags, 16), traceState, isRemote: true };
  return { spanContext: () => context };
}

/** The API's `TraceState`, which samplers read and change. */
class TraceState {
  readonly #members: string[];

  constructor(members: string[]) {
    this.#members = members.map((member) => member.trim()).filter(Boolean);
  }

  get(key: string): string | undefined {
    return this.#members.find((member) => member.startsWith(`${key}=`))?.slice(key.length + 1);
  }

  set(key: string, value: string): TraceState {
    return new TraceState([`${key}=${value}`, ...this.unset(key).#members]);
  }

  unset(key: string): TraceState {
    return new TraceState(this.#members.filter((member) => !member.startsWith(`${key}=`)));
  }

  serialize(): string {
    return this.#members.join(",");
  }
}
