import { AnabranchError, InvalidError, UnavailableError } from "../errors.js";
import { describe } from "../reasons.js";

/** A token, or a function that is asked for a first one and again whenever one is refused. */
export type TokenSource = string | (() => string | Promise<string>);

export class Tokens {
  readonly #source: TokenSource | undefined;
  #current: Promise<string | undefined> | undefined;

  constructor(source: TokenSource | undefined) {
    this.#source = source;
  }

  get renewable(): boolean {
    return typeof this.#source === "function";
  }

  /** Calls that are made together share one answer of the source. */
  current(): Promise<string | undefined> {
    return (this.#current ??= this.#ask());
  }

  /** Takes what `current` gave, so that many calls refused for one token renew it once. */
  discard(token: Promise<string | undefined>): void {
    if (this.#current === token) this.#current = undefined;
  }

  async #ask(): Promise<string | undefined> {
    if (this.#source === undefined) return undefined;
    let token: unknown;
    try {
      token = typeof this.#source === "function" ? await this.#source() : this.#source;
    } catch (cause) {
      // It usually fetches, over the same network that a reconnect is waiting for.
      if (cause instanceof AnabranchError) throw cause;
      throw new UnavailableError(`the token function failed: ${describe(cause)}`, { cause });
    }
    if (typeof token === "string" && /^[!-~]+$/.test(token.trim())) return token.trim();
    throw new InvalidError("a token is a string of printable ASCII, with no spaces");
  }
}
