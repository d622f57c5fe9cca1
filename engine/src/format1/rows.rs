//! The rows of format 1 that differ from today's. Their fields and their order are fixed for good.

use std::ops::Range;
use std::time::Duration;

use anabranch_types::{Expiry, JobId, Name, Offset, StreamId, StreamState, Timestamp};
use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::clock::Stamp;
use crate::schema::{
    Address, AgeLimitId, Digest, Ending, Phase, Producer, Prune, QueueId, Source, Target, TargetId,
};

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Progress {
    pub group: u64,
    pub watermark: Stamp,
    pub next_id: u64,
}

#[derive(Serialize, Deserialize)]
pub struct Frame {
    pub first: Offset,
    pub count: u32,
    pub stamp: Stamp,
    pub time: Timestamp,
    /// The producer, its attempt, and on a batch's first frame how it was sent.
    pub origin: Option<(Name, u32, Option<Sent>)>,
    pub targets: Vec<Target>,
    pub entries: Bytes,
}

#[derive(Serialize, Deserialize)]
pub struct Sent {
    pub sequence: u64,
    pub digest: Digest,
    pub count: u32,
}

#[derive(Serialize, Deserialize)]
pub struct Head {
    pub id: StreamId,
    pub floor: Offset,
    pub next: Offset,
    pub state: StreamState,
    pub updated: Timestamp,
    pub oldest: Timestamp,
    pub bytes: u64,
    pub producer: Option<Producer>,
    pub has_other_producers: bool,
    pub has_references: bool,
    pub has_age_limit: bool,
    pub prune_pending: bool,
    pub declared: Option<Declared>,
}

#[derive(Serialize, Deserialize)]
pub struct Declared {
    pub content_type: Option<String>,
    pub expiry: Option<Expiry>,
    pub renewed: Timestamp,
}

#[derive(Deserialize)]
pub struct Job {
    pub id: JobId,
    pub namespace: Name,
    pub queue: Name,
    pub queue_id: QueueId,
    pub source: Option<Source>,
    pub priority: i32,
    pub key: Option<Name>,
    pub unique: Option<Name>,
    pub max_attempts: Option<u32>,
    pub backoff: Option<Duration>,
    pub max_backoff: Option<Duration>,
    pub payload_bytes: usize,
    pub origin: Option<JobId>,
    pub enqueued: Timestamp,
    pub due: Timestamp,
    pub phase: Phase,
    pub attempt: u32,
    pub failed: u32,
    pub failures: Vec<Offset>,
    pub reported: Option<(u32, Ending)>,
    pub dismissed: bool,
    pub expires: Option<Timestamp>,
    pub forced: bool,
}

#[derive(Deserialize)]
pub struct Queue {
    pub id: QueueId,
    pub name: Name,
    pub settings: QueueSettings,
    /// The numbers of delayed, ready, running, succeeded, dead and cancelled jobs.
    pub counts: [u64; 6],
    pub oldest_ready: (Timestamp, u64),
    pub shared_priority: Option<i32>,
    pub target: Option<TargetId>,
    pub period_began: Stamp,
    pub started_in_period: u32,
}

#[derive(Serialize, Deserialize)]
pub struct QueueSettings {
    pub lease: Duration,
    pub timeout: Duration,
    pub max_attempts: u32,
    pub backoff: Duration,
    pub max_backoff: Duration,
    pub concurrency: u32,
    pub rate: u32,
    pub rate_period: Duration,
    pub keep_finished: Duration,
    pub paused: bool,
}

/// Its key is the tag `t`, a time of the wall clock, and an id.
#[derive(Deserialize)]
pub enum Timer {
    /// The end of a job's delay, or its expiry. The job's own row says which.
    Job,
    ForgetReceipt(QueueId, Name),
    Sweep(StreamId, Range<Offset>, bool),
    Age(AgeLimitId),
    Prune(Prune),
    Expire(Address, StreamId),
}
