//! What a schedule does when its alarm goes off.

use std::time::Duration;

use anabranch_types::{Entry, JobId, MissedTicks, Result, Timestamp};

use super::cadence::Cadence;
use crate::clock::{Moment, SteadyTime};
use crate::jobs::delays::BACKLOG_PAUSE;
use crate::jobs::enqueue::{self, Home, JobDraft};
use crate::schema::{Batch, Schedule, ScheduleName, TickAlarm, TickClock, keys};
use crate::state::{Backlog, Transaction, View};

/// Under [`MissedTicks::Skip`], a tick that is no later than this still gets its job.
const LATENESS_ALLOWED: Duration = Duration::from_mins(1);
/// Parsing a cron line and searching it take about as long as changing this many rows.
const ROWS_PER_TURN: usize = 30;

impl TickClock {
    pub fn read(self, now: &Moment) -> Timestamp {
        match self {
            TickClock::Wall => now.wall,
            TickClock::Steady => Timestamp(now.steady.0),
        }
    }

    /// What the wall clock, as it is set now, shows when this clock shows `time`.
    pub fn wall_at(self, time: Timestamp, now: &Moment) -> Timestamp {
        match self {
            TickClock::Wall => time,
            TickClock::Steady => now.wall_at(SteadyTime(time.0)),
        }
    }

    pub fn steady_at(self, time: Timestamp, now: &Moment) -> SteadyTime {
        now.steady.after(time.since(self.read(now)))
    }
}

/// Deals with one tick of a schedule, or with one run of missed ticks, and sets its next alarm.
pub fn take_turn(transaction: &mut Transaction, name: &ScheduleName) -> Result<()> {
    let now = transaction.now;
    let is_due = |alarm: TickAlarm| alarm.at <= alarm.clock.read(&now);
    let schedule = transaction.get(&keys::schedule(name))?;
    // Only damage leaves an alarm that its schedule does not know of.
    let Some(mut schedule) = schedule.filter(|it| it.alarm.is_some_and(is_due)) else {
        return Ok(());
    };
    transaction.count_examined(ROWS_PER_TURN);
    transaction.view().count_decoded(2 * schedule.plan.job.len());

    let (cadence, clock) = (Cadence::new(&schedule.plan.timing)?, schedule.clock());
    let (present, missed) = (clock.read(&now), schedule.plan.missed);
    let (mut tick, mut next) = (schedule.next, cadence.after(schedule.next)?);
    if next <= present && missed != MissedTicks::All {
        tick = cadence.latest(tick, present)?;
        next = cadence.after(tick)?;
    }
    let is_too_late = missed == MissedTicks::Skip && present.since(tick) > LATENESS_ALLOWED;
    let tick = clock.wall_at(tick, &now);
    if is_too_late || schedule.is_held_up(transaction.view())? {
        schedule.skipped = schedule.skipped.saturating_add(1);
    } else {
        schedule.enqueue(transaction, tick)?;
    }
    (schedule.last_tick, schedule.next) = (Some(tick), next);
    schedule.set_alarm(transaction)?;
    schedule.save(transaction)
}

impl Schedule {
    pub fn clock(&self) -> TickClock {
        TickClock::of(&self.plan.timing)
    }

    pub fn save(&self, transaction: &mut Transaction) -> Result<()> {
        transaction.put(keys::schedule(&self.name), self)
    }

    /// Enqueues the job for a tick, given in wall time. The caller saves the schedule.
    pub fn enqueue(&mut self, transaction: &mut Transaction, tick: Timestamp) -> Result<JobId> {
        let job = self.plan.job_for(&self.name.name, tick)?;
        let record = Home::Own(Batch::of_one(&Entry::Job(Box::new(job.clone()))));
        let (id, _) = enqueue::one(transaction, &self.name.namespace, JobDraft::new(job)?, record)?;
        (self.last_job, self.jobs) = (Some(id), self.jobs.saturating_add(1));
        Ok(id)
    }

    /// Sets the alarm for the next tick. The caller saves the schedule.
    pub fn set_alarm(&mut self, transaction: &mut Transaction) -> Result<()> {
        self.clear_alarm(transaction);
        let clock = self.clock();
        let present = clock.read(&transaction.now);
        // A schedule that is behind goes after the others that are due, and rests while packs are.
        let must_rest = self.next <= present && transaction.backlog() == Backlog::NearlyAPack;
        let at = if must_rest { present.after(BACKLOG_PAUSE) } else { self.next.max(present) };
        let alarm = self.alarm.insert(TickAlarm { clock, at, id: transaction.allocate_id() });
        transaction.insert(keys::tick_alarm(alarm), &self.name)
    }

    pub fn clear_alarm(&mut self, transaction: &mut Transaction) {
        if let Some(alarm) = self.alarm.take() {
            transaction.delete(keys::tick_alarm(&alarm));
        }
    }

    fn is_held_up(&self, view: View) -> Result<bool> {
        let Some(last) = self.last_job.filter(|_| self.plan.skip_if_unfinished) else {
            return Ok(false);
        };
        Ok(view.get(&keys::job(last))?.is_some_and(|job| !job.state().is_final()))
    }
}
