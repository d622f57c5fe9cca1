//! The rows of a schedule and of its alarm.

use anabranch_types::{JobId, MissedTicks, Name, Timestamp, Timing};
use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::codec::growable;

/// A schedule's full name. It is the value of the schedule's alarm.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct ScheduleName {
    pub namespace: Name,
    pub queue: Name,
    pub name: Name,
}

#[derive(Serialize, Deserialize)]
pub struct Schedule {
    pub name: ScheduleName,
    #[serde(with = "growable")]
    pub plan: Plan,
    /// The first tick that has not been dealt with, on the schedule's [`TickClock`].
    pub next: Timestamp,
    /// A schedule has an alarm unless it is paused.
    pub alarm: Option<TickAlarm>,
    /// This is in wall time.
    pub last_tick: Option<Timestamp>,
    pub last_job: Option<JobId>,
    pub jobs: u64,
    pub skipped: u64,
}

/// What was asked for when the schedule was set.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    #[serde(with = "growable")]
    pub timing: Timing,
    /// The job, encoded as an entry, which can hold every option that a job has or will have.
    pub job: Bytes,
    pub missed: MissedTicks,
    pub skip_if_unfinished: bool,
}

/// The kind of time in which a schedule's ticks are counted. Each has its own index of alarms.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum TickClock {
    /// A cron line names times of day.
    Wall,
    /// An interval is a length of time, like a delay.
    Steady,
}

impl TickClock {
    pub const ALL: [TickClock; 2] = [TickClock::Wall, TickClock::Steady];
}

/// A schedule's next turn on the writer. It is later than the next tick only for one that is behind.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct TickAlarm {
    pub clock: TickClock,
    pub at: Timestamp,
    /// Alarms for the same time go off in the order of these ids.
    pub id: u64,
}
