import { Completed, Data, JobError, JobSpec, Join, StreamLink } from "anabranch";
import { describe, expect, test } from "vitest";
import { ask } from "../api.js";
import { collect, makeToken, range, useServer } from "../sdk/harness.js";
import { press, textsOf, useBrowser } from "./chromium.js";

const server = useServer();
const openPage = useBrowser();
const open = (name, query, options) =>
  openPage(`${server.url}/#/${name}?${new URLSearchParams(query)}`, options);
const write = (stream, ...batch) =>
  server.client
    .stream(stream)
    .producer()
    .append(...batch);
const containing = (...texts) => texts.map((text) => expect.stringContaining(text));

async function deadJob(queueName, payload, error) {
  const queue = server.client.queue(queueName);
  await queue.enqueue(payload);
  const [job] = await queue.claim();
  job.log(`log: ${error}`);
  await job.fail(new JobError(error, { permanent: true }));
  return job.id;
}

test("the root is the console for a browser, under a strict policy, and JSON for the rest", async () => {
  const page = await fetch(server.url, { headers: { accept: "text/html,*/*;q=0.8" } });
  expect(page.headers.get("content-security-policy")).toMatch(
    /^default-src 'none'; script-src 'self';/,
  );
  expect(page.headers.get("vary")).toBe("accept");
  expect(await (await fetch(server.url)).json()).toMatchObject({ services: ["queue"] });
});

test("a workflow is found, updates live, shows which child its JOIN waits for, and is cancelled", async () => {
  await write(
    "live",
    "plan",
    new StreamLink("a", "live-a"),
    new StreamLink("b", "live-b"),
    new Join("a"),
    new Join("b"),
  );
  await write("other", 1);
  const page = await open("workflows");
  await page.getByRole("searchbox").fill("live");
  await textsOf(page, "td a").toEqual(["live-a", "live-b", "live"]);
  await page.getByRole("link", { name: "live", exact: true }).click();
  await textsOf(page, ".label").toEqual(["live waits for a", "a awaited", "b open"]);

  await write("live-b", "from b");
  await write("live-a", "from a", new Completed("found it"));
  await textsOf(page, ".label").toEqual(["live waits for b", "a completed", "b awaited"]);
  await textsOf(page, ".payload").toEqual(["plan", "from b", "from a", "found it"]);
  await press(page, "By stream");
  await textsOf(page, ".payload").toEqual(["plan", "from a", "found it", "from b"]);
  await press(page, "b");
  await textsOf(page, ".payload").toEqual(["from b"]);

  await press(page, "Cancel…");
  await press(page, "Cancel workflow");
  await textsOf(page, ".label").toEqual(["live cancelled", "a completed", "b cancelled"]);
  await textsOf(page, ".status").toEqual(["Finished"]);
});

test("the view reconnects after a restart, and repeats nothing", async () => {
  const page = await open("workflow", { stream: "restart" });
  await page.getByText("Nothing here yet").waitFor();
  await write("restart", "before");
  await textsOf(page, ".payload").toEqual(["before"]);
  await Promise.all([page.getByText("Reconnecting").waitFor(), server.restart("SIGKILL")]);
  await write("restart", "after");
  await textsOf(page, ".payload").toEqual(["before", "after"]);
  await textsOf(page, ".status").toEqual(["Live"]);
});

test("superseded output, skipped links and jobs that are not linked are shown as such", async () => {
  const stream = server.client.stream("marks");
  await stream.producerAt("agent", 1, 0).append("draft");
  const batch = ["final", new StreamLink("child", "marks-child"), new JobSpec("marks", "task")];
  const { jobs } = await stream.producerAt("agent", 2, 0).append(...batch);
  await server.client.job(jobs[0]).cancel();
  const page = await open("workflow", { stream: "marks", max_depth: 0 });
  await textsOf(page, ".label").toEqual([
    "marks open",
    "child skipped: depth",
    "marks job cancelled",
  ]);
  await textsOf(page, ".void .payload").toEqual(["draft"]);
  await press(page, "Hide superseded");
  await textsOf(page, ".payload").toEqual(["final", "task"]);
  await page.getByText("Follow with wider limits").click();
  await textsOf(page, ".label").toContain("child open");
});

test("a tree of 2,000 children is whole by default, and only the lanes in sight are drawn", async () => {
  await write("wide", ...range(2_000).map((n) => new StreamLink(`c${n}`, `wide-${n}`)));
  const page = await open("workflow", { stream: "wide" });
  await write("wide-1999", "from the last");
  await textsOf(page, ".payload").toContain("from the last");
  await textsOf(page, ".heading").toEqual(containing("2,001 streams"));
  expect(await page.locator(".notice").count()).toBe(0);
  expect(await page.locator(".lane").count()).toBeLessThan(100);
});

test("a dead job shows its payload, error and log, and is retried; its queue is paused", async () => {
  const id = await deadJob("mail", { to: "ops" }, "mailbox full");
  const page = await open("queues");
  const row = page.locator("#row-mail");
  await row.getByRole("button", { name: "Pause" }).click();
  await row.getByText("paused").waitFor();
  await row.locator(".badge.bad").click();
  await page.getByText(id).click();
  await textsOf(page, ".card").toEqual(
    containing('"to": "ops"', "mailbox full", "log: mailbox full"),
  );

  await press(page, "Retry");
  await textsOf(page, ".heading .badge").toEqual(["ready"]);
  const queue = server.client.queue("mail");
  expect(await collect(queue.jobs())).toMatchObject([{ origin: id, state: "ready" }]);
  await press(page, "Cancel…");
  await press(page, "Cancel job");
  await textsOf(page, ".heading .badge").toEqual(["cancelled"]);
  expect((await queue.info()).settings.paused).toBe(true);
});

test("a job shows what it waits for, and a retried one its successor", async () => {
  const id = await deadJob("agents", 1, "a bug");
  const successor = await server.client.job(id).retry();
  const [job] = await server.client.queue("agents").claim();
  const child = await server.client.queue("tools").enqueue(1);
  await job.run(() => Promise.all([job.waitAll([child]), job.waitSignal("approval")]));
  await job.suspend();

  const page = await open("job", { id });
  await textsOf(page, ".facts").toEqual(containing(`Retried as ${successor.id}`));
  await textsOf(page, ".heading button").toEqual([]);
  await page.getByRole("link", { name: successor.id }).click();
  await textsOf(page, ".heading .badge").toEqual(["waiting"]);
  await textsOf(page, "td.wide").toEqual(containing(child.id, "the signal approval"));
});

test("markup in payloads, names and errors stays text on every page", async () => {
  const html = `<img src=x onerror="document.title='run'"><b id=markup>&amp;`;
  await write(html, html, new Data(html, { contentType: "text/html" }), new StreamLink(html, "x"));
  const id = await deadJob(html, html, html);
  const page = await open("workflow", { stream: html });
  await textsOf(page, ".payload").toEqual([html, html]);
  await page.locator(".payload").first().click();
  await textsOf(page, ".inspector pre").toEqual([html]);
  for (const address of [
    page.url(),
    "#/workflows",
    "#/queues",
    `#/queue?${new URLSearchParams({ queue: html })}`,
    `#/job?id=${id}`,
  ]) {
    await page.goto(new URL(address, server.url).href);
    await page.locator(".card").getByText(html).first().waitFor();
    expect(await page.locator("main img, #markup").count()).toBe(0);
  }
});

test("a payload's numbers keep their digits", async () => {
  const data = '{"id":123456789012345678901234,"far":1e400}';
  await ask(server.url, "append", `{"stream": "digits", "entries": [{"data": ${data}}]}`);
  await textsOf(await open("workflow", { stream: "digits" }), ".payload").toEqual([data]);
});

test("a stream of 100,000 records is all there, with elements only for the rows in sight", async () => {
  await server.client.stream("long").producer().pipe(range(100_000));
  const page = await open("workflow", { stream: "long" });
  await page.getByText("100,000 items").waitFor();
  await textsOf(page, ".payload").toContain("99999");
  expect(await page.locator(".line").count()).toBeLessThan(60);
  await page.getByLabel("Merged view").evaluate((list) => list.scrollTo(0, list.scrollHeight / 2));
  await textsOf(page, ".payload").toContain("50000");
}, 60_000);

test("a reader at the end stays there while the timeline grows, and one who scrolled up is left alone", async () => {
  await write("tail", ...range(100));
  const page = await open("workflow", { stream: "tail" });
  const list = page.getByLabel("Merged view");
  const fromEnd = () => list.evaluate((it) => it.scrollHeight - it.scrollTop - it.clientHeight);
  await textsOf(page, ".payload").toContain("99");
  await write("tail", ...range(4).map((it) => new StreamLink(`${it}`, `tail-${it}`)), "last");
  await textsOf(page, ".payload").toContain("last");
  await expect.poll(fromEnd).toBeLessThan(1);

  await list.evaluate((it) => it.scrollTo(0, 0));
  await write("tail", "later");
  await page.getByText("110 items").waitFor();
  expect(await list.evaluate((it) => it.scrollTop)).toBe(0);
  await press(page, "↓ Latest");
  await textsOf(page, ".payload").toContain("later");
});

test("consumers are listed with their lag", async () => {
  await write("audited", 1, 2, 3);
  const consumer = await server.client.stream("audited").consumer("audit");
  await consumer.save((await collect(consumer.follow({ wait: false })))[0].position);
  const page = await open("consumers");
  await textsOf(page, "tbody tr").toEqual(containing("audit audited 2 records"));
  await ask(server.url, "trim", { stream: "audited", before: 2, force: true });
  await textsOf(page, "tbody tr").toEqual(containing("audit audited trimmed"));
});

test("an empty namespace, a missing job and an outage each say so, in either look", async () => {
  const page = await open("workflows", { namespace: "empty" }, { colorScheme: "dark" });
  await page.getByText("No workflows yet").waitFor();
  await page.getByRole("link", { name: "Queues" }).click();
  await page.getByText("No queues yet").waitFor();
  await page.route("**/v1/**", (route) => route.abort());
  await page.getByText("Cannot reach the server").waitFor();
  await page.unrouteAll();
  await page.goto(`${server.url}/#/job?id=00000000000fffff`);
  await textsOf(page, ".notice strong").toEqual(["Not found"]);

  const background = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
  const dark = await background();
  await press(page, "Light or dark");
  expect(await background()).not.toBe(dark);
});

describe("with a secret", () => {
  const secret = "a secret of at least thirty-two bytes";
  const guarded = useServer({ env: { ANABRANCH_SECRET: secret } });

  test("the console asks for a token, and does what that token allows", async () => {
    const authorization = `Bearer ${await makeToken(secret)}`;
    await ask(
      guarded.url,
      "append",
      { stream: "mine", entries: [{ data: "hi" }] },
      { authorization },
    );
    const page = await openPage(`${guarded.url}/#/workflow?stream=mine`);
    await page.getByLabel("Token").fill("wrong");
    await press(page, "Sign in");
    await page.getByText("That token was refused").waitFor();
    await page
      .getByLabel("Token")
      .fill(await makeToken(secret, "--rights", "read", "--workflow", "mine"));
    await press(page, "Sign in");
    await page.reload();
    await textsOf(page, ".payload").toEqual(["hi"]);

    await press(page, "Cancel…");
    await press(page, "Cancel workflow");
    await textsOf(page, ".toast").toEqual(containing("This was not done"));
    await press(page, "Sign out");
    await page.getByText("This server needs a token").waitFor();
  });
});

test("a binary result is labelled as base64", async () => {
  await ask(server.url, "enqueue", { queue: "bytes", jobs: [{ data: 1 }] });
  const [{ id }] = await server.client.queue("bytes").claim();
  const attempts = [{ id, attempt: 1, complete: { base64: "/wA=" } }];
  await ask(server.url, "finish", { queue: "bytes", attempts });
  await textsOf(await open("job", { id }), ".card > pre").toEqual(["1", "base64: /wA="]);
});
