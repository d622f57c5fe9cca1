//! The plain numbers that all other types are built on.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

/// A record's number in its stream, from 0 and with no gaps.
pub type Offset = u64;

/// A wall-clock time, in microseconds since the Unix epoch. It converts to and from [`SystemTime`].
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct Timestamp(pub u64);

impl Timestamp {
    /// The end of the year 9999, which is the last that RFC 3339 can write.
    pub const LAST_WRITTEN: Timestamp = Timestamp(253_402_300_799_000_000);

    /// Gives the time that is `wait` later than this one.
    pub fn after(self, wait: Duration) -> Timestamp {
        Timestamp(self.0.saturating_add(wait.as_micros().try_into().unwrap_or(u64::MAX)))
    }

    /// Gives how long after `earlier` this time is, or zero if it is not after it.
    pub fn since(self, earlier: Timestamp) -> Duration {
        Duration::from_micros(self.0.saturating_sub(earlier.0))
    }
}

impl From<SystemTime> for Timestamp {
    fn from(time: SystemTime) -> Timestamp {
        Timestamp(0).after(time.duration_since(UNIX_EPOCH).unwrap_or_default())
    }
}

impl From<Timestamp> for SystemTime {
    fn from(time: Timestamp) -> SystemTime {
        UNIX_EPOCH + Duration::from_micros(time.0)
    }
}
