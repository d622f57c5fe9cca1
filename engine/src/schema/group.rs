//! The rows of the groups that take turns in a queue.

use anabranch_types::{JobId, Name};
use serde::{Deserialize, Serialize};

use super::queue::{QueueId, Starts};
use crate::clock::SteadyTime;

/// A group's full name.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct GroupName {
    pub queue: QueueId,
    pub name: Name,
}

/// A group has this row while it has a ready or running job, or a start that its rate still counts.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Group {
    /// The lowest ticket goes first. A group draws one when its row is made, and with each start.
    pub ticket: u64,
    /// The group's first few ready jobs, in order, so that most claims need no scan to find one.
    /// It is empty only if the group has none.
    pub front: Vec<ReadyJob>,
    /// Whether there may be ready jobs behind those.
    pub has_more: bool,
    pub running: u64,
    /// Under a `group_rate`, the attempts that started within the last period, oldest first.
    pub starts: Vec<Starts>,
    pub standing: Standing,
}

/// A ready job's place in the order of claims.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ReadyJob {
    /// The job's priority, turned over so that the highest sorts first.
    pub rank: u32,
    pub due: SteadyTime,
    pub id: JobId,
}

impl ReadyJob {
    #[inline]
    pub fn new(priority: i32, due: SteadyTime, id: JobId) -> ReadyJob {
        ReadyJob { rank: i32::MAX.abs_diff(priority), due, id }
    }
}

/// What a group waits for, which decides the one index that lists it.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub enum Standing {
    /// The group has running jobs and no ready one, so no index lists it.
    #[default]
    Running,
    /// The group has a ready job of this rank, and waits for its turn.
    InTurn { rank: u32 },
    /// The group has ready jobs, and is at a limit until this time or until the limits change.
    Held { limits_version: u64, until: SteadyTime },
    /// The group has no jobs. A chore deletes its row once its rate counts none of its starts.
    Idle { until: SteadyTime },
}
