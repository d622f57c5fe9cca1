//! The rows of a schedule and of its alarm.

use std::ops::Range;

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
    /// The tick that comes next, on the schedule's [`TickClock`].
    pub next: Timestamp,
    pub open: OpenTicks,
    /// A schedule has an alarm unless it is paused.
    pub alarm: Option<TickAlarm>,
    /// This goes off if the wall clock is set back to ticks that were passed over.
    pub return_alarm: Option<TickAlarm>,
    /// This is in wall time.
    pub last_tick: Option<Timestamp>,
    pub last_job: Option<JobId>,
    pub jobs: u64,
    pub skipped: u64,
}

/// The stretches of time, in order, whose ticks have not been dealt with one by one. The last has no
/// end. The others were passed over, in an outage or by a clock that was wrongly set forward.
#[derive(Serialize, Deserialize)]
pub struct OpenTicks(pub Vec<Range<Timestamp>>);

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

/// The kind of time by which a schedule's alarm goes off. Each has its own index of alarms.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum TickClock {
    /// A cron line names times of day.
    Wall,
    /// An interval is a length of time, like a delay.
    Steady,
    /// Wall time with its bits inverted, so that an alarm falls due when the clock is set back.
    Reversed,
}

impl TickClock {
    pub const ALL: [TickClock; 3] = [TickClock::Wall, TickClock::Steady, TickClock::Reversed];
}

/// A schedule's next turn on the writer. It is later than the next tick only for one that is behind.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct TickAlarm {
    pub clock: TickClock,
    pub at: Timestamp,
    /// Alarms for the same time go off in the order of these ids.
    pub id: u64,
}
