//! How jobs leave the store. A job is first dismissed from its queue, and then expires: its row
//! and its stream go, once no consumer and no job of its own needs that stream.

use std::ops::Range;
use std::time::Duration;

use anabranch_types::{JobId, Offset, Result, StreamId, Timestamp};

use super::job::Phase;
use super::{Job, attempts, index};
use crate::state::{Head, Transaction, View, keys};
use crate::streams::retention;
use crate::timers::Timer;

/// How many records' jobs one commit lets go of. A timer does the rest.
const SWEEP_ROWS: usize = 1_000;
const BLOCKED_RETRY_INTERVAL: Duration = Duration::from_mins(10);

/// The first job in a stream whose record must stay.
pub fn first_needed(view: View, head: &Head) -> Result<Option<(Offset, Job)>> {
    let id = view.first(keys::holds(head.id).numbers(head.floor..head.next))?;
    let job = id.map(|id| Job::indexed(view, id)).transpose()?;
    Ok(job.and_then(|job| Some((job.source.as_ref()?.offset, job))))
}

/// Cancels the unfinished jobs at these offsets, and discards the dead ones.
pub fn abandon_needed(
    transaction: &mut Transaction,
    stream: StreamId,
    offsets: Range<Offset>,
) -> Result<()> {
    let needed = transaction.view().all(keys::holds(stream).numbers(offsets))?;
    needed.into_iter().try_for_each(|id| abandon(transaction, id))
}

pub fn abandon(transaction: &mut Transaction, id: JobId) -> Result<()> {
    let job = Job::indexed(transaction.view(), id)?;
    if job.state().is_final() {
        return discard(transaction, &job, Duration::ZERO);
    }
    attempts::cancel(transaction, &job.namespace, id)
}

/// Takes a dead job out of its queue. A plain job's stream stays for `keep`. Any other's is part
/// of its workflow's view, and stays as long as its record.
pub fn discard(transaction: &mut Transaction, job: &Job, keep: Duration) -> Result<()> {
    let expires = job.source.is_none().then(|| transaction.wall.after(keep));
    dismiss(transaction, job, expires)
}

fn dismiss(transaction: &mut Transaction, job: &Job, expires: Option<Timestamp>) -> Result<()> {
    index::update(transaction, Some(job), Some(&Job { dismissed: true, expires, ..job.clone() }))
}

/// Lets go of what the records at these offsets referred to. Their jobs have all finished.
pub fn sweep(
    transaction: &mut Transaction,
    stream: StreamId,
    offsets: Range<Offset>,
    forced: bool,
) -> Result<()> {
    let references =
        transaction.view().scan(keys::references(stream).numbers(offsets.clone()), SWEEP_ROWS)?;
    if let Some((_, last)) = references.get(SWEEP_ROWS - 1) {
        Timer::Sweep(stream, last.offset + 1..offsets.end, forced)
            .set(transaction, Duration::ZERO)?;
    }
    for (key, reference) in references {
        transaction.delete(key);
        if reference.owns_job
            && let Some(job) = transaction.get(&keys::job(JobId(reference.id.0)))?
        {
            let after =
                Job { dismissed: true, expires: Some(transaction.wall), forced, ..job.clone() };
            index::update(transaction, Some(&job), Some(&after))?;
        }
    }
    Ok(())
}

/// A delayed job is due, or a finished one has been kept long enough.
pub fn on_timer(transaction: &mut Transaction, job: Job) -> Result<()> {
    match job.phase {
        Phase::Delayed => index::update(
            transaction,
            Some(&job),
            Some(&Job { phase: Phase::Ready, ..job.clone() }),
        ),
        _ => expire(transaction, job),
    }
}

fn expire(transaction: &mut Transaction, job: Job) -> Result<()> {
    let address = job.address();
    if let Some(head) = transaction.head(&address)? {
        if !job.forced && retention::obstacle(transaction.view(), &head)?.is_some() {
            return dismiss(
                transaction,
                &job,
                Some(transaction.wall.after(BLOCKED_RETRY_INTERVAL)),
            );
        }
        retention::remove(transaction, address, &head, job.forced)?;
    }
    index::update(transaction, Some(&job), None)
}

/// Forgets a job whose stream is being deleted.
pub fn purge(transaction: &mut Transaction, mut job: Job) -> Result<()> {
    if !job.state().is_final() {
        attempts::cancel(transaction, &job.namespace, job.id)?;
        job = Job::indexed(transaction.view(), job.id)?;
    }
    index::update(transaction, Some(&job), None)
}
