//! Keeps each group's row, and its place among the turns, true to the changes of its jobs.
//!
//! The jobs that have no group are one group too, but they have no such row. They stay in the queue's
//! own index of ready jobs, and the queue's row has their ticket and their starts. So a queue that
//! uses no groups writes nothing for them.

use anabranch_types::{QueueSettings, Result};

use super::rate::Rate;
use crate::clock::SteadyTime;
use crate::schema::{
    Chore, Group, GroupName, Job, Key, Lane, Phase, Queue, ReadyJob, RowBytes, Standing, Starts,
    keys,
};
use crate::state::Transaction;

/// A group's row names up to this many of its ready jobs.
pub const FRONT_JOBS: usize = 8;
/// No time lifts a limit on concurrency. The end of one of the group's attempts does.
pub const NEVER: SteadyTime = SteadyTime(u64::MAX);

impl Queue {
    /// Whether a claim has to mind groups, and cannot just take the first ready jobs.
    pub fn takes_turns(&self) -> bool {
        let QueueSettings { group_concurrency, group_rate, .. } = self.settings;
        self.groups.ready > 0 || group_concurrency > 0 || group_rate > 0
    }

    /// If a group with these jobs is at a limit, gives the time at which that lifts.
    pub fn holds_group_until(
        &self,
        running: u64,
        starts: &[Starts],
        now: SteadyTime,
    ) -> Option<SteadyTime> {
        if (1..=running).contains(&self.settings.group_concurrency.into()) {
            return Some(NEVER);
        }
        Rate::of_each_group(&self.settings).allowance(starts, now).err()
    }

    /// Gives `None` for a group that needs no row.
    pub fn standing_of(&self, group: &Group, now: SteadyTime) -> Option<Standing> {
        if let Some(first) = group.front.first() {
            return Some(match self.holds_group_until(group.running, &group.starts, now) {
                Some(until) => Standing::Held { limits_version: self.groups.limits_version, until },
                None => Standing::InTurn { rank: first.rank },
            });
        }
        if group.running > 0 {
            return Some(Standing::Running);
        }
        let counted_until = group.starts.last()?.latest.after(self.settings.rate_period);
        (counted_until > now).then_some(Standing::Idle { until: counted_until })
    }
}

impl Job {
    pub fn group_name(&self) -> Option<GroupName> {
        self.terms.group.clone().map(|name| GroupName { queue: self.queue_id, name })
    }

    fn as_ready(&self) -> Option<ReadyJob> {
        (self.phase == Phase::Ready).then(|| ReadyJob::new(self.terms.priority, self.due, self.id))
    }

    fn is_running(&self) -> bool {
        matches!(self.phase, Phase::Running(_))
    }
}

/// Follows a change of one job, whose own indexes have been changed already.
pub fn update(
    transaction: &mut Transaction,
    queue: &mut Queue,
    before: Option<&Job>,
    after: Option<&Job>,
) -> Result<()> {
    let is_running = |job: Option<&Job>| i64::from(job.is_some_and(Job::is_running));
    let running_change = is_running(after) - is_running(before);
    let (now, rate) = (transaction.now.steady, Rate::of_each_group(&queue.settings));
    let Some(name) = after.or(before).and_then(Job::group_name) else {
        if running_change > 0 && queue.takes_turns() {
            queue.groups.ungrouped_ticket = transaction.allocate_id();
            rate.note_started(&mut queue.groups.ungrouped_starts, 1, now);
        }
        return Ok(());
    };
    let (was_ready, is_ready) = (before.and_then(Job::as_ready), after.and_then(Job::as_ready));
    if was_ready == is_ready && running_change == 0 {
        return Ok(());
    }

    let stored = transaction.get(&keys::group(&name))?;
    let mut group = stored.clone().unwrap_or_default();
    if stored.is_none() || running_change > 0 {
        group.ticket = transaction.allocate_id();
    }
    if running_change > 0 {
        rate.note_started(&mut group.starts, 1, now);
    }
    group.running = group.running.saturating_add_signed(running_change);
    if let Some(job) = is_ready.filter(|_| is_ready != was_ready) {
        add_ready(&mut group, job);
    }
    if let Some(job) = was_ready.filter(|_| is_ready != was_ready) {
        remove_ready(transaction, &name, &mut group, job)?;
    }

    let totals = &mut queue.groups;
    if totals.ready == 0 && is_ready.is_some() {
        transaction.note_empty(&keys::turns(name.queue));
        transaction.note_empty(&keys::held_groups(name.queue));
    }
    let ready_change = i64::from(is_ready.is_some()) - i64::from(was_ready.is_some());
    totals.ready = totals.ready.saturating_add_signed(ready_change);
    totals.running = totals.running.saturating_add_signed(running_change);
    let group = queue.standing_of(&group, now).map(|standing| Group { standing, ..group });
    replace(transaction, &name, stored.as_ref(), group.as_ref())
}

fn add_ready(group: &mut Group, job: ReadyJob) {
    let place = group.front.partition_point(|other| *other < job);
    // Behind the last of the front there may be others that go before this job.
    if place < group.front.len() || !group.has_more {
        group.front.insert(place, job);
    }
    cut_front(group);
}

fn remove_ready(
    transaction: &Transaction,
    name: &GroupName,
    group: &mut Group,
    job: ReadyJob,
) -> Result<()> {
    group.front.retain(|other| *other != job);
    if group.front.is_empty() && group.has_more {
        // Starting at this job spares a scan over the tombstones of all that went before it.
        let ready = keys::ready_in_group(name);
        let behind = ready.all().after(keys::ready_job(ready.clone(), job).as_bytes());
        let behind = transaction.view().scan(behind, FRONT_JOBS + 1)?;
        group.front = behind.iter().map(|(key, _)| keys::ready_job_of(key)).collect();
        group.has_more = false;
        cut_front(group);
    }
    Ok(())
}

fn cut_front(group: &mut Group) {
    group.has_more |= group.front.len() > FRONT_JOBS;
    group.front.truncate(FRONT_JOBS);
}

/// Replaces a group's row, and the row of the index that lists it. `None` is a group with no row.
pub fn replace(
    transaction: &mut Transaction,
    name: &GroupName,
    before: Option<&Group>,
    after: Option<&Group>,
) -> Result<()> {
    let listed = |group: Option<&Group>| group.and_then(|group| listed_under(name, group));
    let (old, new) = (listed(before), listed(after));
    if let Some(key) = old.as_ref().filter(|_| old != new) {
        transaction.delete(&key[..]);
    }
    if let Some((key, group)) = new.as_ref().filter(|_| old != new).zip(after) {
        match group.standing {
            Standing::Idle { .. } => {
                transaction.insert(Key::from_scan(key), &Chore::ForgetGroup(name.clone()))?;
            }
            _ => transaction.insert(Key::from_scan(key), &name.name)?,
        }
    }
    match (before, after) {
        (None, None) => {}
        (None, Some(group)) => transaction.insert(keys::group(name), group)?,
        (Some(_), Some(group)) => transaction.put(keys::group(name), group)?,
        (Some(_), None) => transaction.delete(keys::group(name)),
    }
    Ok(())
}

/// The key of the row that follows from a group's own.
pub fn listed_under(name: &GroupName, group: &Group) -> Option<RowBytes> {
    Some(match group.standing {
        Standing::Running => return None,
        Standing::InTurn { rank } => keys::turn(name.queue, rank, group.ticket).into_row_bytes(),
        Standing::Held { limits_version, until } => {
            keys::held_group(name.queue, limits_version, until, group.ticket).into_row_bytes()
        }
        Standing::Idle { until } => keys::chore(Lane::Jobs, until, group.ticket).into_row_bytes(),
    })
}

/// Deletes the row of a group that has been idle for as long as its rate counts its starts.
pub fn forget(transaction: &mut Transaction, name: &GroupName) -> Result<()> {
    let standing = transaction.get(&keys::group(name))?.map(|group| group.standing);
    if matches!(standing, Some(Standing::Idle { until }) if until <= transaction.now.steady) {
        transaction.delete(keys::group(name));
    }
    Ok(())
}
