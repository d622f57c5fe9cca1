//! What a reader gets back.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

use crate::{Data, JobId, Join, Name, Outcome, StreamLink};

/// A record's place in its stream: from 0, without gaps.
pub type Offset = u64;

#[derive(Clone, Debug, PartialEq)]
pub struct Record {
    pub offset: Offset,
    /// When it was committed. For display only: order never depends on the wall clock.
    pub time: Timestamp,
    pub author: Option<Author>,
    pub body: Body,
}

/// The producer and attempt that wrote a record.
#[derive(Clone, Debug, PartialEq)]
pub struct Author {
    pub producer: Name,
    pub attempt: u32,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Body {
    Data(Data),
    Open(StreamLink),
    Join(Join),
    Job(Box<JobRecord>),
    /// The data that this record's producer wrote to this stream in earlier attempts no longer
    /// counts. Its links and jobs stay.
    Superseded,
    Close(Outcome),
}

#[derive(Clone, Debug, PartialEq)]
pub struct JobRecord {
    pub id: JobId,
    pub queue: Name,
    pub payload: Data,
    /// When set, the record is also an OPEN of the job's stream under this name.
    pub link: Option<Name>,
}

/// Wall-clock time, in microseconds since the Unix epoch.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct Timestamp(pub u64);

impl Timestamp {
    pub fn after(self, wait: Duration) -> Timestamp {
        Timestamp(self.0.saturating_add(wait.as_micros().try_into().unwrap_or(u64::MAX)))
    }

    /// Zero if `earlier` is not earlier.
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
