// The protocol's own suite, unmodified, without its groups on forks.

import { runConformanceTests } from "@durable-streams/server-conformance-tests";
import { afterAll, beforeEach, describe, expect } from "vitest";

import { startServer } from "./server.js";

const TESTS_OUTSIDE_FORKS = 250;

const server = await startServer({
  flags: ["--allow-origin", "https://example.com", "--long-poll-timeout", "1s"],
});
afterAll(server.stop);

const isAboutForks = (task) => task && (task.name.startsWith("Fork - ") || isAboutForks(task.suite));

let passed = 0;
beforeEach(({ task, skip, onTestFinished }) => {
  skip(Boolean(isAboutForks(task.suite)));
  onTestFinished(() => {
    if (task.result.state === "pass") passed += 1;
  });
});

describe("Durable Streams conformance", () => {
  runConformanceTests({ baseUrl: server.url });
  afterAll(() => expect(passed).toBe(TESTS_OUTSIDE_FORKS));
});
