// Waits for a time, for other jobs and for signals, and how a durable job is cancelled and retried.

import { getEventListeners } from "node:events";
import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import { ChildError, JobError, TimeoutError, WorkerPool } from "anabranch";
import { expect, onTestFinished, test } from "vitest";
import { collect, deferred, failureOf, range, useServer } from "../harness.js";
import { HOUR_MS, startCase } from "./harness.js";

const server = useServer();

function startPool(queue, handler, workers = 1) {
  const warnings = [];
  const pool = new WorkerPool(queue, handler, { workers, onWarning: (it) => warnings.push(it) });
  onTestFinished(() => pool.shutdown(0));
  return Object.assign(pool, { warnings });
}

const stateOf = (handle) => expect.poll(async () => (await handle.info()).state);

test("a waiting job shows what it waits for", async () => {
  const it = await startCase(server.client);
  expect(await it.attempt((job) => job.sleep(HOUR_MS + 0.5))).toBe("waits");
  const { state, waits, enqueued } = await it.handle.info();
  expect([state, waits]).toMatchObject(["waiting", [{ key: "sleep:#1", open: 0 }]]);
  expect(waits[0].until - enqueued).toBeGreaterThan(HOUR_MS - 60_000);
  expect((await it.queue.info()).counts.waiting).toBe(1);
  expect(await it.records()).toEqual(["job", "started", "waiting", "suspended"]);
});

test("more parents than workers wait for children in their own queue", async () => {
  const queue = server.client.queue("families");
  const handler = async (job) => {
    if (job.data !== "parent") return job.data;
    return job.waitAll(await Promise.all(range(10).map((child) => job.spawn(queue, child))));
  };
  const parents = await queue.enqueueAll(range(8).map(() => "parent"));
  const { warnings } = startPool(queue, handler, 2);
  for (const parent of parents) expect(await parent.result()).toEqual(range(10));
  expect([(await queue.info()).counts.succeeded, warnings]).toEqual([8 * 11, []]);
});

test("a spawn takes a job's options, and need not be awaited", async () => {
  const it = await startCase(server.client);
  const handler = async (job) => {
    await job.step("first", () => {});
    await it.crashOn(job, 1);
    void job.spawn(it.children.name, "child", { priority: 3 });
  };
  await it.attempt(handler);
  await it.attempt(handler);
  const [child] = await it.claimChildren();
  expect(await child.handle.info()).toMatchObject({ data: "child", priority: 3 });
});

test("a wait gives each ending in order, and keeps it", async () => {
  const it = await startCase(server.client);
  const handler = async (job) => {
    const names = ["good", "dead", "cancelled"];
    const children = await Promise.all(names.map((name) => it.spawn(job, name)));
    it.settled = await job.waitAll(children, { returnErrors: true });
    await it.crashOn(job, 2);
    return [await job.waitAll([]), await job.waitAll(children)];
  };
  expect(await it.attempt(handler)).toBe("waits");
  const [good, dead, cancelled] = await it.claimChildren();
  await cancelled.handle.cancel();
  await dead.fail(new JobError("broken", { permanent: true }));
  await good.complete("good");
  expect(await it.attempt(handler)).toBe("crashed");
  expect(await it.attemptPastWaits(handler)).toBe(`dead: job ${dead.id} failed: broken`);
  expect(it.settled).toEqual(["good", expect.any(ChildError), expect.any(ChildError)]);
  expect(it.settled[2]).toMatchObject({ id: cancelled.id, outcome: { state: "cancelled" } });
});

test("a waitAll may name more jobs than one of the engine's waits can", async () => {
  const it = await startCase(server.client);
  const children = await it.children.enqueueAll(["a", "b", "c"]);
  for (const child of await it.claimChildren()) await child.complete(child.data);
  const picks = range(10_001).map((index) => index % 3);
  const results = await it.attemptPastWaits((job) => job.waitAll(picks.map((at) => children[at])));
  expect(results).toEqual(picks.map((at) => "abc"[at]));
});

test("waitAny gives the first to finish, on every resume", async () => {
  const it = await startCase(server.client);
  const handler = async (job) => {
    const children = await Promise.all(["a", "b", "c"].map((name) => it.spawn(job, name)));
    const { index, child, result } = await job.waitAny(children);
    await it.crashOn(job, 2);
    const second = await job.waitAny(children.slice(0, 2), { returnErrors: true });
    return [index, child === children[2], result, second.index, second.result.name];
  };
  expect(await it.attempt(handler)).toBe("waits");
  const [a, b, c] = await it.claimChildren();
  await c.complete("c");
  expect(await it.attempt(handler)).toBe("crashed");
  await b.handle.cancel();
  await a.complete("a");
  expect(await it.attempt(handler)).toEqual([2, true, "c", 1, "ChildError"]);
});

test("a wait ends beside a running step, and does not cut it off", async () => {
  const [it, isAwake] = [await startCase(server.client), deferred()];
  const handler = async (job) => {
    const long = job.step("long", () => isAwake.then(() => it.call("long")));
    await job.sleep(50);
    isAwake.resolve();
    return long;
  };
  expect(await it.attempt(handler)).toBe("long");
});

test("a job is suspended once the step beside its wait has finished", async () => {
  const it = await startCase(server.client);
  const isWaiting = () => expect.poll(() => it.records()).toContain("waiting");
  const long = () => isWaiting().then(() => it.call("long"));
  const handler = (job) => Promise.all([job.step("long", long), job.waitSignal("go")]);
  expect(await it.attempt(handler)).toBe("waits");
  await it.handle.signal("go");
  expect([await it.attempt(handler), it.ran]).toEqual([["long", null], ["long"]]);
});

test("no catch sees a suspension, and nothing holds on to the handler", async () => {
  const [it, lasting, seen] = [await startCase(server.client), new AbortController(), []];
  const { warnings } = startPool(it.queue, async (job, signal) => {
    const state = {};
    it.state = new WeakRef(state);
    signal.addEventListener("abort", () => {
      const late = [job.step("late", () => it.call("late")), job.output.append("late")];
      for (const call of late) call.finally(() => seen.push("settled"));
    });
    try {
      await Promise.race([job.sleep(HOUR_MS, lasting), job.waitSignal("go", { signal })]);
    } finally {
      seen.push(state);
    }
  });
  await stateOf(it.handle).toBe("waiting");
  setFlagsFromString("--expose-gc");
  const collectGarbage = runInNewContext("gc");
  await expect.poll(() => (collectGarbage(), it.state.deref())).toBeUndefined();
  expect([seen, it.ran, warnings, getEventListeners(lasting.signal, "abort")].flat()).toEqual([]);
});

test("signals are taken in order, whether they come early or late", async () => {
  const it = await startCase(server.client);
  const handler = async (job) => {
    const taken = [];
    while (taken.length < 3) taken.push(await job.waitSignal("number"));
    return taken;
  };
  const sendTwo = (value) => it.handle.signal("number", value, { idempotencyKey: "two" });
  await it.handle.signal("number", 1);
  await it.handle.signal("other", 0);
  expect(await sendTwo(2)).toEqual({ duplicate: false });
  expect(await it.attempt(handler)).toBe("waits");
  expect((await it.handle.info()).waits).toMatchObject([{ signal: "number" }]);
  expect(await sendTwo(2)).toEqual({ duplicate: true });
  expect((await failureOf(sendTwo(5))).kind).toBe("divergent");
  await it.handle.signal("number", 3);
  expect(await it.attempt(handler)).toEqual([1, 2, 3]);
  expect((await failureOf(it.handle.signal("number", 4))).kind).toBe("conflict");
});

test("a time-out stays a time-out, and is permanent if nothing catches it", async () => {
  const it = await startCase(server.client);
  const handler = async (job) => {
    const error = await failureOf(job.waitSignal("approval", { timeoutMs: 1 }));
    if (it.ran.length === 0) await it.crashOn(job, (it.call("crash"), job.attempt));
    it.got = [error, await job.waitSignal("approval")];
    throw error;
  };
  expect(await it.attemptPastWaits(handler)).toBe("crashed");
  await it.handle.signal("approval", "late");
  expect(await it.attempt(handler)).toBe("dead: the signal approval did not come in time");
  expect(it.got).toEqual([expect.any(TimeoutError), "late"]);
});

test("a signal between the last look and the verdict wakes the job", async () => {
  const it = await startCase(server.client);
  const [job, handler] = [await it.claim(), (job) => job.waitSignal("go")];
  expect(await job.run(handler)).toEqual({ isWaiting: true });
  await it.handle.signal("go", true);
  await job.suspend();
  expect(await it.attempt(handler)).toBe(true);
});

test.for([
  ["before", true],
  ["after", false],
])("the loser of a race leaves the next wait a signal that comes %s it", async ([, isEarly]) => {
  const it = await startCase(server.client);
  const handler = async (job) => {
    const race = new AbortController();
    const winner = await Promise.race([job.waitSignal("stop", race), job.waitSignal("rest", race)]);
    race.abort();
    const next = await job.waitSignal("stop");
    await job.waitSignal("end");
    return [winner, next];
  };
  expect(await it.attempt(handler)).toBe("waits");
  await it.handle.signal("rest", "rested");
  if (!isEarly) expect(await it.attempt(handler)).toBe("waits");
  await it.handle.signal("stop", "now");
  expect(await it.attempt(handler)).toBe("waits");
  await it.handle.signal("end");
  expect(await it.attempt(handler)).toEqual(["rested", "now"]);
});

test("a cancel reaches what a job spawned, quietly, and a cascade all that it links", async () => {
  const [it, isRunning] = [await startCase(server.client), deferred()];
  const pool = startPool(it.queue, async (job, signal) => {
    await job.output.link("linked", "elsewhere");
    it.child = await it.spawn(job, "child");
    const busy = async () => {
      isRunning.resolve();
      while (!signal.aborted) await job.log("working");
    };
    await Promise.all([job.waitAll([it.child]), job.step("busy", busy)]);
  });
  await isRunning;
  await it.handle.cancel();
  await stateOf(it.child).toBe("cancelled");
  await pool.shutdown();
  expect(pool.warnings).toEqual([]);
  const linked = server.client.stream("elsewhere");
  expect((await linked.info()).state).toBe("open");
  await it.handle.cancel({ cascade: true });
  expect(await linked.outcome()).toEqual({ state: "cancelled" });
});

test("a successor keeps the steps and the signals of a dead job, and begins its waits afresh", async () => {
  const it = await startCase(server.client);
  const handler = async (job) => {
    const plan = await job.step("plan", () => it.call("plan"));
    const check = () => {
      if (job.id === job.origin) throw new JobError("a bug", { permanent: true });
    };
    const [late] = await Promise.all([job.waitSignal("late"), job.step("check", check)]);
    return [plan, await job.waitSignal("early"), late];
  };
  await it.handle.signal("early", "early");
  expect(await it.attempt(handler)).toBe("dead: a bug");
  const successor = await it.handle.retry();
  expect(await it.handle.info()).toMatchObject({ state: "dead", successor: successor.id });
  expect(await it.attempt(handler)).toBe("waits");
  await it.handle.signal("late", "late");
  expect([await it.attempt(handler), it.ran]).toEqual([["plan", "early", "late"], ["plan"]]);
});

test.for(["waitAll", "waitAny"])(
  "a %s that a deployment adds gets its own results",
  async (call) => {
    const it = await startCase(server.client);
    const children = await it.children.enqueueAll(["old", "new"]);
    for (const child of await it.claimChildren()) await child.complete(child.data);
    const handler = (picks) => async (job) => {
      const results = [];
      for (const pick of picks) results.push(await job[call]([children[pick]]));
      await job.waitSignal("go");
      return results.map((given) => given.result ?? given[0]);
    };
    expect(await it.attempt(handler([0]))).toBe("waits");
    await it.handle.signal("go");
    expect(await it.attemptPastWaits(handler([1, 0]))).toEqual(["new", "old"]);
    const name = `job:${children[0].id}%2Fevents`;
    const producers = (await collect(it.handle.stream.read())).map(({ producer }) => producer);
    expect(producers).toContain(`worker/${call.slice(4).toLowerCase()}:${name}..${name}*1#1`);
  },
);

test.for([
  ["itself", (error) => error],
  ["a cause", (cause) => new Error(cause.message, { cause })],
  ["a member of a group", (error) => new AggregateError([error], error.message)],
])("a successor waits afresh after a time-out that killed its job, as %s", async ([, wrap]) => {
  const it = await startCase(server.client);
  const handler = async (job) => {
    const caught = await failureOf(job.waitSignal("hint", { timeoutMs: 1 }));
    const timeoutMs = job.id === job.origin ? 1 : HOUR_MS;
    const approval = job.waitSignal("approval", { timeoutMs });
    return [caught.name, await approval.catch((error) => Promise.reject(wrap(error)))];
  };
  expect(await it.attemptPastWaits(handler)).toBe("dead: the signal approval did not come in time");
  const successor = await it.handle.retry();
  await successor.signal("hint");
  expect(await it.attempt(handler)).toBe("waits");
  await successor.signal("approval", "yes");
  expect(await it.attempt(handler)).toEqual(["TimeoutError", "yes"]);
});

test.for(["step", "sleep"])(
  "a %s that wins a race of the two wins it on a replay",
  async (winner) => {
    const [it, isDecided, winners] = [await startCase(server.client), deferred(), []];
    const handler = async (job) => {
      const step = job.step("slow", () =>
        winner === "step" ? winner : isDecided.then(() => "step"),
      );
      const sleep = job.sleep(winner === "step" ? 50 : 1).then(() => "sleep");
      winners.push(await Promise.race([step, sleep]));
      isDecided.resolve();
      // A replay then has the results of both.
      await Promise.all([step, sleep]);
      if (it.ran.length === 0) await it.crashOn(job, (it.call("crash"), job.attempt));
    };
    expect(await it.attemptPastWaits(handler)).toBe("crashed");
    await it.attempt(handler);
    expect(winners.length).toBeGreaterThan(1);
    expect(new Set(winners)).toEqual(new Set([winner]));
  },
);

test.for([
  ["alone", (signal) => signal],
  ["among others", (signal) => AbortSignal.any([new AbortController().signal, signal])],
])("a wait refuses a time limit that would die with its worker, %s", async ([, wrap]) => {
  const [it, limit] = [await startCase(server.client), AbortSignal.timeout(HOUR_MS)];
  const ending = await it.attempt((job) => job.waitSignal("go", { signal: wrap(limit) }));
  expect(ending).toMatch(/^dead: signal:go#1 cannot take AbortSignal.timeout/);
});
