// What the console's tests share: a server, and ways to fill it and to open its pages.

import { JobError } from "anabranch";
import { expect } from "vitest";
import { useServer } from "../sdk/harness.js";
import { useBrowser } from "./chromium.js";

export function useConsole() {
  const [server, openPage] = [useServer(), useBrowser()];
  const address = (name, query) => `${server.url}/#/${name}?${new URLSearchParams(query)}`;
  const write = (stream, ...batch) =>
    server.client
      .stream(stream)
      .producer()
      .append(...batch);

  async function deadJob(queueName, payload, error) {
    const queue = server.client.queue(queueName);
    await queue.enqueue(payload);
    const [job] = await queue.claim();
    job.log(`log: ${error}`);
    await job.fail(new JobError(error, { permanent: true }));
    return job.id;
  }

  const open = (name, query, options) => openPage(address(name, query), options);
  return { server, openPage, address, open, write, deadJob };
}

export const containing = (...texts) => texts.map((text) => expect.stringContaining(text));

export const followLink = (page, name) => page.getByRole("link", { name, exact: true }).click();
