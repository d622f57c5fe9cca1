// Producers and followers behind a real nginx: the command line on gRPC, and the TypeScript SDK on SSE.

import { once } from "node:events";
import { createInterface } from "node:readline";
import { Client, TooLargeError } from "anabranch";
import { expect, onTestFinished, test } from "vitest";
import { startNginx } from "./nginx.js";
import { startProgram } from "./programs.js";
import { collect, dataOf, failureOf, range, useServer } from "./sdk/harness.js";
import { binary, environment } from "./server.js";

const server = useServer();

async function proxy(options) {
  const nginx = await startNginx(server.url, options);
  onTestFinished(nginx.stop);
  return nginx;
}

/** Runs the command line through nginx. `ended` gives its exit code and what it complained of. */
function command(nginx, ...args) {
  const env = environment({ ANABRANCH_URL: nginx.grpcUrl });
  const program = startProgram(binary, args, { env, stdio: "pipe" });
  onTestFinished(program.stop);
  const complaint = collect(program.stderr).then((chunks) => chunks.join(""));
  const ended = once(program, "exit").then(async ([code]) => [code, await complaint]);
  return Object.assign(program, { ended });
}

test.each([502, 404])(
  "gRPC and SSE lose and repeat nothing when nginx answers %i during a restart",
  async (status) => {
    const [nginx, name] = [await proxy(), `restart-${status}`];
    const stream = new Client(nginx.url).stream(name);
    const [writer, reader] = [
      command(nginx, "append", name),
      command(nginx, "follow", name, "--json"),
    ];
    const [overGrpc, overSse] = [[], []];
    createInterface({ input: reader.stdout }).on("line", (it) =>
      overGrpc.push(JSON.parse(it).data),
    );
    const following = (async () => {
      for await (const { data } of stream.follow()) overSse.push(data);
    })();

    writer.stdin.write("1\n");
    // Neither would arrive while the stream is open if nginx held events back.
    await expect.poll(() => [overGrpc, overSse]).toEqual([[1], [1]]);
    const stopAnswering = status === 502 ? () => {} : await nginx.answerWith(status);
    await server.restart("SIGKILL", async () => {
      writer.stdin.end("2\n3\n");
      for (const call of [/Append/, /Follow/, /v1\/follow/]) {
        await expect.poll(() => nginx.refusals(call)).toBeGreaterThan(1);
      }
    });
    await stopAnswering();
    expect(await writer.ended).toEqual([0, ""]);
    await stream.producer().close();

    await following;
    expect(overSse.filter(Boolean)).toEqual([1, 2, 3]);
    await expect.poll(() => overGrpc.filter(Boolean)).toEqual([1, 2, 3]);
    expect(await reader.ended).toEqual([0, ""]);
  },
);

test("a request that is too large for nginx fails at once, and names that limit", async () => {
  const nginx = await proxy({ bodyLimit: "1m" });
  const text = "x".repeat(2 << 20);
  for (const call of ["append", "enqueue"]) {
    const writer = command(nginx, call, "large", "--text", "--retry-time=1h");
    writer.stdin.end(text);
    expect(await writer.ended).toEqual([1, expect.stringContaining("client_max_body_size")]);
  }
  const error = await failureOf(new Client(nginx.url).stream("large").producer().append(text));
  expect(error).toBeInstanceOf(TooLargeError);
  expect(error.message).toContain("client_max_body_size");
});

test("small appends all land, although together they pass nginx's limit on one request", async () => {
  const nginx = await proxy({ bodyLimit: "1m" });
  const lines = range(4000).map((number) => String(number).padEnd(1000));
  const writer = command(nginx, "append", "many", "--text");
  writer.stdin.end(lines.join("\n"));
  expect(await writer.ended).toEqual([0, ""]);
  expect(dataOf(await collect(server.client.stream("many").read()))).toEqual(lines);
});
