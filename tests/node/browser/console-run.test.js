// The console's page for one run.

import { Completed, Data, Failed, JobSpec, Join, StreamLink } from "anabranch";
import { beforeAll, expect, onTestFinished, test } from "vitest";
import { ask } from "../api.js";
import { deferred, range } from "../sdk/harness.js";
import { press, textsOf } from "./chromium.js";
import { containing, followLink, useConsole } from "./console.js";

const { server, open, address, write } = useConsole();
const openRun = (stream, fields, options) => open("workflow", { stream, ...fields }, options);
const choose = (page, name) => page.locator(".lane .name").getByText(name, { exact: true }).click();
const output = (page) => page.getByRole("listbox", { name: "Output" });

/** The text of the row at the top of the output's box, and where it is on the screen. */
const topRow = (page) =>
  output(page).evaluate((list) => {
    const { left, top } = list.getBoundingClientRect();
    const row = document.elementFromPoint(left + 300, top + 2).closest(".line");
    return row && [row.querySelector(".payload")?.textContent, row.getBoundingClientRect().top];
  });

beforeAll(() => write("silent", "only this"));

test("a workflow updates live, shows which child its JOIN waits for, and is cancelled", async () => {
  const links = [new StreamLink("a", "live-a"), new StreamLink("b", "live-b")];
  await write("live", "plan", ...links, new Join("a"), new Join("b"));
  const page = await openRun("live");
  await textsOf(page, ".label").toEqual(["live waits for a", "a awaited", "b open"]);

  await write("live-b", "from b");
  await write("live-a", "from a", new Completed("found it"));
  await textsOf(page, ".label").toEqual(["live waits for b", "a completed", "b awaited"]);
  await textsOf(page, ".payload").toEqual(["plan", "from b", "from a", "found it"]);
  await press(page, "By stream");
  await textsOf(page, ".payload").toEqual(["plan", "from a", "found it", "from b"]);
  expect(await page.evaluate(() => document.activeElement.textContent)).toBe("By stream");
  await choose(page, "a");
  await page.reload();
  await textsOf(page, ".payload").toEqual(["from a", "found it"]);
  await textsOf(page, "[aria-pressed=true]").toEqual(["Text", "By stream"]);

  await press(page, "Cancel…");
  await press(page, "Cancel run");
  await textsOf(page, ".label").toEqual(["live cancelled", "a completed", "b cancelled"]);
  await textsOf(page, ".status").toEqual(["Finished"]);
});

test("a parent that is cancelled at a JOIN says so, and offers no Cancel", async () => {
  await write("held", new StreamLink("a", "held-a"), new Join("a"));
  const page = await openRun("held");
  await textsOf(page, ".label").toEqual(["held waits for a", "a awaited"]);
  await ask(server.url, "cancel", { stream: "held" });
  for (const reloads of [false, true]) {
    if (reloads) await page.reload();
    await textsOf(page, ".label").toEqual(["held cancelled", "a open"]);
    await textsOf(page, ".heading .badge, .heading button").toEqual(["cancelled"]);
  }
});

test("a JOIN that gave up shows its whole patience, live and after a reload", async () => {
  const entries = [
    { open: { name: "a", stream: "patient-a", patience_ms: 1500 } },
    { join: { name: "a" } },
  ];
  await ask(server.url, "append", { stream: "patient", entries });
  const page = await openRun("patient");
  for (const reloads of [false, true]) {
    if (reloads) await page.reload();
    await page.getByText("after 1.5 s").waitFor();
    expect(await page.locator(".track .pause").count()).toBe(1);
  }
});

test("a run that does not exist is not called live, and shows once it begins", async () => {
  const page = await openRun("restart");
  await page.getByText("No such run").waitFor();
  await textsOf(page, ".status").toEqual([]);
  await write("restart", "before");
  await textsOf(page, ".payload").toEqual(["before"]);
  await server.restart("SIGKILL", () => page.getByText("Reconnecting").waitFor());
  await write("restart", "after");
  await textsOf(page, ".payload").toEqual(["before", "after"]);
  await textsOf(page, ".status").toEqual(["Live"]);
});

test("a frozen server is noticed, and so is its return", async () => {
  await write("frozen", 1);
  const page = await openRun("frozen");
  await textsOf(page, ".status").toEqual(["Live"]);
  onTestFinished(() => server.signal("SIGCONT"));
  server.signal("SIGSTOP");
  await textsOf(page, ".outage, .status").toEqual(containing("does not answer", "Reconnecting"));
  server.signal("SIGCONT");
  await textsOf(page, ".outage, .status").toEqual(["Live"]);
});

test("superseded output, skipped links and jobs that are not linked are shown as such", async () => {
  const stream = server.client.stream("marks");
  await stream.producerAt("agent", 1, 0).append("draft");
  const batch = ["final", new StreamLink("child", "marks-child"), new JobSpec("chores", "task")];
  const { jobs } = await stream.producerAt("agent", 2, 0).append(...batch);
  const page = await openRun("marks", { max_depth: 0 });
  const labels = ["marks open", "child skipped: depth"];
  await textsOf(page, ".label").toEqual([...labels, "chores job, no link ready"]);
  await press(page, "Cancel…");
  await textsOf(page, "dialog .notice").toEqual([
    `1 job with no link will be left, and will still run: ${jobs[0]} on chores`,
  ]);
  await press(page, "Go back");
  await server.client.job(jobs[0]).cancel();
  await textsOf(page, ".label").toEqual([...labels, "chores job, no link cancelled"]);

  await textsOf(page, ".void .payload").toEqual(["draft"]);
  await press(page, "Hide superseded");
  await textsOf(page, ".payload").toEqual(["final", "task"]);
  await page.getByText("Follow with wider limits").click();
  await textsOf(page, ".label").toContain("child open");
});

test("a job's steps and waits are on its timeline, and a signal wakes it", async () => {
  const queue = server.client.queue("agents");
  const handle = await queue.enqueue("question");
  const agent = async (job) => {
    await job.step("plan", () =>
      job.step("think", () => job.output.append("an idea").then(() => 1)),
    );
    await job.spawn("tools", 1, { name: "search" });
    return job.waitSignal("approval");
  };
  const [first] = await queue.claim();
  await first.run(agent);
  await first.suspend();

  const page = await openRun(`job:${handle.id}`);
  await textsOf(page, ".label").toEqual([
    "agents job waiting",
    "plan step completed",
    "think step completed",
    "search job ready",
    "signal approval wait waiting",
  ]);
  await textsOf(page, ".notice").toEqual(["Waits for the signal approval"]);
  await choose(page, "think");
  await textsOf(page, ".payload").toEqual(["an idea", "1"]);

  await press(page, "Signal…");
  await page.getByLabel("Value, as JSON").fill("not json");
  await press(page, "Send signal");
  await page.getByLabel("Value, as JSON").fill('{"by": "ops"}');
  await press(page, "Send signal");
  await textsOf(page, ".label").toContain("signal approval wait completed");
  const [second] = await queue.claim();
  let approval;
  await second.run(async (job) => (approval = await agent(job)));
  expect(approval).toEqual({ by: "ops" });
  await followLink(page, "Job details");
  await textsOf(page, "h1").toEqual([`Job ${handle.id}`]);
});

test("a step that LangGraph named by its task's id is called by its node", async () => {
  const { id } = await server.client.queue("graphs").enqueue(1);
  const [job] = await server.client.queue("graphs").claim();
  const update = { type: "updates", node: "writer", data: {} };
  await job.run(async () => {
    for (const name of ["812ba2e5-b5bd-270d-0f28-3c5e0a1b9d47", "mine"]) {
      await job.step(name, () => job.output.append(update).then(() => 1));
    }
  });
  const page = await openRun(`job:${id}`);
  await textsOf(page, ".lane .name").toEqual(["graphs", "writer", "mine"]);
});

test("tokens are joined into text for each stream, and whole messages are not", async () => {
  await write("chat", new StreamLink("a", "chat-a"), "one", "two", { text: "hi", user: 7 });
  const child = server.client.stream("chat-a").producer();
  await child.append("The", " riv");
  await write("chat", { type: "text-delta", delta: "Hel" }, { type: "text-delta", delta: "lo" });
  await child.append("er", " rose", ".");
  await write("chat", { part: "plan", token: "a " }, { part: "answer", token: "b" });
  const message = (content) => ({ type: "messages", node: "agent", data: { id: "m", content } });
  await write("chat", message("Gra"), message([{ type: "text", text: "ph" }]));
  const page = await openRun("chat");
  const texts = ["one", "two", '{"text":"hi","user":7}', "The river rose.", "Hello", "a", "b"];
  await textsOf(page, ".payload").toEqual([...texts, "Graph"]);

  await page.getByLabel("Search this run").fill("RIVER R");
  await textsOf(page, ".payload, mark, .found").toEqual(["1 found", "The river rose.", "river r"]);
  await page.getByLabel("Search this run").fill("(nothing");
  await page.getByText("No match").waitFor();
  await page.getByLabel("Search this run").fill("");
  await press(page, "Records");
  await textsOf(page, ".payload").toContain('{"type":"text-delta","delta":"Hel"}');
});

test("the pieces of a tool call's arguments are joined, and two calls stay apart", async () => {
  const piece = (toolCallId, inputTextDelta) => ({
    type: "tool-input-delta",
    toolCallId,
    inputTextDelta,
  });
  const block = (partial_json) => ({ type: "content_block_delta", delta: { partial_json } });
  await write(
    "calls",
    piece("a", '{"to":'),
    piece("a", "1}"),
    piece("b", "{}"),
    block("[1"),
    block("]"),
  );
  await textsOf(await openRun("calls"), ".payload").toEqual(['{"to":1}', "{}", "[1]"]);
});

test("a run says at its top why it failed, and that it was trimmed", async () => {
  await write("broke", 1, 2, new Failed("out of credit\n  at ask"));
  await ask(server.url, "trim", { stream: "broke", before: 1 });
  await textsOf(await openRun("broke"), ".notice").toEqual([
    "Failed: out of credit",
    "It has been trimmed, and no longer has the records before offset 1.",
  ]);
});

test("a fork marks what it inherited, and its cancel says that it leaves those streams", async () => {
  await write("stem", new StreamLink("old", "stem-old"), { token: "The " }, { token: "first" });
  const fork = await server.client.stream("stem").fork("twig", { before: 2 });
  await fork.producer().append({ token: "second" }, new StreamLink("new", "twig-new"));
  const page = await openRun("twig");
  await textsOf(page, ".label").toEqual(["twig open", "old inherited open", "new open"]);
  await textsOf(page, ".line:has(.inherited) .payload").toEqual(["The"]);
  await press(page, "Cancel…");
  await textsOf(page, "dialog .notice").toEqual(["It inherited 1 open stream, which will go on."]);
  await press(page, "Cancel run");
  await textsOf(page, ".label").toEqual(["twig cancelled", "old inherited open", "new cancelled"]);
  await followLink(page, "stem");
  await textsOf(page, ".payload").toEqual(["The first"]);
  expect(await page.locator(".inherited").count()).toBe(0);
});

test("a fork's text is not joined to its source's, even if no producer tells them apart", async () => {
  const tokens = (...texts) => texts.map((token) => ({ data: { token } }));
  await ask(server.url, "append", { stream: "bare", entries: tokens("a ", "b") });
  const entries = tokens("c ", "d");
  await ask(server.url, "fork_stream", { source: "bare", stream: "bare-2", before: 1, entries });
  await textsOf(await openRun("bare-2"), ".payload").toEqual(["a", "c d"]);
});

test("a run is forked at a row, and the fork does not link to a new stream of its source's name", async () => {
  await write("asked", "question", "answer", new Completed());
  const page = await openRun("asked");
  await page.locator(".payload", { hasText: "answer" }).click();
  await press(page, "Fork here…");
  await page.getByLabel("Name of the fork").fill("asked-again");
  await press(page, "Fork");
  await textsOf(page, "h1, .payload").toEqual(["asked-again", "question"]);
  await textsOf(page, ".crumbs a").toEqual(["Runs", "asked"]);

  await ask(server.url, "delete", { stream: "asked" });
  await write("asked", "another");
  await page.reload();
  await textsOf(page, ".crumbs > span").toEqual(["forked from asked (deleted) at offset 1"]);
  await textsOf(page, ".crumbs a").toEqual(["Runs"]);
});

test("a payload's numbers keep their digits", async () => {
  const data = '{"id":123456789012345678901234,"far":1e400}';
  const entries = `[{"data": ${data}}, {"data": ${data}}]`;
  await ask(server.url, "append", `{"stream": "digits", "entries": ${entries}}`);
  await textsOf(await openRun("digits"), ".payload").toEqual([data, data]);
});

test("a tree of 2,000 children is whole by default, and only the lanes in sight are drawn", async () => {
  await write("wide", ...range(2_000).map((n) => new StreamLink(`c${n}`, `wide-${n}`)));
  await write("wide-1999", "from the last");
  const page = await openRun("wide");
  await textsOf(page, ".sizes").toEqual(containing("2,001 streams"));
  expect(await page.locator(".lane").count()).toBeLessThan(100);
  await page.getByRole("listbox", { name: "Timeline" }).focus();
  await page.keyboard.press("End");
  await page.keyboard.press("Enter");
  await textsOf(page, ".payload").toEqual(["from the last"]);
  await page.reload();
  await textsOf(page, ".lane[aria-selected=true] .name").toEqual(["c1999"]);
});

test("a long run shows its end before it has been read, and then all of it", async () => {
  await write("long", new StreamLink("small", "long-small"));
  await write("long-small", "a small child");
  await server.client.stream("long").producer().pipe(range(50_000));
  const page = await open("queues");
  // The read from the start is cut short, and its resume is held until the end has been seen.
  const resumed = deferred();
  await page.route(/v1\/follow.*after=/, (route) => resumed.then(() => route.continue()));
  await page.route(/v1\/follow\?stream=long&wait/, async (route) => {
    const response = await route.fetch();
    const events = (await response.text()).split("\n\n");
    await route.fulfill({ response, body: `${events.slice(0, -3).join("\n\n")}\n\n` });
  });
  await page.goto(address("workflow", { stream: "long" }));
  await textsOf(page, ".payload").toContain("49999");
  expect(await page.locator(".sizes").count()).toBe(0);
  resumed.resolve();

  await textsOf(page, ".sizes").toEqual(containing("50,003 items"));
  expect(await page.locator(".line").count()).toBeLessThan(80);
  await output(page).evaluate((list) => list.scrollTo(0, list.scrollHeight / 2));
  await expect.poll(async () => Math.abs((await topRow(page))?.[0] - 25_000)).toBeLessThan(100);
  await choose(page, "small");
  await expect.poll(() => topRow(page)).toContain("a small child");
  await press(page, "Only small ✕");

  await page.getByLabel("Search this run").fill("31337");
  await page.locator(".payload", { hasText: "31337" }).click();
  await press(page, "Show in context");
  await textsOf(page, ".payload").toEqual(expect.arrayContaining(["31336", "31337", "31338"]));
}, 60_000);

test("a reader at the end stays there, and rows hold under one who scrolled up", async () => {
  await write("tail", new StreamLink("early", "tail-early"), ...range(200));
  const page = await openRun("tail", { order: "stream" });
  await textsOf(page, ".payload").toContain("199");
  await write("tail", ...range(4).map((it) => new StreamLink(`${it}`, `tail-${it}`)), "last");
  await textsOf(page, ".payload").toContain("last");
  const fromEnd = (list) => list.scrollHeight - list.scrollTop - list.clientHeight;
  await expect.poll(() => output(page).evaluate(fromEnd)).toBeLessThan(1);

  await output(page).evaluate((list) => list.scrollTo(0, 2000));
  await expect.poll(async () => Number((await topRow(page))?.[0])).toBeLessThan(100);
  const before = await topRow(page);
  await write("tail-early", ...range(50).map((it) => `above${it}`));
  await textsOf(page, ".sizes").toEqual(containing("261 items"));
  expect(await topRow(page)).toEqual(before);
  await press(page, "↓ Latest");
  await textsOf(page, ".payload").toContain("last");
});

test("the keyboard walks the output, and opens and closes a row", async () => {
  await write("keys", 1, new Data(2, { headers: { kind: "second" } }), 3);
  const page = await openRun("keys");
  await output(page).focus();
  for (const key of ["Home", "Enter", "ArrowDown"]) await page.keyboard.press(key);
  await textsOf(page, ".inspector").toEqual(containing('{"kind":"second"}'));
  await page.keyboard.press("Escape");
  await textsOf(page, ".inspector").toEqual([]);
});

test("more live runs than a browser has connections are all kept up to date", async () => {
  await write("tabs", "first");
  const first = await openRun("tabs");
  const tabs = [first];
  while (tabs.length < 7) {
    tabs.push(await first.context().newPage());
    await tabs.at(-1).goto(first.url());
    await textsOf(tabs.at(-1), ".status").toEqual(["Live"]);
  }
  await write("tabs", "second");
  for (const tab of tabs) await textsOf(tab, ".payload").toEqual(["first", "second"]);
}, 60_000);

test("a day's silence is drawn short, and is still counted in full", async () => {
  await write("slow", "asked");
  const page = await open("queues");
  await page.route(/v1\/follow\?stream=slow&wait/, async (route) => {
    const response = await route.fetch();
    const dayBefore = (_, time) => `"time":"${new Date(Date.parse(time) - 864e5).toISOString()}"`;
    await route.fulfill({
      response,
      body: (await response.text()).replace(/"time":"(.*?)"/, dayBefore),
    });
  });
  await page.goto(address("workflow", { stream: "slow" }));
  await textsOf(page, ".totals").toEqual(["24 h"]);
  await write("slow", "answered");
  await textsOf(page, ".payload").toEqual(["asked", "answered"]);
  const widthOf = async (selector) => (await page.locator(selector).boundingBox()).width;
  await expect
    .poll(async () => (await widthOf(".shortened")) / (await widthOf(".track")))
    .toBeLessThan(0.3);
});

test("a silent run's time goes on, and it says for how long it has been silent", async () => {
  const page = await openRun("silent");
  const sizes = /^1 stream · 1 item · [\d.]+ (s|min).* · silent for \d+ (s|min)$/;
  await textsOf(page, ".sizes").toEqual([expect.stringMatching(sizes)]);
});
