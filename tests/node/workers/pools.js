// The four pools that this suite runs against, each as a program of `programs/`.
//
// A JSON payload is given back as the result. A text payload is an order:
//
//   echo TEXT         returns TEXT
//   wait PATH         logs a process id, waits until PATH exists or it is told to stop, and logs again
//   hang              logs a process id, and never ends, whatever it is told
//   block PATH        logs a process id, and holds its thread until PATH exists
//   yield WORDS       yields each word
//   fail              fails with "cannot save", caused by "the disk is full"
//   fail-at-length    fails with 5 MiB of text
//   crash             ends in the rudest way that its language has, with "out of cheese"
//   stray             returns, and leaves a task behind that fails
//   give-up           fails for good with "no such user", inside a group of errors if there are such
//   return-nan        returns what JSON cannot hold
//   return-bytes N    returns that much text
//   write-bytes N     writes that much text as output
//   die               ends the worker's process
//   parent N COUNT PATH
//                     writes "before", has the step `plan` give the COUNT numbers from N on, spawns a
//                     `child` for each in its own queue under the name `child-NUMBER`, writes "between",
//                     waits for them all, has the step `gather` give their results, writes "after", and
//                     returns those results. Each of the two steps writes its name
//   child N PATH      has the step `square` write the number N and give its square, and returns that
//
// Whenever one of those steps really runs, it first adds the line `JOB ATTEMPT NAME` to the file PATH.

import { inject } from "vitest";
import { python, repository } from "../programs.js";
import { binary } from "../server.js";

const program = (name) => repository(`tests/node/workers/programs/${name}`);

/** `lacks` names the orders that mean nothing for a pool. */
export const POOLS = [
  {
    name: "Rust",
    speaksGrpc: true,
    lacks: ["yield"],
    command: () => [repository("target/debug/anabranch-test-worker")],
  },
  {
    name: "Python",
    speaksGrpc: true,
    lacks: [],
    command: () => [python, program("worker.py")],
  },
  {
    name: "TypeScript",
    speaksGrpc: false,
    // A handler that blocks would hold the only thread.
    lacks: ["block"],
    command: () => [process.execPath, program("worker.js")],
  },
  {
    name: "anabranch work",
    speaksGrpc: true,
    runsCommands: true,
    lacks: ["block", "yield", "stray", "give-up", "return-nan", "write-bytes", "parent"],
    command: ({ QUEUE, WORKERS, RETRY_MS, GRACE_MS }) => [
      ...[binary, "work", QUEUE, `--concurrency=${WORKERS}`, `--grace=${GRACE_MS}ms`],
      ...[`--retry-time=${RETRY_MS}ms`, "--", "sh", program("worker.sh")],
    ],
  },
];

/** The variables from which a program takes its settings. */
export function variables({ url, queue, workers = 1, retryMs = 30_000, graceMs = 600_000 }) {
  return {
    ANABRANCH_URL: url,
    QUEUE: queue,
    WORKERS: String(workers),
    RETRY_MS: String(retryMs),
    GRACE_MS: String(graceMs),
    SDK: inject("compiledSdk"),
  };
}
