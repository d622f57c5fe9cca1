// What a person can do to a queue, and to its schedules.

import { mayOnQueue } from "../data/access.js";
import { h } from "../ui/dom.js";
import { count } from "../ui/format.js";
import { act, action, confirm } from "./act.js";

/** @param {QueueInfo} queue */
export function pauseQueue({ name, settings: { paused } }) {
  const fields = { queue: name, paused: !paused, must_exist: true };
  const done = () => `${paused ? "Resumed" : "Paused"} ${name}.`;
  const pause = () => act("configure_queue", fields, done);
  return mayOnQueue("admin", name) && action(paused ? "Resume" : "Pause", pause);
}

/** @param {QueueInfo} queue */
export function retryAll({ name: queue, counts }) {
  const retry = async () => {
    const title = `Retry every dead job of ${queue}?`;
    const effect =
      "Each is replaced by a new job, which has its finished steps and a fresh budget.";
    const detail = () => h("p", {}, `It has ${count(counts.dead, "dead job")}. ${effect}`);
    if (!(await confirm({ title, detail, verb: "Retry all", isHarmless: true }))) return;
    await act("retry_dead", { queue, all: true }, (it) => `Retried ${count(it.count, "job")}.`);
  };
  return counts.dead > 0 && mayOnQueue("admin", queue) && action("Retry all dead…", retry);
}

/** @param {ScheduleInfo} schedule */
export function scheduleActions({ queue, name, paused }) {
  const run = () => act("run_schedule", { queue, name }, ({ id }) => `Enqueued job ${id}.`);
  const pause = () =>
    paused
      ? act("resume_schedule", { queue, name }, () => `Resumed ${name}.`)
      : act("pause_schedule", { queue, name }, () => `Paused ${name}.`);
  const remove = async () => {
    const detail = () => h("p", {}, "The jobs that it has enqueued stay.");
    const title = `Delete the schedule ${name}?`;
    if (!(await confirm({ title, detail, verb: "Delete schedule" }))) return;
    await act("delete_schedule", { queue, name }, () => `Deleted ${name}.`);
  };
  return [
    mayOnQueue("write", queue) && action("Run now", run),
    mayOnQueue("admin", queue) && [
      action(paused ? "Resume" : "Pause", pause),
      action("Delete…", remove, "danger"),
    ],
  ];
}
