//! Schedules, which enqueue a job for each of their ticks.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Data, JobId, JobOptions, Name, PageRequest, Timestamp};

/// On the payload of a scheduled job, this header has the name of the schedule.
pub const SCHEDULE_HEADER: &str = "anabranch-schedule";
/// On the same payload, this header has the time of the tick, in RFC 3339 and in UTC.
pub const TICK_HEADER: &str = "anabranch-tick";

/// When a schedule ticks. It has exactly one of `cron` and `every`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Timing {
    /// Five fields, or six with the seconds first.
    pub cron: Option<String>,
    /// The IANA time zone of `cron`, by default UTC.
    pub tz: Option<String>,
    /// The first tick comes this long after the schedule is set.
    pub every: Option<Duration>,
}

impl Timing {
    pub fn cron(line: impl Into<String>) -> Timing {
        Timing { cron: Some(line.into()), ..Timing::default() }
    }

    pub fn every(period: Duration) -> Timing {
        Timing { every: Some(period), ..Timing::default() }
    }

    #[must_use]
    pub fn in_zone(self, tz: impl Into<String>) -> Timing {
        Timing { tz: Some(tz.into()), ..self }
    }
}

/// What becomes of the ticks that passed while no server was there to act on them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum MissedTicks {
    /// One job stands for them all, and has the time of the latest.
    #[default]
    Once,
    /// Each gets its job, in order.
    All,
    /// Only the latest gets a job, and only if it is at most a minute old.
    Skip,
}

impl MissedTicks {
    pub const ALL: [MissedTicks; 3] = [MissedTicks::Once, MissedTicks::All, MissedTicks::Skip];

    pub fn word(self) -> &'static str {
        match self {
            MissedTicks::Once => "once",
            MissedTicks::All => "all",
            MissedTicks::Skip => "skip",
        }
    }
}

/// All that a user says of a schedule.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ScheduleSpec {
    pub timing: Timing,
    pub payload: Data,
    pub options: JobOptions,
    pub missed: MissedTicks,
    /// Skips a tick while the schedule's last job is unfinished.
    pub skip_if_unfinished: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct SetSchedule {
    pub queue: Name,
    pub name: Name,
    pub spec: ScheduleSpec,
}

/// A schedule's name belongs to its queue.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct ScheduleRef {
    pub queue: Name,
    pub name: Name,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ListSchedules {
    /// By default, those of every queue.
    pub queue: Option<Name>,
    pub page: PageRequest,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ScheduleInfo {
    pub queue: Name,
    pub name: Name,
    pub spec: ScheduleSpec,
    pub paused: bool,
    /// A paused schedule has no next tick.
    pub next_tick: Option<Timestamp>,
    /// The latest tick that got a job or was skipped.
    pub last_tick: Option<Timestamp>,
    pub last_job: Option<JobId>,
    /// How many jobs it has enqueued.
    pub jobs: u64,
    /// How many times it has skipped a tick, or a run of missed ones.
    pub skipped: u64,
}

/// The job of a schedule that was run by hand.
#[derive(Clone, Debug, PartialEq)]
pub struct ScheduleRun {
    pub job: JobId,
}

/// Writes a tick's time as its header has it.
pub fn tick_text(tick: Timestamp) -> String {
    humantime::format_rfc3339_micros(tick.min(Timestamp::LAST_WRITTEN).into()).to_string()
}

impl Data {
    /// For the payload of a scheduled job, the time of its tick.
    pub fn tick(&self) -> Option<Timestamp> {
        humantime::parse_rfc3339(self.header(TICK_HEADER)?).ok().map(Timestamp::from)
    }
}
