// Takes the steps of docs/guide.md, on free ports and in a copy of the example.

import { once } from "node:events";
import { cp, mkdtemp, readFile, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { applySuperseded, Client } from "anabranch";
import { afterAll, beforeAll, expect, test } from "vitest";
import { python, repository, startProgram } from "../programs.js";
import { collect, dataOf, range, run } from "../sdk/harness.js";
import { environment, startServer } from "../server.js";
import { press, textsOf, useBrowser } from "./chromium.js";

const GUIDE_URL = "http://127.0.0.1:7420";
const openPage = useBrowser();
let folder, app, site, siteUrl, server, agent;
const modelCalls = [];

beforeAll(async () => {
  folder = await mkdtemp(join(tmpdir(), "anabranch-guide-"));
  app = join(folder, "research");
  const filter = (path) => !/(node_modules|dist|\.tgz)$/.test(path);
  await cp(repository("client/typescript"), join(folder, "sdk"), { recursive: true, filter });
  await cp(repository("examples/research"), app, { recursive: true, filter });
  // The compiler is this folder's, which `npm test` has put on the PATH.
  const packed = await run("npm", ["pack", "--silent"], { cwd: join(folder, "sdk") });
  const tarball = join(folder, "sdk", packed.stdout.trim());
  await run("npm", ["install", "--offline", "--no-audit", "--prefix", app, tarball]);

  const serve = ["-u", "-m", "http.server", "0", "--bind", "127.0.0.1", "--directory", app];
  site = startProgram(python, serve, { stdio: ["ignore", "pipe", "ignore"] });
  siteUrl = /http:\/\/[\d.:]+/.exec(await once(site.stdout, "data"))[0];
  server = await startServer({ flags: ["--allow-origin", siteUrl] });
  const script = await readFile(join(app, "page.js"), "utf8");
  expect(script).toContain(GUIDE_URL);
  await writeFile(join(app, "page.js"), script.replace(GUIDE_URL, server.url));
  startAgent();
}, 120_000);

afterAll(async () => {
  await Promise.all([agent?.stop(), site?.stop()]);
  await server?.stop();
  await rm(folder, { recursive: true });
});

function startAgent() {
  const env = environment({ ANABRANCH_URL: server.url });
  agent = startProgram(python, [join(app, "agent.py")], { env });
  createInterface(agent.stdout).on("line", (line) => modelCalls.push(line.split(" ").at(-1)));
}

async function ask(question) {
  const page = await openPage(siteUrl);
  await page.getByLabel("Question").fill(question);
  await Promise.all([page.waitForEvent("load"), press(page, "Ask")]);
  return page;
}

test("the packed SDK has its README and the project's licence", async () => {
  const packed = (name) => readFile(join(app, "node_modules/anabranch", name), "utf8");
  expect(await packed("README.md")).toContain("WorkerPool");
  expect(await packed("LICENSE")).toBe(await readFile(repository("LICENSE"), "utf8"));
});

test("the packed SDK works in Node, and its types compile and catch a mistake", async () => {
  const program = `
    import { Client, type FollowItem } from "anabranch";
    const stream = new Client("${server.url}").stream("packed");
    await stream.producer().append({ token: "hi" });
    for await (const item of stream.follow<{ token: string }>({ wait: false })) {
      // @ts-expect-error: only some kinds of item have data.
      void (item satisfies FollowItem).data;
      if (item.kind === "data") console.log(item.data.token);
    }`;
  await writeFile(join(app, "use.mts"), program);
  await run("tsc", ["--strict", "--module", "nodenext", "--skipDefaultLibCheck", "use.mts"], {
    cwd: app,
  });
  expect((await run("node", ["use.mjs"], { cwd: app })).stdout).toBe("hi\n");
}, 60_000);

test("an agent that is killed in mid-sentence and as it waits repeats no finished call", async () => {
  const question = range(25).join(" ");
  const page = await ask(question);
  await page.getByTitle("history").getByText("about:").waitFor();
  await agent.stop();
  startAgent();

  const notes = ["history", "science"].map(
    (angle) => `What ${angle} has to say about: ${question}`,
  );
  await textsOf(page, "#status").toEqual(["waiting for approval"]);
  await textsOf(page, "[title=history]").toEqual([notes[0]]);
  await textsOf(page, "[title=science]").toEqual([notes[1]]);
  await agent.stop();
  const callsBefore = modelCalls.splice(0);
  await press(page, "Approve");
  startAgent();

  await textsOf(page, "#status").toEqual(["completed"]);
  await textsOf(page, "[title=plan]").toEqual(["history science"]);
  await textsOf(page, "[title=answer]").toEqual([`To sum up. ${notes.join(" ")}`]);
  expect(callsBefore.filter((part) => part === "plan")).toHaveLength(1);
  expect(modelCalls).toEqual(["answer"]);
}, 90_000);

test("a refresh and a server restart in mid-answer lose nothing, and Stop ends every agent", async () => {
  const question = range(2000).join(" ");
  const page = await ask(question);
  const history = page.getByTitle("history");
  await history.getByText("about: 0 1 2").waitFor();
  const before = await history.textContent();
  await page.reload();
  await server.restart("SIGKILL");
  await expect
    .poll(async () => (await history.textContent()).length)
    .toBeGreaterThan(before.length + 60);

  await press(page, "Stop");
  await textsOf(page, "#status").toEqual(["cancelled"]);
  const after = await history.textContent();
  expect(after).toBe(`What history has to say about: ${question}`.slice(0, after.length));
  const client = new Client(server.url);
  const children = await collect(client.queue("notes").jobs("cancelled"));
  expect(children).toHaveLength(2);
  const { id } = children.find(({ data }) => data[0] === "history");
  const items = await collect(client.job(id).stream.follow());
  const tokens = dataOf(items.reduce((kept, item) => [...applySuperseded(kept, item), item], []));
  await expect.poll(() => history.textContent()).toBe(tokens.map(({ token }) => token).join(""));
});

test("a double-click on Ask makes one job, and Ask says so while the server is down", async () => {
  const page = await openPage(siteUrl);
  await page.getByLabel("Question").fill("only once");
  const reloaded = page.waitForEvent("load");
  await server.restart("SIGKILL", async () => {
    await page.getByRole("button", { name: "Ask" }).dblclick();
    await textsOf(page, "#status").toEqual(["Cannot reach the server. Trying again…"]);
  });
  await reloaded;
  const jobs = await collect(new Client(server.url).queue("questions").jobs());
  expect(jobs.filter(({ data }) => data === "only once")).toHaveLength(1);
});

test("the guide's code is the example's", async () => {
  const read = (path) => readFile(repository(path), "utf8");
  const code =
    (await read("examples/research/agent.py")) + (await read("examples/research/page.js"));
  const quoted = [...(await read("docs/guide.md")).matchAll(/```(?:python|js)\n(.*?)```/gs)];
  expect(quoted.length).toBeGreaterThan(0);
  for (const [, excerpt] of quoted) expect(code).toContain(excerpt);
});
