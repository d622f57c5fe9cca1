// Runs the researcher in a process that a test can kill, and prints each call with its chat.

import { Client, WorkerPool } from "anabranch";
import { researcher } from "./agent.js";

const queue = new Client(process.env.ANABRANCH_URL).queue("researchers");
const handler = (job) => researcher(job, (call) => console.log(`${job.data.chatId} ${call}`));
await new WorkerPool(queue, handler, { workers: 20 }).run();
