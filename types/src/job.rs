//! Jobs, and the calls that producers and workers make on them.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Data, JobId, Name, Outcome, PageRequest, Result, StreamRef, Timestamp};

/// The header that marks a job's own records, such as its log lines and steps, and tells them from
/// its output. Its value is one of those in [`job_event`], or the word of a
/// [`JournalEvent`](crate::JournalEvent).
pub const JOB_EVENT_HEADER: &str = "anabranch-event";

/// The values of [`JOB_EVENT_HEADER`].
pub mod job_event {
    /// A worker's log line, as text.
    pub const INFO: &str = "info";
    /// A worker's log line that is a warning.
    pub const WARNING: &str = "warning";
    /// A worker's log line that is an error. It does not mean that the attempt failed.
    pub const ERROR: &str = "error";
    /// A worker's progress, as any JSON.
    pub const PROGRESS: &str = "progress";
    /// The engine's record that an attempt began, such as `{"attempt": 1}`.
    pub const STARTED: &str = "started";
    /// The engine's record that an attempt failed, such as
    /// `{"attempt": 1, "cause": "error", "error": "text"}`.
    pub const FAILED: &str = "failed";
    /// The engine's record that a worker handed the job back, such as `{"attempt": 1}`.
    pub const RELEASED: &str = "released";
    /// The engine's record that the job left its worker in order to wait, such as `{"attempt": 1}`.
    pub const SUSPENDED: &str = "suspended";
    /// The engine's record of a signal's value. The header `anabranch-signal` has the signal's
    /// name.
    pub const SIGNAL: &str = "signal";
}

/// A job to enqueue as an entry of a stream's batch.
#[derive(Clone, Debug, PartialEq)]
pub struct NewJob {
    pub queue: Name,
    pub payload: Data,
    /// If this is set, the job's stream is linked under this name, and so shows in the view of the
    /// stream that enqueues it.
    pub link: Option<Name>,
    pub options: JobOptions,
}

/// Options that say when a job runs and how it is retried. By default a job is ready at once, and
/// follows its queue's settings.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct JobOptions {
    /// Ready jobs with a higher priority start first. The default is 0.
    pub priority: i32,
    /// How long the job waits after it is enqueued before it is ready.
    pub delay: Duration,
    /// Jobs with the same key run one at a time, in the order in which they were enqueued.
    pub key: Option<Name>,
    /// A key that prevents duplicates. While the queue retains a job with this key, even a finished
    /// one, an enqueue makes no new job and gives that job's id.
    pub unique: Option<Name>,
    /// How many attempts may fail before the job is dead, in place of the queue's setting.
    pub max_attempts: Option<u32>,
    /// The wait after the job's first failure, in place of the queue's setting.
    pub backoff: Option<Duration>,
    /// The longest wait between the job's attempts, in place of the queue's setting.
    pub max_backoff: Option<Duration>,
    /// The job's group, such as its tenant. Within a priority the groups take turns, so a busy one
    /// cannot hold up the others. The jobs that have no group count as one group.
    pub group: Option<Name>,
    /// Makes the job replace an earlier one that has the same debounce key and has not started.
    pub debounce: Option<Debounce>,
    /// The job does not start before this time. A job cannot have both this and a `delay`.
    pub at: Option<Timestamp>,
    /// The ids of up to 10,000 jobs that must succeed before this one starts. If one of them dies
    /// or is cancelled, this job dies.
    pub after: Vec<JobId>,
}

/// Turns a burst of enqueues into one run. While a job with this key has not started, a new one
/// replaces it and begins the wait again. The replaced job is cancelled.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Debounce {
    /// The key by which jobs replace each other. It belongs to the queue, and not to a group.
    pub key: Name,
    /// How long the job waits for another to replace it.
    pub time: Duration,
    /// The longest wait, counted from the first enqueue of the burst. By default there is none.
    pub max: Option<Duration>,
}

/// Enqueues jobs that belong to no workflow. Either all of them are enqueued or none is.
#[derive(Clone, Debug, PartialEq)]
pub struct Enqueue {
    pub queue: Name,
    pub jobs: Vec<PlainJob>,
    /// A repeat with the same key and jobs enqueues nothing, and gives the same ids. With other
    /// jobs it is refused as divergent. The key is remembered for as long as the queue keeps
    /// finished jobs, and for at least a day.
    pub idempotency_key: Option<Name>,
}

/// A job to enqueue by itself, and not as a record of a workflow's stream.
#[derive(Clone, Debug, PartialEq)]
pub struct PlainJob {
    pub payload: Data,
    pub options: JobOptions,
}

/// The answer to an enqueue.
#[derive(Clone, Debug, PartialEq)]
pub struct Enqueued {
    /// The ids of the jobs, in the order of the request.
    pub jobs: Vec<JobId>,
    /// Whether the idempotency key had been used before, so that nothing was enqueued now.
    pub duplicate: bool,
    /// The indexes into `jobs` of those that were not enqueued, because a job with their unique key
    /// existed. A repeat gives the same indexes as the first answer.
    pub existed: Vec<u32>,
}

/// Takes ready jobs from a queue. Each attempt is on disk before its worker has it.
#[derive(Clone, Debug, PartialEq)]
pub struct Claim {
    pub queue: Name,
    /// The most jobs to take. The answer may have fewer.
    pub max_jobs: u32,
    /// How long to wait for a first job.
    pub wait: Duration,
    /// How long the leases of these jobs last, in place of the queue's setting.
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

/// The jobs that a claim took. There are none if its wait ended first.
#[derive(Clone, Debug, PartialEq)]
pub struct Claimed {
    pub jobs: Vec<ClaimedJob>,
}

/// A job as it is given to a worker, for one attempt.
#[derive(Clone, Debug, PartialEq)]
pub struct ClaimedJob {
    pub lease: Lease,
    pub payload: Data,
    /// How long the lease lasts from the claim, and from each renewal.
    pub lease_time: Duration,
    /// How long the attempt may take, however often it is renewed.
    pub timeout: Option<Duration>,
    /// If the job is a retry of a dead job, the id of the first job in that line. It stays the same
    /// however often the work is tried, so it suits idempotency keys.
    pub origin: Option<JobId>,
    /// Whether the job has a journal, which its worker must read before it runs the handler.
    pub has_journal: bool,
    pub group: Option<Name>,
}

/// Names one attempt at a job. A worker presents it to renew its hold on the job, or to finish the
/// attempt.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Lease {
    pub job: JobId,
    /// The attempt's number, which counts the job's claims from 1.
    pub attempt: u32,
}

/// Extends leases, so that each lasts a whole lease time from now.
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
    /// How long the leases of the claimed jobs last, in place of the queue's setting.
    pub lease: Option<Duration>,
}

/// The answers to the finished attempts, and the jobs that were claimed in their place.
#[derive(Clone, Debug, PartialEq)]
pub struct FinishedAndClaimed {
    /// There is one answer for each attempt of the request, in order.
    pub answers: Vec<Result<()>>,
    /// The claimed jobs. There is at most one for each answer that is not an error.
    pub jobs: Vec<ClaimedJob>,
}

/// An attempt, and how its worker says that it ended.
#[derive(Clone, Debug, PartialEq)]
pub struct FinishedAttempt {
    pub lease: Lease,
    pub verdict: Verdict,
}

/// How a worker says that an attempt ended.
#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    /// The job succeeded, with or without a result.
    Complete(Option<Data>),
    /// The attempt failed. If the job has attempts left, the next comes once `after` has passed, or
    /// by default after the backoff.
    Retry { error: String, after: Option<Duration> },
    /// The job failed with this error, and is dead even if it has attempts left.
    Fail { error: String },
    /// The worker hands the job back unfinished. This does not count as a failure.
    Release,
    /// The job gives up its worker until one of its waits ends, which does not count as a failure.
    /// `seen` is how many entries of the journal the worker has read. If a wait has ended since
    /// those, the job is ready again at once.
    Wait { seen: u64 },
}

impl Verdict {
    /// Says whether this verdict may be given only if all of the attempt's output was stored.
    pub fn needs_output(&self) -> bool {
        matches!(self, Verdict::Complete(_) | Verdict::Wait { .. })
    }
}

/// One answer for each lease of a [`Renew`] or a [`Finish`], in order.
#[derive(Clone, Debug, PartialEq)]
pub struct Answers {
    pub answers: Vec<Result<()>>,
}

/// Where a job is in its life.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum JobState {
    /// The job is waiting for its delay or backoff to pass, or for an earlier job with its key.
    Delayed,
    /// The job is due, and no worker has claimed it yet.
    Ready,
    /// A worker holds the job's lease.
    Running,
    /// A worker has completed the job.
    Succeeded,
    /// The job failed permanently or ran out of attempts. It stays until it is retried or
    /// discarded.
    Dead,
    /// The job was cancelled before it finished.
    Cancelled,
    /// The job is waiting for other jobs, for a signal or for a time, and holds no worker.
    Waiting,
}

impl JobState {
    /// Every state, in the order in which a queue's jobs are stored and listed.
    pub const ALL: [JobState; 7] = [
        JobState::Delayed,
        JobState::Ready,
        JobState::Running,
        JobState::Succeeded,
        JobState::Dead,
        JobState::Cancelled,
        JobState::Waiting,
    ];

    /// Says whether the job has finished: it has succeeded, died or been cancelled.
    pub fn is_final(self) -> bool {
        matches!(self, JobState::Succeeded | JobState::Dead | JobState::Cancelled)
    }

    /// Gives the variant's name in lower case, as the JSON API writes it.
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

/// Names a job by its id.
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

/// A job's state and history, at the moment of the call.
#[derive(Clone, Debug, PartialEq)]
pub struct JobInfo {
    pub id: JobId,
    pub queue: Name,
    pub state: JobState,
    /// The stream that enqueued the job, and holds its record. A plain job has none.
    pub source: Option<StreamRef>,
    pub payload: Data,
    pub priority: i32,
    /// The key that makes the job run one at a time with others that have it.
    pub key: Option<Name>,
    /// The key that prevents a second job like this one from being enqueued.
    pub unique: Option<Name>,
    pub group: Option<Name>,
    /// How many times the job has been claimed.
    pub attempts: u32,
    /// When the job was enqueued.
    pub enqueued: Timestamp,
    /// When the job last became ready, or when it will.
    pub due: Timestamp,
    /// The latest failures, oldest first. The job's stream has them all.
    pub failures: Vec<Failure>,
    /// The job's result or error, which is `None` until it has finished.
    pub outcome: Option<Outcome>,
    /// If the job is a retry of a dead job, the id of the first job in that line. It stays the same
    /// however often the work is tried, so it suits idempotency keys.
    pub origin: Option<JobId>,
    /// For a dead job that was retried, the job that took its place.
    pub successor: Option<JobId>,
    /// The first few of the job's open waits.
    pub waits: Vec<WaitInfo>,
    /// How many attempts may fail before the job is dead. This is the job's own limit or else its
    /// queue's, so it is `None` if the job has none and its queue has been deleted.
    pub max_attempts: Option<u32>,
    /// How many failures count against `max_attempts`. An attempt that was handed back or that
    /// ended in a wait is not a failure, and a newly finished step resets the count.
    pub failed_attempts: u32,
    /// When the job succeeded, died or was cancelled.
    pub finished: Option<Timestamp>,
    /// Why a delayed or ready job does not start. A ready job with no hold needs only a worker.
    pub hold: Option<Hold>,
}

/// What keeps a job, or all the jobs of a group, from starting.
#[derive(Clone, Debug, PartialEq)]
pub struct Hold {
    pub reason: HoldReason,
    /// If the job is waiting for an earlier job with its key, the job that has the key now.
    pub behind: Option<JobId>,
    /// When the hold ends, if time alone ends it.
    pub until: Option<Timestamp>,
}

/// Why a job does not start.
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
    /// The queue is paused.
    Paused,
    /// The queue is running as many jobs as its `concurrency` allows.
    Concurrency,
    /// The queue has started as many attempts in this period as its `rate` allows.
    Rate,
    /// The job's group is running as many jobs as the queue's `group_concurrency` allows.
    GroupConcurrency,
    /// The job's group has started as many attempts in this period as the queue's `group_rate`
    /// allows.
    GroupRate,
}

impl HoldReason {
    /// Gives the variant's name in lower case, as the JSON API writes it.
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

/// One of a job's open waits. It ends with whichever of its conditions is met first.
#[derive(Clone, Debug, PartialEq)]
pub struct WaitInfo {
    /// The wait's key in the job's journal.
    pub key: Name,
    /// The first few of the awaited streams that have yet to close.
    pub streams: Vec<StreamRef>,
    /// How many of the awaited streams have yet to close.
    pub open: u32,
    /// Whether the first stream to close ends the wait. Otherwise all of them must close.
    pub any: bool,
    /// The name of the signal that ends the wait, if there is one.
    pub signal: Option<Name>,
    /// When the wait times out or the sleep ends, if it has such a time.
    pub until: Option<Timestamp>,
}

/// One failed attempt at a job.
#[derive(Clone, Debug, PartialEq)]
pub struct Failure {
    pub attempt: u32,
    pub cause: FailureCause,
    pub error: String,
    pub time: Timestamp,
}

/// Why an attempt failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FailureCause {
    /// The worker reported an error.
    Error,
    /// The lease ran out, because the worker stopped renewing it.
    LeaseExpired,
    /// The lease ran out, and the server had restarted during the attempt.
    Restart,
    /// The attempt took longer than its queue allows.
    Timeout,
}

impl FailureCause {
    /// Gives the variant's name in lower case, as the JSON API writes it.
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
    /// The states to list. An empty list means every state.
    pub states: Vec<JobState>,
    pub page: PageRequest,
}

/// Whose jobs are listed.
#[derive(Clone, Debug, PartialEq)]
pub enum JobsOf {
    Queue(Name),
    /// The jobs whose records are in any stream of this workflow.
    Workflow(Name),
}

/// Names the dead jobs to retry or discard.
#[derive(Clone, Debug, PartialEq)]
pub struct DeadJobs {
    pub queue: Name,
    /// The one job that is meant. By default the call takes every dead job of the queue that was
    /// enqueued before it.
    pub job: Option<JobId>,
}

/// The answer to a retry of dead jobs. Each is replaced in its queue by a new job, which has its
/// workflow, its finished steps and a fresh budget of attempts. The dead job can still be found by
/// its id.
#[derive(Clone, Debug, PartialEq)]
pub struct Retried {
    /// How many jobs were retried.
    pub count: u64,
    /// The new job's id, if the request named one job.
    pub job: Option<JobId>,
}

/// Says how many dead jobs were discarded.
#[derive(Clone, Debug, PartialEq)]
pub struct Discarded {
    pub count: u64,
}
