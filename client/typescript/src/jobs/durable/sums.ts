/**
 * Knows one scope's sealed output by its content.
 *
 * Branches that a plain timer staggers write in another order on a replay, so counts alone would
 * have some batches repeated.
 */

/** Bounds the size of a seal, and the hashing that a job with no steps pays for. */
const SUMS_PER_SEAL = 256;

export class Sums {
  /** Those of the batches that this run has sent since its last seal. */
  readonly #unsealed: number[] = [];
  /** How many batches with each sum earlier runs have sealed, and this one has yet to repeat. */
  readonly #earlier = new Map<number, number>();

  load(sums: number[]): void {
    for (const sum of sums) this.#earlier.set(sum, (this.#earlier.get(sum) ?? 0) + 1);
  }

  /** Says whether an earlier run sent such a batch. Each of those answers for one repeat. */
  take(content: string): boolean {
    if (this.#earlier.size === 0) return false;
    const sum = checksum(content);
    const count = this.#earlier.get(sum) ?? 0;
    if (count > 1) this.#earlier.set(sum, count - 1);
    else this.#earlier.delete(sum);
    return count > 0;
  }

  noteSent(content: string): void {
    if (this.#unsealed.length < SUMS_PER_SEAL) this.#unsealed.push(checksum(content));
  }

  seal(): number[] | undefined {
    return this.#unsealed.length > 0 ? this.#unsealed.splice(0) : undefined;
  }
}

/** FNV-1a over UTF-16 units, since browsers have no checksum that answers at once. Journals keep it. */
function checksum(content: string): number {
  let sum = 0x811c9dc5;
  for (let at = 0; at < content.length; at++)
    sum = Math.imul(sum ^ content.charCodeAt(at), 0x01000193);
  return sum >>> 0;
}
