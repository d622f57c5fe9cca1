// Other programs that a test runs beside the server.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { fileURLToPath } from "node:url";

export const repository = (path) => fileURLToPath(new URL(`../../${path}`, import.meta.url));

/** It has the Python SDK installed. */
export const python = repository(".venv/bin/python");

/** Gives the running program, whose `stop` kills it and waits. */
export function startProgram(program, args, options) {
  const child = spawn(program, args, { stdio: ["ignore", "pipe", "inherit"], ...options });
  const exited = once(child, "exit");
  return Object.assign(child, { stop: () => (child.kill("SIGKILL"), exited) });
}
