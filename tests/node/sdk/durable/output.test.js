// A reader who applies `superseded` sees each piece of a durable job's output once, in order.

import { Client, JobError, JobSpec } from "anabranch";
import { expect, test } from "vitest";
import { collect, dataOf, deferred, range, useServer } from "../harness.js";
import { startCase } from "./harness.js";

const server = useServer();
const PIECES = ["before", "outer 1", "inner", "outer 2", "between", "a line", "last", "after"];

test.for(PIECES)("output shows once and in order after a crash behind %s", async (crashAfter) => {
  const it = await startCase(server.client);
  const handler = async (job) => {
    const say = async (piece) => {
      void (piece === "a line" ? job.log(piece) : job.output.append(piece));
      if (piece === crashAfter) await it.crashOn(job, 1, 2);
    };
    await say("before");
    await job.step("outer", async () => {
      await say("outer 1");
      await job.step("inner", () => say("inner"));
      await say("outer 2");
    });
    await say("between");
    await say("a line");
    await job.step("last", () => say("last"));
    await say("after");
  };
  for (const ending of ["crashed", "crashed", undefined]) {
    expect(await it.attempt(handler)).toBe(ending);
  }
  expect(await it.shown()).toEqual(PIECES);
});

test("a step beside a finished one is superseded alone, though both pipe at once", async () => {
  const [it, isDone] = [await startCase(server.client), deferred()];
  const handler = async (job) => {
    await Promise.all([
      job.step("slow", async () => {
        await job.output.pipe(range(3).map(() => `slow ${job.attempt}`));
        await isDone;
        await it.crashOn(job, 1);
      }),
      job.step("quick", () => job.output.pipe(range(3).map(() => "quick"))).then(isDone.resolve),
    ]);
  };
  await it.attempt(handler);
  await it.attempt(handler);
  expect(await it.shown()).toEqual(["quick", "quick", "quick", "slow 2", "slow 2", "slow 2"]);
});

test("steps that pipe at once each gather their own batches", async () => {
  const it = await startCase(server.client);
  const tokens = (name) => range(500).map((number) => `${name} ${number}`);
  const handler = async (job) => {
    const say = (name) => job.step(name, () => job.output.pipe(tokens(name)));
    await Promise.all([say("a"), say("b"), job.output.pipe(tokens("outside"))]);
    return job.output.sequence;
  };
  expect(await it.attempt(handler)).toBeLessThan(20);
  const records = await collect(it.handle.stream.read());
  const writtenBy = (start) =>
    dataOf(records.filter(({ producer }) => producer?.startsWith(start)));
  expect(["worker/step:a#1", "worker/step:b#1"].map(writtenBy)).toEqual(["a", "b"].map(tokens));
  expect(await it.shown()).toHaveLength(1500);
});

test("a resume after a wait repeats and supersedes nothing", async () => {
  const it = await startCase(server.client);
  const handler = async (job) => {
    range(job.attempt).forEach(() => job.log(`attempt ${job.attempt}`));
    await job.output.append("first");
    const enqueued = job.output.enqueue(it.children.name, "once");
    const beside = job.output.append("beside 1").then(() => job.output.append("beside 2"));
    await Promise.all([job.waitSignal("go"), beside]);
    job.log("awake");
    job.output.append("second");
    return (await enqueued).jobs;
  };
  expect(await it.attempt(handler)).toBe("waits");
  await it.handle.signal("go");
  const ids = await it.attempt(handler);
  expect((await it.claimChildren()).map(({ id }) => id)).toEqual(ids);
  const pieces = ["attempt 1", "first", "beside 1", "beside 2", "awake", "second"];
  expect(await it.shown()).toEqual(pieces);
  expect(await it.records()).not.toContain("superseded");
});

test("what a generator yields shows once, however each run gathers it into batches", async () => {
  const it = await startCase(server.client);
  async function* handler(job) {
    yield* range(1500);
    await job.step("ask", () => void job.output.append("asked"));
    yield* ["a", "b", "c"];
    await it.crashOn(job, 1);
    yield await job.waitSignal("go");
    return "done";
  }
  expect([await it.attempt(handler), await it.attempt(handler)]).toEqual(["crashed", "waits"]);
  await it.handle.signal("go", "last");
  expect(await it.attempt(handler)).toBe("done");
  expect(await it.shown()).toEqual([...range(1500), "asked", "a", "b", "c", "last"]);
});

test("output that a deployment removed mutes nothing new", async () => {
  const it = await startCase(server.client);
  const handler = async (job) => {
    if (job.attempt === 1) await job.output.append("old");
    await job.step("ask", () => it.call("a"));
    await it.crashOn(job, 1);
    await job.output.append("new");
  };
  await it.attempt(handler);
  await it.attempt(handler);
  expect(await it.shown()).toEqual(["old", "new"]);
});

test("what a step's leftover task writes is outside that step", async () => {
  const [it, isDone] = [await startCase(server.client), deferred()];
  const handler = async (job) => {
    let late;
    await job.step("ask", () => void (late = isDone.then(() => job.output.append("late"))));
    isDone.resolve();
    await late;
    await job.waitSignal("go");
  };
  expect(await it.attempt(handler)).toBe("waits");
  await it.handle.signal("go");
  await it.attempt(handler);
  expect(await it.shown()).toEqual(["late"]);
});

test("a child stream ends with its step or its attempt", async () => {
  const [it, tools] = [await startCase(server.client), []];
  const handler = async (job) => {
    const across = job.output.child("across");
    await across.append("across 1");
    await job.step("first", () => it.call("first"));
    await it.crashOn(job, 1);
    await job.step("second", async () => {
      tools.push(job.output.child("tool"));
      await tools.at(-1).append("tool");
      await it.crashOn(job, 2);
    });
    across.append("across 2");
    across.close();
  };
  for (const ending of ["crashed", "crashed", undefined]) {
    expect(await it.attempt(handler)).toBe(ending);
  }
  expect(await it.shown()).toEqual(["across 1", "tool", "across 2"]);
  const outcomes = await Promise.all(tools.map((tool) => server.client.stream(tool).outcome()));
  expect(outcomes).toEqual([{ state: "cancelled" }, { state: "cancelled" }]);
});

test("what a step writes to a child stream that was opened outside it is its own", async () => {
  const [it, isDone] = [await startCase(server.client), deferred()];
  const handler = async (job) => {
    const tool = job.output.child("tool");
    const slow = job.step("slow", async () => {
      await tool.append(`slow ${job.attempt}`);
      await isDone;
      await it.crashOn(job, 1);
    });
    await job.step("quick", () => void tool.append("quick"));
    isDone.resolve();
    await slow;
    await tool.append("outside");
  };
  for (const ending of ["crashed", undefined]) expect(await it.attempt(handler)).toBe(ending);
  expect(await it.shown()).toEqual(["quick", "slow 2", "outside"]);
});

test("a child stream stays its opener's though a step writes to it before its link has landed", async () => {
  const [it, mayLand] = [await startCase(server.client), deferred()];
  const fetch = async (url, init) => {
    if (init.body?.includes('"tool"')) await mayLand;
    return globalThis.fetch(url, init);
  };
  it.queue = new Client(server.url, { fetch }).queue(it.queue.name);
  const handler = async (job) => {
    const tool = job.output.child("tool");
    await job.step("write", async () => {
      // These calls give the link time to leave alone, and the batch time to overtake it.
      await job.renew();
      tool.append("inside".padEnd(300_000));
      for (let left = 5; left > 0; left--) await job.renew();
      mayLand.resolve();
    });
    await tool.append("outside");
  };
  expect(await it.attempt(handler)).toBe(undefined);
  expect((await it.shown()).map((text) => text.trim())).toEqual(["inside", "outside"]);
});

test("a record lands behind the child streams' output that it seals", async () => {
  const it = await startCase(server.client);
  // It is so large that it shares no request with the job's own stream.
  const output = "slow to arrive".padEnd(300_000);
  const fetch = async (url, init) => {
    if (init.body?.includes("slow to arrive") && it.ran.length < 2) throw new TypeError("lost");
    return globalThis.fetch(url, init);
  };
  it.queue = new Client(server.url, { fetch, retryTimeMs: 100 }).queue(it.queue.name);
  const handler = async (job) => {
    it.call("attempt");
    job.output.child("tool").append(output);
    await job.step("ask", () => {});
  };
  expect(await it.attempt(handler)).toMatch(/^retry: gave up/);
  await it.attempt(handler);
  expect(await it.shown()).toEqual([output]);
});

test("branches that write in another order on a replay repeat nothing", async () => {
  const it = await startCase(server.client);
  const handler = async (job) => {
    const [isStarted, isDone] = [deferred(), deferred()];
    // As with a plain timer, the late branch starts during the early step only if that really runs.
    const early = async () => {
      await job.output.append("start early");
      await job.step("early", () => isStarted);
      await job.output.append("done");
      isDone.resolve();
    };
    const late = async () => {
      if (job.attempt > 1) await isDone;
      await job.output.append("start late");
      isStarted.resolve();
      await job.step("late", () => isDone);
      await job.output.append("done");
    };
    await Promise.all([early(), late()]);
    await job.step("seal", () => {});
    await it.crashOn(job, 1, 2);
    await job.output.append("done");
  };
  for (const ending of ["crashed", "crashed", undefined]) {
    expect(await it.attempt(handler)).toBe(ending);
  }
  expect(await it.shown()).toEqual(["start early", "start late", "done", "done", "done"]);
});

test("a seal has the sums of at most 256 batches that were sent since the seal before", async () => {
  const it = await startCase(server.client);
  const handler = async (job) => {
    await job.output.pipe(range(300));
    await job.step("first", () => {});
    await it.crashOn(job, 1);
    await Promise.all([job.log("a line"), job.output.enqueue(it.children.name, "has no sum")]);
    await job.step("second", () => {});
  };
  await it.attempt(handler);
  await it.attempt(handler);
  const records = await collect(it.handle.stream.read());
  const seals = records.flatMap(({ headers }) => JSON.parse(headers?.["anabranch-sealed"] ?? "[]"));
  expect(seals.map(({ sums }) => sums.length)).toEqual([256, 1]);
});

test("a closed child stream shows once after a crash, and after a retry", async () => {
  const it = await startCase(server.client);
  await it.handle.cancel();
  const run = server.client.stream(it.queue.name);
  const producer = run.producer();
  const { jobs } = await producer.append(new JobSpec(it.queue.name, "job", { link: "agent" }));
  const handler = (job) =>
    job.step("work", async () => {
      const tool = job.output.child("tool");
      await Promise.all([tool.append("beside"), tool.close()]);
      await job.output.append("own");
      if (job.id !== jobs[0]) return;
      await it.crashOn(job, 1);
      throw new JobError("a bug", { permanent: true });
    });
  for (const ending of ["crashed", "dead: a bug"]) expect(await it.attempt(handler)).toBe(ending);
  await server.client.job(jobs[0]).retry();
  await it.attempt(handler);
  await producer.close();
  expect(await it.shown(run)).toEqual(["beside", "own"]);
});

test("what a child stream is given while a record is on its way lands behind that record", async () => {
  const [it, isSent, mayLand] = [await startCase(server.client), deferred(), deferred()];
  const fetch = async (url, init) => {
    if (init.body?.includes('"finished"')) await (isSent.resolve(), mayLand);
    return globalThis.fetch(url, init);
  };
  it.queue = new Client(server.url, { fetch }).queue(it.queue.name);
  const handler = async (job) => {
    const tool = job.output.child("tool");
    const step = job.step("seal", () => {});
    await isSent;
    const written = tool.append("unsealed");
    // These calls give the batch time to overtake the record, if it can.
    for (let left = 5; left > 0; left--) await job.renew();
    mayLand.resolve();
    await Promise.all([step, written]);
    await it.crashOn(job, 1);
  };
  await it.attempt(handler);
  await it.attempt(handler);
  expect(await it.shown()).toEqual(["unsealed"]);
});
