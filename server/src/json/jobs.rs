//! The forms of the requests and replies that concern jobs.

use std::time::Duration;

use anabranch_types::*;
use schemars::JsonSchema;
use serde::Deserialize;

use super::entries::{PayloadForm, PlainJobForm, parse_list, parse_state};
use super::headers::HeaderBudget;
use super::object::List;
use super::reply::{Json, objects};
use super::request::{exactly_one, forms, one_or_all, requests};
use super::text::lossy;
use super::times::{Span, Wait};
use super::values::{Id, JobStateWord, Time, ids, milliseconds, time};

forms! {
    /// Enqueues jobs that belong to no workflow, all or none.
    struct EnqueueForm<'a> {
        queue: Name,
        #[serde(borrow)]
        jobs: List<'a, PlainJobForm<'a>>,
        /// A repeat with the same key and jobs gives the same ids and enqueues nothing.
        idempotency_key: Option<Name>,
    }

    /// Takes ready jobs. Each attempt is on disk before its worker has it.
    struct ClaimForm {
        queue: Name,
        /// By default 1.
        max_jobs: Option<u32>,
        /// How long to wait for a first job.
        #[serde(default)]
        wait_ms: Wait,
        /// Replaces the queue's lease time.
        lease_ms: Option<Span>,
        /// A random number by which `end_claim` can name this claim.
        id: Option<u64>,
    }

    /// Gives one answer for each lease, in order.
    struct RenewForm<'a> {
        queue: Name,
        #[serde(borrow)]
        leases: List<'a, LeaseForm>,
    }

    struct LeaseForm {
        id: String,
        attempt: u32,
    }

    /// Ends attempts, and gives one answer for each, in order.
    struct FinishForm<'a> {
        queue: Name,
        #[serde(borrow)]
        attempts: List<'a, AttemptForm<'a>>,
    }

    /// A `finish` that, in the same commit, claims up to one ready job for each verdict that it
    /// accepts. It does not wait for jobs, and takes none from a queue with a concurrency limit. A
    /// repeat claims again.
    struct FinishAndClaimForm<'a> {
        queue: Name,
        #[serde(borrow)]
        attempts: List<'a, AttemptForm<'a>>,
        /// For the jobs that it claims, in place of the queue's lease time.
        lease_ms: Option<Span>,
    }

    /// Has exactly one of `complete`, `retry`, `fail`, `release` and `wait`.
    struct AttemptForm<'a> {
        id: String,
        attempt: u32,
        /// With the result, if there is one.
        #[serde(borrow)]
        complete: Option<PayloadForm<'a>>,
        retry: Option<RetryForm>,
        fail: Option<FailForm>,
        release: Option<ReleaseForm>,
        wait: Option<SuspendForm>,
    }

    /// Fails the attempt.
    struct RetryForm {
        #[serde(deserialize_with = "lossy")]
        error: String,
        /// Replaces the backoff.
        after_ms: Option<Wait>,
    }

    /// Fails the job for good.
    struct FailForm {
        #[serde(deserialize_with = "lossy")]
        error: String,
    }

    /// Hands the job back without spending its budget.
    struct ReleaseForm {}

    /// Gives up the worker until one of the job's waits ends, without spending its budget.
    struct SuspendForm {
        /// The `next` of the last journal page that the worker read.
        seen: u64,
    }

    struct JobIdForm {
        id: String,
    }

    /// Takes exactly one of `queue` and `workflow`. A page may be empty and still have a `next`.
    struct ListJobsForm {
        queue: Option<Name>,
        workflow: Option<Name>,
        /// Any of delayed, ready, running, waiting, succeeded, dead and cancelled, separated by commas.
        state: Option<String>,
        /// The `next` of the page before.
        after: Option<String>,
        limit: Option<u32>,
    }

    /// Takes exactly one of `id` and `all`.
    struct DeadJobsForm {
        queue: Name,
        id: Option<String>,
        /// Every dead job of the queue that was enqueued before the call.
        #[serde(default)]
        all: bool,
    }
}

requests! {
    Enqueue = |form: EnqueueForm<'a>, limits| Enqueue {
        queue: form.queue,
        jobs: form.jobs.read_payloads("jobs", limits, |mut job, budget| job.take_job(budget))?,
        idempotency_key: form.idempotency_key,
    };
    Claim = |form: ClaimForm| Claim {
        queue: form.queue,
        max_jobs: form.max_jobs.unwrap_or(1),
        wait: Duration::from(form.wait_ms),
        lease: form.lease_ms.map(Duration::from),
        id: form.id,
    };
    Renew = |form: RenewForm<'a>, limits| Renew {
        queue: form.queue,
        leases: form.leases.read("leases", limits, |LeaseForm { id, attempt }| {
            Ok(Lease { job: id.parse()?, attempt })
        })?,
    };
    Finish = |form: FinishForm<'a>, limits| Finish {
        queue: form.queue,
        attempts: form.attempts.read_payloads("attempts", limits, AttemptForm::finished)?,
    };
    FinishAndClaim = |form: FinishAndClaimForm<'a>, limits| FinishAndClaim {
        queue: form.queue,
        attempts: form.attempts.read_payloads("attempts", limits, AttemptForm::finished)?,
        lease: form.lease_ms.map(Duration::from),
    };
    JobRef = |form: JobIdForm| JobRef { job: form.id.parse()? };
    ListJobs = |form: ListJobsForm| ListJobs {
        of: match (form.queue, form.workflow) {
            (Some(queue), None) => JobsOf::Queue(queue),
            (None, Some(workflow)) => JobsOf::Workflow(workflow),
            _ => return Err(exactly_one("queue and workflow")),
        },
        states: parse_list(form.state, parse_state)?,
        page: PageRequest { after: form.after, limit: form.limit },
    };
    DeadJobs = |form: DeadJobsForm| DeadJobs {
        queue: form.queue,
        job: one_or_all(form.id, form.all, "id and all")?.map(|id| id.parse()).transpose()?,
    };
}

impl AttemptForm<'_> {
    fn finished(self, budget: &HeaderBudget) -> Result<FinishedAttempt> {
        let verdict = match (self.complete, self.retry, self.fail, self.release, self.wait) {
            (Some(mut result), None, None, None, None) => {
                Verdict::Complete(result.take_payload(budget)?)
            }
            (None, Some(RetryForm { error, after_ms }), None, None, None) => {
                Verdict::Retry { error, after: after_ms.map(Duration::from) }
            }
            (None, None, Some(FailForm { error }), None, None) => Verdict::Fail { error },
            (None, None, None, Some(_), None) => Verdict::Release,
            (None, None, None, None, Some(SuspendForm { seen })) => Verdict::Wait { seen },
            _ => return Err(exactly_one("complete, retry, fail, release and wait")),
        };
        Ok(FinishedAttempt {
            lease: Lease { job: self.id.parse()?, attempt: self.attempt },
            verdict,
        })
    }
}

/// One job of an enqueue's answer, as the command line prints it.
pub struct EnqueuedJob {
    pub id: JobId,
    pub existed: bool,
}

objects! {
    Enqueued as "Enqueued", |enqueued| {
        jobs: Vec<Id> = ids(&enqueued.jobs),
        duplicate: bool = enqueued.duplicate,
        /// The indexes into `jobs` of those whose unique key was taken. It is left out if none was.
        existed?: &'a Vec<u32> = Some(&enqueued.existed).filter(|it| !it.is_empty()),
    }

    EnqueuedJob as "EnqueuedJob", |job| {
        id: Id = Id(job.id),
        existed?: bool = job.existed.then_some(true),
    }

    Claimed as "Claimed", |claimed| {
        jobs: Json<'a, Vec<ClaimedJob>> = Json(&claimed.jobs),
    }

    ClaimedJob as "ClaimedJob", |job| {
        id: Id = Id(job.lease.job),
        attempt: u32 = job.lease.attempt,
        #[serde(flatten)]
        payload: Json<'a, Data> = Json(&job.payload),
        /// How long the lease lasts from the claim, and from each renewal.
        lease_ms: u64 = milliseconds(job.lease_time),
        timeout_ms?: u64 = job.timeout.map(milliseconds),
        /// For a retried dead job, the id of the first.
        origin?: Id = job.origin.map(Id),
        /// The job has a journal, which its worker must read before it runs the handler.
        has_journal?: bool = job.has_journal.then_some(true),
        group?: &'a Name = job.group.as_ref(),
    }

    Answers as "Answers", |reply| {
        answers: Json<'a, Vec<Result<()>>> = Json(&reply.answers),
    }

    FinishedAndClaimed as "FinishedAndClaimed", |reply| {
        answers: Json<'a, Vec<Result<()>>> = Json(&reply.answers),
        jobs: Json<'a, Vec<ClaimedJob>> = Json(&reply.jobs),
    }

    /// Empty for a success.
    Result<()> as "Answer", |answer| {
        error?: Json<'a, Error> = answer.as_ref().err().map(Json),
    }

    JobInfo as "Job", |job| {
        id: Id = Id(job.id),
        queue: &'a Name = &job.queue,
        state: JobStateWord = JobStateWord(job.state.word()),
        #[serde(flatten)]
        payload: Json<'a, Data> = Json(&job.payload),
        source?: &'a StreamRef = job.source.as_ref(),
        origin?: Id = job.origin.map(Id),
        /// For a dead job that was retried, the job that took its place.
        successor?: Id = job.successor.map(Id),
        /// The first few of the things that it waits for.
        waits?: Json<'a, Vec<WaitInfo>> = (!job.waits.is_empty()).then_some(Json(&job.waits)),
        priority: i32 = job.priority,
        key?: &'a Name = job.key.as_ref(),
        unique?: &'a Name = job.unique.as_ref(),
        group?: &'a Name = job.group.as_ref(),
        attempts: u32 = job.attempts,
        enqueued: Time = time(job.enqueued),
        due: Time = time(job.due),
        failures: Json<'a, Vec<Failure>> = Json(&job.failures),
        outcome?: Json<'a, Outcome> = job.outcome.as_ref().map(Json),
        /// How many attempts may fail: its own limit, or else its queue's while that exists.
        max_attempts?: u32 = job.max_attempts,
        /// How many of those have failed. An attempt that was released or that waited is no failure.
        failed_attempts: u32 = job.failed_attempts,
        finished?: Time = job.finished.map(time),
        /// Why a delayed or ready job does not start. A ready job without this needs only a worker.
        hold?: Json<'a, Hold> = job.hold.as_ref().map(Json),
    }

    /// What keeps a job, or all the jobs of a group, from starting.
    Hold as "Hold", |hold| {
        /// One of key, delay, debounce, backoff, paused, concurrency, rate, group_concurrency and group_rate.
        reason: &'static str = hold.reason.word(),
        /// For a job that waits for its key, the job that has the key now.
        behind?: Id = hold.behind.map(Id),
        /// When the hold ends, if time alone ends it.
        until?: Time = hold.until.map(time),
    }

    Failure as "Failure", |failure| {
        attempt: u32 = failure.attempt,
        cause: &'static str = failure.cause.word(),
        error: &'a str = &failure.error,
        time: Time = time(failure.time),
    }

    /// `id` is the new job, when one job was named.
    Retried as "Retried", |retried| {
        count: u64 = retried.count,
        id?: Id = retried.job.map(Id),
    }

    Discarded as "Discarded", |discarded| {
        count: u64 = discarded.count,
    }
}
