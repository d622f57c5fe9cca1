//! Every change to a job goes through [`update`], which derives the indexes and the queue's counts
//! from the row. So they cannot disagree with it.

use anabranch_types::{JobId, JobState, Result, Timestamp};
use serde::Serialize;

use super::job::Phase;
use super::{Job, Queue};
use crate::state::Transaction;
use crate::state::keys::{self, Key};
use crate::timers::Timer;

/// Replaces a job's row. `None` is a job that does not exist.
pub fn update(
    transaction: &mut Transaction,
    before: Option<&Job>,
    after: Option<&Job>,
) -> Result<()> {
    let Some(job) = after.or(before) else { return Ok(()) };
    let (old, new) =
        (before.map(index_keys).unwrap_or_default(), after.map(index_keys).unwrap_or_default());
    for (old, new) in old.into_iter().zip(new) {
        replace(transaction, old, new, &job.id)?;
    }
    replace(
        transaction,
        before.and_then(timer_key),
        after.and_then(timer_key),
        &Timer::Job(job.id),
    )?;
    match (before, after) {
        (None, _) => transaction.insert(keys::job(job.id), job)?,
        (_, Some(_)) => transaction.put(keys::job(job.id), job)?,
        (_, None) => transaction.delete(keys::job(job.id).into_bytes()),
    }
    count(transaction, job, before.and_then(counted_as), after.and_then(counted_as))
}

fn counted_as(job: &Job) -> Option<JobState> {
    (!job.dismissed).then(|| job.state())
}

fn index_keys(job: &Job) -> [Option<Key<JobId>>; 6] {
    let Job { id, queue_id: queue, terms, due, .. } = job;
    let line = terms.key.as_ref().filter(|_| !job.state().is_final());
    [
        counted_as(job).map(|state| keys::retained(*queue, state).number(due.0).number(id.0)),
        match job.phase {
            Phase::Ready => Some(keys::ready_job(*queue, terms.priority, *due, *id)),
            Phase::Running(hold) => Some(keys::lease(hold.ends(), *id)),
            _ => None,
        },
        line.map(|key| keys::line(*queue, key).number(id.0)),
        line.filter(|_| job.phase != Phase::InLine).map(|key| keys::first_in_line(*queue, key)),
        terms.unique.as_ref().filter(|_| !job.dismissed).map(|key| keys::unique(*queue, key)),
        job.source
            .as_ref()
            .filter(|_| job.is_needed())
            .map(|source| keys::holds(source.id).number(source.offset)),
    ]
}

fn timer_key(job: &Job) -> Option<Key<Timer>> {
    let Timestamp(time) = if job.phase == Phase::Delayed { job.due } else { job.expires? };
    Some(keys::timers().number(time).number(job.id.0))
}

fn replace<V: Serialize>(
    transaction: &mut Transaction,
    old: Option<Key<V>>,
    new: Option<Key<V>>,
    value: &V,
) -> Result<()> {
    if old.as_ref().map(Key::as_bytes) == new.as_ref().map(Key::as_bytes) {
        return Ok(());
    }
    old.into_iter().for_each(|key| transaction.delete(key.into_bytes()));
    new.map_or(Ok(()), |key| transaction.insert(key, value))
}

fn count(
    transaction: &mut Transaction,
    job: &Job,
    before: Option<JobState>,
    after: Option<JobState>,
) -> Result<()> {
    if before == after {
        return Ok(());
    }
    // Finished jobs outlive a queue that is deleted.
    let queue = Queue::get(transaction.view(), &job.namespace, &job.queue)?;
    let Some(mut queue) = queue.filter(|queue| queue.id == job.queue_id) else { return Ok(()) };
    before.into_iter().for_each(|state| *queue.counts.of(state) -= 1);
    after.into_iter().for_each(|state| *queue.counts.of(state) += 1);
    queue.save(transaction, &job.namespace)
}
