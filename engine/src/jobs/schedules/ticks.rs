//! What a schedule does when its alarm goes off.

use std::ops::Range;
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
            TickClock::Reversed => Timestamp(!now.wall.0),
        }
    }

    /// What the wall clock, as it is set now, shows when this clock shows `time`.
    pub fn wall_at(self, time: Timestamp, now: &Moment) -> Timestamp {
        match self {
            TickClock::Wall => time,
            TickClock::Steady => now.wall_at(SteadyTime(time.0)),
            TickClock::Reversed => Timestamp(!time.0),
        }
    }

    pub fn steady_at(self, time: Timestamp, now: &Moment) -> SteadyTime {
        now.steady.after(time.since(self.read(now)))
    }
}

/// Takes the turn of a schedule whose alarm has gone off, and sets its next alarm.
pub fn take_turn(transaction: &mut Transaction, name: &ScheduleName) -> Result<()> {
    let now = transaction.now;
    let is_due = |alarm: TickAlarm| alarm.at <= alarm.clock.read(&now);
    let schedule = transaction.get(&keys::schedule(name))?;
    // Only damage leaves an alarm that its schedule does not know of.
    let Some(mut schedule) = schedule.filter(|it| it.alarms().any(is_due)) else { return Ok(()) };
    transaction.count_examined(ROWS_PER_TURN);
    transaction.view().count_decoded(2 * schedule.plan.job.len());

    let cadence = Cadence::new(&schedule.plan.timing)?;
    if schedule.next <= schedule.clock().read(&now) {
        schedule.tick(transaction, &cadence)?;
    } else {
        schedule.follow_clock_back(&cadence, &now)?;
    }
    schedule.set_alarms(transaction)?;
    schedule.save(transaction)
}

impl Schedule {
    pub fn clock(&self) -> TickClock {
        TickClock::of(&self.plan.timing)
    }

    pub fn save(&self, transaction: &mut Transaction) -> Result<()> {
        transaction.put(keys::schedule(&self.name), self)
    }

    pub fn alarms(&self) -> impl Iterator<Item = TickAlarm> + use<> {
        self.alarm.into_iter().chain(self.return_alarm)
    }

    /// Deals with the tick that is due, or with a run of missed ones.
    fn tick(&mut self, transaction: &mut Transaction, cadence: &Cadence) -> Result<()> {
        let (now, missed) = (transaction.now, self.plan.missed);
        let present = self.clock().read(&now);
        let (mut tick, mut following) = (self.next, cadence.after(self.next)?);
        if following <= present && missed != MissedTicks::All {
            tick = cadence.latest(tick, present)?;
            following = cadence.after(tick)?;
        }
        // Ticks that the clock has come to twice have had their jobs.
        if self.open.first_from(tick) == tick {
            let is_too_late = missed == MissedTicks::Skip && present.since(tick) > LATENESS_ALLOWED;
            let time = self.clock().wall_at(tick, &now);
            if is_too_late || self.is_held_up(transaction.view())? {
                self.skipped = self.skipped.saturating_add(1);
            } else {
                self.enqueue(transaction, time)?;
            }
            self.last_tick = Some(time);
        }
        self.move_past(tick..following);
        Ok(())
    }

    /// Closes these ticks, and makes the first open one after them the next.
    pub fn move_past(&mut self, ticks: Range<Timestamp>) {
        self.next = self.open.first_from(ticks.end);
        self.open.close(ticks);
    }

    /// Goes back to ticks that were passed over, if the wall clock has yet to come to some.
    pub fn follow_clock_back(&mut self, cadence: &Cadence, now: &Moment) -> Result<()> {
        if self.clock() == TickClock::Wall {
            self.next = self.next.min(self.open.first_from(cadence.after(now.wall)?));
        }
        Ok(())
    }

    /// Enqueues the job for a tick, given in wall time. The caller saves the schedule.
    pub fn enqueue(&mut self, transaction: &mut Transaction, tick: Timestamp) -> Result<JobId> {
        let job = self.plan.job_for(&self.name.name, tick)?;
        let record = Home::Own(Batch::of_one(&Entry::Job(Box::new(job.clone()))));
        let (id, _) = enqueue::one(transaction, &self.name.namespace, JobDraft::new(job)?, record)?;
        (self.last_job, self.jobs) = (Some(id), self.jobs.saturating_add(1));
        Ok(id)
    }

    /// Sets the alarms for the next tick, and for a clock that is set back. The caller saves the schedule.
    pub fn set_alarms(&mut self, transaction: &mut Transaction) -> Result<()> {
        self.clear_alarms(transaction);
        let clock = self.clock();
        let present = clock.read(&transaction.now);
        // A schedule that is behind goes after the others that are due, and rests while packs are.
        let must_rest = self.next <= present && transaction.backlog() == Backlog::NearlyAPack;
        let at = if must_rest { present.after(BACKLOG_PAUSE) } else { self.next.max(present) };
        let mut alarm = |clock, at| TickAlarm { clock, at, id: transaction.allocate_id() };
        self.alarm = Some(alarm(clock, at));
        let passed_over = self.open.last_before(present).filter(|_| clock == TickClock::Wall);
        self.return_alarm = passed_over.map(|last| alarm(TickClock::Reversed, Timestamp(!last.0)));
        self.alarms().try_for_each(|alarm| transaction.insert(keys::tick_alarm(&alarm), &self.name))
    }

    pub fn clear_alarms(&mut self, transaction: &mut Transaction) {
        self.alarms().for_each(|alarm| transaction.delete(keys::tick_alarm(&alarm)));
        (self.alarm, self.return_alarm) = (None, None);
    }

    fn is_held_up(&self, view: View) -> Result<bool> {
        let Some(last) = self.last_job.filter(|_| self.plan.skip_if_unfinished) else {
            return Ok(false);
        };
        Ok(view.get(&keys::job(last))?.is_some_and(|job| !job.state().is_final()))
    }
}
