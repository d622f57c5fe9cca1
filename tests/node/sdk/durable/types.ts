// `make lint` checks that a step's result has the type that it has once it is read back.

import type {
  ChildError,
  Job,
  JobHandle,
  Stored,
} from "../../../../client/typescript/src/index.js";

type Same<A, B> = [A, B] extends [B, A] ? true : false;
type Holds<Claims extends true[]> = Claims;

declare class Invoice {
  total: bigint;
  note?: string;
  send(): void;
}

declare class Declined extends Error {
  constructor(code: number);
}

interface Tree {
  at: Date;
  children: Tree[];
}

export type Results = Holds<
  [
    Same<Stored<void>, void>,
    Same<Stored<unknown>, unknown>,
    Same<Stored<"a" | null | undefined>, "a" | null | undefined>,
    Same<Stored<[Date, number]>, [string, number]>,
    Same<Stored<Float32Array>, Uint8Array>,
    Same<Stored<Map<string, number>>, never>,
    Same<Stored<Invoice>, { total: bigint | number; note?: string }>,
    Same<Stored<Tree>["children"][number]["at"], string>,
    Same<Stored<Record<string, Date>>, Record<string, string>>,
  ]
>;

export async function handler(job: Job, children: JobHandle[]) {
  const now: string = await job.step("now", async () => new Date());
  await job.step("charge", () => {}, { errors: [Declined, RangeError] });
  const all: number[] = await job.waitAll<number>(children);
  const settled = await job.waitAll<number>(children, { returnErrors: true });
  const mayHoldErrors: Same<typeof settled, (number | ChildError)[]> = true;
  return [now, all, settled, mayHoldErrors];
}
