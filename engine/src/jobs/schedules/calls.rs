//! The rules of the calls on schedules.

use anabranch_types::{Error, Name, Page, Result, ScheduleInfo, ScheduleRun, Timestamp};
use bytes::Bytes;

use super::cadence::Cadence;
use crate::clock::Moment;
use crate::schema::{Key, OpenTicks, Plan, Queue, Schedule, ScheduleName, TickClock, keys};
use crate::state::paging::Paging;
use crate::state::{Transaction, View};

/// A row holds a payload, so few are read at a time.
const ROWS_PER_READ: usize = 32;

pub fn set(transaction: &mut Transaction, name: ScheduleName, plan: Plan) -> Result<ScheduleInfo> {
    let (now, clock) = (transaction.now, TickClock::of(&plan.timing));
    let existing = transaction.get(&keys::schedule(&name))?;
    let is_paused = existing.as_ref().is_some_and(|old| old.alarm.is_none());
    let first_tick =
        |after: Timestamp| Cadence::new(&plan.timing)?.after(clock.read(&now).max(after));
    let mut schedule = match existing {
        Some(same) if same.plan == plan => return same.info(&now),
        Some(old) if old.plan.timing == plan.timing => Schedule { plan, ..old },
        Some(old) => {
            // If the clock has been set back, the new timing must not repeat the old one's ticks.
            let next = first_tick(old.last_tick.unwrap_or_default())?;
            Schedule { plan, next, open: OpenTicks::starting_at(next), ..old }
        }
        None => {
            let next = first_tick(Timestamp::default())?;
            let open = OpenTicks::starting_at(next);
            let (alarm, return_alarm, last_tick, last_job, jobs, skipped) = Default::default();
            Schedule {
                name,
                plan,
                next,
                open,
                alarm,
                return_alarm,
                last_tick,
                last_job,
                jobs,
                skipped,
            }
        }
    };
    // The queue comes into being now, so that it is listed and can be deleted with its schedules.
    let ScheduleName { namespace, queue, .. } = schedule.name.clone();
    Queue::change_or_create(transaction, &namespace, &queue, |transaction, _| {
        if !is_paused {
            schedule.set_alarms(transaction)?;
        }
        schedule.save(transaction)
    })?;
    schedule.info(&now)
}

pub fn pause(transaction: &mut Transaction, mut schedule: Schedule) -> Result<ScheduleInfo> {
    schedule.clear_alarms(transaction);
    schedule.save(transaction)?;
    schedule.info(&transaction.now)
}

pub fn resume(transaction: &mut Transaction, mut schedule: Schedule) -> Result<ScheduleInfo> {
    if schedule.alarm.is_none() {
        let present = schedule.clock().read(&transaction.now);
        let cadence = Cadence::new(&schedule.plan.timing)?;
        if schedule.next <= present {
            let following = cadence.after(cadence.latest(schedule.next, present)?)?;
            schedule.move_past(schedule.next..following);
        } else {
            schedule.follow_clock_back(&cadence, &transaction.now)?;
        }
        schedule.set_alarms(transaction)?;
        schedule.save(transaction)?;
    }
    schedule.info(&transaction.now)
}

pub fn run(transaction: &mut Transaction, mut schedule: Schedule) -> Result<ScheduleRun> {
    let job = schedule.enqueue(transaction, transaction.now.wall)?;
    schedule.save(transaction).map(|()| ScheduleRun { job })
}

pub fn delete(transaction: &mut Transaction, mut schedule: Schedule) -> Result<()> {
    schedule.clear_alarms(transaction);
    transaction.delete(keys::schedule(&schedule.name));
    Ok(())
}

/// Deletes some of the schedules under a prefix. Gives the key to go on after, if there may be more.
pub fn delete_some(
    transaction: &mut Transaction,
    prefix: &Key<Schedule>,
    after: &[u8],
) -> Result<Option<Bytes>> {
    let rows = transaction.view().scan(prefix.all().after(after), ROWS_PER_READ)?;
    let resume = rows.get(ROWS_PER_READ - 1).map(|(key, _)| key.clone());
    rows.into_iter().try_for_each(|(_, schedule)| delete(transaction, schedule))?;
    Ok(resume)
}

pub fn list(
    view: View,
    namespace: &Name,
    queue: Option<&Name>,
    paging: &Paging,
    now: &Moment,
) -> Result<Page<ScheduleInfo>> {
    let paging = Paging { limit: paging.limit.min(ROWS_PER_READ), after: paging.after.clone() };
    let rest = keys::schedules(namespace, queue).all().after(&paging.after);
    paging.page(view.scan(rest, paging.limit)?, |schedule| schedule.info(now))
}

impl Schedule {
    pub fn find(view: View, name: &ScheduleName) -> Result<Schedule> {
        view.get(&keys::schedule(name))?.ok_or_else(|| {
            Error::not_found(format!("queue {} has no schedule {}", name.queue, name.name))
        })
    }

    pub fn info(&self, now: &Moment) -> Result<ScheduleInfo> {
        Ok(ScheduleInfo {
            queue: self.name.queue.clone(),
            name: self.name.name.clone(),
            spec: self.plan.spec()?,
            paused: self.alarm.is_none(),
            next_tick: self.alarm.map(|alarm| alarm.clock.wall_at(self.next, now)),
            last_tick: self.last_tick,
            last_job: self.last_job,
            jobs: self.jobs,
            skipped: self.skipped,
        })
    }
}
