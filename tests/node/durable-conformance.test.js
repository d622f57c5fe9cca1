// The protocol's own suite, unmodified.

import { runConformanceTests } from "@durable-streams/server-conformance-tests";
import { afterAll, beforeEach, describe, expect } from "vitest";

import { startServer } from "./server.js";

const TESTS = 332;

const server = await startServer({
  flags: ["--allow-origin", "https://example.com", "--long-poll-timeout", "1s"],
});
afterAll(server.stop);

let passed = 0;
beforeEach(({ task, onTestFinished }) => {
  onTestFinished(() => {
    if (task.result.state === "pass") passed += 1;
  });
});

describe("Durable Streams conformance", () => {
  runConformanceTests({ baseUrl: server.url });
  afterAll(() => expect(passed).toBe(TESTS));
});
