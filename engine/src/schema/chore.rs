//! Chores: the work that falls due as time passes, and that no caller waits on to the millisecond.

use std::ops::Range;
use std::time::Duration;

use anabranch_types::{JobId, Name, Offset, StreamId, StreamRef};
use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::address::Address;
use super::feed::TidyFeed;
use super::fork::Reclaim;
use super::group::GroupName;
use super::journal::{Spawns, WakePass};
use super::queue::QueueId;
use super::sweep::SweepId;

#[derive(Clone, Serialize, Deserialize)]
pub enum Chore {
    /// Deletes a job that has been kept long enough. This row is one of the job's indexes.
    ExpireJob(JobId),
    /// Takes the next step of a sweep, or forgets one that is done.
    Sweep(SweepId),
    /// Lets go of the links and jobs at offsets that have been trimmed or deleted.
    Release {
        stream: StreamId,
        offsets: Range<Offset>,
        forced: bool,
        records: Records,
    },
    ForgetReceipt(QueueId, Name),
    EnforceAgeLimit(AgeLimitId),
    Prune(Prune),
    ExpireStream(Address, StreamId),
    TidyFeed(TidyFeed),
    Wake(WakePass),
    /// Ends the job's wait with this key. The chore goes when that wait does.
    TimeOut(JobId, Name),
    CancelSpawned(Vec<Spawns>),
    /// Deletes the child streams of a job that is gone.
    DeleteChildren {
        job: Address,
        forced: bool,
        /// The key of the last head that has been dealt with.
        after: Bytes,
    },
    /// Deletes the row of a group that has no jobs, once its rate counts none of its starts.
    ForgetGroup(GroupName),
    /// Fails a job that has begun to wait, if it and other jobs now wait for each other.
    FindDeadlock(JobId),
    Reclaim(Reclaim),
}

/// What has become of the records whose links and jobs are let go of.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Records {
    Deleted,
    /// Their stream is still there, so backlinks stay, and the links that are marked as kept.
    Trimmed,
    /// Forks may still show them, so the jobs leave their queues, and all else stays for now.
    Shared,
}

/// Each lane is an index of its own, and the lanes take turns. So a caller's sweep never waits
/// behind a million expiries, and neither does an age limit or a job that is to wake.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Lane {
    Sweeps,
    Jobs,
    Streams,
    Wakes,
    Deadlines,
}

impl Lane {
    pub const ALL: [Lane; 5] =
        [Lane::Sweeps, Lane::Jobs, Lane::Streams, Lane::Wakes, Lane::Deadlines];
}

impl Chore {
    pub fn lane(&self) -> Lane {
        match self {
            Chore::Sweep(_)
            | Chore::Release { .. }
            | Chore::CancelSpawned(_)
            | Chore::Reclaim(_) => Lane::Sweeps,
            Chore::Wake(_) | Chore::FindDeadlock(_) => Lane::Wakes,
            Chore::TimeOut(..) => Lane::Deadlines,
            Chore::ExpireJob(_)
            | Chore::ForgetReceipt(..)
            | Chore::ForgetGroup(_)
            | Chore::DeleteChildren { .. } => Lane::Jobs,
            Chore::EnforceAgeLimit(_)
            | Chore::Prune(_)
            | Chore::ExpireStream(..)
            | Chore::TidyFeed(_) => Lane::Streams,
        }
    }
}

/// A pass that forgets the producers whose batches have all been trimmed.
#[derive(Clone, Serialize, Deserialize)]
pub struct Prune {
    pub address: Address,
    pub id: StreamId,
    /// The stream's floor when the pass was scheduled.
    pub floor: Offset,
    /// The last key that the pass has been over.
    pub after: Bytes,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct AgeLimitId {
    pub namespace: Name,
    pub stream: Option<StreamRef>,
    pub generation: u64,
}

#[derive(Serialize, Deserialize)]
pub struct AgeLimit {
    /// `None` is every stream of the namespace that has no limit of its own.
    pub stream: Option<StreamRef>,
    pub max_age: Duration,
    /// Tells this limit's chore from that of a limit which it replaced.
    pub generation: u64,
    /// The key of the last head that the present pass has been over.
    pub pass_after: Bytes,
    pub this_pass: Blocked,
    pub last_pass: Blocked,
}

/// The streams that a pass could not trim as far as it should have.
#[derive(Default, Serialize, Deserialize)]
pub struct Blocked {
    pub streams: u64,
    /// What stopped the pass at the first of them.
    pub reason: Option<String>,
}
