//! The forms of the requests and replies that concern schedules.

use anabranch_types::*;
use schemars::JsonSchema;
use serde::Deserialize;

use super::entries::SetScheduleForm;
use super::headers::HeaderBudget;
use super::reply::{Json, objects};
use super::request::{forms, requests};
use super::values::{Id, Time, milliseconds, time};

forms! {
    struct ListSchedulesForm {
        /// By default, those of every queue.
        queue: Option<Name>,
        /// The `next` of the page before.
        after: Option<String>,
        limit: Option<u32>,
    }
}

requests! {
    SetSchedule = |form: SetScheduleForm<'a>, limits| {
        let mut form = form;
        let PlainJob { payload, options } = form.take_job(&HeaderBudget::new(limits))?;
        let SetScheduleForm { queue, name, cron, tz, missed, skip_if_unfinished, .. } = form;
        let timing = Timing { cron, tz, every: form.every_ms.map(Into::into) };
        let spec = ScheduleSpec { timing, payload, options, missed, skip_if_unfinished };
        SetSchedule { queue, name, spec }
    };
    ListSchedules = |form: ListSchedulesForm| ListSchedules {
        queue: form.queue,
        page: PageRequest { after: form.after, limit: form.limit },
    };
}

objects! {
    ScheduleInfo as "Schedule", |info| {
        queue: &'a Name = &info.queue,
        name: &'a Name = &info.name,
        cron?: &'a str = info.spec.timing.cron.as_deref(),
        tz?: &'a str = info.spec.timing.tz.as_deref(),
        every_ms?: u64 = info.spec.timing.every.map(milliseconds),
        #[serde(flatten)]
        payload: Json<'a, Data> = Json(&info.spec.payload),
        options: Json<'a, JobOptions> = Json(&info.spec.options),
        missed: MissedTicks = info.spec.missed,
        skip_if_unfinished: bool = info.spec.skip_if_unfinished,
        paused: bool = info.paused,
        next_tick?: Time = info.next_tick.map(time),
        /// The latest tick that got a job or was skipped.
        last_tick?: Time = info.last_tick.map(time),
        last_job?: Id = info.last_job.map(Id),
        /// How many jobs it has enqueued.
        jobs: u64 = info.jobs,
        /// How many times it has skipped a tick, or a run of missed ones.
        skipped: u64 = info.skipped,
    }

    /// The options that a schedule gives its jobs.
    JobOptions as "ScheduledJobOptions", |options| {
        priority: i32 = options.priority,
        delay_ms: u64 = milliseconds(options.delay),
        key?: &'a Name = options.key.as_ref(),
        group?: &'a Name = options.group.as_ref(),
        max_attempts?: u32 = options.max_attempts,
        backoff_ms?: u64 = options.backoff.map(milliseconds),
        max_backoff_ms?: u64 = options.max_backoff.map(milliseconds),
    }

    ScheduleRun as "ScheduleRun", |run| {
        id: Id = Id(run.job),
    }
}
