import { createServer } from "node:http";
import { buffer } from "node:stream/consumers";
import { NotFoundError, verifyPush } from "anabranch";
import { expect, test } from "vitest";
import { collect, deferred, listen, useServer } from "./harness.js";

const server = useServer();

test("each tick enqueues a job that knows its time", async () => {
  const queue = server.client.queue("reports");
  const options = { everyMs: 100, missed: "all", maxAttempts: 2 };
  const declared = await queue.schedule("fast", { user_id: 1 }, options);
  expect(declared).toMatchObject({
    data: { user_id: 1 },
    everyMs: 100,
    options: { maxAttempts: 2 },
  });
  for (const offset of [0, 100, 200]) {
    const [job] = await queue.claim({ waitMs: 20_000 });
    expect([job.data, job.tick - declared.nextTick]).toEqual([{ user_id: 1 }, offset]);
  }
  const paused = await queue.pauseSchedule("fast");
  expect(paused).toMatchObject({ paused: true, lastTick: expect.any(Date) });
  expect(await collect(queue.schedules())).toEqual([paused]);
  expect(await collect(server.client.schedules())).toContainEqual(paused);
  expect((await queue.resumeSchedule("fast")).paused).toBe(false);
  await queue.deleteSchedule("fast");
  await expect(queue.getSchedule("fast")).rejects.toThrow(NotFoundError);
  await expect(queue.schedule("bad", 1, { cron: "61 * * * *" })).rejects.toThrow(/"61 \* /);
});

test("a push delivery has its tick in a header, and under its signature", async () => {
  const [secret, received] = ["a secret of at least thirty-two bytes", deferred()];
  const target = createServer(async (request, reply) => {
    received.resolve({ headers: request.headers, body: await buffer(request) });
    reply.end();
  });
  const queue = server.client.queue("pushed");
  await queue.pushTo(await listen(target), { secret });
  await queue.schedule("leap", null, { cron: "0 0 29 2 *" });
  const job = await queue.runSchedule("leap");
  const [request, tick] = [await received, (await job.info()).headers["anabranch-tick"]];
  expect(request.headers["anabranch-tick"]).toBe(tick);
  expect(await verifyPush(request, secret)).toMatchObject({ id: job.id, tick: new Date(tick) });
});
