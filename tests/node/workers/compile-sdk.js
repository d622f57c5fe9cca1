// Node 20 cannot run TypeScript, so the SDK is compiled once for the worker program that uses it.

import { execFileSync } from "node:child_process";
import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { repository } from "../programs.js";

export default async function setup(project) {
  const folder = await mkdtemp(join(tmpdir(), "anabranch-sdk-"));
  await writeFile(join(folder, "package.json"), '{ "type": "module" }');
  const flags = ["--noCheck", "--declaration", "false", "--outDir", folder];
  const compiler = repository("tests/node/node_modules/.bin/tsc");
  execFileSync(compiler, ["--project", repository("client/typescript"), ...flags]);
  project.provide("compiledSdk", join(folder, "index.js"));
  return () => rm(folder, { recursive: true });
}
