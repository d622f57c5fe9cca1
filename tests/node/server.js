// Starts the real binary for a test, on a free port and a folder of its own.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";

export const binary = fileURLToPath(new URL("../../target/debug/anabranch", import.meta.url));

/** The caller's environment without its own Anabranch settings, and then `settings`. */
export function environment(settings = {}) {
  const inherited = Object.entries(process.env).filter(([name]) => !name.startsWith("ANABRANCH_"));
  return { ...Object.fromEntries(inherited), ...settings };
}

/** Resolves to `{ url, stop }` once `anabranch serve ...flags` listens. */
export async function startServer({ flags = [], env = {} } = {}) {
  const data = await mkdtemp(join(tmpdir(), "anabranch-"));
  const server = spawn(binary, ["serve", "--data", data, "--listen", "127.0.0.1:0", ...flags], {
    env: environment(env),
    stdio: ["ignore", "pipe", "inherit"],
  });
  await once(server, "spawn");
  const exited = once(server, "exit");
  const stop = async () => {
    server.kill("SIGKILL");
    await exited;
    await rm(data, { recursive: true });
  };
  for await (const line of createInterface({ input: server.stdout })) {
    const url = line.match(/^listening on (\S+)/)?.[1];
    if (url) return { url, stop };
  }
  await stop();
  throw new Error("the server ended before it listened");
}
