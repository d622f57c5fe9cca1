//! What happens as time passes. The writer runs whatever is due at the start of each
//! commit group, so a request never sees a lease that has expired or a delay that is over.

use std::collections::BTreeSet;
use std::ops::Range;
use std::time::Duration;

use anabranch_types::{JobId, Name, Offset, Result, StreamId, Timestamp};
use serde::{Deserialize, Serialize};

use crate::clock::Stamp;
use crate::jobs::{self, Job, QueueId, attempts};
use crate::state::{Address, Short, Transaction, keys};
use crate::streams::age::{self, AgeTimer};
use crate::streams::expiry;
use crate::streams::prune::{self, Prune};

/// Keeps one group short when very many timers are due, or streams are deleted. The next goes on.
pub const CHANGES_PER_STEP: u64 = 10_000;
/// Between the steps of a long pass, so that it leaves the writer to requests most of the time.
pub const STEP_PAUSE: Duration = Duration::from_millis(50);
const DAMAGED_RETRY_INTERVAL: Duration = Duration::from_mins(10);
/// The wall clock can jump, so a wait on it is checked this often.
const WALL_CHECK_INTERVAL: Duration = Duration::from_secs(5);

/// Something to do at a time of the wall clock.
#[derive(Serialize, Deserialize)]
pub enum Timer {
    Job(JobId),
    ForgetReceipt(QueueId, Name),
    /// The rest of a sweep that was too long for one commit, and whether it is forced.
    Sweep(StreamId, Range<Offset>, bool),
    Age(AgeTimer),
    Prune(Prune),
    Expire(Address, StreamId),
}

impl Timer {
    pub fn set(&self, transaction: &mut Transaction, wait: Duration) -> Result<()> {
        let key =
            keys::timers().number(transaction.wall.after(wait).0).number(transaction.allocate_id());
        transaction.insert(key, self)
    }
}

/// Which timers have met damage. A timer that fails may have done half its work, so its
/// transaction is thrown away, and the next one sets it aside.
#[derive(Default)]
pub struct Damaged {
    keys: BTreeSet<Short>,
    /// The timer that is being run.
    current: Option<Short>,
}

impl Damaged {
    /// Blames the timer that [`fire`] failed in. False if it failed between timers.
    pub fn blame(&mut self) -> bool {
        self.current.take().is_some_and(|key| self.keys.insert(key))
    }

    fn run(&mut self, key: Short, timer: impl FnOnce() -> Result<()>) -> Result<()> {
        self.current = Some(key);
        timer().map(|()| self.current = None)
    }
}

/// A job whose timer is set aside stays as it is until a repair, which indexes it again or drops it.
pub fn fire(transaction: &mut Transaction, damaged: &mut Damaged) -> Result<()> {
    damaged.current = None;
    while transaction.changes() < CHANGES_PER_STEP
        && let Some((key, id)) = transaction.front(&keys::leases())?
        && Stamp(keys::first_number(&key)) <= transaction.now
    {
        if damaged.keys.contains(&key) {
            transaction.delete(key);
            continue;
        }
        damaged.run(key, || attempts::lapse(transaction, Job::indexed(transaction.view(), id)?))?;
    }
    while transaction.changes() < CHANGES_PER_STEP
        && let Some((key, timer)) = transaction.front(&keys::timers())?
        && Timestamp(keys::first_number(&key)) <= transaction.wall
    {
        // A job's timer is one of its indexes, and goes when the job changes.
        let (is_index, is_damaged) = (matches!(timer, Timer::Job(_)), damaged.keys.contains(&key));
        if is_damaged || !is_index {
            transaction.delete(&key);
        }
        match (is_damaged, is_index) {
            (false, _) => damaged.run(key, || run(transaction, timer))?,
            (true, false) => timer.set(transaction, DAMAGED_RETRY_INTERVAL)?,
            (true, true) => {}
        }
    }
    Ok(())
}

fn run(transaction: &mut Transaction, timer: Timer) -> Result<()> {
    match timer {
        Timer::Job(id) => jobs::on_timer(transaction, Job::indexed(transaction.view(), id)?),
        Timer::ForgetReceipt(queue, name) => {
            transaction.delete(keys::enqueue_receipt(queue, &name));
            Ok(())
        }
        Timer::Sweep(stream, offsets, forced) => jobs::sweep(transaction, stream, offsets, forced),
        Timer::Age(timer) => age::on_timer(transaction, timer),
        Timer::Prune(prune) => prune::on_timer(transaction, prune),
        Timer::Expire(address, id) => expiry::on_timer(transaction, address, id),
    }
}

/// When [`fire`] should next run.
pub fn next(transaction: &mut Transaction) -> Result<Option<Stamp>> {
    let lease = transaction.front(&keys::leases())?.map(|(key, _)| Stamp(keys::first_number(&key)));
    let wait = transaction
        .front(&keys::timers())?
        .map(|(key, _)| Timestamp(keys::first_number(&key)).since(transaction.wall));
    let timer = wait.map(|wait| transaction.now.after(wait.min(WALL_CHECK_INTERVAL)));
    Ok(lease.into_iter().chain(timer).min())
}
