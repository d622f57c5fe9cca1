//! The lease rule, and every way in which an attempt or a job ends.

use std::time::Duration;

use anabranch_types::{
    Data, Error, FailureCause, Finish, FinishedAttempt, LEASE_EXPIRED, Lease, Limits, Name,
    Outcome, Result, TIMED_OUT, Verdict, check_duration, job_event, kept_error,
};

use super::journal::{children, waits};
use super::{history, index, queue};
use crate::schema::{Address, Ending, Job, Phase, Queue, keys};
use crate::state::{Transaction, View};

/// Lets the jobs behind one that cannot be read go first.
const POSTPONEMENT: Duration = Duration::from_secs(5);

/// Only the attempt that holds a job's lease writes to its streams. Gives that job.
pub fn check_lease_holder(view: View, stream: &Address, attempt: u32) -> Result<Job> {
    let id = stream
        .stream
        .owner()
        .ok_or_else(|| Error::not_found(format!("{} is not the stream of a job", stream.stream)))?;
    let job = Job::find(view, &stream.namespace, id)?;
    job.held_by(attempt).map(|_| job)
}

pub fn renew_each(
    transaction: &mut Transaction,
    namespace: &Name,
    queue: &Name,
    leases: Vec<Lease>,
) -> Result<Vec<Result<()>>> {
    Job::prefetch(transaction, leases.iter().map(|lease| lease.job));
    answer_each(transaction, leases, |transaction, lease| {
        renew(transaction, namespace, queue, lease)
    })
}

/// This is for use inside [`Queue::change`].
pub fn finish_each(
    transaction: &mut Transaction,
    limits: &Limits,
    namespace: &Name,
    mut queue: Option<&mut Queue>,
    request: Finish,
) -> Result<Vec<Result<()>>> {
    transaction.reserve(request.attempts.len());
    Job::prefetch(transaction, request.attempts.iter().map(|attempt| attempt.lease.job));
    answer_each(transaction, request.attempts, |transaction, FinishedAttempt { lease, verdict }| {
        let job = Job::find(transaction.view(), namespace, lease.job)?.in_queue(&request.queue)?;
        finish(transaction, limits, queue.as_deref_mut(), job, lease.attempt, verdict)
    })
}

/// A refusal is the answer to its item alone. A failure of the store fails them all.
fn answer_each<T>(
    transaction: &mut Transaction,
    items: Vec<T>,
    mut rule: impl FnMut(&mut Transaction, T) -> Result<()>,
) -> Result<Vec<Result<()>>> {
    let answer = |item| match transaction.atomically(|transaction| rule(transaction, item)) {
        Err(error) if error.is_retryable() => Err(error),
        answer => Ok(answer),
    };
    items.into_iter().map(answer).collect()
}

fn renew(
    transaction: &mut Transaction,
    namespace: &Name,
    queue: &Name,
    lease: Lease,
) -> Result<()> {
    let before = Job::find(transaction.view(), namespace, lease.job)?.in_queue(queue)?;
    let phase = Phase::Running(before.held_by(lease.attempt)?.renewed_at(transaction.now.stamp));
    index::update(transaction, Some(&before), Some(&Job { phase, ..before.clone() }))
}

fn finish(
    transaction: &mut Transaction,
    limits: &Limits,
    queue: Option<&mut Queue>,
    before: Job,
    attempt: u32,
    verdict: Verdict,
) -> Result<()> {
    let ending = match &verdict {
        Verdict::Complete(_) => Ending::Completed,
        Verdict::Retry { .. } | Verdict::Fail { .. } => Ending::Failed,
        Verdict::Release => Ending::Released,
        Verdict::Wait { .. } => Ending::Suspended,
    };
    let reported = Some((attempt, ending));
    if before.reported == reported {
        return Ok(());
    }
    before.held_by(attempt)?;
    let mut job = Job { reported, ..before.clone() };
    match verdict {
        Verdict::Complete(result) => {
            limits.check_record(result.as_ref().map_or(0, Data::size))?;
            conclude(transaction, queue, &before, job, Outcome::Completed(result))
        }
        Verdict::Retry { error, after } => {
            check_duration("the wait before a retry", after.unwrap_or_default())?;
            fail(
                transaction,
                queue,
                &before,
                job,
                (FailureCause::Error, &error),
                Next::Retry(after),
            )
        }
        Verdict::Fail { error } => {
            fail(transaction, queue, &before, job, (FailureCause::Error, &error), Next::Never)
        }
        Verdict::Release => {
            leave(transaction, &mut job, job_event::RELEASED)?;
            job.phase = Phase::Ready;
            index::update_in(transaction, queue, Some(&before), Some(&job))
        }
        Verdict::Wait { seen } => {
            let entries = job.journal.as_ref().map_or(0, |journal| journal.entries);
            // Taken at its word, such a worker would sleep through a wait that has ended.
            if seen > entries {
                return Err(Error::invalid(format!(
                    "seen is {seen}, and the journal of job {} has {entries} entries",
                    job.id
                )));
            }
            let has_woken = job.journal.as_ref().is_some_and(|journal| journal.woken_at > seen);
            if !has_woken && !job.has_waits() {
                return Err(Error::invalid(format!("job {} has nothing to wait for", job.id)));
            }
            leave(transaction, &mut job, job_event::SUSPENDED)?;
            job.phase = if has_woken { Phase::Ready } else { Phase::Waiting };
            waits::suspect_deadlock(transaction, &job)?;
            index::update_in(transaction, queue, Some(&before), Some(&job))
        }
    }
}

/// Ends an attempt that has not failed. `how` is the event that records it.
fn leave(transaction: &mut Transaction, job: &mut Job, how: &str) -> Result<()> {
    children::cancel(transaction, job, None)?;
    history::left(transaction, job, how)
}

/// Takes back a lease that no worker was given. That counts as no failure.
pub fn postpone(transaction: &mut Transaction, lease: Lease) -> Result<()> {
    let Some(before) = running(transaction, lease)? else { return Ok(()) };
    release_for(transaction, &before, before.clone(), POSTPONEMENT)
}

/// Ends a delivery whose target asked for a wait. With an `error` the attempt fails, and the next
/// comes after the longer of `wait` and the backoff. Without one, no attempt is spent.
///
/// The attempt is marked as reported, so the failure that its pool reports next is a repeat.
pub fn put_off(
    transaction: &mut Transaction,
    lease: Lease,
    wait: Duration,
    error: Option<&str>,
) -> Result<()> {
    let Some(before) = running(transaction, lease)? else { return Ok(()) };
    let job = Job { reported: Some((lease.attempt, Ending::Failed)), ..before.clone() };
    let Some(error) = error else { return release_for(transaction, &before, job, wait) };
    Queue::change(transaction, &before.namespace, &before.queue, |transaction, queue| {
        let failure = (FailureCause::Error, error);
        fail(transaction, queue, &before, job, failure, Next::RetryNoSoonerThan(wait))
    })
}

/// The job, unless this attempt of it is over.
fn running(transaction: &mut Transaction, lease: Lease) -> Result<Option<Job>> {
    let job = transaction.get(&keys::job(lease.job))?;
    Ok(job.filter(|job| job.held_by(lease.attempt).is_ok()))
}

fn release_for(
    transaction: &mut Transaction,
    before: &Job,
    mut job: Job,
    wait: Duration,
) -> Result<()> {
    job.schedule(transaction.now.steady.after(wait), transaction.now.steady);
    leave(transaction, &mut job, job_event::RELEASED)?;
    index::update(transaction, Some(before), Some(&job))
}

/// Deals with a running job whose lease or time is up.
pub fn lapse(transaction: &mut Transaction, before: Job) -> Result<()> {
    let attempt = before.held_by(before.attempt)?;
    let cause = match attempt.lapse(&transaction.now) {
        Ok(attempt) => {
            return index::update(
                transaction,
                Some(&before),
                Some(&Job { phase: Phase::Running(attempt), ..before.clone() }),
            );
        }
        Err(cause) => cause,
    };
    let error = match cause {
        FailureCause::Timeout => TIMED_OUT,
        FailureCause::Restart => {
            "the lease expired: the worker did not come back after the engine restarted"
        }
        _ => LEASE_EXPIRED,
    };
    fail_unreported(transaction, &before, (cause, error))
}

/// Fails a running job at once if nobody has renewed it since the engine restarted.
pub fn interrupt(transaction: &mut Transaction, job: Job) -> Result<()> {
    if job.held_by(job.attempt)?.renewed >= transaction.now.run_began {
        return Ok(());
    }
    fail_unreported(
        transaction,
        &job,
        (FailureCause::Restart, "the server stopped during the attempt"),
    )
}

fn fail_unreported(
    transaction: &mut Transaction,
    job: &Job,
    failure: (FailureCause, &str),
) -> Result<()> {
    Queue::change(transaction, &job.namespace, &job.queue, |transaction, queue| {
        fail(transaction, queue, job, job.clone(), failure, Next::Retry(None))
    })
}

/// Gives a job that has not finished its outcome, whatever it is doing.
pub fn end(transaction: &mut Transaction, job: &Job, outcome: Outcome) -> Result<()> {
    Queue::change(transaction, &job.namespace, &job.queue, |transaction, queue| {
        conclude(transaction, queue, job, job.clone(), outcome)
    })
}

enum Next {
    /// After this long, or else after the backoff.
    Retry(Option<Duration>),
    /// After the backoff, or after this long if that is longer.
    RetryNoSoonerThan(Duration),
    Never,
}

impl Next {
    fn wait(self, backoff: Duration) -> Option<Duration> {
        match self {
            Next::Retry(after) => Some(after.unwrap_or(backoff)),
            Next::RetryNoSoonerThan(wait) => Some(wait.max(backoff)),
            Next::Never => None,
        }
    }
}

fn fail(
    transaction: &mut Transaction,
    queue: Option<&mut Queue>,
    before: &Job,
    mut job: Job,
    (cause, error): (FailureCause, &str),
    next: Next,
) -> Result<()> {
    let error = kept_error(error);
    let queue = queue.ok_or_else(|| queue::not_found(&job.queue))?;
    let offset = history::failed(transaction, &job, cause, error)?;
    match job.fail(&queue.settings, offset).and_then(|backoff| next.wait(backoff)) {
        Some(wait) => {
            children::cancel(transaction, &mut job, None)?;
            job.schedule(transaction.now.steady.after(wait), transaction.now.steady);
            index::update_in(transaction, Some(queue), Some(before), Some(&job))
        }
        None => conclude(transaction, Some(queue), before, job, Outcome::Failed(Data::text(error))),
    }
}

/// Gives a job its final state, closes its stream, and lets the next with its key go.
pub(super) fn conclude(
    transaction: &mut Transaction,
    mut queue: Option<&mut Queue>,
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
        let queue = queue.as_ref().ok_or_else(|| queue::not_found(&job.queue))?;
        job.expires = Some(transaction.now.steady.after(queue.settings.keep_finished));
    }
    children::cancel(transaction, &mut job, None)?;
    waits::withdraw_all(transaction, &mut job)?;
    history::closed(transaction, &job, outcome)?;
    index::update_in(transaction, queue.as_deref_mut(), Some(before), Some(&job))?;

    let Some(key) = job.terms.key.as_ref().filter(|_| before.phase != Phase::InLine) else {
        return Ok(());
    };
    let behind = keys::line(job.queue_id, key).numbers(job.id.0..u64::MAX);
    let Some(next) = transaction.view().first(behind)? else { return Ok(()) };
    let waiting = Job::indexed(transaction.view(), next)?;
    let mut next = waiting.clone();
    next.take_turn(next.due.max(transaction.now.steady), transaction.now.steady);
    waits::suspect_deadlock(transaction, &next)?;
    index::update_in(transaction, queue, Some(&waiting), Some(&next))
}
