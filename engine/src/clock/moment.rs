//! The kinds of time that rules work with.

use std::time::Duration;

use anabranch_types::Timestamp;
use serde::{Deserialize, Serialize};

/// Nanoseconds for which the engine has been running, summed over every run on its store. Each
/// batch gets a stamp of its own, so stamps also put all records in one order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Stamp(pub u64);

impl Stamp {
    pub fn after(self, wait: Duration) -> Stamp {
        Stamp(self.0.saturating_add(wait.as_nanos().try_into().unwrap_or(u64::MAX)))
    }

    pub fn next(self) -> Stamp {
        Stamp(self.0.saturating_add(1))
    }

    /// Gives zero if `earlier` is not earlier.
    pub fn since(self, earlier: Stamp) -> Duration {
        Duration::from_nanos(self.0.saturating_sub(earlier.0))
    }
}

/// The wall clock in microseconds, except that it never goes back. When the wall clock is set back,
/// steady time goes on from where it was, and so leads it until it is set forward again.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct SteadyTime(pub u64);

impl SteadyTime {
    pub fn after(self, wait: Duration) -> SteadyTime {
        SteadyTime(Timestamp(self.0).after(wait).0)
    }

    /// Gives zero if `earlier` is not earlier.
    pub fn since(self, earlier: SteadyTime) -> Duration {
        Timestamp(self.0).since(Timestamp(earlier.0))
    }
}

/// One reading of the clock, in every kind of time.
#[derive(Clone, Copy, Debug, Default)]
pub struct Moment {
    pub stamp: Stamp,
    pub steady: SteadyTime,
    pub wall: Timestamp,
    /// The first stamp of this run of the engine.
    pub run_began: Stamp,
    /// When the engine last came back from a restart, a freeze or an outage of its store.
    pub resumed: Stamp,
}

impl Moment {
    /// How far steady time is ahead of the wall clock.
    pub fn lead(&self) -> Duration {
        self.steady.since(SteadyTime(self.wall.0))
    }

    /// What the wall clock, as it is set now, shows at `time`.
    pub fn wall_at(&self, time: SteadyTime) -> Timestamp {
        Timestamp(time.0.saturating_sub(self.steady.0.saturating_sub(self.wall.0)))
    }

    /// When to look again whether `time` has come. Steady time can leap ahead of stamps, in a
    /// freeze or with the wall clock, so a long wait is taken in parts.
    pub fn next_check_for(&self, time: SteadyTime) -> Stamp {
        const LONGEST_WAIT: Duration = Duration::from_secs(5);
        self.stamp.after(time.since(self.steady).min(LONGEST_WAIT))
    }
}
