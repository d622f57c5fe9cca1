//! Calls that clear jobs out of a queue: retrying or discarding the dead, and deleting the queue.
//! A queue may hold millions, so each works through it a bounded commit at a time.

use std::time::Duration;

use anabranch_types::{
    DeadJobs, Entry, Error, ErrorKind, JobId, JobOptions, JobState, Name, NewJob, Result, Retried,
};
use bytes::Bytes;

use super::enqueue::{Order, enqueue_plain};
use super::inspect::Payloads;
use super::{Job, Queue, expiry, push};
use crate::Engine;
use crate::commit::stopped_after;
use crate::paging::PAGE_BYTES;
use crate::state::{Encoded, Transaction, keys};

const JOBS_PER_COMMIT: usize = 500;

/// Does something to one dead job, and gives the job that takes its place, if any.
type Action = fn(&mut Transaction, &Queue, &Job) -> Result<Option<JobId>>;

pub fn retry(transaction: &mut Transaction, queue: &Queue, job: &Job) -> Result<Option<JobId>> {
    let payload = Payloads::new(transaction.view()).of(job)?;
    let record =
        NewJob { queue: job.queue.clone(), payload, link: None, options: JobOptions::default() };
    let record = Encoded::new(&[Entry::Job(Box::new(record))])?;
    // First, so that its unique key is free for the new job.
    expiry::discard(transaction, job, queue.settings.keep_finished)?;
    let origin = job.origin.or(Some(job.id));
    let order =
        Order { queue: job.queue.clone(), terms: job.terms.clone(), delay: Duration::ZERO, origin };
    enqueue_plain(transaction, &job.namespace, order, record).map(Some)
}

pub fn discard(transaction: &mut Transaction, _: &Queue, job: &Job) -> Result<Option<JobId>> {
    expiry::discard(transaction, job, Duration::ZERO).map(|()| None)
}

pub async fn for_each(
    engine: &Engine,
    namespace: &Name,
    DeadJobs { queue, job }: DeadJobs,
    action: Action,
) -> Result<Retried> {
    if let Some(id) = job {
        let namespace = namespace.clone();
        return engine
            .commit(0, move |transaction| for_one(transaction, &namespace, &queue, id, action))
            .await;
    }
    // Retried jobs may die again while this runs. They have later ids.
    let newest = JobId(engine.state().progress().next_id);
    let (mut count, mut resume) = (0, Some(Bytes::new()));
    while let Some(after) = resume {
        let (namespace, queue) = (namespace.clone(), queue.clone());
        let step = move |transaction: &mut Transaction| {
            for_some(transaction, &namespace, &queue, (&after, newest), action)
        };
        let done;
        (done, resume) =
            engine.commit(0, step).await.map_err(|error| stopped_after(count, "jobs", error))?;
        count += done;
    }
    Ok(Retried { count, job: None })
}

fn for_one(
    transaction: &mut Transaction,
    namespace: &Name,
    queue: &Name,
    id: JobId,
    action: Action,
) -> Result<Retried> {
    let job = Job::find(transaction.view(), namespace, id)?.in_queue(queue)?;
    if job.state() != JobState::Dead {
        let message = format!("only a dead job can be retried or discarded: {}", job.describe());
        return Err(Error::new(ErrorKind::Conflict, message));
    }
    let queue = Queue::find(transaction.view(), namespace, queue)?;
    Ok(Retried { count: 1, job: action(transaction, &queue, &job)? })
}

/// Gives how many it dealt with, and the key to go on after.
fn for_some(
    transaction: &mut Transaction,
    namespace: &Name,
    queue: &Name,
    (after, newest): (&[u8], JobId),
    action: Action,
) -> Result<(u64, Option<Bytes>)> {
    let queue = Queue::find(transaction.view(), namespace, queue)?;
    let dead = transaction
        .view()
        .scan(keys::retained(queue.id, JobState::Dead).all().after(after), JOBS_PER_COMMIT)?;
    let resume = dead.get(JOBS_PER_COMMIT - 1).map(|(key, _)| key.clone());
    let (mut count, mut bytes) = (0, 0);
    for (key, id) in dead.into_iter().filter(|(_, id)| *id < newest) {
        let job = Job::indexed(transaction.view(), id)?;
        action(transaction, &queue, &job)?;
        (count, bytes) = (count + 1, bytes + job.terms.payload_bytes);
        if bytes >= PAGE_BYTES {
            return Ok((count, Some(key)));
        }
    }
    Ok((count, resume))
}

/// Cancels a queue's unfinished jobs, discards its dead ones, and then forgets it.
pub async fn delete_queue(engine: &Engine, namespace: &Name, queue: Name) -> Result<()> {
    let mut resume = Some(Bytes::new());
    while let Some(after) = resume {
        let (namespace, queue) = (namespace.clone(), queue.clone());
        resume = engine
            .commit(0, move |transaction| empty_some(transaction, &namespace, &queue, &after))
            .await?;
    }
    Ok(())
}

fn empty_some(
    transaction: &mut Transaction,
    namespace: &Name,
    name: &Name,
    after: &[u8],
) -> Result<Option<Bytes>> {
    let queue = Queue::find(transaction.view(), namespace, name)?;
    for state in [JobState::Delayed, JobState::Ready, JobState::Running, JobState::Dead] {
        let jobs = transaction
            .view()
            .scan(keys::retained(queue.id, state).all().after(after), JOBS_PER_COMMIT)?;
        jobs.iter().try_for_each(|(_, id)| expiry::abandon(transaction, *id))?;
        if let Some((last, _)) = jobs.get(JOBS_PER_COMMIT - 1) {
            return Ok(Some(last.clone()));
        }
    }
    // If jobs came or moved behind the scan, it starts over.
    Ok((!forget_if_idle(transaction, namespace, name)?).then(Bytes::new))
}

/// Deletes a queue, unless it has a job that is unfinished or dead.
pub fn forget_if_idle(
    transaction: &mut Transaction,
    namespace: &Name,
    name: &Name,
) -> Result<bool> {
    let mut queue = Queue::find(transaction.view(), namespace, name)?;
    if queue.counts.unfinished() + queue.counts.dead > 0 {
        return Ok(false);
    }
    push::replace(transaction, namespace, &mut queue, None)?;
    transaction.delete(keys::queues(namespace).name(name));
    Ok(true)
}
