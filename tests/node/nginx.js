// Starts a real nginx in front of a server, with the configuration that the manual gives.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtemp, readFile, rm, writeFile } from "node:fs/promises";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { repository } from "./programs.js";

const POLL_INTERVAL_MS = 10;
const TEMPORARY_FOLDERS = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"];
/** The statuses with which a test can have nginx answer everything. */
const STATUSES = [200, 401, 403, 404, 429];

/**
 * Resolves to `{ url, grpcUrl, answerWith, refusals, restart, stop }`. `bodyLimit` is written as
 * in nginx, such as `1m`.
 */
export async function startNginx(serverUrl, { bodyLimit = "0" } = {}) {
  const folder = await mkdtemp(join(tmpdir(), "anabranch-nginx-"));
  const [port, grpcPort] = await freePorts(2);
  const manual = await readFile(repository("docs/operations.md"), "utf8");
  const overrides = STATUSES.map((it) => `if (-f ${folder}/answer-${it}) { return ${it} "down"; }`);
  const servers = replaceEach(/```nginx\n(.*?)```/s.exec(manual)[1], {
    "listen 8080": `listen 127.0.0.1:${port}`,
    "listen 8081": `listen 127.0.0.1:${grpcPort}`,
    "127.0.0.1:7420": new URL(serverUrl).host,
    "client_max_body_size 0": `client_max_body_size ${bodyLimit}`,
    "location / {": `location / { ${overrides.join(" ")}`,
  });
  const configuration = `
    error_log error.log;
    events {}
    http {
      ${TEMPORARY_FOLDERS.map((name) => `${name}_temp_path ${name};`).join(" ")}
      log_format own '$upstream_status $status $uri';
      access_log access.log own;
      ${servers}
    }`;
  await writeFile(join(folder, "nginx.conf"), configuration);
  let end = await run(folder);
  return {
    url: `http://127.0.0.1:${port}`,
    grpcUrl: `http://127.0.0.1:${grpcPort}`,
    /** Has nginx answer every new request with `status`, until the result is called. */
    async answerWith(status) {
      await writeFile(join(folder, `answer-${status}`), "");
      return () => rm(join(folder, `answer-${status}`));
    },
    /** How many requests whose path matches nginx has answered by itself. */
    async refusals(path = /./) {
      const lines = (await readFile(join(folder, "access.log"), "utf8")).split("\n");
      return lines.filter((line) => /^(-|502) /.test(line) && path.test(line)).length;
    },
    /** Kills nginx, awaits `meanwhile`, and starts another on the same ports. */
    async restart(meanwhile) {
      await end();
      await meanwhile?.();
      end = await run(folder);
    },
    stop: () => end().then(() => rm(folder, { recursive: true })),
  };
}

function replaceEach(text, replacements) {
  for (const [old, replacement] of Object.entries(replacements)) {
    if (!text.includes(old)) throw new Error(`the manual's nginx configuration has no "${old}"`);
    text = text.replaceAll(old, () => replacement);
  }
  return text;
}

/** Nginx cannot choose its own ports. */
async function freePorts(count) {
  const listeners = Array.from({ length: count }, () => createServer().listen(0, "127.0.0.1"));
  await Promise.all(listeners.map((listener) => once(listener, "listening")));
  const ports = listeners.map((listener) => listener.address().port);
  await Promise.all(listeners.map((listener) => once(listener.close(), "close")));
  return ports;
}

/** Resolves, once nginx listens, to a function that kills it. */
async function run(folder) {
  const pidFile = join(folder, "nginx.pid");
  await rm(pidFile, { force: true });
  const nginx = spawn(repository("scripts/nginx"), ["run", folder], { stdio: "pipe" });
  const exited = once(nginx, "exit");
  let complaint = "";
  nginx.stderr.on("data", (text) => (complaint += text));
  // It writes that file after it has opened its ports.
  while (!(await readFile(pidFile, "utf8").catch(() => ""))) {
    if (nginx.exitCode !== null) throw new Error(`nginx did not start: ${complaint}`);
    await setTimeout(POLL_INTERVAL_MS);
  }
  return () => (nginx.stdin.end(), exited);
}
