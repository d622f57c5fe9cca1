/** A stream's name. */

import { InvalidError } from "./errors.js";

export const JOB_PREFIX = "job:";

/** A stream's name within a namespace. Its parts are plain text, which `toString` encodes. */
export class StreamRef {
  constructor(
    readonly workflow: string,
    readonly topic = "events",
    readonly activity?: string,
  ) {
    if (this.isFeed) return;
    checkName("a workflow id", workflow);
    checkName("a topic", topic);
    if (activity !== undefined) checkName("an activity id", activity);
  }

  /** Parses `WORKFLOW`, `WORKFLOW/TOPIC` or `WORKFLOW/TOPIC/ACTIVITY`, percent-encoded. */
  static parse(text: string): StreamRef {
    const [workflow = "", topic, activity, ...rest] = text.split("/").map(decodePart);
    if (rest.length > 0) {
      throw new InvalidError("a stream's name has at most three parts; write a / in one as %2F");
    }
    return new StreamRef(workflow, topic, activity);
  }

  /** Whether this is a job's own stream, or one of its child streams. */
  get isJob(): boolean {
    return this.workflow.startsWith(JOB_PREFIX);
  }

  /** Whether this is `/feed`, the name that the feed's consumers are listed under. */
  get isFeed(): boolean {
    return this.workflow === "" && this.topic === "feed" && this.activity === undefined;
  }

  toString(): string {
    const name = `${escapePart(this.workflow)}/${escapePart(this.topic)}`;
    return this.activity === undefined ? name : `${name}/${escapePart(this.activity)}`;
  }

  toJSON(): string {
    return this.toString();
  }
}

export const FEED = new StreamRef("", "feed");

/** Anything that names a stream: a string, a `StreamRef`, a handle or a producer. */
export type StreamLike = string | StreamRef | { readonly name: StreamRef };

export function toRef(stream: StreamLike): StreamRef {
  if (typeof stream === "string") return StreamRef.parse(stream);
  const ref = stream instanceof StreamRef ? stream : stream?.name;
  if (ref instanceof StreamRef) return ref;
  throw new InvalidError(
    `${String(stream)} is not a stream: give its name, a StreamRef or its handle`,
  );
}

/** A query would turn half a surrogate pair into U+FFFD, and so into another name. */
export function checkName(what: string, text: string): void {
  if ((text ?? "") === "") throw new InvalidError(`${what} cannot be empty`);
  if (typeof text !== "string") throw new InvalidError(`${what} must be a string`);
  if (/[\p{Cc}\p{Cs}]/u.test(text)) {
    throw new InvalidError(`${what} cannot hold a control character or half a surrogate pair`);
  }
}

/** Writes a name as one of several parts with slashes between them. */
export function escapePart(part: string): string {
  return part.replace(/[%/]/g, encodeURIComponent);
}

function decodePart(part: string): string {
  try {
    return decodeURIComponent(part);
  } catch {
    throw new InvalidError("a % in a stream's name must be written %25");
  }
}
