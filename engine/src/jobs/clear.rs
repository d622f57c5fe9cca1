//! Calls that clear jobs out of a queue: retrying or discarding the dead, and deleting the queue.
//! A queue may hold millions, so each rule here takes one step through it.

use std::time::Duration;

use anabranch_types::{
    Entry, Error, ErrorKind, JobId, JobOptions, JobState, NewJob, Result, Retried, check_limit,
};
use bytes::Bytes;

use super::enqueue::{self, Home, JobDraft};
use super::inspect::Payloads;
use super::{dismissal, history, index, minutes, push};
use crate::schema::{Batch, Job, Queue, QueueName, keys};
use crate::state::Transaction;
use crate::state::paging::{PAGE_BYTES, ROWS_PER_READ};

/// A job and its successors are found through each other, and are cleared away in one step.
const MAX_RETRIES: usize = 1_000;

/// Does something to one dead job, and gives the job that takes its place, if any.
pub type Action = fn(&mut Transaction, &Queue, &Job) -> Result<Option<JobId>>;

/// Makes the successor of a dead job. It has the dead job's record, unless that is a plain job's.
pub fn succeed(transaction: &mut Transaction, queue: &Queue, job: &Job) -> Result<JobId> {
    let retries = job.retries.saturating_add(1);
    let what = "the number of times that one dead job is retried";
    check_limit(what, retries as usize, "fixed", MAX_RETRIES)?;
    let home = match &job.source {
        Some(source) => Home::Stream(source.clone()),
        None => {
            let (queue, payload) = (job.queue.clone(), Payloads::new(transaction.view()).of(job)?);
            let record = NewJob { queue, payload, link: None, options: JobOptions::default() };
            Home::Own(Batch::of_one(&Entry::Job(Box::new(record))))
        }
    };
    // The dead job goes first, so that its unique key is free for the new job.
    dismissal::discard(transaction, job, queue.settings.keep_finished)?;
    let draft =
        JobDraft::immediate(job.queue.clone(), job.terms.clone(), job.origin.or(Some(job.id)));
    let (id, _) = enqueue::one(transaction, &job.namespace, draft, home)?;

    let (dead, new) =
        (Job::indexed(transaction.view(), job.id)?, Job::indexed(transaction.view(), id)?);
    let mut retried = Job { successor: Some(id), ..dead.clone() };
    history::hand_over(transaction, &mut retried, &new)?;
    index::update(transaction, Some(&dead), Some(&retried))?;
    let journal = dead.journal.map(|journal| Box::new(journal.inherited()));
    let successor = Job { journal, predecessor: Some(dead.id), retries, ..new.clone() };
    index::update(transaction, Some(&new), Some(&successor)).map(|()| id)
}

pub fn discard(transaction: &mut Transaction, _: &Queue, job: &Job) -> Result<Option<JobId>> {
    dismissal::discard(transaction, job, Duration::ZERO).map(|()| None)
}

pub fn for_one(
    transaction: &mut Transaction,
    QueueName { namespace, queue }: &QueueName,
    id: JobId,
    action: Action,
) -> Result<Retried> {
    let job = Job::find_even_if_retried(transaction.view(), namespace, id)?.in_queue(queue)?;
    if let Some(successor) = job.successor {
        let message = format!("job {id} has been retried already, as job {successor}");
        return Err(Error::new(ErrorKind::Conflict, message));
    }
    if job.state() != JobState::Dead {
        let message = format!("only a dead job can be retried or discarded: {}", job.describe());
        return Err(Error::new(ErrorKind::Conflict, message));
    }
    let queue = Queue::find(transaction.view(), namespace, queue)?;
    Ok(Retried { count: 1, job: action(transaction, &queue, &job)? })
}

/// Deals with some of the dead jobs that are older than `newest`. Gives how many, and the key to go
/// on after.
pub fn for_some(
    transaction: &mut Transaction,
    QueueName { namespace, queue }: &QueueName,
    (after, newest): (&[u8], JobId),
    action: Action,
) -> Result<(u64, Option<Bytes>)> {
    let queue = Queue::find(transaction.view(), namespace, queue)?;
    let dead = transaction
        .view()
        .scan(keys::retained(queue.id, JobState::Dead).all().after(after), ROWS_PER_READ)?;
    let resume = dead.get(ROWS_PER_READ - 1).map(|(key, _)| key.clone());
    Job::prefetch(transaction, dead.iter().map(|(_, id)| *id));
    let (mut count, mut bytes) = (0, 0);
    for (key, id) in dead.into_iter().filter(|(_, id)| *id < newest) {
        let job = Job::indexed(transaction.view(), id)?;
        match action(transaction, &queue, &job) {
            // One that has been retried too often stays dead, and holds up no other.
            Err(error) if *error.kind() == ErrorKind::TooLarge => continue,
            done => done?,
        };
        (count, bytes) = (count + 1, job.terms.payload_bytes.saturating_add(bytes));
        if bytes >= PAGE_BYTES || transaction.is_step_full() {
            return Ok((count, Some(key)));
        }
    }
    Ok((count, resume))
}

/// Cancels a queue's unfinished jobs, discards its dead ones, and then forgets it.
/// Gives the key to go on after, until the queue is gone.
pub fn empty_some(
    transaction: &mut Transaction,
    QueueName { namespace, queue: name }: &QueueName,
    after: &[u8],
) -> Result<Option<Bytes>> {
    let queue = Queue::find(transaction.view(), namespace, name)?;
    for state in
        [JobState::Delayed, JobState::Ready, JobState::Running, JobState::Dead, JobState::Waiting]
    {
        let jobs = transaction
            .view()
            .scan(keys::retained(queue.id, state).all().after(after), ROWS_PER_READ)?;
        Job::prefetch(transaction, jobs.iter().map(|(_, id)| *id));
        for (key, id) in &jobs {
            dismissal::abandon(transaction, *id)?;
            if transaction.is_step_overfull() {
                return Ok(Some(key.clone()));
            }
        }
        if let Some((last, _)) = jobs.get(ROWS_PER_READ - 1) {
            return Ok(Some(last.clone()));
        }
    }
    // If jobs came or moved behind the scan, it starts over.
    Ok((!forget_if_idle(transaction, &QueueName::new(namespace, name))?).then(Bytes::new))
}

/// Deletes a queue, unless it has a job that is unfinished or dead.
pub fn forget_if_idle(
    transaction: &mut Transaction,
    QueueName { namespace, queue: name }: &QueueName,
) -> Result<bool> {
    let mut queue = Queue::find(transaction.view(), namespace, name)?;
    if queue.counts.unfinished() > 0 || queue.counts.dead > 0 {
        return Ok(false);
    }
    minutes::forget(transaction, queue.id)?;
    push::replace(transaction, namespace, &mut queue, None)?;
    transaction.delete(keys::queue(namespace, name));
    Ok(true)
}
