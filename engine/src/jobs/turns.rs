//! Chooses the jobs of one claim in a queue whose groups take turns.
//!
//! Each group that may start a job is in one index, by the priority of its first job and then by its
//! ticket. A group at a limit is held in another, by the time at which the limit lifts. A claim
//! looks only at the front of each, so its cost does not depend on the number of groups.

use anabranch_types::{Error, JobId, Name, Result};

use super::groups::{self, NEVER};
use crate::clock::SteadyTime;
use crate::schema::{Group, GroupName, Job, Queue, ReadyJob, RowBytes, keys};
use crate::state::Transaction;

/// After a change of the limits every group may be in the wrong index. One claim moves this many,
/// and one more for each job that it may take.
const MOVES_PER_CLAIM: usize = 128;

pub struct Turns {
    moves_left: usize,
    /// How many of the next jobs have been fetched already.
    prefetched: usize,
    /// Once no job is left to give, the time at which a limit of some group lifts.
    pub retry_at: Option<SteadyTime>,
}

impl Turns {
    pub fn new(most_jobs: usize) -> Turns {
        Turns { moves_left: MOVES_PER_CLAIM + most_jobs, prefetched: 0, retry_at: None }
    }

    /// The job whose turn it is. The caller starts it, and wants `wanted` jobs with this one.
    pub fn next(
        &mut self,
        transaction: &mut Transaction,
        queue: &Queue,
        wanted: usize,
    ) -> Result<Option<JobId>> {
        self.admit_held(transaction, queue)?;
        let ungrouped = ungrouped_turn(transaction, queue)?;
        let (turns, now) = (keys::turns(queue.id), transaction.now.steady);
        while let Some(turn) = transaction.first_key(&turns)?.cloned()
            && ungrouped.as_ref().is_none_or(|(ungrouped, _)| turn < *ungrouped)
            && let Some(name) = transaction.first_value(&turns)?
        {
            if self.prefetched == 0 && wanted > 1 {
                self.prefetched = prefetch(transaction, queue, wanted)?;
            }
            let name = GroupName { queue: queue.id, name };
            let (group, first) = listed_group(transaction, &name, &turn)?;
            if queue.holds_group_until(group.running, &group.starts, now).is_none() {
                self.prefetched = self.prefetched.saturating_sub(1);
                return Ok(Some(first.id));
            }
            if !self.try_move(transaction, queue, &name, &group)? {
                break;
            }
        }
        if ungrouped.is_none() {
            self.retry_at = self.next_lift(transaction, queue)?;
        }
        Ok(ungrouped.map(|(_, job)| job))
    }

    fn next_lift(
        &self,
        transaction: &mut Transaction,
        queue: &Queue,
    ) -> Result<Option<SteadyTime>> {
        let now = transaction.now.steady;
        if self.moves_left == 0 {
            return Ok(Some(now));
        }
        let held = transaction.first_key(&keys::held_groups(queue.id))?;
        let held = held.map(|key| keys::held_until(key));
        let ungrouped = has_ungrouped_ready(queue).then(|| ungrouped_held_until(queue, now));
        Ok(held.into_iter().chain(ungrouped.flatten()).min().filter(|time| *time != NEVER))
    }

    /// Looks again at the groups whose time has come, or that were held under other limits.
    fn admit_held(&mut self, transaction: &mut Transaction, queue: &Queue) -> Result<()> {
        let (held, now) = (keys::held_groups(queue.id), transaction.now.steady);
        let last_due = keys::held_group(queue.id, queue.groups.limits_version, now, u64::MAX);
        while let Some(key) = transaction.first_key(&held)?.cloned()
            && key <= *last_due.as_row_bytes()
            && let Some(name) = transaction.first_value(&held)?
        {
            let name = GroupName { queue: queue.id, name };
            let (group, _) = listed_group(transaction, &name, &key)?;
            if !self.try_move(transaction, queue, &name, &group)? {
                break;
            }
        }
        Ok(())
    }

    /// Puts a group in the index in which it now belongs, unless the claim has moved enough of them.
    fn try_move(
        &mut self,
        transaction: &mut Transaction,
        queue: &Queue,
        name: &GroupName,
        group: &Group,
    ) -> Result<bool> {
        let Some(moves_left) = self.moves_left.checked_sub(1) else { return Ok(false) };
        self.moves_left = moves_left;
        let standing = queue.standing_of(group, transaction.now.steady);
        let moved = standing.map(|standing| Group { standing, ..group.clone() });
        groups::replace(transaction, name, Some(group), moved.as_ref()).map(|()| true)
    }
}

/// Reads the group that an index lists under `key`, and gives it with its first ready job.
fn listed_group(
    transaction: &Transaction,
    name: &GroupName,
    key: &RowBytes,
) -> Result<(Group, ReadyJob)> {
    let group = transaction.get(&keys::group(name))?;
    let group = group.filter(|group| groups::listed_under(name, group).as_ref() == Some(key));
    group.and_then(|group| group.front.first().copied().map(|first| (group, first))).ok_or_else(
        || {
            Error::corrupt(format!(
                "the store is damaged: group {} is not where it is listed",
                name.name
            ))
        },
    )
}

/// If the jobs with no group may start one, gives the key that their turn would have, and that job.
fn ungrouped_turn(
    transaction: &mut Transaction,
    queue: &Queue,
) -> Result<Option<(RowBytes, JobId)>> {
    if !has_ungrouped_ready(queue) || ungrouped_held_until(queue, transaction.now.steady).is_some()
    {
        return Ok(None);
    }
    let first = transaction.first_key(&keys::ready(queue.id))?.map(|key| keys::ready_job_of(key));
    let turn = |rank| keys::turn(queue.id, rank, queue.groups.ungrouped_ticket).into_row_bytes();
    Ok(first.map(|job| (turn(job.rank), job.id)))
}

fn has_ungrouped_ready(queue: &Queue) -> bool {
    queue.counts.ready > queue.groups.ready
}

fn ungrouped_held_until(queue: &Queue, now: SteadyTime) -> Option<SteadyTime> {
    let running = queue.counts.running.saturating_sub(queue.groups.running);
    queue.holds_group_until(running, &queue.groups.ungrouped_starts, now)
}

/// Fetches the groups and the jobs of the next turns together, and says of how many jobs.
fn prefetch(transaction: &mut Transaction, queue: &Queue, wanted: usize) -> Result<usize> {
    let names: Vec<Name> = transaction.first_values(&keys::turns(queue.id), wanted)?;
    let jobs_of_each = wanted.div_ceil(names.len().max(1));
    let rows = names.into_iter().map(|name| keys::group(&GroupName { queue: queue.id, name }));
    transaction.prefetch(rows.clone());
    let groups = rows.filter_map(|key| transaction.get(&key).ok().flatten());
    let jobs: Vec<_> =
        groups.flat_map(|group| group.front.into_iter().take(jobs_of_each)).collect();
    Job::prefetch(transaction, jobs.iter().map(|job| job.id));
    Ok(jobs.len())
}
