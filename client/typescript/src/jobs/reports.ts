/** Tells a queue of the renewals, or the verdicts, that come together in one call. */

import { CorruptError, InvalidError, TooLargeError } from "../errors.js";
import { toJson } from "../json.js";
import type { Connection } from "../transport/connection.js";
import { type ErrorForm, readError } from "../transport/failures.js";
import { soon } from "../transport/node.js";

const LISTS = { renew: "leases", finish: "attempts" };

interface Report {
  json: string;
  resolve(): void;
  reject(error: unknown): void;
}

export class Reports {
  #waiting: Report[] = [];

  constructor(
    private readonly connection: Connection,
    private readonly queue: string,
    private readonly call: keyof typeof LISTS,
  ) {}

  /** Takes one element of the call's list, and throws its own refusal. */
  tell(form: object): Promise<void> {
    return new Promise((resolve, reject) => {
      if (this.#waiting.push({ json: toJson(form), resolve, reject }) > 1) return;
      soon(() => void this.#send(this.#waiting.splice(0)));
    });
  }

  /** A call that is too large, or is refused for one of its reports, is halved until that is alone. */
  async #send(reports: Report[]): Promise<void> {
    const characters = reports.reduce((sum, { json }) => sum + json.length, 0);
    if (reports.length > 1 && !this.connection.gatherer.fits(reports.length, characters)) {
      return this.#sendHalves(reports);
    }
    const list = reports.map(({ json }) => json).join();
    const body = `{"queue":${toJson(this.queue)},"${LISTS[this.call]}":[${list}]}`;
    try {
      const { answers } = await this.connection.writeGathered<Answers>(this.call, body);
      reports.forEach(({ resolve, reject }, index) => {
        const error = answers[index]?.error;
        if (error) reject(readError(error));
        else resolve();
      });
    } catch (error) {
      const blamesOne = [InvalidError, TooLargeError, CorruptError].some(
        (it) => error instanceof it,
      );
      if (blamesOne && reports.length > 1) return this.#sendHalves(reports);
      for (const { reject } of reports) reject(error);
    }
  }

  #sendHalves(reports: Report[]): void {
    void this.#send(reports.slice(0, reports.length >> 1));
    void this.#send(reports.slice(reports.length >> 1));
  }
}

interface Answers {
  answers: { error?: ErrorForm }[];
}
