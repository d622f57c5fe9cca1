// Every schedule, with its next tick and its last job.

import { scheduleActions } from "../actions/queues.js";
import { getPage } from "../data/api.js";
import { watch } from "../data/poll.js";
import { field } from "../route.js";
import { h } from "../ui/dom.js";
import { count, duration } from "../ui/format.js";
import { paged, pageFields, table } from "../ui/tables.js";
import { badge, clipped, emptyState, heading, jobLink, queueLink, when } from "../ui/widgets.js";

/** @type {Page} */
export function schedulesPage(signal) {
  const load = (/** @type {AbortSignal} */ signal) =>
    getPage("list_schedules", pageFields(), signal);
  const schedules = watch(signal, load, () => field("after"));
  return () => [
    heading("Schedules"),
    h("section", "card", paged(schedules, scheduleTable, noSchedules())),
  ];
}

export function noSchedules() {
  return emptyState(
    "No schedules yet",
    "A schedule enqueues a job for each tick of a cron line or an interval.",
    `anabranch schedule set nightly --queue reports --cron "0 3 * * *"`,
  );
}

/** @param {ScheduleInfo[]} schedules */
export function scheduleTable(schedules) {
  return table(schedules, ({ queue, name }) => `${queue}\n${name}`, [
    [
      "Schedule",
      (it) => h("div", "named", clipped(it.name, "", "strong"), it.paused && badge("paused")),
      "wide",
    ],
    ["Queue", (it) => queueLink(it.queue), "name"],
    ["Timing", timing],
    ["Next tick", (it) => !it.paused && it.next_tick && when(it.next_tick), "titled"],
    ["Last job", (it) => it.last_job && jobLink(it.last_job), "minor"],
    [
      "Jobs",
      (it) => count(it.jobs) + (it.skipped ? `, ${count(it.skipped)} skipped` : ""),
      "number",
    ],
    ["", scheduleActions, "buttons"],
  ]);
}

/** @param {ScheduleInfo} schedule */
function timing({ cron, tz = "UTC", every_ms = 0 }) {
  return cron ? [h("code", {}, cron), h("span", "faint", ` ${tz}`)] : `every ${duration(every_ms)}`;
}
