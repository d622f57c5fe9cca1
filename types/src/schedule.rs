//! Schedules, which enqueue a job for each of their ticks.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Data, JobId, JobOptions, Name, PageRequest, Timestamp};

/// On the payload of a scheduled job, this header has the name of the schedule.
pub const SCHEDULE_HEADER: &str = "anabranch-schedule";
/// On the same payload, this header has the time of the tick, in RFC 3339 and in UTC.
pub const TICK_HEADER: &str = "anabranch-tick";

/// Says when a schedule ticks, which is when it enqueues a job. Exactly one of `cron` and `every`
/// must be set.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Timing {
    /// A cron line of five fields, or of six with the seconds first.
    pub cron: Option<String>,
    /// The IANA time zone of `cron`, by default UTC.
    pub tz: Option<String>,
    /// The time between ticks, which is at least 100 ms. The first tick comes this long after the
    /// schedule is set.
    pub every: Option<Duration>,
}

impl Timing {
    /// Ticks at the times that a cron line names, such as `0 3 * * *`. They are in UTC unless you
    /// give [a zone](Self::in_zone).
    pub fn cron(line: impl Into<String>) -> Timing {
        Timing { cron: Some(line.into()), ..Timing::default() }
    }

    /// Ticks once in each `period`, beginning one period after the schedule is set.
    pub fn every(period: Duration) -> Timing {
        Timing { every: Some(period), ..Timing::default() }
    }

    /// Sets the IANA time zone of the cron line, such as `Europe/Berlin`.
    #[must_use]
    pub fn in_zone(self, tz: impl Into<String>) -> Timing {
        Timing { tz: Some(tz.into()), ..self }
    }
}

/// What a schedule does about the ticks that passed while no server was running.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum MissedTicks {
    /// Only the latest missed tick gets a job.
    #[default]
    Once,
    /// Each missed tick gets a job, in order.
    All,
    /// The latest missed tick gets a job only if it is at most a minute old, and the others get
    /// none.
    Skip,
}

impl MissedTicks {
    pub const ALL: [MissedTicks; 3] = [MissedTicks::Once, MissedTicks::All, MissedTicks::Skip];

    /// Gives the variant's name in lower case, as the JSON API writes it.
    pub fn word(self) -> &'static str {
        match self {
            MissedTicks::Once => "once",
            MissedTicks::All => "all",
            MissedTicks::Skip => "skip",
        }
    }
}

/// The definition of a schedule: when it ticks, and what job it enqueues.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ScheduleSpec {
    pub timing: Timing,
    /// The payload of each job, which may have up to 64 KiB.
    pub payload: Data,
    /// The options of each job. A schedule refuses `unique`, `debounce`, `at` and `after`.
    pub options: JobOptions,
    pub missed: MissedTicks,
    /// Skips a tick while the schedule's last job is unfinished.
    pub skip_if_unfinished: bool,
}

/// Creates or replaces a schedule.
#[derive(Clone, Debug, PartialEq)]
pub struct SetSchedule {
    pub queue: Name,
    pub name: Name,
    pub spec: ScheduleSpec,
}

/// Names a schedule. Its name is unique only within its queue.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct ScheduleRef {
    pub queue: Name,
    pub name: Name,
}

/// Asks for a page of schedules.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ListSchedules {
    /// The queue whose schedules are listed. By default the list has those of every queue.
    pub queue: Option<Name>,
    pub page: PageRequest,
}

/// A schedule's definition, and what it has done so far.
#[derive(Clone, Debug, PartialEq)]
pub struct ScheduleInfo {
    pub queue: Name,
    pub name: Name,
    pub spec: ScheduleSpec,
    pub paused: bool,
    /// When the schedule ticks next. A paused schedule has no next tick.
    pub next_tick: Option<Timestamp>,
    /// The latest tick that got a job or was skipped.
    pub last_tick: Option<Timestamp>,
    /// The latest job that the schedule enqueued.
    pub last_job: Option<JobId>,
    /// How many jobs the schedule has enqueued.
    pub jobs: u64,
    /// How many times the schedule has skipped a tick. A series of missed ticks counts once.
    pub skipped: u64,
}

/// The job that was enqueued by a request to run a schedule now.
#[derive(Clone, Debug, PartialEq)]
pub struct ScheduleRun {
    pub job: JobId,
}

/// Writes a tick's time as its header has it.
pub fn tick_text(tick: Timestamp) -> String {
    humantime::format_rfc3339_micros(tick.min(Timestamp::LAST_WRITTEN).into()).to_string()
}

impl Data {
    /// Gives the time of the tick if this is the payload of a scheduled job.
    pub fn tick(&self) -> Option<Timestamp> {
        humantime::parse_rfc3339(self.header(TICK_HEADER)?).ok().map(Timestamp::from)
    }
}
