//! Jobs, and the calls that producers and workers make on them.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Data, JobId, Name, Outcome, PageRequest, Result, StreamRef, Timestamp};

/// On a record in a job's stream, this header says what the data is: one of the values below, or
/// the word of a [`JournalEvent`](crate::JournalEvent).
pub const JOB_EVENT_HEADER: &str = "anabranch-event";

/// The values of [`JOB_EVENT_HEADER`].
pub mod job_event {
    /// A worker's log line, as text.
    pub const INFO: &str = "info";
    pub const WARNING: &str = "warning";
    pub const ERROR: &str = "error";
    /// A worker's progress, as any JSON.
    pub const PROGRESS: &str = "progress";
    /// From the engine: `{"attempt": 1}`.
    pub const STARTED: &str = "started";
    /// From the engine: `{"attempt": 1, "cause": "error", "error": "text"}`.
    pub const FAILED: &str = "failed";
    /// From the engine, when a worker hands a job back: `{"attempt": 1}`.
    pub const RELEASED: &str = "released";
    /// From the engine, when a job leaves its worker in order to wait: `{"attempt": 1}`.
    pub const SUSPENDED: &str = "suspended";
    /// From the engine: a signal's value. The header `anabranch-signal` has its name.
    pub const SIGNAL: &str = "signal";
}

#[derive(Clone, Debug, PartialEq)]
pub struct NewJob {
    pub queue: Name,
    pub payload: Data,
    /// Shows the job's stream in the merged view of the stream that holds it, under this name.
    pub link: Option<Name>,
    pub options: JobOptions,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct JobOptions {
    /// Higher runs first.
    pub priority: i32,
    pub delay: Duration,
    /// Jobs with the same key run one at a time, in the order they were enqueued.
    pub key: Option<Name>,
    /// While the queue retains a job with this key, that job's id is given and none is enqueued.
    pub unique: Option<Name>,
    /// This and the next two replace the queue's settings.
    pub max_attempts: Option<u32>,
    pub backoff: Option<Duration>,
    pub max_backoff: Option<Duration>,
    /// Within a priority, groups take turns. Jobs with none are one group.
    pub group: Option<Name>,
    pub debounce: Option<Debounce>,
    /// The job does not start before this time. It takes the place of a `delay`.
    pub at: Option<Timestamp>,
    /// The job does not start before these jobs have succeeded, and dies if one does not. There may
    /// be 10,000.
    pub after: Vec<JobId>,
}

/// Lets a burst of enqueues end in one run. While a job with this key has not started, a new one
/// replaces it and restarts its delay.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Debounce {
    pub key: Name,
    /// How long the job waits for another to replace it.
    pub time: Duration,
    /// The longest wait, counted from the first enqueue of the burst. By default there is none.
    pub max: Option<Duration>,
}

/// Enqueues jobs that belong to no workflow, all or none.
#[derive(Clone, Debug, PartialEq)]
pub struct Enqueue {
    pub queue: Name,
    pub jobs: Vec<PlainJob>,
    /// A repeat with the same key and jobs gives the same ids and enqueues nothing, for as long as
    /// the queue keeps finished jobs and at least a day. With other jobs it is divergent.
    pub idempotency_key: Option<Name>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct PlainJob {
    pub payload: Data,
    pub options: JobOptions,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Enqueued {
    pub jobs: Vec<JobId>,
    pub duplicate: bool,
    /// The indexes into `jobs` of those that were not made, since a job with their unique key
    /// existed. A repeat says what the first answer did.
    pub existed: Vec<u32>,
}

/// Takes ready jobs. Each attempt is on disk before its worker has it.
#[derive(Clone, Debug, PartialEq)]
pub struct Claim {
    pub queue: Name,
    /// The engine may give fewer.
    pub max_jobs: u32,
    /// How long to wait for a first job.
    pub wait: Duration,
    /// Replaces the queue's lease time.
    pub lease: Option<Duration>,
    /// A random number by which an [`EndClaim`] can name this claim.
    pub id: Option<u64>,
}

/// Makes the waiting claim with this id answer now, as if its wait were over. It does nothing if no
/// such claim waits, so repeat it until the claim has answered.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct EndClaim {
    pub queue: Name,
    pub id: u64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Claimed {
    pub jobs: Vec<ClaimedJob>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ClaimedJob {
    pub lease: Lease,
    pub payload: Data,
    /// How long the lease lasts from the claim, and from each renewal.
    pub lease_time: Duration,
    /// How long the attempt may take, however often it is renewed.
    pub timeout: Option<Duration>,
    /// For a retried dead job, the id of the first. Receivers dedupe on it.
    pub origin: Option<JobId>,
    /// Whether the job has a journal, which its worker must read before it runs the handler.
    pub has_journal: bool,
    pub group: Option<Name>,
}

/// One attempt's hold on a job. Attempts count from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Lease {
    pub job: JobId,
    pub attempt: u32,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Renew {
    pub queue: Name,
    pub leases: Vec<Lease>,
}

/// Ends attempts. Repeating a completion that landed succeeds, as does repeating a failure or a
/// release before the job's next attempt has ended.
#[derive(Clone, Debug, PartialEq)]
pub struct Finish {
    pub queue: Name,
    pub attempts: Vec<FinishedAttempt>,
}

/// A [`Finish`] that, in the same commit, claims up to one ready job for each verdict that it
/// accepts. It does not wait for jobs, and takes none from a queue with a concurrency limit.
#[derive(Clone, Debug, PartialEq)]
pub struct FinishAndClaim {
    pub queue: Name,
    pub attempts: Vec<FinishedAttempt>,
    /// For the jobs that it claims, in place of the queue's lease time.
    pub lease: Option<Duration>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct FinishedAndClaimed {
    /// One for each attempt, in order.
    pub answers: Vec<Result<()>>,
    pub jobs: Vec<ClaimedJob>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct FinishedAttempt {
    pub lease: Lease,
    pub verdict: Verdict,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    Complete(Option<Data>),
    /// Fails the attempt. If any are left, the next comes after `after`, or else after a backoff.
    Retry {
        error: String,
        after: Option<Duration>,
    },
    /// Fails the job for good.
    Fail {
        error: String,
    },
    /// Hands the job back without spending its budget.
    Release,
    /// Gives up the worker until one of the job's waits ends, without spending its budget. If one has
    /// ended beyond the `seen` entries of the journal, the job is ready again at once.
    Wait {
        seen: u64,
    },
}

impl Verdict {
    /// Whether the verdict must not be given if some of the attempt's output was not stored.
    pub fn needs_output(&self) -> bool {
        matches!(self, Verdict::Complete(_) | Verdict::Wait { .. })
    }
}

/// One answer for each lease of a [`Renew`] or a [`Finish`], in order.
#[derive(Clone, Debug, PartialEq)]
pub struct Answers {
    pub answers: Vec<Result<()>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum JobState {
    /// Waiting for its delay or backoff to pass, or for an earlier job with its key.
    Delayed,
    Ready,
    Running,
    Succeeded,
    Dead,
    Cancelled,
    /// Waiting for other jobs, for a signal or for a time, and holding no worker.
    Waiting,
}

impl JobState {
    /// In the order in which they are stored and listed.
    pub const ALL: [JobState; 7] = [
        JobState::Delayed,
        JobState::Ready,
        JobState::Running,
        JobState::Succeeded,
        JobState::Dead,
        JobState::Cancelled,
        JobState::Waiting,
    ];

    pub fn is_final(self) -> bool {
        matches!(self, JobState::Succeeded | JobState::Dead | JobState::Cancelled)
    }

    pub fn word(self) -> &'static str {
        match self {
            JobState::Delayed => "delayed",
            JobState::Ready => "ready",
            JobState::Running => "running",
            JobState::Succeeded => "succeeded",
            JobState::Dead => "dead",
            JobState::Cancelled => "cancelled",
            JobState::Waiting => "waiting",
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct JobRef {
    pub job: JobId,
}

/// Finds the job that a queue retains with this unique key.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct FindJob {
    pub queue: Name,
    pub unique: Name,
}

#[derive(Clone, Debug, PartialEq)]
pub struct JobInfo {
    pub id: JobId,
    pub queue: Name,
    pub state: JobState,
    /// The stream that holds the job's record, unless it is a plain job.
    pub source: Option<StreamRef>,
    pub payload: Data,
    pub priority: i32,
    pub key: Option<Name>,
    pub unique: Option<Name>,
    pub group: Option<Name>,
    /// How many times it has been claimed.
    pub attempts: u32,
    pub enqueued: Timestamp,
    /// When it became ready, or will.
    pub due: Timestamp,
    /// The latest failures, oldest first. The job's stream has them all.
    pub failures: Vec<Failure>,
    pub outcome: Option<Outcome>,
    /// For a retried dead job, the id of the first.
    pub origin: Option<JobId>,
    /// For a dead job that was retried, the job that took its place.
    pub successor: Option<JobId>,
    /// The first few of the things that it waits for.
    pub waits: Vec<WaitInfo>,
    /// How many attempts may fail: its own limit, or else its queue's while that exists.
    pub max_attempts: Option<u32>,
    /// How many of those have failed. An attempt that was released or that waited is no failure.
    pub failed_attempts: u32,
    /// When it succeeded, died or was cancelled.
    pub finished: Option<Timestamp>,
    /// Why a delayed or ready job does not start. A ready job without this needs only a worker.
    pub hold: Option<Hold>,
}

/// What keeps a job, or all the jobs of a group, from starting.
#[derive(Clone, Debug, PartialEq)]
pub struct Hold {
    pub reason: HoldReason,
    /// For a job that waits for its key, the job that has the key now.
    pub behind: Option<JobId>,
    /// When the hold ends, if time alone ends it.
    pub until: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HoldReason {
    /// An earlier job with the same key has not finished.
    Key,
    /// The job was enqueued with a delay, or with a time to run at.
    Delay,
    /// The job waits to see whether another will replace it.
    Debounce,
    /// An attempt has failed, and the next is not due yet.
    Backoff,
    /// This and the rest are the queue's settings of the same names.
    Paused,
    Concurrency,
    Rate,
    GroupConcurrency,
    GroupRate,
}

impl HoldReason {
    pub fn word(self) -> &'static str {
        match self {
            HoldReason::Key => "key",
            HoldReason::Delay => "delay",
            HoldReason::Debounce => "debounce",
            HoldReason::Backoff => "backoff",
            HoldReason::Paused => "paused",
            HoldReason::Concurrency => "concurrency",
            HoldReason::Rate => "rate",
            HoldReason::GroupConcurrency => "group_concurrency",
            HoldReason::GroupRate => "group_rate",
        }
    }
}

/// One thing that a job waits for.
#[derive(Clone, Debug, PartialEq)]
pub struct WaitInfo {
    pub key: Name,
    /// The first few of the streams that have yet to close.
    pub streams: Vec<StreamRef>,
    /// How many have yet to close.
    pub open: u32,
    pub any: bool,
    pub signal: Option<Name>,
    pub until: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Failure {
    pub attempt: u32,
    pub cause: FailureCause,
    pub error: String,
    pub time: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FailureCause {
    /// The worker said so.
    Error,
    /// The worker stopped renewing its lease.
    LeaseExpired,
    /// The same, and the engine restarted during the attempt.
    Restart,
    /// The attempt took longer than its queue allows.
    Timeout,
}

impl FailureCause {
    pub fn word(self) -> &'static str {
        match self {
            FailureCause::Error => "error",
            FailureCause::LeaseExpired => "lease_expired",
            FailureCause::Restart => "restart",
            FailureCause::Timeout => "timeout",
        }
    }
}

/// Lists a queue's jobs state by state, each by due time, or a workflow's in the order of their
/// records. A page may be empty and still have a `next`. A job whose state changes while a queue is
/// being listed can be missed, or come twice.
#[derive(Clone, Debug, PartialEq)]
pub struct ListJobs {
    pub of: JobsOf,
    /// Empty for every state.
    pub states: Vec<JobState>,
    pub page: PageRequest,
}

#[derive(Clone, Debug, PartialEq)]
pub enum JobsOf {
    Queue(Name),
    /// The jobs whose records are in any stream of this workflow.
    Workflow(Name),
}

/// Names dead jobs to retry or discard.
#[derive(Clone, Debug, PartialEq)]
pub struct DeadJobs {
    pub queue: Name,
    /// By default, every dead job of the queue that was enqueued before the call.
    pub job: Option<JobId>,
}

/// Each dead job leaves its queue for a successor, which has its workflow, its finished steps and a
/// fresh budget. The dead job is still found by its id.
#[derive(Clone, Debug, PartialEq)]
pub struct Retried {
    pub count: u64,
    /// The new job, when one job was named.
    pub job: Option<JobId>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Discarded {
    pub count: u64,
}
