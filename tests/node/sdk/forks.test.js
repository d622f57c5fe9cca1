import { ConflictError } from "anabranch";
import { expect, test } from "vitest";
import { collect, dataOf, useServer } from "./harness.js";

const server = useServer();

test("a fork has its source's first records, and says where from", async () => {
  const chat = server.client.stream("chat");
  await chat.producer().append(0, 1, 2);
  const { streamId } = await chat.info();
  const fork = await chat.fork("again", { before: 2 });
  await fork.producer().append("other");
  await expect(chat.fork("again", { before: 1 })).rejects.toThrow(ConflictError);
  const brief = await chat.fork("brief", { idleExpiryMs: 60_000 });
  expect(await brief.info()).toMatchObject({ next: 3, idleExpiryMs: 60_000 });

  await chat.delete();
  expect(dataOf(await collect(fork.read()))).toEqual([0, 1, "other"]);
  expect((await fork.info()).forkedFrom).toEqual({ stream: "chat/events", streamId, before: 2 });
});
