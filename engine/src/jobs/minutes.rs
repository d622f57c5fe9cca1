//! A queue's last hour, minute by minute.
//!
//! The queue's own row, which every change of a job rewrites anyway, counts the present minute. The
//! first change in a later minute moves that count to a row of its own. So no job writes a row for
//! this, and an idle queue writes nothing.

use anabranch_types::{JobCounts, JobState, QueueHistory, QueueMinute, Result};

use crate::clock::{Moment, SteadyTime};
use crate::schema::{Job, Minute, Queue, QueueId, keys};
use crate::state::{Transaction, View};

const MICROS_PER_MINUTE: u64 = 60_000_000;

impl Queue {
    /// Begins to count a new minute if one has come. Gives the one that it replaces, if that still
    /// lies within the hour, for the caller to store along with the queue.
    #[inline]
    pub fn turn_minute(&mut self, now: SteadyTime) -> Option<Minute> {
        let number = now.0 / MICROS_PER_MINUTE;
        if number <= self.minute.number {
            return None;
        }
        let new = Minute { number, depth_before: depth(&self.counts), ..Minute::default() };
        let ended = std::mem::replace(&mut self.minute, new);
        (number - ended.number < Minute::KEPT).then_some(ended)
    }
}

impl Minute {
    /// Counts a change of one job.
    #[inline]
    pub fn count(&mut self, before: Option<&Job>, after: &Job) {
        let Some(before) = before else {
            self.enqueued = self.enqueued.saturating_add(1);
            return;
        };
        let became = |state| u64::from(after.state() == state && before.state() != state);
        self.succeeded = self.succeeded.saturating_add(became(JobState::Succeeded));
        self.died = self.died.saturating_add(became(JobState::Dead));
        self.failed = self.failed.saturating_add((after.failed > before.failed).into());
    }
}

fn depth(counts: &JobCounts) -> [u64; 4] {
    [counts.delayed, counts.ready, counts.running, counts.waiting]
}

pub fn history(view: View, queue: &Queue, now: &Moment) -> Result<QueueHistory> {
    let mut counted = view.all(keys::queue_minutes(queue.id).all())?;
    // The queue was read first, so the rows may have a later count of its minute than it has.
    counted.retain(|minute| minute.number < queue.minute.number);
    counted.push(queue.minute);
    let present = queue.minute.number.max(now.steady.0 / MICROS_PER_MINUTE);
    let mut depth_after = depth(&queue.counts);
    let minute = |number: u64| {
        let found = counted.iter().find(|minute| minute.number == number);
        let Minute { enqueued, succeeded, failed, died, .. } = found.copied().unwrap_or_default();
        let [delayed, ready, running, waiting] = depth_after;
        depth_after = found.map_or(depth_after, |minute| minute.depth_before);
        let start = now.wall_at(SteadyTime(number.saturating_mul(MICROS_PER_MINUTE)));
        QueueMinute { start, enqueued, succeeded, failed, died, delayed, ready, running, waiting }
    };
    let numbers = (0..Minute::KEPT).filter_map(|age| present.checked_sub(age));
    let mut minutes: Vec<_> = numbers.map(minute).collect();
    minutes.reverse();
    Ok(QueueHistory { minutes })
}

/// Deletes the history of a queue that is being deleted.
pub fn forget(transaction: &mut Transaction, queue: QueueId) -> Result<()> {
    let rows = transaction.view().scan(keys::queue_minutes(queue).all(), usize::MAX)?;
    rows.into_iter().for_each(|(key, _)| transaction.delete(key));
    Ok(())
}
