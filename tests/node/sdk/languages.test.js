import { expect, onTestFinished, test } from "vitest";
import { python, repository, startProgram } from "../programs.js";
import { binary, environment } from "../server.js";
import { collect, dataOf, run, useServer } from "./harness.js";

const server = useServer();
const shown = (items) => items.map((item) => ({ ...item, position: undefined }));

test("Python writes a tree, Rust does its job, and TypeScript resumes where Python stopped", async () => {
  const env = environment({ ANABRANCH_URL: server.url });
  // `anabranch work` is the Rust SDK's WorkerPool.
  const worker = startProgram(binary, ["work", "count", "--", "wc", "-w"], { env });
  onTestFinished(worker.stop);
  const root = server.client.stream("report");
  const agents = run(python, [repository("tests/node/sdk/write_tree.py")], { env });
  const [live, { stdout }] = await Promise.all([collect(root.follow()), agents]);

  const from = (name) => live.filter(({ path }) => path[0] === name);
  for (const agent of ["weather", "gauges"]) {
    expect(dataOf(from(agent))).toEqual([0, 1, 2].map((step) => ({ agent, step })));
  }
  const log = from("count").filter(({ event }) => event === "info");
  expect(log.map(({ data }) => Number(data))).toEqual([3]);
  expect(from("count").at(-1)).toMatchObject({ report: "DONE", outcome: { state: "completed" } });
  expect(await root.result()).toBe("flood");

  const { streams, position } = JSON.parse(stdout);
  expect(streams).toEqual(live.slice(0, 7).map(({ stream }) => stream));
  expect(shown(await collect(root.follow({ after: position })))).toEqual(shown(live.slice(7)));
});
