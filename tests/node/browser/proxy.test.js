// Pages that reach the server through nginx, which answers 502 while the server restarts.

import { readFile } from "node:fs/promises";
import { expect, onTestFinished, test } from "vitest";
import { startNginx } from "../nginx.js";
import { repository } from "../programs.js";
import { useServer } from "../sdk/harness.js";
import { textsOf, useBrowser } from "./chromium.js";

const server = useServer();
const openPage = useBrowser();

async function proxy() {
  const nginx = await startNginx(server.url);
  onTestFinished(nginx.stop);
  return nginx;
}

const restartBehind = (nginx) =>
  server.restart("SIGKILL", () => expect.poll(() => nginx.refusals(/follow/)).toBeGreaterThan(0));

test("the manual's EventSource is reopened after a 502, and misses and repeats nothing", async () => {
  const [nginx, producer] = [await proxy(), server.client.stream("run-1").producer()];
  const manual = await readFile(repository("docs/http.md"), "utf8");
  const snippet = /```js\n(function follow.*?)```/s.exec(manual)[1];
  const page = await openPage(`${nginx.url}/healthz`);
  await page.evaluate(
    `var shown = [], token = "unused", show = (item) => shown.push(item.data); ${snippet}`,
  );
  await producer.append("before");
  await expect.poll(() => page.evaluate("shown")).toEqual(["before"]);
  await restartBehind(nginx);
  await producer.append("after");
  await expect.poll(() => page.evaluate("shown")).toEqual(["before", "after"]);
});

test("the console's view outlasts a 502, and a gateway's refusal in JSON", async () => {
  const [nginx, producer] = [await proxy(), server.client.stream("watched").producer()];
  const page = await openPage(`${nginx.url}/#/workflow?stream=watched`);
  await producer.append("before");
  await textsOf(page, ".payload").toEqual(["before"]);
  const refuse = (route) => route.fulfill({ status: 503, json: { error: "no healthy upstream" } });
  await page.route(/v1\/follow/, refuse, { times: 1 });
  await restartBehind(nginx);
  await producer.append("after");
  await textsOf(page, ".payload").toEqual(["before", "after"]);
  await textsOf(page, ".status").toEqual(["Live"]);
});
