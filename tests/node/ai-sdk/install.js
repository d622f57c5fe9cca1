// Packs the SDK, and installs it outside the checkout beside the example and one version of the AI SDK.

import { execFileSync } from "node:child_process";
import { cp, mkdir, mkdtemp, readdir, rm, symlink, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { repository } from "../programs.js";

export const versionFolder = repository(`tests/node/ai-sdk/${process.env.AI_SDK ?? 6}`);

export default async function setup(project) {
  const folder = await mkdtemp(join(tmpdir(), "anabranch-ai-sdk-"));
  const [sdk, app] = [join(folder, "sdk"), join(folder, "app")];
  const filter = (path) => !/(node_modules|dist|\.tgz|package-lock\.json)$/.test(path);
  await cp(repository("client/typescript"), sdk, { recursive: true, filter });
  await cp(repository("examples/ai-sdk"), app, { recursive: true, filter });
  await mkdir(join(app, "test"));
  for (const file of ["agent.js", "worker.js"]) {
    await cp(new URL(file, import.meta.url), join(app, "test", file));
  }

  // The compiler is that of tests/node, which `npm run` has put on the PATH.
  const npm = (cwd, ...args) => String(execFileSync("npm", [...args, "--silent"], { cwd })).trim();
  const tarball = join(sdk, npm(sdk, "pack"));
  await writeFile(join(app, "package.json"), '{ "type": "module" }');
  npm(app, "install", "--offline", "--no-audit", "--prefix", app, tarball);
  for (const name of await readdir(join(versionFolder, "node_modules"))) {
    if (name.startsWith(".")) continue;
    await symlink(join(versionFolder, "node_modules", name), join(app, "node_modules", name));
  }
  project.provide("app", app);
  return () => rm(folder, { recursive: true });
}
