// Appends or reads from one Node process, and prints how many records and how fast:
// node-logs.js SDK|ioredis URL WORK AMOUNT SIZE STREAMS. The amount is a count for `write` and `read`,
// and seconds for the other kinds of work, which all append:
//
//   pipeline   16 loops each queue 256 records for the next stream, and then wait for them
//   scatter    each record goes to the next stream, and on this SDK each is awaited
//   pipe       one stream takes all that a generator yields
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
const nextRecord = (stream) => ({ n: written[stream]++, text: texts[count++ % inFlight] });
let isTimeUp = false;
const isCounted = work === "write" || work === "read";
const goesOn = () => (isCounted ? count < amount : !isTimeUp);
const isScattered = work === "scatter" || work === "write";

/** Runs the loops of a pipeline. `send` takes a function that gives the next stream, or nothing. */
function inPipelines(send) {
  const length = Math.min(PIPELINE, inFlight / 2);
  let pipelines = 0;
  const loop = async () => {
    while (goesOn()) {
      let left = length;
      const own = pipelines++ % streams;
      await send(() => (left-- > 0 && goesOn() ? (isScattered ? count % streams : own) : undefined));
    }
  };
  return Promise.all(range(inFlight / length).map(loop));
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
  const client = await new Client(url, { token: process.env.ANABRANCH_TOKEN }).connect();
  const producers = names.map((name) => client.stream(name).producer());
  const root = client.stream("root");
  if (work === "write") {
    await root.producer().append(...names.map((name) => new StreamLink(name, name)));
  }
  return {
    pipeline: () =>
      inPipelines((nextStream) => {
        let producer;
        for (let stream; (stream = nextStream()) !== undefined; ) {
          (producer = producers[stream]).append(nextRecord(stream));
        }
        return producer.flush();
      }),
    scatter() {
      const loop = async () => {
        while (goesOn()) await producers[count % streams].append(nextRecord(count % streams));
      };
      return Promise.all(range(inFlight).map(loop));
    },
    pipe() {
      function* records() {
        while (goesOn()) yield nextRecord(0);
      }
      return producers[0].pipe(records());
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
  const pipeline = () =>
    inPipelines(async (nextStream) => {
      const commands = redis.pipeline();
      for (let stream; (stream = nextStream()) !== undefined; ) {
        commands.xadd(names[stream], "*", "data", JSON.stringify(nextRecord(stream)));
      }
      for (const [error] of await commands.exec()) if (error) throw error;
    });
  return {
    pipeline,
    scatter: pipeline,
    pipe: pipeline,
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
if (!isCounted) setTimeout(() => (isTimeUp = true), amount * 1000);
await system[work === "write" ? "scatter" : work]();
const perSecond = (count * 1000) / (performance.now() - start);
if (isCounted && count !== amount) throw new Error(`${count} of ${amount} records came`);
console.log(JSON.stringify({ count, per_second: perSecond }));
process.exit();
