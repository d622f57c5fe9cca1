// Kills the worker and the server in the middle of each call of an agent, under live readers.

import { expect, test } from "vitest";
import { collect, useServer } from "../sdk/harness.js";
import { CALLS } from "./agent.js";
import {
  openChat,
  plain,
  reloaded,
  routeTo,
  settles,
  startInApp,
  textOf,
  watch,
} from "./harness.js";

const server = useServer();

/** What a reader shows once the agent hangs at each call. */
const SHOWN = {
  plan: /another answer/,
  gauge: /"reading".*"output-error"/,
  dig: /another answer/,
  archive: /tool-archive[^}]*input-available/,
  notes: /1910.*another answer/,
  summary: /another answer/,
};

test("no finished call runs again, and every reader ends with the undisturbed message", async () => {
  const { client, url } = server;
  const queue = client.queue("researchers");
  await queue.configure({ leaseMs: 3000, backoffMs: 1, maxBackoffMs: 1 });
  const fetch = routeTo({ client, queue: queue.name });
  const first = startInApp("test/worker.js", { ANABRANCH_URL: url });

  const calm = openChat(fetch, "calm");
  await calm.sendMessage({ text: "Why?" });
  const undisturbed = plain(calm.lastMessage.parts);
  const summary = textOf(calm.lastMessage);
  expect(summary).toMatch(/^Let me look.\|To sum up.*line is down.*4.2.*Found archive.*1910/);
  expect(undisturbed.map(({ type }) => type)).toEqual([
    ...["step-start", "reasoning", "text", "tool-gauge", "tool-broken"],
    ...["step-start", "tool-research", "step-start", "text"],
  ]);

  const cases = await Promise.all(
    Object.entries(SHOWN).map(async ([hangAt, shown]) => {
      const chat = openChat(fetch, hangAt);
      void chat.sendMessage({ text: "Why?" }, { body: { hangAt } });
      await expect.poll(() => JSON.stringify(chat.messages)).toMatch(shown);
      const { id } = (await collect(queue.jobs())).find(({ data }) => data.chatId === hangAt);
      const { stream } = client.job(id);
      const [watcher, joined] = [watch(stream), openChat(fetch, hangAt)];
      void joined.resumeStream();
      await expect.poll(() => JSON.stringify(watcher.latest) ?? "").toMatch(shown);
      await expect.poll(() => JSON.stringify(joined.messages)).toMatch(shown);
      return { hangAt, chat, joined, stream, watcher };
    }),
  );
  await first.stop();
  await server.restart("SIGKILL");
  const second = startInApp("test/worker.js", { ANABRANCH_URL: url });

  for (const { hangAt, chat, joined, stream, watcher } of cases) {
    await Promise.all([settles(chat, summary), settles(joined, summary)]);
    const messages = plain(chat.messages);
    expect(messages.slice(1), hangAt).toMatchObject([{ role: "assistant" }]);
    expect(messages[1].parts, hangAt).toEqual(undisturbed);
    expect(plain(joined.messages), hangAt).toEqual(messages);
    expect(await reloaded(openChat(fetch, hangAt)), hangAt).toEqual(messages);
    expect(await watcher.done, hangAt).toEqual(messages[1]);
    expect(await watch(stream).done, hangAt).toEqual(messages[1]);

    const calls = [...first.lines, ...second.lines].filter((line) => line.startsWith(`${hangAt} `));
    expect(calls.sort()).toEqual([...CALLS, hangAt].map((call) => `${hangAt} ${call}`).sort());
  }
}, 60_000);
