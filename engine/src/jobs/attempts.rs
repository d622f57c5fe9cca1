//! The lease rule, and every way in which an attempt or a job ends.

use std::time::Duration;

use anabranch_types::{
    Data, Error, ErrorKind, FailureCause, FinishedAttempt, JobId, Lease, Limits, Name, Outcome,
    Result, Verdict,
};

use super::job::{Ending, Phase};
use super::{Job, Queue, history, index, queue};
use crate::state::{Address, Transaction, View, keys};

/// A longer error is cut, not refused: a failure must always be recorded.
const MAX_ERROR_BYTES: usize = 16 * 1024;
/// Lets the jobs behind one that cannot be read go first.
const POSTPONEMENT: Duration = Duration::from_secs(5);

/// Only the attempt that holds a job's lease writes to its stream.
pub fn check_lease_holder(view: View, stream: &Address, attempt: u32) -> Result<()> {
    let id = stream
        .stream
        .job()
        .ok_or_else(|| Error::not_found(format!("{} is no job's stream", stream.stream)))?;
    Job::find(view, &stream.namespace, id)?.held_by(attempt).map(drop)
}

pub fn renew(
    transaction: &mut Transaction,
    namespace: &Name,
    queue: &Name,
    lease: Lease,
) -> Result<()> {
    let before = Job::find(transaction.view(), namespace, lease.job)?.in_queue(queue)?;
    let phase = Phase::Running(before.held_by(lease.attempt)?.renewed_at(transaction.now));
    index::update(transaction, Some(&before), Some(&Job { phase, ..before.clone() }))
}

pub fn finish(
    transaction: &mut Transaction,
    limits: &Limits,
    namespace: &Name,
    queue: &Name,
    attempt: FinishedAttempt,
) -> Result<()> {
    let FinishedAttempt { lease, verdict } = attempt;
    let before = Job::find(transaction.view(), namespace, lease.job)?.in_queue(queue)?;
    let ending = match &verdict {
        Verdict::Complete(_) => Ending::Completed,
        Verdict::Retry { .. } | Verdict::Fail { .. } => Ending::Failed,
        Verdict::Release => Ending::Released,
    };
    let reported = Some((lease.attempt, ending));
    if before.reported == reported {
        return Ok(());
    }
    before.held_by(lease.attempt)?;
    let job = Job { reported, ..before.clone() };
    match verdict {
        Verdict::Complete(result) => {
            limits.check_record(result.as_ref().map_or(0, Data::size))?;
            conclude(transaction, &before, job, Outcome::Completed(result))
        }
        Verdict::Retry { error, after } => {
            queue::check_duration("the wait before a retry", after.unwrap_or_default())?;
            fail(transaction, &before, job, (FailureCause::Error, &error), Next::Retry(after))
        }
        Verdict::Fail { error } => {
            fail(transaction, &before, job, (FailureCause::Error, &error), Next::Never)
        }
        Verdict::Release => {
            history::released(transaction, &job)?;
            index::update(transaction, Some(&before), Some(&Job { phase: Phase::Ready, ..job }))
        }
    }
}

/// Takes back a lease that no worker was given. That counts as no failure.
pub fn postpone(transaction: &mut Transaction, lease: Lease) -> Result<()> {
    let before = transaction.get(&keys::job(lease.job))?;
    let Some(before) = before.filter(|job| job.held_by(lease.attempt).is_ok()) else {
        return Ok(());
    };
    let mut job = before.clone();
    job.schedule(transaction.wall.after(POSTPONEMENT), transaction.wall);
    history::released(transaction, &job)?;
    index::update(transaction, Some(&before), Some(&job))
}

/// Deals with a running job whose lease or time is up.
pub fn lapse(transaction: &mut Transaction, before: Job) -> Result<()> {
    let hold = before.held_by(before.attempt)?;
    let cause = match hold.lapse(transaction.now, transaction.run_began) {
        Ok(hold) => {
            return index::update(
                transaction,
                Some(&before),
                Some(&Job { phase: Phase::Running(hold), ..before.clone() }),
            );
        }
        Err(cause) => cause,
    };
    let error = match cause {
        FailureCause::Timeout => "the attempt ran past its queue's timeout",
        FailureCause::Restart => {
            "the lease expired: the worker did not come back after the engine restarted"
        }
        _ => "the lease expired: the worker stopped renewing it",
    };
    fail(transaction, &before, before.clone(), (cause, error), Next::Retry(None))
}

/// Fails a running job at once if nobody has renewed it since the engine restarted.
pub fn interrupt(transaction: &mut Transaction, job: Job) -> Result<()> {
    if job.held_by(job.attempt)?.renewed >= transaction.run_began {
        return Ok(());
    }
    let failure = (FailureCause::Restart, "the server stopped during the attempt");
    fail(transaction, &job, job.clone(), failure, Next::Retry(None))
}

pub fn cancel(transaction: &mut Transaction, namespace: &Name, id: JobId) -> Result<()> {
    let job = Job::find(transaction.view(), namespace, id)?;
    if job.state().is_final() {
        return Err(Error::new(
            ErrorKind::Conflict,
            format!("a finished job cannot be cancelled: {}", job.describe()),
        ));
    }
    conclude(transaction, &job, job.clone(), Outcome::Cancelled)
}

enum Next {
    /// After this long, or else after the backoff.
    Retry(Option<Duration>),
    Never,
}

fn fail(
    transaction: &mut Transaction,
    before: &Job,
    mut job: Job,
    (cause, error): (FailureCause, &str),
    next: Next,
) -> Result<()> {
    let error = &error[..error.floor_char_boundary(MAX_ERROR_BYTES)];
    let settings = Queue::find(transaction.view(), &job.namespace, &job.queue)?.settings;
    let offset = history::failed(transaction, &job, cause, error)?;
    match (job.fail(&settings, offset), next) {
        (Some(backoff), Next::Retry(after)) => {
            job.schedule(transaction.wall.after(after.unwrap_or(backoff)), transaction.wall);
            index::update(transaction, Some(before), Some(&job))
        }
        _ => conclude(transaction, before, job, Outcome::Failed(Data::text(error))),
    }
}

/// Gives a job its final state, closes its stream, and lets the next with its key go.
fn conclude(
    transaction: &mut Transaction,
    before: &Job,
    mut job: Job,
    outcome: Outcome,
) -> Result<()> {
    job.phase = match outcome {
        Outcome::Completed(_) => Phase::Succeeded,
        Outcome::Failed(_) => Phase::Dead,
        Outcome::Cancelled => Phase::Cancelled,
    };
    if job.source.is_none() && job.phase != Phase::Dead {
        let settings = Queue::find(transaction.view(), &job.namespace, &job.queue)?.settings;
        job.expires = Some(transaction.wall.after(settings.keep_finished));
    }
    history::closed(transaction, &job, outcome)?;
    index::update(transaction, Some(before), Some(&job))?;

    let Some(key) = job.terms.key.as_ref().filter(|_| before.phase != Phase::InLine) else {
        return Ok(());
    };
    let behind = keys::line(job.queue_id, key).numbers(job.id.0..u64::MAX);
    let Some(next) = transaction.view().first(behind)? else { return Ok(()) };
    let waiting = Job::indexed(transaction.view(), next)?;
    let mut next = waiting.clone();
    next.schedule(next.due.max(transaction.wall), transaction.wall);
    index::update(transaction, Some(&waiting), Some(&next))
}
