// What a step gives, and when it runs again.

import { Client, ClosedError, Data, InvalidError, JobError, WorkerPool } from "anabranch";
import { expect, test } from "vitest";
import { collect, deferred, failureOf, losingReplies, range, useServer } from "../harness.js";
import { startCase } from "./harness.js";

const server = useServer();

test("a finished step never runs again", async () => {
  const it = await startCase(server.client);
  const handler = async (job) => {
    const first = await job.step("ask", () => it.call("a"));
    await it.crashOn(job, 1);
    const second = await job.step("ask", async () => it.call("b"));
    await it.crashOn(job, 2);
    return first + second;
  };
  for (const ending of ["crashed", "crashed", "ab"]) expect(await it.attempt(handler)).toBe(ending);
  expect(it.ran).toEqual(["a", "b"]);
});

test("a deployment may add, move and remove steps", async () => {
  const it = await startCase(server.client);
  const handler = async (job) => {
    let results = "";
    for (const name of job.attempt === 1 ? ["a", "gone", "b"] : ["b", "new", "a"]) {
      results += await job.step(name, () => it.call(name));
    }
    await it.crashOn(job, 1);
    return results;
  };
  await it.attempt(handler);
  expect(await it.attempt(handler)).toBe("bnewa");
  expect(it.ran).toEqual(["a", "gone", "b", "new"]);
});

test("a step within an unfinished one keeps its result, under the key that every SDK gives it", async () => {
  const it = await startCase(server.client);
  const handler = async (job) => {
    const outer = (name) => async () => {
      await new Promise(setImmediate);
      const inner = await job.step("in/100%", () => it.call(name));
      if (name === "y") await it.crashOn(job, 1);
      return inner;
    };
    return (await job.step("outer", outer("x"))) + (await job.step("outer", outer("y")));
  };
  await it.attempt(handler);
  expect(await it.attempt(handler)).toBe("xy");
  expect(it.ran).toEqual(["x", "y"]);
  const records = await collect(it.handle.stream.read());
  expect(records.find(({ event }) => event === "finished").producer).toBe(
    "worker/step:outer#1/step:in%2F100%25#1",
  );
});

test.for([
  [0, 0],
  [3, 0],
  [0, 3],
  [1, 2],
])("branches keep their own results, with %i and %i lines between steps", async (lines) => {
  const [it, quickIsDone] = [await startCase(server.client), deferred()];
  const handler = async (job) => {
    const branch = async (name, index) => {
      const page = await job.step("fetch", async () => {
        if (name === "slow") await quickIsDone;
        return it.call(name);
      });
      quickIsDone.resolve();
      // However many promises lie between two calls, the other branch does not get ahead.
      if (name === "quick") for (const hop of range(100)) await hop;
      for (const line of range(lines[index])) await job.output.append(`${name} ${line}`);
      return job.step("summarise", () => `about ${page}`);
    };
    const summaries = await Promise.all(["slow", "quick"].map(branch));
    await it.crashOn(job, 1);
    return summaries;
  };
  await it.attempt(handler);
  expect(await it.attempt(handler)).toEqual(["about slow", "about quick"]);
  expect(it.ran).toEqual(["quick", "slow"]);
  expect(await it.shown()).toHaveLength(lines[0] + lines[1]);
});

test("a result is the same on the first run as on a replay", async () => {
  const it = await startCase(server.client);
  const bytes = [Uint8Array.of(104, 105), Uint8Array.of(255), new Uint8Array()];
  const same = [undefined, null, "", "\ud83d", 2n ** 70n, ...bytes];
  const changed = [{ at: new Date(0), none: undefined }, 1n, Buffer.from("hi")];
  const runs = [];
  const handler = async (job) => {
    runs.push(await Promise.all([...same, ...changed].map((it) => job.step("give", () => it))));
    await it.crashOn(job, 1);
  };
  await it.attempt(handler);
  await it.attempt(handler);
  const expected = [...same, { at: "1970-01-01T00:00:00.000Z" }, 1, bytes[0]];
  expect(runs).toStrictEqual([expected, expected]);
});

test("a caught error stands once its fallback starts", async () => {
  const it = await startCase(server.client);
  const handler = async (job) => {
    try {
      return await job.step("charge", () => it.fail("charge"));
    } catch (error) {
      const fallback = () => it.crashOn(job, 1).then(() => it.call("invoice"));
      return `${await job.step("invoice", fallback)} since ${error.message}`;
    }
  };
  await it.attempt(handler);
  expect(await it.attempt(handler)).toBe("invoice since charge broke");
  expect(it.ran).toEqual(["charge", "invoice"]);
});

test("every run throws a step's error with its name, message, fields, cause and class", async () => {
  class Declined extends RangeError {
    name = "Declined";
    code = 402;
  }
  const circle = new Error("round");
  circle.cause = circle.itself = circle;
  const thrown = [
    new TypeError("no", { cause: new SyntaxError("why") }),
    Object.assign(new ClosedError("over"), { outcome: { state: "cancelled" } }),
    new JobError("later", { retryAfterMs: 5, cause: new URIError("where") }),
    new AggregateError([new EvalError("one"), "two"], "both"),
    new DOMException("slow", "TimeoutError"),
    { status: 429 },
    new Declined("no funds"),
    circle,
  ];
  const it = await startCase(server.client);
  const handler = async (job) => {
    const step = (error) => failureOf(job.step("fail", () => Promise.reject(error)));
    it.first ??= it.caught;
    it.caught = await Promise.all(thrown.map(step));
    await job.step("go on", () => it.crashOn(job, 1));
  };
  await it.attempt(handler);
  await it.attempt(handler);
  const traits = (error) =>
    error instanceof Error
      ? [
          error.constructor,
          error.name,
          error.message,
          traits(error.cause),
          error.errors?.map(traits),
        ]
      : error;
  expect(it.caught.filter((error) => thrown.includes(error))).toEqual([]);
  expect(it.caught.slice(0, -2).map(traits)).toEqual(thrown.slice(0, -2).map(traits));
  const [, closed, later, , , , declined, round] = it.caught;
  expect([closed.kind, closed.outcome]).toEqual(["closed", { state: "cancelled" }]);
  expect(later.options).toEqual({ retryAfterMs: 5 });
  expect([...traits(declined).slice(0, 3), declined.code]).toEqual([
    RangeError,
    "Declined",
    "no funds",
    402,
  ]);
  expect(round.message).toBe("round");
  const whole = (error) => [error.constructor, error.name, error.message, { ...error }];
  expect(it.first.map(whole)).toEqual(it.caught.map(whole));
});

test.for([
  ["named", true],
  ["not named", false],
])("a class that is %s is caught in the same way on every run", async ([, isNamed]) => {
  class Declined extends Error {}
  class Expired extends Declined {}
  const fields = { body: "x".repeat(20_000), socket: new Map(), status: 402 };
  const thrown = Object.assign(new Expired("no", { cause: new Declined("why") }), fields);
  const [it, errors] = [await startCase(server.client), []];
  const handler = async (job) => {
    const charge = () => (it.call("charge"), Promise.reject(thrown));
    errors.push(await failureOf(job.step("charge", charge, { errors: isNamed ? [Declined] : [] })));
    await job.step("invoice", () => it.crashOn(job, 1));
  };
  await it.attempt(handler);
  await it.attempt(handler);
  const traits = (it) => [it instanceof Declined, it.cause instanceof Declined, it.name, { ...it }];
  const expected = [isNamed, isNamed, "Expired", { status: 402 }];
  expect([errors.map(traits), it.ran]).toEqual([[expected, expected], ["charge"]]);
  expect(errors[0].original).toBe(thrown);
  expect(errors[0].stack).toBe(thrown.stack);
  expect(errors[1].stack).toContain(thrown.stack.split("\n")[1]);
});

test("a job's failure tells a step's class and stack, and heeds a JobError that was not stored", async () => {
  class Declined extends AggregateError {}
  const members = [...range(20).map(() => new Error("one")), new JobError("", { permanent: true })];
  const thrown = Object.assign(new Declined(members, "no"), { name: "Error" });
  const it = await startCase(server.client);
  expect(await it.attempt((job) => job.step("a", () => Promise.reject(thrown)))).toBe("dead: no");
  const { message } = await failureOf(it.handle.result());
  expect(message).toContain("Declined: no");
  expect(message).toContain(thrown.stack.split("\n")[1]);
});

test("an error that steps have passed on in its first run is forgotten in all of them", async () => {
  const it = await startCase(server.client);
  const handler = async (job) => {
    const inner = () => (job.attempt === 1 ? it.fail("inner") : it.call("inner"));
    const outer = job.step("outer", () => job.step("inner", inner));
    await Promise.allSettled([outer]);
    const beside = job.step("beside", () => outer);
    await beside.catch(() => job.step("other", () => {}));
    return beside;
  };
  for (const ending of ["retry: inner broke", "inner"])
    expect(await it.attempt(handler)).toBe(ending);
});

test("an error that another SDK stored is thrown as a JobError", async () => {
  const it = await startCase(server.client);
  const first = await it.claim();
  const producer = first.handle.stream.producerAt("worker/step:charge#1", 1, 0);
  const record = (event, value) => new Data(value, { headers: { "anabranch-event": event } });
  await producer.append(record("raised", { error: "declined", permanent: true }));
  await producer.append(record("caught", null));
  await first.release();
  expect(await it.attempt((job) => job.step("charge", () => "paid"))).toBe("dead: declined");
});

test.for([
  ["itself", (error) => error],
  ["a cause", (cause) => new Error(cause.message, { cause })],
  ["a member of a wide group", (it) => new AggregateError([...range(99), it], it.message)],
])("the error that ends an attempt is forgotten, as %s", async ([, wrap]) => {
  const it = await startCase(server.client);
  const handler = async (job) => {
    const [flaky] = await Promise.allSettled([
      job.step("flaky", async () => {
        await job.output.append(`try ${job.attempt}`);
        return job.attempt < 4 ? it.fail("flaky") : it.call("flaky");
      }),
    ]);
    // From the second attempt on, the error stands. The third has it from the journal.
    if (job.attempt > 1) await job.step("other", () => it.call("other"));
    await it.crashOn(job, 2);
    if (flaky.reason) throw wrap(flaky.reason);
    return flaky.value;
  };
  for (const ending of ["retry: flaky broke", "crashed", "retry: flaky broke", "flaky"]) {
    expect(await it.attempt(handler)).toBe(ending);
  }
  expect(it.ran).toEqual(["flaky", "flaky", "other", "flaky"]);
  expect(await it.shown()).toEqual(["try 4"]);
});

test("collected errors stand only if the handler goes on from them", async () => {
  const it = await startCase(server.client);
  const handler = async (job) => {
    await Promise.allSettled(["a", "b"].map((name) => job.step(name, () => it.fail(name))));
    if (job.attempt > 1) await job.step("fallback", () => it.call("fallback"));
    throw new Error("unrelated");
  };
  for (let left = 3; left > 0; left--) expect(await it.attempt(handler)).toBe("retry: unrelated");
  expect(it.ran).toEqual(["a", "b", "a", "b", "fallback"]);
});

test("an error that passed through nested steps is forgotten in all of them", async () => {
  const it = await startCase(server.client);
  const handler = async (job) => {
    const inner = () => (job.attempt === 1 ? it.fail("inner") : it.call("inner"));
    const outer = job.step("outer", () => job.step("inner", inner));
    await outer.catch(() => job.step("other", () => it.crashOn(job, 1)));
    return outer;
  };
  for (const ending of ["crashed", "retry: inner broke", "inner"]) {
    expect(await it.attempt(handler)).toBe(ending);
  }
});

test("a long journal with large results is replayed whole", async () => {
  const it = await startCase(server.client);
  const results = range(300).map((number) => `${number}`.repeat(number % 20 === 7 ? 100_000 : 1));
  const handler = async (job) => {
    const parts = results.map((result) => job.step("part", () => it.call("") + result));
    const got = await Promise.all(parts);
    await it.crashOn(job, 1);
    return got.every((result, number) => result === results[number]);
  };
  await it.attempt(handler);
  expect(await it.attempt(handler)).toBe(true);
  expect(it.ran).toHaveLength(300);
});

test("a step's result takes one request, and is recorded once if the answer is lost", async () => {
  let requests = 0;
  const fetch = losingReplies(() => ++requests === 1);
  const it = await startCase(server.client);
  it.queue = new Client(server.url, { fetch }).queue(it.queue.name);
  requests = 1;
  const handler = async (job) => {
    requests = 0;
    for (const name of ["a", "b", "c"]) await job.step("ask", () => it.call(name));
    return requests;
  };
  expect(await it.attempt(handler)).toBe(3 + 1);
  expect((await it.records()).filter((event) => event === "finished")).toHaveLength(3);
});

test("when a result is in doubt no fallback starts, and the job spends no attempt", async () => {
  const it = await startCase(server.client, { maxAttempts: 1 });
  let isLost = false;
  const fetch = losingReplies(() => isLost);
  const queue = new Client(server.url, { fetch, retryTimeMs: 0 }).queue(it.queue.name);
  const charge = () => ((isLost = true), it.call("charge"));
  const pool = new WorkerPool(queue, (job) =>
    job.step("charge", charge).catch(() => {
      isLost = false;
      return job.step("invoice", () => it.call("invoice")).catch(() => "neither");
    }),
  );
  expect(await it.handle.result()).toBe("charge");
  expect(it.ran).toEqual(["charge"]);
  await pool.shutdown();
});

test("a step whose result is too large ends the job, though that is caught", async () => {
  const it = await startCase(server.client);
  const ending = await it.attempt(async (job) => {
    await job.step("huge", () => "x".repeat(5 << 20)).catch(() => {});
    await job.step("next", () => it.call("next"));
  });
  expect([ending, it.ran]).toEqual([expect.stringMatching(/^dead: .*max-record-bytes/), []]);
});

test.for(["its job's", "a child"])(
  "a step does not finish if another step's refusal dropped its output to %s stream",
  async (stream) => {
    const it = await startCase(server.client);
    const ending = await it.attempt(async (job) => {
      const output = stream === "a child" ? job.output.child("tool") : job.output;
      const [queued, refused] = [deferred(), deferred()];
      const dump = async () => {
        const huge = output.append("x".repeat(5 << 20));
        queued.resolve();
        await huge.catch(() => {});
        refused.resolve();
      };
      const talk = async () => {
        await queued;
        void output.append("word");
        await refused;
      };
      await Promise.all([job.step("talk", talk), job.step("dump", dump)]);
      return "done";
    });
    expect(ending).toMatch(/^dead: .*max-record-bytes/);
    expect(await it.records()).not.toContain("finished");
  },
);

test("a step that ends after its attempt was stopped is not recorded", async () => {
  const [it, worker] = [await startCase(server.client), new AbortController()];
  const first = await it.claim();
  const halfDone = (job) => job.step("ask", () => (worker.abort("stop"), it.call("half")));
  expect(await failureOf(first.run(halfDone, worker))).toBe("stop");
  await first.release();
  expect(await it.attempt((job) => job.step("ask", () => it.call("whole")))).toBe("whole");
});

test.for([
  ["cannot wait inside a step, as it does in step:a#1", (job) => job.step("a", () => job.sleep(1))],
  ["the result of step:map#1 cannot be stored", (job) => job.step("map", () => new Map())],
  ["max-record-bytes", (job) => job.step("huge", () => "x".repeat(5 << 20))],
  ["max-record-bytes", (job) => job.step("a", () => void job.output.append("x".repeat(5 << 20)))],
  ["takes a function", (job) => job.step("eager", Promise.resolve())],
  ["a step's name cannot", (job) => job.step("a\nb", () => {})],
  ["a step's name cannot be empty", (job) => job.step("", () => {})],
  ["a spawn's name cannot hold a control", (job) => job.spawn("q", 1, { name: "a\nb" })],
  ["a signal's name cannot hold a control", (job) => job.waitSignal("a\nb")],
  ["classes that extend Error", (job) => job.step("a", () => {}, { errors: ["Declined"] })],
  [
    "have the same name",
    (job) => job.step("a", () => {}, { errors: range(2).map(() => class extends Error {}) }),
  ],
  ["undefined is not a payload", (job) => job.spawn("q")],
  ["unknown field `dely_ms`", (job) => job.spawn("q", 1, { delyMs: 1 })],
  ["milliseconds, and not NaN", (job) => job.sleep(NaN)],
  ["a step's name must be a string", (job) => job.step(() => {})],
  ["step takes its options as { errors }, and not 7", (job) => job.step("a", (n) => n, 7)],
  ["{ timeoutMs, signal }, and not 100", (job) => job.waitSignal("ok", 100)],
  ["has no option timeout", (job) => job.waitSignal("ok", { timeout: 100 })],
  ["has no option timeoutMs", (job) => job.waitAll([], { timeoutMs: 100 })],
  ["waitAny takes its options as", (job) => job.waitAny([job.handle], true)],
  ["and not [object AbortSignal]", (job) => job.sleep(1, new AbortController().signal)],
  ["await each spawn first", (job) => job.waitAll([Promise.resolve()])],
  ["at least one job", (job) => job.waitAny([])],
  ["cannot wait for itself", (job) => job.waitAll([job.handle])],
])("a misuse is refused for good, by name: %s", async ([cause, handler]) => {
  const ending = await (await startCase(server.client)).attempt(handler);
  expect([ending.slice(0, 5), ending]).toEqual(["dead:", expect.stringContaining(cause)]);
});

test("a signal whose idempotency key is misspelled is refused, and not sent without one", async () => {
  const { handle } = await startCase(server.client);
  await expect(handle.signal("ok", 1, { key: "a" })).rejects.toThrow("has no option key");
});

test("a claimed job has steps only within its one run", async () => {
  const job = await (await startCase(server.client)).claim();
  await expect(job.step("ask", () => 1)).rejects.toThrow("job.run");
  expect(await job.run(() => job.step("ask", () => 1))).toEqual({ isWaiting: false, result: 1 });
  await expect(job.run(() => 2)).rejects.toThrow(InvalidError);
  await expect(job.step("ask", () => 1)).rejects.toThrow("is over");
});
