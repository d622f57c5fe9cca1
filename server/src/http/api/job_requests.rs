//! The requests that concern jobs and queues, as users write them.

use std::collections::BTreeMap;
use std::time::Duration;

use anabranch_types::*;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::forms::{forms, requests};
use super::stream_requests::{PageForm, exactly_one, one_or_all};
use crate::http::queue_settings::{set_target, with_settings};
use crate::json::{HeaderBudget, List, PayloadForm, PlainJobForm, parse_state};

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
        wait_ms: u64,
        /// Replaces the queue's lease time.
        lease_ms: Option<u64>,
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
        lease_ms: Option<u64>,
    }

    /// Has exactly one of `complete`, `retry`, `fail` and `release`.
    struct AttemptForm<'a> {
        id: String,
        attempt: u32,
        /// With the result, if there is one.
        #[serde(borrow)]
        complete: Option<PayloadForm<'a>>,
        retry: Option<RetryForm>,
        fail: Option<FailForm>,
        release: Option<ReleaseForm>,
    }

    /// Fails the attempt.
    struct RetryForm {
        error: String,
        /// Replaces the backoff.
        after_ms: Option<u64>,
    }

    /// Fails the job for good.
    struct FailForm {
        error: String,
    }

    /// Hands the job back without spending its budget.
    struct ReleaseForm {}

    struct JobIdForm {
        id: String,
    }

    /// Takes exactly one of `queue` and `workflow`. A page may be empty and still have a `next`.
    struct ListJobsForm {
        queue: Option<Name>,
        workflow: Option<Name>,
        /// Any of delayed, ready, running, succeeded, dead and cancelled, separated by commas.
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

    /// The server POSTs each job here.
    struct TargetForm<'a> {
        url: String,
        /// Signs each attempt.
        secret: Option<String>,
        #[serde(borrow)]
        #[schemars(with = "Option<BTreeMap<String, String>>")]
        headers: Option<&'a RawValue>,
    }

    struct QueueForm {
        queue: Name,
    }
}

with_settings! {
    /// Changes the settings that are given, and creates the queue if it does not exist.
    struct ConfigureForm<'a> {
        queue: Name,
        #[serde(borrow)]
        target: Option<TargetForm<'a>>,
        /// Leaves the queue's jobs to workers.
        #[serde(default)]
        remove_target: bool,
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
        wait: Duration::from_millis(form.wait_ms),
        lease: time(form.lease_ms),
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
        lease: time(form.lease_ms),
    };
    JobRef = |form: JobIdForm| JobRef { job: form.id.parse()? };
    ListJobs = |form: ListJobsForm| ListJobs {
        of: match (form.queue, form.workflow) {
            (Some(queue), None) => JobsOf::Queue(queue),
            (None, Some(workflow)) => JobsOf::Workflow(workflow),
            _ => return Err(exactly_one("queue and workflow")),
        },
        states: states(form.state)?,
        page: PageRequest { after: form.after, limit: form.limit },
    };
    DeadJobs = |form: DeadJobsForm| DeadJobs {
        queue: form.queue,
        job: one_or_all(form.id, form.all, "id and all")?.map(|id| id.parse()).transpose()?,
    };
    ConfigureQueue = |form: ConfigureForm<'a>| {
        let mut changes = form.changes();
        changes.target = target_change(form.target, form.remove_target)?;
        ConfigureQueue { queue: form.queue, changes }
    };
    QueueRef = |form: QueueForm| QueueRef { queue: form.queue };
    ListQueues = |form: PageForm| ListQueues { page: form.page() };
}

fn time(milliseconds: Option<u64>) -> Option<Duration> {
    milliseconds.map(Duration::from_millis)
}

fn states(list: Option<String>) -> Result<Vec<JobState>> {
    list.iter().flat_map(|list| list.split(',')).map(parse_state).collect()
}

fn target_change(target: Option<TargetForm>, remove: bool) -> Result<Option<TargetChange>> {
    match target {
        None => Ok(remove.then_some(TargetChange::Remove)),
        Some(_) if remove => Err(Error::invalid("give at most one of target and remove_target")),
        Some(TargetForm { url, secret, headers }) => set_target(url, secret, headers).map(Some),
    }
}

impl AttemptForm<'_> {
    fn finished(self, budget: &HeaderBudget) -> Result<FinishedAttempt> {
        let verdict = match (self.complete, self.retry, self.fail, self.release) {
            (Some(mut result), None, None, None) => Verdict::Complete(result.take_payload(budget)?),
            (None, Some(RetryForm { error, after_ms }), None, None) => {
                Verdict::Retry { error, after: time(after_ms) }
            }
            (None, None, Some(FailForm { error }), None) => Verdict::Fail { error },
            (None, None, None, Some(_)) => Verdict::Release,
            _ => return Err(exactly_one("complete, retry, fail and release")),
        };
        Ok(FinishedAttempt {
            lease: Lease { job: self.id.parse()?, attempt: self.attempt },
            verdict,
        })
    }
}
