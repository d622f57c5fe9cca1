/** Proof that a request is a push queue's delivery. */

import { InvalidError, UnauthenticatedError } from "../errors.js";
import { parseJson } from "../json.js";
import { fromBase64, toBytes, toHex } from "../values.js";

const AUDIENCE = "anabranch-push";

/** The parts of a request in Node's `http`, Express or a Lambda. `body` is as it came, unparsed. */
export interface RawRequest {
  headers: Headers | Record<string, string | string[] | undefined>;
  body: string | ArrayBuffer | ArrayBufferView;
}

/** A job that a push queue has delivered. The request's signature covers all of it. */
export interface PushDelivery {
  id: string;
  /**
   * The id of the job, or of the first job if this one is the retry of a dead one. A job can be
   * delivered more than once, so use this in idempotency keys.
   */
  origin: string;
  attempt: number;
  namespace: string;
  queue: string;
  /** For the job of a schedule, the time of its tick. */
  tick?: Date;
  /** The job's payload. */
  body: Uint8Array;
  /** Parses the payload as JSON. */
  json<T = unknown>(): T;
}

interface Claims extends Pick<PushDelivery, "origin" | "attempt" | "namespace" | "queue"> {
  aud: string;
  sub: string;
  exp: number;
  tick?: string;
  body_sha256: string;
}

/**
 * Gives the job that a request delivers, or throws `UnauthenticatedError` unless the request was
 * signed with the queue's `secret`, for this body, in the last 5 minutes.
 */
export async function verifyPush(
  request: Request | RawRequest,
  secret: string,
): Promise<PushDelivery> {
  if (!secret) throw new InvalidError("the queue's secret is missing");
  const claims = await verifiedClaims(bearer(request.headers), secret);
  if (claims.aud !== AUDIENCE) throw new UnauthenticatedError("the token is not a delivery's");
  if (!(claims.exp * 1000 > Date.now())) throw new UnauthenticatedError("the delivery has expired");

  const body = await rawBody(request);
  const digest = toHex(new Uint8Array(await crypto.subtle.digest("SHA-256", body)));
  if (digest !== claims.body_sha256) {
    throw new UnauthenticatedError("the body is not, byte for byte, the one that was signed");
  }
  const { sub: id, origin, attempt, namespace, queue } = claims;
  const tick = claims.tick === undefined ? undefined : new Date(claims.tick);
  return { id, origin, attempt, namespace, queue, tick, body, json: () => parse(body) };
}

function bearer(headers: RawRequest["headers"]): string {
  const fields = headers instanceof Headers ? [...headers] : Object.entries(headers);
  const value = fields.find(([name]) => name.toLowerCase() === "authorization")?.[1];
  const token = /^Bearer ([\w-]+\.[\w-]+\.[\w-]{43})$/.exec(String(value))?.[1];
  if (token) return token;
  throw new UnauthenticatedError(
    "the request has no delivery token: its queue needs a secret, and no Authorization header of its own",
  );
}

/** To import a key costs as much as to check a signature with it. */
let lastKey: { secret: string; key: CryptoKey } | undefined;

/** The token's header is never read: it is HS256 or nothing. */
async function verifiedClaims(token: string, secret: string): Promise<Claims> {
  const [header, claims = "", signature = ""] = token.split(".");
  const encode = (text: string) => new TextEncoder().encode(text);
  const decode = (text: string) => fromBase64(text.replaceAll("-", "+").replaceAll("_", "/"));
  const hmac = { name: "HMAC", hash: "SHA-256" };
  let key = lastKey?.secret === secret ? lastKey.key : undefined;
  key ??= await crypto.subtle.importKey("raw", encode(secret), hmac, false, ["verify"]);
  lastKey = { secret, key };
  if (await crypto.subtle.verify(hmac, key, decode(signature), encode(`${header}.${claims}`))) {
    return parse(decode(claims));
  }
  throw new UnauthenticatedError("the delivery was not signed with this secret");
}

async function rawBody(request: Request | RawRequest): Promise<Uint8Array<ArrayBuffer>> {
  if ("arrayBuffer" in request) return new Uint8Array(await request.arrayBuffer());
  const { body } = request;
  if (typeof body === "string") return new TextEncoder().encode(body);
  if (body instanceof ArrayBuffer || ArrayBuffer.isView(body)) return new Uint8Array(toBytes(body));
  throw new InvalidError("verifyPush needs the raw body, as a string or bytes, not a parsed one");
}

function parse<T>(json: Uint8Array): T {
  return parseJson(new TextDecoder().decode(json)) as T;
}
