use anabranch_types::{
    Answers, Claim, Claimed, ClaimedJob, ConfigureQueue, DeadJobs, Discarded, Enqueue, Enqueued,
    Failure, FailureCause, Finish, FinishAndClaim, FinishedAndClaimed, FinishedAttempt, JobCounts,
    JobInfo, JobRef, JobState, JobsOf, Lease, ListJobs, ListQueues, Page, PlainJob, PushTarget,
    QueueChanges, QueueInfo, QueueRef, QueueSettings, Renew, Retried, TargetChange, Verdict,
};

use super::*;
use crate::v1::{self, finished_attempt, list_jobs_request::Of, target_change};

enums! {
    JobState { Delayed, Ready, Running, Succeeded, Dead, Cancelled }
    FailureCause { Error, LeaseExpired, Restart, Timeout }
}

structs! {
    PlainJob => PlainJob { payload, options }
    Enqueued => Enqueued { jobs, duplicate }
    Claimed => Claimed { jobs }
    ClaimedJob => ClaimedJob { lease, payload, lease_time, timeout, origin }
    Lease => Lease { job, attempt }
    FinishedAttempt => FinishedAttempt { lease, verdict }
    Answers => Answers { answers }
    FinishedAndClaimed => FinishedAndClaimed { answers, jobs }
    JobInfo => JobInfo {
        id, queue, state, source, payload, priority, key, attempts, enqueued, due, failures,
        outcome, origin
    }
    Failure => Failure { attempt, cause, error, time }
    Page<JobInfo> => JobPage { items, next }
    Retried => Retried { count, job }
    Discarded => Discarded { count }

    QueueSettings => QueueSettings {
        lease, timeout, max_attempts, backoff, max_backoff, concurrency, rate, rate_period,
        keep_finished, paused; without target
    }
    QueueChanges => QueueSettings {
        lease, timeout, max_attempts, backoff, max_backoff, concurrency, rate, rate_period,
        keep_finished, paused, target
    }
    PushTarget => PushTarget { url, secret, headers }
    QueueInfo => QueueInfo { name, settings, counts, oldest_ready, target }
    JobCounts => JobCounts { delayed, ready, running, succeeded, dead, cancelled }
    Page<QueueInfo> => QueuePage { items, next }
}

requests! {
    Enqueue => EnqueueRequest { queue, jobs, idempotency_key }
    Claim => ClaimRequest { queue, max_jobs, wait, lease }
    Renew => RenewRequest { queue, leases }
    Finish => FinishRequest { queue, attempts }
    FinishAndClaim => FinishAndClaimRequest { queue, attempts, lease }
    JobRef => JobRequest { job }
    ListJobs => ListJobsRequest { of, states, page }
    DeadJobs => DeadJobsRequest { queue, job }
    ConfigureQueue => ConfigureQueueRequest { queue, changes }
    QueueRef => QueueRequest { queue }
    ListQueues => ListQueuesRequest { page }
}

replies! {
    Enqueued => v1::Enqueued,
    Claimed => v1::Claimed,
    Answers => v1::Answers,
    FinishedAndClaimed => v1::FinishedAndClaimed,
    JobInfo => v1::JobInfo,
    Page<JobInfo> => v1::JobPage,
    Retried => v1::Retried,
    Discarded => v1::Discarded,
    QueueInfo => v1::QueueInfo,
    Page<QueueInfo> => v1::QueuePage,
}

impl Wire<Option<finished_attempt::Verdict>> for Verdict {
    fn encode(self) -> Option<finished_attempt::Verdict> {
        use finished_attempt::Verdict::{Complete, Fail, Release, Retry};
        Some(match self {
            Verdict::Complete(result) => Complete(v1::Completed { result: result.encode() }),
            Verdict::Retry { error, after } => Retry(v1::Retry { error, after: after.encode() }),
            Verdict::Fail { error } => Fail(error),
            Verdict::Release => Release(()),
        })
    }

    fn decode(wire: Option<finished_attempt::Verdict>) -> Result<Self> {
        use finished_attempt::Verdict::{Complete, Fail, Release, Retry};
        Ok(match chosen(wire, "a verdict")? {
            Complete(v1::Completed { result }) => Verdict::Complete(Wire::decode(result)?),
            Retry(v1::Retry { error, after }) => {
                Verdict::Retry { error, after: field("after", after)? }
            }
            Fail(error) => Verdict::Fail { error },
            Release(()) => Verdict::Release,
        })
    }
}

impl Wire<v1::TargetChange> for TargetChange {
    fn encode(self) -> v1::TargetChange {
        let kind = match self {
            TargetChange::Set(target) => target_change::Kind::Set(target.encode()),
            TargetChange::Remove => target_change::Kind::Remove(()),
        };
        v1::TargetChange { kind: Some(kind) }
    }

    fn decode(wire: v1::TargetChange) -> Result<Self> {
        match chosen(wire.kind, "set or remove")? {
            target_change::Kind::Set(target) => Wire::decode(target).map(TargetChange::Set),
            target_change::Kind::Remove(()) => Ok(TargetChange::Remove),
        }
    }
}

impl Wire<v1::Answer> for Result<()> {
    fn encode(self) -> v1::Answer {
        v1::Answer { error: self.err().encode() }
    }

    fn decode(wire: v1::Answer) -> Result<Self> {
        Ok(<Option<Error>>::decode(wire.error)?.map_or(Ok(()), Err))
    }
}

impl Wire<Option<Of>> for JobsOf {
    fn encode(self) -> Option<Of> {
        Some(match self {
            JobsOf::Queue(queue) => Of::Queue(queue.encode()),
            JobsOf::Workflow(workflow) => Of::Workflow(workflow.encode()),
        })
    }

    fn decode(wire: Option<Of>) -> Result<Self> {
        match chosen(wire, "a queue or a workflow")? {
            Of::Queue(queue) => Wire::decode(queue).map(JobsOf::Queue),
            Of::Workflow(workflow) => Wire::decode(workflow).map(JobsOf::Workflow),
        }
    }
}
