//! Every change to a job goes through [`update_in`], which derives the indexes, the queue's counts
//! and the state of the job's group from the row.

use anabranch_types::{Error, JobId, JobState, Name, Result};
use bytes::Bytes;
use serde::Serialize;

use super::groups;
use crate::schema::{Chore, DelayAlarm, Job, Key, Lane, Phase, Queue, ReadyJob, RowBytes, keys};
use crate::state::{Transaction, View};

impl Job {
    /// A job that its queue retains.
    pub fn find(view: View, namespace: &Name, id: JobId) -> Result<Job> {
        Job::find_if(view, namespace, id, |job| !job.dismissed)
    }

    /// Also finds a dead job that has left its queue for a successor. It reads the row only once, since
    /// off the writer the retry could come between two reads.
    pub fn find_even_if_retried(view: View, namespace: &Name, id: JobId) -> Result<Job> {
        Job::find_if(view, namespace, id, |job| !job.dismissed || job.successor.is_some())
    }

    fn find_if(view: View, namespace: &Name, id: JobId, is_found: fn(&Job) -> bool) -> Result<Job> {
        let job = view.get(&keys::job(id))?.filter(|it| it.namespace == *namespace && is_found(it));
        job.ok_or_else(|| Error::not_found(format!("job {id} does not exist")))
    }

    /// The job that took this one's place, if it was retried.
    pub fn next(&self, view: View) -> Result<Option<Job>> {
        // Ids only rise, so not even a damaged row can make a chain of successors endless.
        let successor = self.successor.filter(|id| *id > self.id);
        view.count_examined(successor.is_some().into());
        Ok(successor.map(|id| view.get(&keys::job(id))).transpose()?.flatten())
    }

    /// The last of this job and its successors.
    pub fn latest(mut self, view: View) -> Result<Job> {
        while let Some(next) = self.next(view)? {
            self = next;
        }
        Ok(self)
    }

    /// A job, and those that took its place in turn. They all have the one record.
    pub fn chain(view: View, id: JobId) -> Result<Vec<Job>> {
        let mut jobs = Vec::from_iter(view.get(&keys::job(id))?);
        while let Some(next) = jobs.last().map(|job| job.next(view)).transpose()?.flatten() {
            jobs.push(next);
        }
        Ok(jobs)
    }

    /// A job that an index names.
    pub fn indexed(view: View, id: JobId) -> Result<Job> {
        let job = view.get(&keys::job(id))?;
        job.ok_or_else(|| {
            Error::corrupt(format!("the store is damaged: job {id} is indexed, and missing"))
        })
    }

    /// Fetches the rows and heads of these jobs in two calls to the store, and not in two for each.
    pub fn prefetch(transaction: &Transaction, ids: impl Iterator<Item = JobId> + Clone) {
        // Jobs that are handled together were mostly written together, so the two ends tell enough.
        let mut ends = ids.clone().take(1).chain(ids.clone().skip(1).last());
        if ends.all(|id| transaction.is_in_memory(&keys::job(id))) {
            return;
        }
        transaction.prefetch(ids.clone().map(keys::job));
        let jobs = ids.filter_map(|id| transaction.get(&keys::job(id)).ok().flatten());
        transaction.prefetch_heads(jobs.map(|job| job.address()));
    }
}

/// Replaces a job's row. `None` is a job that does not exist.
pub fn update(
    transaction: &mut Transaction,
    before: Option<&Job>,
    after: Option<&Job>,
) -> Result<()> {
    let is_recounted = before.and_then(counted_as) != after.and_then(counted_as);
    let Some(job) = after.or(before).filter(|_| is_recounted) else {
        return update_in(transaction, None, before, after);
    };
    Queue::change(transaction, &job.namespace, &job.queue, |transaction, queue| {
        update_in(transaction, queue, before, after)
    })
}

/// Does the same for a caller that has the job's queue at hand, and saves it afterwards.
pub fn update_in(
    transaction: &mut Transaction,
    queue: Option<&mut Queue>,
    before: Option<&Job>,
    after: Option<&Job>,
) -> Result<()> {
    let Some(job) = after.or(before) else { return Ok(()) };
    // Finished jobs outlive a queue that is deleted.
    let mut queue = queue.filter(|queue| queue.id == job.queue_id);
    if let Some(queue) = &mut queue {
        update_queue(transaction, queue, job, before, after)?;
    }
    let (old, new) =
        (before.map(index_keys).unwrap_or_default(), after.map(index_keys).unwrap_or_default());
    for (old, new) in old.into_iter().zip(new) {
        replace(transaction, old, new, &job.id)?;
    }
    replace(
        transaction,
        before.and_then(expiry_key),
        after.and_then(expiry_key),
        &Chore::ExpireJob(job.id),
    )?;
    match (before, after) {
        (None, _) => transaction.insert(keys::job(job.id), job)?,
        (_, Some(_)) => transaction.put(keys::job(job.id), job)?,
        (_, None) => delete(transaction, job)?,
    }
    queue.map_or(Ok(()), |queue| groups::update(transaction, queue, before, after))
}

fn delete(transaction: &mut Transaction, job: &Job) -> Result<()> {
    transaction.delete(keys::job(job.id));
    if job.journal.as_ref().is_none_or(|journal| !journal.has_children) {
        return Ok(());
    }
    let (forced, after) = (job.forced, Bytes::new());
    transaction.schedule_now(&Chore::DeleteChildren { job: job.address(), forced, after })
}

/// The keys of the rows that follow from a job's own.
pub fn indexed_under(job: &Job) -> impl Iterator<Item = RowBytes> + use<> {
    let indexes = index_keys(job).into_iter().flatten().map(Key::into_row_bytes);
    indexes.chain(expiry_key(job).map(Key::into_row_bytes))
}

/// For a repair, this does what [`update`] does, but it trusts no row to exist or not to, and leaves the counts.
pub fn rewrite(transaction: &mut Transaction, before: &Job, after: Option<&Job>) -> Result<()> {
    indexed_under(before).for_each(|key| transaction.delete(key));
    transaction.delete(keys::job(before.id));
    let Some(job) = after else { return Ok(()) };
    index_keys(job).into_iter().flatten().try_for_each(|key| transaction.put(key, &job.id))?;
    if let Some(key) = expiry_key(job) {
        transaction.put(key, &Chore::ExpireJob(job.id))?;
    }
    transaction.put(keys::job(job.id), job)
}

/// For a repair, this lets a job go on if the one that it was waiting behind has been lost.
pub fn take_lost_turn(view: View, job: &mut Job) -> Result<bool> {
    let Some(key) = job.terms.key.as_ref().filter(|_| job.phase == Phase::InLine) else {
        return Ok(false);
    };
    let is_first = view.get(&keys::first_in_line(job.queue_id, key))?.is_none();
    if is_first {
        job.phase = if job.has_waits() { Phase::Waiting } else { Phase::Delayed };
    }
    Ok(is_first)
}

fn counted_as(job: &Job) -> Option<JobState> {
    (!job.dismissed).then(|| job.state())
}

fn index_keys(job: &Job) -> [Option<Key<JobId>>; 7] {
    let Job { id, queue_id: queue, terms, due, .. } = job;
    let line = terms.key.as_ref().filter(|_| !job.state().is_final());
    [
        counted_as(job).map(|state| keys::retained(*queue, state).number(due.0).number(id.0)),
        match job.phase {
            Phase::Delayed => Some(keys::delayed_job(*queue, *due, *id)),
            Phase::Ready => {
                let group = job.group_name();
                let index =
                    group.map_or_else(|| keys::ready(*queue), |it| keys::ready_in_group(&it));
                Some(keys::ready_job(index, ReadyJob::new(terms.priority, *due, *id)))
            }
            Phase::Running(attempt) => Some(keys::lease(attempt.ends(), *id)),
            _ => None,
        },
        line.map(|key| keys::line(*queue, key).number(id.0)),
        line.filter(|_| job.phase != Phase::InLine).map(|key| keys::first_in_line(*queue, key)),
        terms.unique.as_ref().filter(|_| !job.dismissed).map(|key| keys::unique(*queue, key)),
        job.burst
            .as_ref()
            .filter(|_| job.attempt == 0 && !job.state().is_final())
            .map(|burst| keys::debounced(*queue, &burst.key)),
        job.source
            .as_ref()
            .filter(|_| job.is_needed())
            .map(|source| keys::holds(source.id).number(source.offset)),
    ]
}

fn expiry_key(job: &Job) -> Option<Key<Chore>> {
    Some(keys::chore(Lane::Jobs, job.expires?, job.id.0))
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
    if let Some(key) = old {
        transaction.delete(key);
    }
    new.map_or(Ok(()), |key| transaction.insert(key, value))
}

/// Keeps a queue's counts and its alarm true to a change of `job`.
fn update_queue(
    transaction: &mut Transaction,
    queue: &mut Queue,
    job: &Job,
    before: Option<&Job>,
    after: Option<&Job>,
) -> Result<()> {
    let (was, is) = (before.and_then(counted_as), after.and_then(counted_as));
    if is == Some(JobState::Ready) && queue.counts.ready == 0 {
        transaction.note_empty(&keys::ready(queue.id));
    }
    count(queue, job, was, is);
    if let Some(after) = after {
        queue.minute.count(before, after);
    }
    if queue.counts.delayed == 0 {
        queue.clear_alarm(transaction);
    }
    if after.is_none_or(|job| job.phase != Phase::Delayed) {
        return Ok(());
    }
    let start = (job.due, job.id.0);
    match &mut queue.alarm {
        Some(alarm) if alarm.at <= job.due => {
            alarm.start = alarm.start.min(start);
            Ok(())
        }
        later => {
            let start = later.map_or(start, |alarm| alarm.start.min(start));
            queue.set_alarm(
                transaction,
                &job.namespace,
                DelayAlarm { at: job.due, id: job.id.0, start },
            )
        }
    }
}

fn count(queue: &mut Queue, job: &Job, before: Option<JobState>, after: Option<JobState>) {
    if before == after {
        return;
    }
    match after {
        Some(JobState::Ready) => queue.oldest_ready.note_ready(job, queue.counts.ready == 0),
        Some(JobState::Running) => queue.oldest_ready.note_claimed(job),
        _ => {}
    }
    // A count that is wrong must not stop the queue. `verify` finds it, and a repair mends it.
    for (state, change) in [(before, -1), (after, 1)] {
        if let Some(count) = state.map(|state| queue.counts.of(state)) {
            *count = count.saturating_add_signed(change);
        }
    }
}
