//! Says what keeps a job or a group from starting, by the same limits that a claim goes by.

use anabranch_types::{GroupInfo, Hold, HoldReason, Page, Result};

use super::groups::NEVER;
use super::rate::Rate;
use crate::clock::{Moment, SteadyTime};
use crate::schema::{Group, GroupName, Job, Phase, Queue, Starts, keys};
use crate::state::View;
use crate::state::paging::{self, Paging};

/// No row has the number of a group's ready jobs, so a listing counts them, and stops here.
const MAX_COUNTED_READY: usize = 100;

/// `queue` is the job's own, unless that has been deleted.
pub fn of_job(view: View, job: &Job, queue: Option<&Queue>, now: &Moment) -> Result<Option<Hold>> {
    Ok(match (job.phase, &job.terms.key, queue) {
        (Phase::InLine, Some(key), _) => {
            let behind = view.get(&keys::first_in_line(job.queue_id, key))?;
            Some(Hold { behind, ..hold(HoldReason::Key) })
        }
        (Phase::Delayed, ..) => {
            let reason = match job {
                Job { attempt: 1.., .. } => HoldReason::Backoff,
                Job { burst: Some(_), .. } => HoldReason::Debounce,
                _ => HoldReason::Delay,
            };
            Some(until(reason, job.due, now))
        }
        (Phase::Ready, _, Some(queue)) => of_ready_job(view, job, queue, now)?,
        _ => None,
    })
}

fn of_ready_job(view: View, job: &Job, queue: &Queue, now: &Moment) -> Result<Option<Hold>> {
    if queue.settings.paused {
        return Ok(Some(hold(HoldReason::Paused)));
    }
    let of_its_group = match job.group_name() {
        Some(name) => {
            let group = view.get(&keys::group(&name))?.unwrap_or_default();
            of_group(queue, group.running, &group.starts, now)
        }
        None => {
            let running = queue.counts.running.saturating_sub(queue.groups.running);
            of_group(queue, running, &queue.groups.ungrouped_starts, now)
        }
    };
    let is_full = queue.counts.ready > 0 && queue.available() == 0;
    let rate_lifts = Rate::of_queue(&queue.settings).allowance(&queue.starts, now.steady).err();
    Ok(of_its_group
        .or(is_full.then(|| hold(HoldReason::Concurrency)))
        .or(rate_lifts.map(|time| until(HoldReason::Rate, time, now))))
}

fn of_group(queue: &Queue, running: u64, starts: &[Starts], now: &Moment) -> Option<Hold> {
    Some(match queue.holds_group_until(running, starts, now.steady)? {
        NEVER => hold(HoldReason::GroupConcurrency),
        time => until(HoldReason::GroupRate, time, now),
    })
}

fn hold(reason: HoldReason) -> Hold {
    Hold { reason, behind: None, until: None }
}

fn until(reason: HoldReason, time: SteadyTime, now: &Moment) -> Hold {
    Hold { until: Some(now.wall_at(time)), ..hold(reason) }
}

pub fn groups(view: View, queue: &Queue, paging: &Paging, now: &Moment) -> Result<Page<GroupInfo>> {
    let rows = view.scan(keys::groups(queue.id).all().after(&paging.after), paging.limit + 1)?;
    let next = rows.get(paging.limit).and(rows.get(paging.limit - 1));
    let next = next.map(|(key, _)| paging::token(key));
    // A group with no jobs keeps its row while its rate counts its starts.
    let has_jobs = |group: &Group| group.running > 0 || !group.front.is_empty();
    let rows = rows.into_iter().take(paging.limit).filter(|(_, group)| has_jobs(group));
    let items = rows.map(|(key, group)| describe(view, queue, keys::group_of(&key)?, &group, now));
    Ok(Page { items: items.collect::<Result<_>>()?, next })
}

fn describe(
    view: View,
    queue: &Queue,
    name: GroupName,
    group: &Group,
    now: &Moment,
) -> Result<GroupInfo> {
    let mut ready = group.front.len();
    if let Some(last) = group.front.last().filter(|_| group.has_more) {
        let index = keys::ready_in_group(&name);
        let behind = index.all().after(keys::ready_job(index.clone(), *last).as_bytes());
        ready += view.scan(behind, (MAX_COUNTED_READY + 1).saturating_sub(ready))?.len();
    }
    Ok(GroupInfo {
        name: name.name,
        ready: ready.min(MAX_COUNTED_READY) as u64,
        more_ready: ready > MAX_COUNTED_READY,
        running: group.running,
        hold: of_group(queue, group.running, &group.starts, now),
    })
}
