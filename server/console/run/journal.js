// Reads a job's attempts, steps and waits out of its records. docs/journal.md describes those.

/** @import { Entry } from "./entry.js" */
/** @import { Lane } from "./lane.js" */

const STEP_KEY = /^worker\/(.*?)(?:@\d+)?$/;
const KEY_PART = /^(\w+):(.*)#(\d+)$/s;
/** LangGraph names a step by the id of its task. Only the step's output names the node. */
const TASK_ID = /^[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}$/;
/** What each record makes of its step or wait. @type {Record<string, string>} */
const STATES = {
  finished: "completed",
  raised: "failed",
  waiting: "waiting",
  woken: "completed",
  timed_out: "timed out",
};
/** The kinds of key that name a wait. */
const WAITS = new Set(["sleep", "signal", "all", "any"]);

/** @typedef {(parent: Lane, key: string, name: string, part: "step" | "wait") => Lane} AddLane */

export class Journal {
  #job;
  #addLane;
  /** @type {Map<string, Lane>} */
  #lanes = new Map();
  /** The steps and waits that have begun and not ended. @type {Set<Lane>} */
  #unfinished = new Set();
  /** The signal that each wait would end with. @type {Map<Lane, unknown>} */
  #signals = new Map();
  /** No record says when a step began. The job's last result, or its start, stands in for that. */
  #lastResult;

  /** @param {Lane} job @param {AddLane} addLane */
  constructor(job, addLane) {
    this.#job = job;
    this.#addLane = addLane;
    this.#lastResult = job.start;
  }

  /** The step or wait that a record belongs to, or else the job. @param {Item} form */
  laneOf({ producer = "", headers }) {
    const key = headers?.["anabranch-wait"] ?? STEP_KEY.exec(producer)?.[1];
    return key ? this.#laneWithKey(key) : this.#job;
  }

  /** @param {string} key @returns {Lane} */
  #laneWithKey(key) {
    const known = this.#lanes.get(key);
    if (known) return known;
    const slash = key.lastIndexOf("/");
    const parent = slash < 0 ? this.#job : this.#laneWithKey(key.slice(0, slash));
    const part = key.slice(slash + 1);
    const [, kind = "step", name = part, repeat = "1"] = KEY_PART.exec(part) ?? [];
    // The job that was spawned has a lane of its own.
    if (kind === "spawn") return parent;
    const title = titleOf(kind, name) + (repeat === "1" ? "" : ` #${repeat}`);
    const lane = this.#addLane(parent, part, title, WAITS.has(kind) ? "wait" : "step");
    lane.start = this.#lastResult;
    this.#lanes.set(key, lane);
    this.#setState(lane, "running", lane.end);
    return lane;
  }

  /** @param {Entry} entry */
  add({ event, lane, time, form, value }) {
    const job = this.#job;
    if (form.close) return this.#interrupt(time, () => true);
    if (event === "started") {
      [job.state, this.#lastResult] = ["running", time];
      job.resume(time);
    } else if (event === "failed" || event === "released" || event === "suspended") {
      this.#interrupt(time, (it) => it.kind === "step");
      const idle = this.#unfinished.size > 0 ? "waiting" : "queued";
      [job.state, job.pausedSince] = [event === "failed" ? "retrying" : idle, time];
    } else if (event === "signal") {
      // The signal's own record is all that says that it ended a wait.
      const name = form.headers?.["anabranch-signal"];
      const wait = [...this.#unfinished].find((it) => this.#signals.get(it) === name);
      if (wait) this.#addResult(wait, "woken", time);
    } else if (event && event in STATES) {
      if (event === "waiting") this.#signals.set(lane, Object(value).signal);
      if (lane !== job && !form.producer?.includes("/spawn:")) this.#addResult(lane, event, time);
      this.#lastResult = time;
    } else if (event === "forgotten" && lane.state === "waiting" && lane !== job) {
      this.#setState(lane, "withdrawn", time);
    } else if (!event && !form.superseded && lane.kind === "step" && !lane.isLive) {
      this.#setState(lane, "running", time);
    }
    if (event) job.info = undefined;
    else if (lane.kind === "step" && TASK_ID.test(lane.name)) {
      const { node } = Object(value);
      if (typeof node === "string" && node) lane.name = node;
    }
  }

  /** @param {Lane} lane @param {string} event @param {number} time */
  #addResult(lane, event, time) {
    if (lane.kind === "wait" && event === "waiting") lane.start = time;
    // A worker notes that a wait has finished once it runs again, which can be long after its end.
    else if (lane.kind === "wait" && !lane.isLive) return;
    const isSleepOver = event === "timed_out" && lane.id.includes("/sleep:");
    this.#setState(lane, isSleepOver ? "completed" : STATES[event], time);
    if (lane.kind === "wait" && this.#job.state === "waiting") this.#job.state = "queued";
  }

  /** @param {number} time @param {(lane: Lane) => boolean} isAffected */
  #interrupt(time, isAffected) {
    for (const lane of this.#unfinished) {
      if (isAffected(lane)) this.#setState(lane, "interrupted", time);
    }
  }

  /** @param {Lane} lane @param {string} state @param {number} time */
  #setState(lane, state, time) {
    [lane.state, lane.end] = [state, time];
    if (lane.isLive) this.#unfinished.add(lane);
    else this.#unfinished.delete(lane);
  }
}

/** @param {string} kind @param {string} name */
function titleOf(kind, name) {
  if (kind === "sleep") return "sleep";
  if (kind === "all" || kind === "any") return `${kind} of ${name.split("*").at(-1)}`;
  const plain = name.replaceAll(/%2F/gi, "/").replaceAll("%25", "%");
  return kind === "signal" ? `signal ${plain}` : plain;
}
