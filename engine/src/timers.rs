//! What happens as time passes. The writer runs whatever is due at the start of each
//! commit group, so a request never sees a lease that has expired or a delay that is over.

use std::ops::Range;
use std::time::Duration;

use anabranch_types::{JobId, Name, Offset, Result, StreamId, Timestamp};
use serde::{Deserialize, Serialize};

use crate::clock::Stamp;
use crate::jobs::{self, Job, QueueId, attempts};
use crate::state::{Transaction, keys};

/// Keeps one group short when very many timers are due at once. The next group goes on.
const TIMERS_PER_GROUP: usize = 2_000;
/// The wall clock can jump, so a wait on it is checked this often.
const WALL_CHECK_INTERVAL: Duration = Duration::from_secs(5);

/// Something to do at a time of the wall clock.
#[derive(Serialize, Deserialize)]
pub enum Timer {
    Job(JobId),
    ForgetReceipt(QueueId, Name),
    /// The rest of a sweep that was too long for one commit.
    Sweep(StreamId, Range<Offset>),
}

impl Timer {
    pub fn set(&self, transaction: &mut Transaction, wait: Duration) -> Result<()> {
        let key =
            keys::timers().number(transaction.wall.after(wait).0).number(transaction.allocate_id());
        transaction.insert(key, self)
    }
}

pub fn fire(transaction: &mut Transaction) -> Result<()> {
    for _ in 0..TIMERS_PER_GROUP {
        match transaction.front(&keys::leases())? {
            Some((key, id)) if Stamp(keys::time_of(&key)) <= transaction.now => {
                attempts::lapse(transaction, Job::indexed(transaction.view(), id)?)?;
            }
            _ => break,
        }
    }
    for _ in 0..TIMERS_PER_GROUP {
        let timer = transaction.front(&keys::timers())?;
        let Some((key, timer)) =
            timer.filter(|(key, _)| Timestamp(keys::time_of(key)) <= transaction.wall)
        else {
            break;
        };
        match timer {
            Timer::Job(id) => jobs::on_timer(transaction, Job::indexed(transaction.view(), id)?)?,
            Timer::ForgetReceipt(queue, name) => {
                transaction.delete(key);
                transaction.delete(keys::enqueue_receipt(queue, &name).into_bytes());
            }
            Timer::Sweep(stream, offsets) => {
                transaction.delete(key);
                jobs::sweep(transaction, stream, offsets)?;
                // A step of a sweep is a group's worth of work by itself.
                break;
            }
        }
    }
    Ok(())
}

/// When [`fire`] should next run.
pub fn next(transaction: &mut Transaction) -> Result<Option<Stamp>> {
    let lease = transaction.front(&keys::leases())?.map(|(key, _)| Stamp(keys::time_of(&key)));
    let wait = transaction
        .front(&keys::timers())?
        .map(|(key, _)| Timestamp(keys::time_of(&key)).since(transaction.wall));
    let timer = wait.map(|wait| transaction.now.after(wait.min(WALL_CHECK_INTERVAL)));
    Ok(lease.into_iter().chain(timer).min())
}
