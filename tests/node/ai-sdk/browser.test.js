// Runs the example from the installed package, in Chromium.

import { readFile } from "node:fs/promises";
import { expect, test } from "vitest";
import { press, textsOf, useBrowser } from "../browser/chromium.js";
import { repository } from "../programs.js";
import { collect, range, useServer } from "../sdk/harness.js";
import { startInApp } from "./harness.js";

const server = useServer();
const openPage = useBrowser();

const startWorker = () => startInApp("worker.js", { ANABRANCH_URL: server.url });

async function startApp(port = 0) {
  const app = startInApp("app.js", { ANABRANCH_URL: server.url, PORT: String(port) });
  await expect.poll(() => app.lines).toHaveLength(1);
  return Object.assign(app, { url: app.lines[0].split(" ").at(-1) });
}

async function ask(page, question) {
  await page.getByLabel("Question").fill(question);
  await press(page, "Ask");
}

const answerTo = (question) =>
  `Let me look into that. {"metres":4.2} Notes on: ${question} To sum up. Notes on: ${question}`;

test("a reload and a killed worker in mid-answer leave the whole answer, once", async () => {
  const [worker, app] = [startWorker(), await startApp()];
  const question = range(30).join(" ");
  const page = await openPage(app.url);
  await ask(page, question);
  await page.getByTitle("research").getByText("Notes on: 0").waitFor();
  await textsOf(page, "[title=gauge]").toEqual(['{"metres":4.2}']);
  await worker.stop();
  await page.reload();
  await page.getByTitle("research").getByText("Notes on: 0").waitFor();
  await textsOf(page, "[role=status]").toEqual(["streaming"]);
  const successor = startWorker();

  await textsOf(page, "article, [role=status]").toEqual([question, answerTo(question), "ready"]);
  expect(worker.lines.sort()).toEqual(["calling gauge", "calling notes", "calling plan"]);
  expect(successor.lines).toEqual(["calling notes", "calling summary"]);
  await page.reload();
  await textsOf(page, "article, [role=status]").toEqual([question, answerTo(question), "ready"]);
}, 60_000);

test("an answer outlasts a reload, an unmount and restarts, and Stop cancels its tree", async () => {
  const [, app] = [startWorker(), await startApp()];
  const question = range(2000).join(" ");
  const page = await openPage(app.url);
  const notes = page.getByTitle("research");
  const grows = async () => {
    const { length } = await notes.textContent();
    await expect.poll(async () => (await notes.textContent()).length).toBeGreaterThan(length + 10);
  };
  await ask(page, question);
  await notes.getByText("Notes on: 0").waitFor();
  await page.reload();
  await grows();
  await press(page, "Hide");
  await press(page, "Show");
  await grows();
  await app.stop();
  await Promise.all([server.restart("SIGKILL"), startApp(new URL(app.url).port)]);
  await grows();

  await press(page, "Stop");
  await textsOf(page, "[role=status]").toEqual(["ready"]);
  const shown = await notes.textContent();
  expect(shown).toBe(`Notes on: ${question}`.slice(0, shown.length));
  const cancelled = () => collect(server.client.queue("chat").jobs("cancelled"));
  await expect.poll(cancelled).toHaveLength(1);
  const items = await collect(server.client.job((await cancelled())[0].id).stream.follow());
  const closes = items.filter(({ kind }) => kind === "close");
  expect(closes.map(({ outcome }) => outcome.state)).toEqual(["cancelled", "cancelled"]);

  await ask(page, "Again");
  await textsOf(page, "article:last-of-type, [role=status]").toEqual([answerTo("Again"), "ready"]);
}, 60_000);

test("the page's code is the example's", async () => {
  const read = (path) => readFile(repository(path), "utf8");
  const files = ["worker.js", "app.js", "page.jsx"].map((name) => read(`examples/ai-sdk/${name}`));
  const code = (await Promise.all(files)).join("\n").split("\n");
  const quoted = [...(await read("docs/adapters/ai-sdk.md")).matchAll(/```jsx?\n(.*?)```/gs)];
  const lines = quoted.flatMap(([, block]) => block.split("\n")).map((line) => line.trim());
  expect(lines.length).toBeGreaterThan(10);
  const known = new Set(code.map((line) => line.trim()));
  expect(lines.filter((line) => !known.has(line) && !line.startsWith("//"))).toEqual([]);
});
