/** Checks the options that the SDK acts on itself, which the server never sees to refuse. */

import { InvalidError } from "./errors.js";

/** An option that was quietly ignored could leave a job to wait for ever. */
export function checkOptions(call: string, options: unknown, known: readonly string[]): void {
  const refusal = (problem: string) =>
    new InvalidError(`${call} takes its options as { ${known.join(", ")} }, and ${problem}`);
  if (typeof options !== "object" || options === null || options instanceof AbortSignal) {
    throw refusal(`not ${String(options)}`);
  }
  const unknown = Object.keys(options).find((name) => !known.includes(name));
  if (unknown !== undefined) throw refusal(`has no option ${unknown}`);
}
