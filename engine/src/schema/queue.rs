//! The rows of a queue and of its push target.

use anabranch_types::{JobCounts, Name, QueueSettings};
use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::codec::growable;
use crate::clock::SteadyTime;

/// Tells a queue from any earlier or later one of the same name.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct QueueId(pub u64);

/// A queue's full name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct QueueName {
    pub namespace: Name,
    pub queue: Name,
}

impl QueueName {
    pub fn new(namespace: &Name, queue: &Name) -> QueueName {
        QueueName { namespace: namespace.clone(), queue: queue.clone() }
    }
}

#[derive(Serialize, Deserialize)]
pub struct Queue {
    pub id: QueueId,
    pub name: Name,
    #[serde(with = "growable")]
    pub settings: QueueSettings,
    #[serde(with = "growable")]
    pub counts: JobCounts,
    pub oldest_ready: OldestReady,
    pub target: Option<TargetId>,
    /// Under a rate limit, the attempts that started within the last period, oldest first.
    pub starts: Vec<Starts>,
    /// A queue has an alarm whenever it has a delayed job.
    pub alarm: Option<DelayAlarm>,
    #[serde(with = "growable")]
    pub groups: Groups,
    /// The last minute in which the queue changed. Earlier ones have rows of their own.
    #[serde(with = "growable")]
    pub minute: Minute,
}

/// What became of a queue's jobs in one minute of steady time.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Minute {
    /// Minutes count from the Unix epoch.
    pub number: u64,
    /// How many jobs were delayed, ready, running and waiting as the minute began. Those were also the
    /// counts in any idle minutes just before it, which therefore need no row.
    pub depth_before: [u64; 4],
    pub enqueued: u64,
    pub succeeded: u64,
    pub failed: u64,
    pub died: u64,
}

impl Minute {
    /// A queue's history has this many minutes.
    pub const KEPT: u64 = 60;
}

/// What a queue keeps so that its groups can take turns.
#[derive(Default, Serialize, Deserialize)]
pub struct Groups {
    /// How many of the queue's ready jobs have a group, and how many of its running ones.
    pub ready: u64,
    pub running: u64,
    /// This rises whenever the limits for groups change. A group that was held under a lower
    /// version is looked at again.
    pub limits_version: u64,
    /// The jobs with no group take turns as one, and these two stand in for its row.
    pub ungrouped_ticket: u64,
    pub ungrouped_starts: Vec<Starts>,
}

/// Where to start looking for a queue's oldest ready job.
#[derive(Default, Serialize, Deserialize)]
pub struct OldestReady {
    /// No ready job has an earlier due time and id than these.
    pub start: (SteadyTime, u64),
    /// The priority that all ready jobs share, if none has a group. Only then is the job that is
    /// claimed the oldest.
    pub priority: Option<i32>,
}

/// Attempts that started close together. They all count as having started with the latest.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Starts {
    pub latest: SteadyTime,
    pub count: u32,
}

/// A queue's next turn at making its delayed jobs ready.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct DelayAlarm {
    pub at: SteadyTime,
    /// Alarms for the same time go off in the order of these ids.
    pub id: u64,
    /// No delayed job has an earlier due time and id than these.
    pub start: (SteadyTime, u64),
}

impl DelayAlarm {
    /// An alarm that is due at once, and then looks for the queue's first delayed job.
    pub fn from_scratch(queue: QueueId) -> DelayAlarm {
        DelayAlarm { at: SteadyTime(0), id: queue.0, start: (SteadyTime(0), 0) }
    }
}

/// Each target that is set gets a higher id. The default is below them all.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TargetId(pub(crate) u64);

/// All that the engine sees of a push target. A server encrypts the rest.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SealedTarget {
    /// What replies say of the target.
    pub shown: String,
    pub ciphertext: Bytes,
}

/// A target's row. It lies apart from the queue's, which every change of a job rewrites.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PushQueue {
    pub id: TargetId,
    pub namespace: Name,
    pub queue: Name,
    pub target: SealedTarget,
}
