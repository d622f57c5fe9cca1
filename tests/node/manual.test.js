// Runs the programs of the README and the recipes straight from their pages, and checks the links.

import { existsSync, readdirSync, readFileSync } from "node:fs";
import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import ts from "typescript";
import { expect, inject, onTestFinished, test } from "vitest";
import { python, repository } from "./programs.js";
import { run } from "./sdk/harness.js";
import { binary, environment, startServer } from "./server.js";

const DEFAULT_URL = "http://127.0.0.1:7420";
const PROGRAM = /```(python|ts)\n(.*?)```\n(?:\nIt prints:\n\n```text\n(.*?)```)?/gs;

const read = (page) => readFileSync(repository(page), "utf8");
const pagesIn = (folder) =>
  readdirSync(repository(folder), { recursive: true })
    .filter((name) => name.endsWith(".md"))
    .map((name) => join(folder, name));

const programs = ["README.md", ...pagesIn("docs/recipes")].flatMap((page) =>
  [...read(page).matchAll(PROGRAM)].map(([, language, code, output]) => ({
    page,
    language,
    code,
    output,
  })),
);

/** Starts a server, and gives the options with which a program finds it. */
async function newServer() {
  const server = await startServer();
  onTestFinished(server.stop);
  const PATH = `${dirname(binary)}:${process.env.PATH}`;
  return { url: server.url, env: environment({ ANABRANCH_URL: server.url, PATH }) };
}

function commandFor({ language, code }, url) {
  if (language === "python") return [python, ["-W", "error", "-c", code]];
  const script = ts
    .transpile(code, { target: "es2022" })
    .replace('"anabranch"', JSON.stringify(inject("compiledSdk")))
    .replace(DEFAULT_URL, url);
  return [process.execPath, ["--input-type=module", "--eval", script]];
}

test("the README and every recipe have a program", () => {
  const recipes = pagesIn("docs/recipes").filter((page) => !page.endsWith("README.md"));
  expect(programs.map(({ page }) => page)).toEqual(["README.md", ...recipes]);
});

test.for(programs)("$page prints what it says, also when it is run again", async (program) => {
  const { url, env } = await newServer();
  for (const round of ["first", "second"]) {
    const { stdout } = await run(...commandFor(program, url), { env, timeout: 20_000 });
    expect(stdout, `the ${round} run`).toBe(program.output);
  }
});

test("the TypeScript programs have no type errors", async () => {
  const folder = await mkdtemp(join(tmpdir(), "anabranch-recipes-"));
  onTestFinished(() => rm(folder, { recursive: true }));
  for (const { page, code } of programs.filter(({ language }) => language === "ts")) {
    await writeFile(join(folder, `${page.replaceAll("/", "-")}.mts`), code);
  }
  const paths = { anabranch: [repository("client/typescript/src/index.ts")] };
  const config = {
    extends: repository("client/typescript/tsconfig.json"),
    compilerOptions: { noEmit: true, rootDir: "/", paths },
    include: ["*.mts"],
  };
  await writeFile(join(folder, "tsconfig.json"), JSON.stringify(config));
  const compiler = repository("tests/node/node_modules/.bin/tsc");
  const { stdout } = await run(compiler, ["--project", folder]).catch((failure) => failure);
  expect(stdout).toBe("");
}, 90_000);

test("the README's commands show a child's record in its parent's view", async () => {
  const [, commands] = /anabranch serve &[^\n]*\n(.*?)```/s.exec(read("README.md"));
  const { env } = await newServer();
  const { stdout } = await run("sh", ["-ec", commands], { env });
  expect(stdout).toMatch(/planning.*research.*found three papers/s);
});

test("every link in the manual leads to a file, and to a heading if it names one", () => {
  const proseOf = (page) => read(page).replaceAll(/```.*?```/gs, "");
  const anchorsOf = (page) =>
    [...proseOf(page).matchAll(/^#+ (.*)/gm)].map(([, heading]) =>
      heading
        .toLowerCase()
        .replaceAll(/[^\w -]/g, "")
        .replaceAll(" ", "-"),
    );
  const broken = [];
  for (const page of ["README.md", "CHANGELOG.md", ...pagesIn("docs")]) {
    for (const [link, path, anchor] of proseOf(page).matchAll(/\]\(([^):#]*)(?:#([^)]*))?\)/g)) {
      const target = path ? join(dirname(page), path) : page;
      const leadsThere =
        existsSync(repository(target)) && (!anchor || anchorsOf(target).includes(anchor));
      if (!leadsThere) broken.push(`${page}: ${link}`);
    }
  }
  expect(broken).toEqual([]);
});

test("an install from a git URL gets the same package as a tarball has", () => {
  const root = JSON.parse(read("package.json"));
  const moved = read("client/typescript/package.json").replace(/(\.\/)?dist/g, "$1client/typescript/dist");
  const { description, scripts } = root;
  expect(root).toEqual({ ...JSON.parse(moved), description, scripts });
});
