//! What the writer does as time passes: it ends leases and delays, and makes schedules tick. It does
//! that at the start of each commit group, so unless very many fall due together, no request sees one
//! that is over.
//!
//! Chores are not done here. The writer only says which are due, and the cleaner brings it their
//! steps one at a time.

use anabranch_types::{Result, Timestamp};
use serde::de::DeserializeOwned;
use tokio::sync::watch;

use crate::clock::{Stamp, SteadyTime};
use crate::commit::Timers;
use crate::jobs::schedules::ticks;
use crate::jobs::{attempts, delays};
use crate::schema::{Job, Key, Lane, RowBytes, TickClock, keys};
use crate::state::Transaction;

/// For each of [`Lane::ALL`], the key of its first chore if that is due.
pub type DueChores = [Option<RowBytes>; Lane::ALL.len()];

pub struct EngineTimers {
    pub due_chores: watch::Sender<DueChores>,
}

impl Timers for EngineTimers {
    fn fire(&mut self, transaction: &mut Transaction) -> Result<()> {
        let now = transaction.now;
        fire_due(transaction, &keys::leases(), now.stamp.0, |transaction, id| {
            attempts::lapse(transaction, Job::indexed(transaction.view(), id)?)
        })?;
        fire_due(transaction, &keys::delay_alarms(), now.steady.0, |transaction, queue| {
            delays::take_turn(transaction, &queue)
        })?;
        TickClock::ALL.into_iter().try_for_each(|clock| {
            let alarms = keys::tick_alarms(clock);
            fire_due(transaction, &alarms, clock.read(&now).0, |transaction, schedule| {
                ticks::take_turn(transaction, &schedule)
            })
        })
    }

    fn next(&mut self, transaction: &mut Transaction) -> Result<Option<Stamp>> {
        let now = transaction.now;
        let time_of = |key: &RowBytes| keys::first_number(key);
        let lease = transaction.first_key(&keys::leases())?.map(time_of).map(Stamp);
        let mut next = transaction.first_key(&keys::delay_alarms())?.map(time_of);
        for clock in TickClock::ALL {
            let tick = transaction.first_key(&keys::tick_alarms(clock))?.map(time_of);
            let tick = tick.map(|time| clock.steady_at(Timestamp(time), &now).0);
            next = next.into_iter().chain(tick).min();
        }

        let mut due = DueChores::default();
        for (lane, due) in Lane::ALL.into_iter().zip(&mut due) {
            match transaction.first_key(&keys::chores(lane))? {
                Some(key) if time_of(key) <= now.steady.0 => *due = Some(key.clone()),
                later => next = next.into_iter().chain(later.map(time_of)).min(),
            }
        }
        if *self.due_chores.borrow() != due {
            self.due_chores.send_replace(due);
        }
        Ok(lease.into_iter().chain(next.map(|time| now.next_check_for(SteadyTime(time)))).min())
    }
}

pub fn is_any_chore_due(transaction: &mut Transaction) -> Result<bool> {
    let now = transaction.now.steady;
    for lane in Lane::ALL {
        let first = transaction.first_key(&keys::chores(lane))?;
        if first.is_some_and(|key| keys::first_number(key) <= now.0) {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Runs the rows of an index that are due at `now`, with the budget of one step. `fire` moves or
/// deletes its row. A row that it leaves is a stray or a damaged one, and a repair restores it if need be.
fn fire_due<V: DeserializeOwned>(
    transaction: &mut Transaction,
    index: &Key<V>,
    now: u64,
    fire: impl Fn(&mut Transaction, V) -> Result<()>,
) -> Result<()> {
    transaction.begin_step();
    while !transaction.is_step_full()
        && let Some(key) =
            transaction.first_key(index)?.filter(|key| keys::first_number(key) <= now)
    {
        let key = key.clone();
        let fired = transaction.isolated(|transaction| match transaction.first_value(index)? {
            Some(value) => fire(transaction, value),
            None => Ok(()),
        });
        match fired {
            Err(error) if error.is_retryable() => return Err(error),
            // One damaged job must stop neither writes nor the other timers.
            Err(error) => {
                tracing::error!(%error, "a timer is set aside until the store is repaired")
            }
            Ok(()) => {}
        }
        if transaction.first_key(index)? == Some(&key) {
            transaction.delete(key);
        }
    }
    Ok(())
}
