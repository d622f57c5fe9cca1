// Appends or reads from one Node process, and prints how many records and how fast:
// node-logs.js SDK|ioredis URL append SECONDS SIZE STREAMS, or the same with `write` or `read` and
// a count in place of the seconds.
import { randomBytes } from "node:crypto";

const IN_FLIGHT = 4096;
const IN_FLIGHT_BYTES = 32 << 20;
const PIPELINE = 256;
const PAGE = 1000;

const [library, url, work, ...numbers] = process.argv.slice(2);
const [amount, size, streams] = numbers.map(Number);
const inFlight = Math.min(IN_FLIGHT, IN_FLIGHT_BYTES / size);
const range = (length) => Array.from({ length }, (_, index) => index);
const names = range(streams).map((number) => `bench-${number}`);

// A record is an object whose JSON has about `size` bytes.
const textLength = Math.max(size - '{"n":1000,"text":""}'.length, 1);
const texts = range(inFlight).map(() => randomBytes(size).toString("base64").slice(0, textLength));
const written = names.map(() => 0);
let count = 0;
function nextRecord() {
  const stream = count % streams;
  return [stream, { n: written[stream]++, text: texts[count++ % inFlight] }];
}

function checker() {
  let expected = 0;
  return ({ n, text }) => {
    if (n !== expected++ || text.length !== textLength) throw new Error(`record ${n} is wrong`);
    count += 1;
  };
}

async function anabranch() {
  const { Client, StreamLink } = await import(library);
  const client = await new Client(url, { token: process.env.BENCH_TOKEN }).connect();
  const producers = names.map((name) => client.stream(name).producer());
  const root = client.stream("root");
  if (work === "write") {
    await root.producer().append(...names.map((name) => new StreamLink(name, name)));
  }
  return {
    async append(goesOn) {
      const appendInTurn = async () => {
        while (goesOn()) {
          const [stream, record] = nextRecord();
          await producers[stream].append(record);
        }
      };
      await Promise.all(range(inFlight).map(appendInTurn));
    },
    async read() {
      const checkers = new Map(names.map((name) => [`${name}/events`, checker()]));
      for await (const item of root.follow({ wait: false })) {
        if (item.kind === "data") checkers.get(item.stream)(item.data);
      }
    },
  };
}

async function ioredis() {
  const { Redis } = await import("ioredis");
  const redis = new Redis(Number(new URL(url).port), "127.0.0.1");
  await redis.ping();
  return {
    async append(goesOn) {
      const appendInTurn = async () => {
        while (goesOn()) {
          const pipeline = redis.pipeline();
          while (pipeline.length < Math.min(PIPELINE, inFlight / 2) && goesOn()) {
            const [stream, record] = nextRecord();
            pipeline.xadd(names[stream], "*", "data", JSON.stringify(record));
          }
          for (const [error] of await pipeline.exec()) if (error) throw error;
        }
      };
      await Promise.all(range(Math.max(inFlight / PIPELINE, 2)).map(appendInTurn));
    },
    // The streams are read at once, so that Redis fills one page while Node parses another.
    async read() {
      const readOne = async (name) => {
        const check = checker();
        for (let from = "-"; ; ) {
          const page = await redis.xrange(name, from, "+", "COUNT", PAGE);
          for (const [, fields] of page) check(JSON.parse(fields[1]));
          if (page.length < PAGE) return;
          from = `(${page.at(-1)[0]}`;
        }
      };
      await Promise.all(names.map(readOne));
    },
  };
}

const system = await (library === "ioredis" ? ioredis() : anabranch());
const start = performance.now();
let isTimeUp = false;
if (work === "append") setTimeout(() => (isTimeUp = true), amount * 1000);
if (work === "read") await system.read();
else await system.append(() => (work === "append" ? !isTimeUp : count < amount));
const perSecond = (count * 1000) / (performance.now() - start);
if (work !== "append" && count !== amount) throw new Error(`${count} of ${amount} records came`);
console.log(JSON.stringify({ count, per_second: perSecond }));
process.exit();
