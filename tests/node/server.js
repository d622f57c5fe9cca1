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
  const inherited = Object.entries(process.env).filter(([name]) => !/^(ANABRANCH_|OTEL_|TRACE)/.test(name));
  return { ...Object.fromEntries(inherited), ...settings };
}

/**
 * Resolves to `{ url, stop, restart }` once `anabranch serve ...flags` listens. `restart(signal)`
 * ends it, awaits `meanwhile` if that is given, and starts another on the same folder and port.
 */
export async function startServer({ flags = [], env = {} } = {}) {
  const data = await mkdtemp(join(tmpdir(), "anabranch-"));
  const removeData = () => rm(data, { recursive: true });
  const listen = (address) => serve(["--data", data, "--listen", address, ...flags], env);
  let server = await listen("127.0.0.1:0").catch(async (error) => {
    await removeData();
    throw error;
  });
  return {
    url: server.url,
    /** Sends a signal that does not end it, such as SIGSTOP. */
    signal: (name) => server.signal(name),
    stop: () => server.end("SIGKILL").then(removeData),
    async restart(signal, meanwhile) {
      await server.end(signal);
      await meanwhile?.();
      server = await listen(new URL(server.url).host);
    },
  };
}

async function serve(flags, env) {
  const server = spawn(binary, ["serve", ...flags], {
    env: environment(env),
    stdio: ["ignore", "pipe", "inherit"],
  });
  await once(server, "spawn");
  const exited = once(server, "exit");
  const end = async (signal) => {
    server.kill(signal);
    await exited;
  };
  for await (const line of createInterface({ input: server.stdout })) {
    const url = line.match(/^listening on (\S+)/)?.[1];
    if (url) return { url, end, signal: (name) => server.kill(name) };
  }
  throw new Error("the server ended before it listened");
}
