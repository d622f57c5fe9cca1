// The console's lists, search, queues, jobs and access. console-run.test.js has the page for a run.

import { Completed, Data, JobSpec, StreamLink } from "anabranch";
import { describe, expect, test } from "vitest";
import { ask } from "../api.js";
import { collect, makeToken, range, useServer } from "../sdk/harness.js";
import { press, textsOf } from "./chromium.js";
import { containing, followLink, useConsole } from "./console.js";

const { server, openPage, address, open, write, deadJob } = useConsole();
const rowOf = (page, text) => page.getByRole("row").filter({ hasText: text });
const isOffered = async (page, name) => await page.getByRole("link", { name }).isEnabled();

async function search(page, text) {
  await page.getByRole("combobox").waitFor();
  await page.keyboard.press("/");
  await page.keyboard.type(text);
  await page.keyboard.press("Enter");
}

test("the root is the console for a browser, under a strict policy, and JSON for the rest", async () => {
  const page = await fetch(server.url, { headers: { accept: "text/html,*/*;q=0.8" } });
  expect(page.headers.get("content-security-policy")).toMatch(
    /^default-src 'none'; script-src 'self';.*trusted-types 'none'$/,
  );
  expect(page.headers.get("vary")).toBe("accept");
  expect(await (await fetch(server.url)).json()).toMatchObject({ services: ["queue"] });
});

test("runs are listed newest first and without their children, by state and in pages both ways", async () => {
  const namespace = { "anabranch-namespace": "listed" };
  const append = (stream, ...entries) => ask(server.url, "append", { stream, entries }, namespace);
  await append("oldest", { open: { name: "child", stream: "child" } }, { close: { error: "no" } });
  await append("child", { data: 1 });
  for (const number of range(50)) await append(`run-${number}`, { data: 1 });
  const newest = range(50).map((number) => `run-${49 - number}`);

  const page = await open("", { namespace: "listed" });
  await textsOf(page, "td.wide").toEqual(newest);
  await followLink(page, "Next →");
  await textsOf(page, "td.wide").toEqual(["oldest"]);
  expect(await isOffered(page, "Next →")).toBe(false);
  await followLink(page, "← Previous");
  await textsOf(page, "td.wide").toEqual(newest);
  await followLink(page, "Failed");
  await textsOf(page, "td.wide").toEqual(["oldest"]);
  expect(await page.evaluate(() => document.activeElement.textContent)).toBe("Failed");
});

test("the search box takes part of a workflow's name, a job's id, a unique key or a queue", async () => {
  await write("customer-4711-chat", "hello", new Completed());
  const { id } = await server.client.queue("invoices").enqueue(1, { unique: "order-99" });
  const page = await open("runs");
  for (const [text, title] of [
    ["customer-47", "customer-4711-chat"],
    ["order-99", `Job ${id}`],
    ["invoi", "invoices"],
    [id, `Job ${id}`],
  ]) {
    await search(page, text);
    await textsOf(page, "h1").toEqual([title]);
  }
  await search(page, "no such thing");
  await textsOf(page, ".matches").toEqual(containing("Nothing matches"));
  await textsOf(page, "h1").toEqual([`Job ${id}`]);
});

test("a customer with more runs than a search gives has a list, and a run leads to its other streams", async () => {
  const names = range(10).map((number) => `acme-${number}`);
  for (const name of [...names, "acme-9/usage", "acmf"]) await write(name, 1);
  const page = await open("runs");
  await page.getByRole("combobox").fill("acme-");
  await page.getByRole("option", { name: "Every stream that starts with acme-" }).click();
  await textsOf(page, "td.wide").toEqual([...names, "acme-9/usage"]);
  await followLink(page, "acme-9");
  await followLink(page, "All streams of acme-9");
  await textsOf(page, "td.wide").toEqual(["acme-9", "acme-9/usage"]);
  await page.getByLabel("Names that start with").fill("acme-99");
  await page.getByText("No match").waitFor();
});

test("a job's unique key shows in its queue, and a Python traceback is told by its last line", async () => {
  const queue = server.client.queue("keyed");
  await queue.enqueue(1, { unique: "customer-7", maxAttempts: 1 });
  const [{ id }] = await queue.claim();
  const error = 'Traceback (most recent call last):\n  File "a.py"\nKeyError: 7\n';
  await ask(server.url, "finish", {
    queue: "keyed",
    attempts: [{ id, attempt: 1, fail: { error } }],
  });
  const page = await open("queue", { queue: "keyed" });
  await textsOf(page, "td.wrapped, td.name").toEqual([
    "1 of 1 attempt failed: KeyError: 7",
    "customer-7",
  ]);
});

test("the list of runs shows the unique key of a job's run", async () => {
  const queue = server.client.queue("keyed-runs");
  await queue.enqueue(1, { unique: "customer-8" });
  const [job] = await queue.claim();
  await job.log("begun");
  const page = await open("runs", { kind: "job" });
  await textsOf(page, 'tbody tr:first-child td[data-title="Unique key"]').toEqual(["customer-8"]);
});

test("a held Enter sends no signal, and a number that is sent keeps its digits", async () => {
  const { id } = await server.client.queue("held").enqueue(1);
  const [job] = await server.client.queue("held").claim();
  await job.run(() => job.waitSignal("amount"));
  await job.suspend();
  const page = await open("job", { id });
  await page.getByRole("button", { name: "Signal…" }).focus();
  await page.keyboard.down("Enter");
  await page.getByRole("dialog").waitFor();
  await page.keyboard.down("Enter");
  await page.keyboard.up("Enter");
  await page.getByLabel("Value, as JSON").fill("12345678901234567891");
  await press(page, "Send signal");
  await textsOf(page, ".line:has(.badge.busy) .payload").toEqual(["12345678901234567891"]);
});

test("a dead job shows why it died, is retried, and links to its successor and back", async () => {
  const id = await deadJob("mail", { to: "ops" }, "mailbox full");
  const page = await open("queues");
  await rowOf(page, "mail").getByRole("link", { name: "1 dead" }).click();
  await textsOf(page, ".chart figcaption").toEqual([
    "Depth 0 unfinished now",
    "Throughput 0 jobs in the hour",
    "Failures 1 attempt in the hour",
  ]);
  await followLink(page, id);
  await textsOf(page, ".notice").toEqual(containing("Failed for good: "));
  await textsOf(page, ".card").toEqual(
    containing('"to": "ops"', "mailbox full", "log: mailbox full"),
  );

  await press(page, "Retry");
  await textsOf(page, ".heading .badge").toEqual(["ready"]);
  const [successor] = await collect(server.client.queue("mail").jobs());
  expect(successor).toMatchObject({ origin: id, state: "ready" });
  await followLink(page, id);
  await textsOf(page, ".heading .badge, .heading button").toEqual(["dead"]);
  await followLink(page, successor.id);
  await press(page, "Cancel…");
  await press(page, "Cancel job");
  await textsOf(page, ".heading .badge").toEqual(["cancelled"]);
});

test("a double-click retries one job, and discards one only after saying what goes with it", async () => {
  for (const number of range(3)) await deadJob("twice", number, "a bug");
  const counts = async () => (await server.client.queue("twice").info()).counts;
  const page = await open("queue", { queue: "twice", state: "dead" });
  await page.getByRole("button", { name: "Retry", exact: true }).first().dblclick({ delay: 150 });
  await textsOf(page, "td.buttons").toHaveLength(2);

  await page.getByRole("button", { name: "Discard…" }).first().dblclick({ delay: 150 });
  await textsOf(page, "dialog p").toEqual(
    containing("payload, its errors and its log are deleted"),
  );
  expect(await counts()).toMatchObject({ dead: 2, ready: 1 });
  await page.getByRole("button", { name: "Discard job" }).dblclick({ delay: 150 });
  await textsOf(page, "td.buttons").toHaveLength(1);
  expect(await counts()).toMatchObject({ dead: 1, ready: 1 });
});

test("a double-click on Pause pauses, and Resume does not bring back a deleted queue", async () => {
  const queue = server.client.queue("pausing");
  await queue.enqueue(1);
  const page = await open("queue", { queue: "pausing" });
  await page.getByRole("button", { name: "Pause" }).dblclick({ delay: 150 });
  await textsOf(page, "td.wrapped").toEqual(["Waits because its queue is paused"]);

  await page.route(/configure_queue/, (route) => queue.delete().then(() => route.continue()));
  await press(page, "Resume");
  await textsOf(page, ".toast").toEqual(containing("This was not done"));
  await expect(queue.info()).rejects.toThrow(/not exist/);
});

test("a listing that exactly fills a page has no next one", async () => {
  const namespace = { "anabranch-namespace": "fifty" };
  const jobs = range(50).map((data) => ({ data }));
  await ask(server.url, "enqueue", { queue: "q0", jobs }, namespace);
  const make = (number) => ask(server.url, "configure_queue", { queue: `q${number}` }, namespace);
  await Promise.all(range(50).map(make));
  const page = await open("queue", { namespace: "fifty", queue: "q0", state: "ready" });
  await textsOf(page, "td.half code").toEqual(range(50).map((number) => `${49 - number}`));
  await textsOf(page, ".pager").toEqual([]);
  await page.goto(address("queues", { namespace: "fifty" }));
  await textsOf(page, ".named").toHaveLength(50);
  await textsOf(page, ".pager").toEqual([]);
  await make(99);
  await followLink(page, "Next →");
  await textsOf(page, ".named").toEqual(["q99"]);
  await followLink(page, "← Previous");
  await textsOf(page, ".named").toHaveLength(50);
});

test("each job says why it waits or died, and each group why it is held", async () => {
  const settings = {
    rate: 2,
    rate_period_ms: 3_600_000,
    group_concurrency: 1,
    timeout_ms: 600_000,
  };
  await ask(server.url, "configure_queue", { queue: "why", ...settings });
  const queue = server.client.queue("why");
  await queue.enqueue("spent", { maxAttempts: 1 });
  await (await queue.claim())[0].fail("it broke");
  const first = await queue.enqueue("first", { key: "k", group: "acme" });
  await queue.enqueue("second", { key: "k" });
  await queue.claim();
  await queue.enqueue("limited", { group: "other" });

  const page = await open("queue", { queue: "why" });
  await textsOf(page, ".facts").toEqual(
    containing("Rate 2 in 1 h Group concurrency 1 Time-out 10 min"),
  );
  await textsOf(page, "td.wrapped").toEqual([
    expect.stringMatching(/^Waits at the queue's rate limit of 2 in 1 h, which lifts in /),
    `Waits behind ${first.id}, which has its key k`,
    "",
    "1 of 1 attempt failed: it broke",
  ]);
  await followLink(page, "Groups");
  await textsOf(page, "td.lead").toEqual(["acme", "other"]);
});

test("a job links to its workflow and to the jobs that it waits for", async () => {
  await write("source", new JobSpec("agents", 1));
  const [job] = await server.client.queue("agents").claim();
  const child = await server.client.queue("tools").enqueue(1);
  await job.run(() => Promise.all([job.waitAll([child]), job.waitSignal("approval")]));
  await job.suspend();

  const page = await open("job", { id: job.id });
  await textsOf(page, ".notice").toEqual([
    `Waits for job:${child.id}; and for the signal approval`,
  ]);
  await followLink(page, `job:${child.id}`);
  await textsOf(page, ".notice").toEqual(["Waits for a worker"]);
  await page.goBack();
  await followLink(page, "source");
  await textsOf(page, "h1").toEqual(["source"]);
});

test("a job's long log shows its end, and leads to the rest", async () => {
  await server.client.queue("loud").enqueue(1);
  const [job] = await server.client.queue("loud").claim();
  await Promise.all(range(150).map((number) => job.log(`line ${number} ${"x".repeat(40_000)}`)));
  const page = await open("job", { id: job.id });
  await page.getByText("line 149 ").waitFor();
  await page.getByRole("link", { name: "earlier records" }).click();
  await page.getByLabel("Search this run").fill("line 0 ");
  await page.locator("mark").click();
  await textsOf(page, ".inspector pre").toEqual([`line 0 ${"x".repeat(40_000)}`]);
});

test("a binary result is labelled as base64", async () => {
  await ask(server.url, "enqueue", { queue: "bytes", jobs: [{ data: 1 }] });
  const [{ id }] = await server.client.queue("bytes").claim();
  const attempts = [{ id, attempt: 1, complete: { base64: "/wA=" } }];
  await ask(server.url, "finish", { queue: "bytes", attempts });
  await textsOf(await open("job", { id }), ".block").toEqual(["1", "base64: /wA="]);
});

test("a schedule is run, paused and deleted", async () => {
  const queue = server.client.queue("reports");
  await queue.schedule("nightly", 1, { cron: "0 3 1 1 *", tz: "Europe/Berlin" });
  const page = await open("schedules");
  await textsOf(page, "tbody tr").toEqual(
    containing("nightly reports 0 3 1 1 * Europe/Berlin in "),
  );
  await page.getByRole("button", { name: "Run now" }).dblclick({ delay: 150 });
  await press(page, "Pause");
  await textsOf(page, ".named").toEqual(["nightly paused"]);
  expect((await queue.info()).counts.ready).toBe(1);
  await press(page, "Delete…");
  await press(page, "Delete schedule");
  await page.getByText("No schedules yet").waitFor();
});

test("the feed shows records as they are written, and is narrowed", async () => {
  await write("fed-1/usage", "earlier");
  const page = await open("feed", { prefix: "fed-" });
  await textsOf(page, ".payload").toEqual(["earlier"]);
  await write("fed-2", "later");
  await textsOf(page, ".payload").toEqual(["earlier", "later"]);
  await page.getByLabel("Topic").fill("usage");
  await textsOf(page, ".source").toEqual(["fed-1/usage"]);
  await page.goto(address("feed", { prefix: "fed-2", minutes: 1e30 }));
  await textsOf(page, ".payload").toEqual(["later"]);
});

test("consumers are listed with their lag", async () => {
  await write("audited", 1, 2, 3);
  const consumer = await server.client.stream("audited").consumer("audit");
  await consumer.save((await collect(consumer.follow({ wait: false })))[0].position);
  const page = await open("consumers");
  await textsOf(page, "tbody tr").toEqual(containing("audit audited 2 records"));
  await ask(server.url, "trim", { stream: "audited", before: 2, force: true });
  await textsOf(page, "tbody tr").toEqual(containing("audit audited trimmed"));

  const billing = await server.client.feedConsumer("billing", { prefix: "audited" });
  await billing.save((await collect(billing.follow({ wait: false })))[0].position);
  await followLink(page, "Of the feed");
  await textsOf(page, "tbody tr").toEqual(containing("billing the feed"));
});

test("a single server says that it is no cluster, and a cluster's answer is shown by shard", async () => {
  const page = await open("cluster");
  await page.getByText("Not a cluster").waitFor();
  const held = { shard: 0, database: "db", epoch: 4, server: "http://a", renewed_ms: 800 };
  const json = { shard: 0, shards: [held, { shard: 1, database: "db", epoch: 2 }] };
  await page.route(/v1\/shards/, (route) => route.fulfill({ json }));
  await textsOf(page, "tbody tr").toEqual([
    "0 holds default http://a db 4 800 ms ago",
    "1 none db 2",
  ]);
});

test("markup in payloads, names and errors stays text on every page, and fits a phone", async () => {
  const html = `<img src=x onerror="document.title='run'"><b id=markup>&amp;${"W".repeat(80)}`;
  await write(html, html, new Data(html, { contentType: "text/html" }), new StreamLink(html, "x"));
  const id = await deadJob(html, html, html);
  await server.client.queue(html).schedule(html, 1, { cron: "@yearly" });
  const page = await open("workflow", { stream: html }, { viewport: { width: 360, height: 740 } });
  await textsOf(page, ".payload").toEqual([html, html]);
  await page.locator(".payload").first().click();
  await textsOf(page, ".inspector pre").toEqual([html]);
  expect(await page.locator("h1").getAttribute("title")).toBe(html);
  for (const each of [
    page.url(),
    ...["runs", "queues", "schedules"].map((name) => address(name)),
    address("feed", { prefix: "<img" }),
    address("workflows", { prefix: "<img" }),
    address("queue", { queue: html }),
    address("job", { id }),
  ]) {
    await page.goto(each);
    // The last page has the same text, and would otherwise be checked in this one's place.
    await page.reload();
    await page.locator(".card").getByText(html).first().waitFor();
    expect(await page.locator("main img, #markup").count()).toBe(0);
    const overflow = (parts) => parts.some((it) => it.scrollWidth > it.clientWidth);
    expect(await page.locator("html, main, .table").evaluateAll(overflow), each).toBe(false);
  }
  await page.getByRole("combobox").fill("<img");
  await textsOf(page, ".matches strong").toEqual([html, html]);
});

test("an empty namespace, a missing job and an outage each say so, in either look", async () => {
  const page = await open("runs", { namespace: "empty" }, { colorScheme: "dark" });
  await page.getByText("No runs yet").waitFor();
  await page.route("**/v1/list_*", (route) => route.abort());
  await followLink(page, "Queues");
  await page.getByText("Cannot reach the server").waitFor();
  await page.unrouteAll();
  await page.getByText("No queues yet").waitFor();
  await page.goto(address("job", { id: "00000000000fffff" }));
  await textsOf(page, ".notice strong").toEqual(["Not found"]);

  const background = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
  const dark = await background();
  await press(page, "Light or dark");
  expect(await background()).not.toBe(dark);
});

describe("with a secret", () => {
  const secret = "a secret of at least thirty-two bytes";
  const guarded = useServer({ env: { ANABRANCH_SECRET: secret } });

  async function asAdmin(call, fields) {
    const authorization = `Bearer ${await makeToken(secret, "--namespace", "acme")}`;
    return ask(guarded.url, call, fields, { authorization });
  }

  async function signIn(page, ...flags) {
    await page.getByLabel("Token").fill(await makeToken(secret, "--namespace", "acme", ...flags));
    await press(page, "Sign in");
  }

  test("the console asks for a token, and offers only what that token allows", async () => {
    await asAdmin("append", { stream: "mine", entries: [{ data: "hi" }] });
    const page = await openPage(`${guarded.url}/#/workflow?stream=mine`);
    await page.getByLabel("Token").fill("wrong");
    await press(page, "Sign in");
    await page.getByText("That token was refused").waitFor();
    await signIn(page, "--rights", "read", "--workflow", "mine");
    await page.reload();
    await textsOf(page, ".payload, .heading .badge").toEqual(["open", "hi"]);
    await textsOf(page, ".heading button").toEqual([]);
    await textsOf(page, "header nav a").toEqual(["Runs", "Feed"]);
    await page.locator(".payload").click();
    await textsOf(page, ".inspector button").toEqual(["Close"]);
    await page.getByRole("combobox").fill("mi");
    await textsOf(page, ".matches [role=option]").toEqual(["run mine open"]);

    await press(page, "Sign out");
    await signIn(page, "--rights", "read,cancel", "--workflow", "mine");
    await textsOf(page, ".heading button").toEqual(["Cancel…"]);
  });

  test("a token for one queue opens at that queue, and names its namespace", async () => {
    await asAdmin("enqueue", { queue: "mail", jobs: [{ data: "a letter" }] });
    const page = await openPage(guarded.url);
    await signIn(page, "--rights", "read", "--queue", "mail");
    await textsOf(page, "h1, td.half code").toEqual(["mail", "a letter"]);
    await textsOf(page, "main button").toEqual([]);
    await textsOf(page, ".namespace").toEqual(["Namespace acme"]);
  });
});
