/** Dropping many streams at once, and dropping records by age. */

import { InvalidError } from "./errors.js";
import { readInfo, snakeCased } from "./forms.js";
import type { DeletedAll } from "./info.js";
import type { Connection } from "./transport/connection.js";

/** A removal answers when it is done, which takes longer the more streams and jobs it reaches. */
export const REMOVAL_WAIT_MS = 3_600_000;

/** One workflow, the workflows whose ids have a prefix, or the namespace with its queues. */
export type DeleteScope = { workflow: string } | { prefix: string } | { everything: true };

/** The option of a trim or a delete. */
export interface Forceable {
  /** Removes records even if a consumer has yet to read them, and cancels the jobs in the way. */
  force?: boolean;
}

export async function deleteAll(
  connection: Connection,
  scope: DeleteScope,
  { force }: Forceable,
): Promise<DeletedAll> {
  // A second round could take in streams that were written after the first.
  const patience = { waitMs: REMOVAL_WAIT_MS };
  return readInfo(await connection.writeAtMostOnce("delete_all", { ...scope, force }, patience));
}

export async function setMaxAge(
  connection: Connection,
  of: { stream: string } | { allStreams: true },
  maxAgeMs: number | null,
): Promise<void> {
  // A setting that turned out to be undefined must not come to mean that records are kept for ever.
  if (maxAgeMs === undefined) throw new InvalidError("give an age, or null to remove the limit");
  await connection.write("set_age_limit", snakeCased({ ...of, maxAgeMs }));
}
