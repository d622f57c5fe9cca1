//! How jobs leave their queue. A dismissed job is no longer found or counted. Its row and its stream
//! stay until it expires, and until no consumer and no job of its own needs that stream.

use std::ops::Range;
use std::time::Duration;

use anabranch_types::{JobId, Offset, Result, StreamId};

use super::{cancel, index};
use crate::clock::SteadyTime;
use crate::schema::{Chore, Head, Job, Phase, Queue, Records, keys};
use crate::state::paging::ROWS_PER_READ;
use crate::state::{Transaction, View};

/// The first job in a stream whose record must stay, with the offset of that record.
pub fn first_needed(view: View, head: &Head) -> Result<Option<(Offset, Job)>> {
    let id = view.first(keys::holds(head.id).numbers(head.floor..head.next))?;
    let job = id.map(|id| Job::indexed(view, id)).transpose()?;
    Ok(job.and_then(|job| Some((job.source.as_ref()?.offset, job))))
}

/// Abandons the jobs that were enqueued in these parts of streams, and if it `descends` the jobs
/// that those enqueued. It stops when the step is full, and leaves in `parts` what is still to do.
pub fn abandon_all(
    transaction: &mut Transaction,
    parts: &mut Vec<(StreamId, Range<Offset>)>,
    descends: bool,
) -> Result<()> {
    while let Some((stream, offsets)) = parts.pop() {
        let references = keys::references(stream).numbers(offsets.clone());
        let references = transaction.view().scan(references, ROWS_PER_READ)?;
        transaction.count_examined(references.len());
        let (mut resume, mut below) =
            (references.get(ROWS_PER_READ - 1).map(|(key, _)| key), Vec::new());
        let owned = references.iter().filter(|(_, reference)| reference.owns_job);
        let ids = owned.map(|(key, reference)| (key, JobId(reference.id.0)));
        Job::prefetch(transaction, ids.clone().map(|(_, id)| id));
        for (key, id) in ids {
            for job in Job::chain(transaction.view(), id)? {
                if job.is_needed() {
                    abandon(transaction, job.id)?;
                }
                let head = transaction
                    .head(&job.address())?
                    .filter(|head| descends && head.has_references);
                below.extend(head.map(|head| (head.id, head.floor..head.next)));
            }
            if transaction.is_step_overfull() {
                resume = Some(key);
                break;
            }
        }
        // The rest goes beneath the children, so a chain of jobs of any length needs only one part.
        let rest = resume.map(|key| keys::second_number(key).saturating_add(1)..offsets.end);
        parts.extend(rest.map(|offsets| (stream, offsets)).into_iter().chain(below));
        if transaction.is_step_full() {
            break;
        }
    }
    Ok(())
}

/// Cancels a job if it is unfinished, and discards it if it is dead.
pub fn abandon(transaction: &mut Transaction, id: JobId) -> Result<()> {
    let job = Job::indexed(transaction.view(), id)?;
    match job.phase {
        // It has been cancelled with the job that spawned it, since its caller came upon it.
        _ if !job.is_needed() => Ok(()),
        Phase::Dead => discard(transaction, &job, Duration::ZERO),
        _ => cancel::job(transaction, &job.namespace, id),
    }
}

/// Takes a dead job out of its queue. A plain job's stream stays for `keep`. Any other job's stream
/// is part of its workflow's view, and stays as long as the job's record.
pub fn discard(transaction: &mut Transaction, job: &Job, keep: Duration) -> Result<()> {
    let expires = job.source.is_none().then(|| transaction.now.steady.after(keep));
    dismiss(transaction, job, expires)
}

pub fn dismiss(
    transaction: &mut Transaction,
    job: &Job,
    expires: Option<SteadyTime>,
) -> Result<()> {
    index::update(transaction, Some(job), Some(&Job { dismissed: true, expires, ..job.clone() }))
}

/// Lets go of what the records at these offsets referred to, now that they are being dropped. Their
/// jobs have all finished, and expire at once. What does not fit in the step is left to a chore.
pub fn release(
    transaction: &mut Transaction,
    stream: StreamId,
    mut offsets: Range<Offset>,
    forced: bool,
    records: Records,
) -> Result<()> {
    loop {
        let references = keys::references(stream).numbers(offsets.clone());
        let references = transaction.view().scan(references, ROWS_PER_READ)?;
        let owned = references.iter().filter(|(_, reference)| reference.owns_job);
        let ids = owned.map(|(_, reference)| JobId(reference.id.0));
        transaction.prefetch(ids.clone().map(keys::job));
        for id in ids {
            for job in Job::chain(transaction.view(), id)? {
                let is_shared = records == Records::Shared;
                let expires = if is_shared { job.expires } else { Some(transaction.now.steady) };
                // A forced removal of the source must not override what holds the job for a fork.
                let forced = forced && !is_shared || job.forced;
                let after = Job { dismissed: true, expires, forced, ..job.clone() };
                index::update(transaction, Some(&job), Some(&after))?;
            }
        }
        for (key, reference) in &references {
            if records == Records::Shared || records == Records::Trimmed && reference.kept.is_some()
            {
                continue;
            }
            transaction.delete(key);
            // After a trim, the stream's view may still be in the middle of the target.
            if records == Records::Deleted && reference.has_backlink() {
                transaction.delete(keys::backlink(reference.id, stream));
            }
        }

        let Some((last, _)) = references.get(ROWS_PER_READ - 1) else { return Ok(()) };
        offsets.start = keys::second_number(last).saturating_add(1);
        if transaction.is_step_full() {
            return transaction
                .schedule(&Chore::Release { stream, offsets, forced, records }, Duration::ZERO);
        }
    }
}

/// Cancels a job whose stream is being deleted, unless it has finished. Gives its row as it then is.
pub fn end(transaction: &mut Transaction, job: Job) -> Result<Job> {
    // A successor's finished steps go with this stream, so it cannot go on either.
    if let Some(heir) = needed_by_successor(transaction.view(), &job)? {
        abandon(transaction, heir.id)?;
    }
    expire_successors(transaction, &job)?;
    if job.state().is_final() {
        return Ok(job);
    }
    cancel::job(transaction, &job.namespace, job.id)?;
    Job::indexed(transaction.view(), job.id)
}

/// A workflow's record leads to a job's successors only through that job. Without it they would stay
/// for ever, so they now expire as plain jobs do.
fn expire_successors(transaction: &mut Transaction, job: &Job) -> Result<()> {
    let Some(next) = job.successor.filter(|_| job.source.is_some()) else { return Ok(()) };
    let queue = Queue::get(transaction.view(), &job.namespace, &job.queue)?;
    let keep = queue.map_or(Duration::ZERO, |queue| queue.settings.keep_finished);
    for before in Job::chain(transaction.view(), next)? {
        let expires = before.expires.or(Some(transaction.now.steady.after(keep)));
        index::update(transaction, Some(&before), Some(&Job { expires, ..before.clone() }))?;
    }
    Ok(())
}

/// The last of a job's successors, if that may still run and is reached or replayed through this job.
pub fn needed_by_successor(view: View, job: &Job) -> Result<Option<Job>> {
    if job.journal.is_none() && job.source.is_none() {
        return Ok(None);
    }
    Ok(job.next(view)?.map(|next| next.latest(view)).transpose()?.filter(Job::is_needed))
}
