//! Lets a burst of enqueues end in one run. Each new job cancels the one before it, unless that has
//! started.

use anabranch_types::{Debounce, Outcome, Result};

use super::attempts;
use crate::clock::SteadyTime;
use crate::schema::{Burst, Job, Queue, keys};
use crate::state::Transaction;

/// Cancels the job that a new one replaces, if there is one. Gives the burst that the new job
/// belongs to, and when that job is due.
pub fn replace(
    transaction: &mut Transaction,
    queue: &mut Queue,
    Debounce { key, time, max }: Debounce,
) -> Result<(Burst, SteadyTime)> {
    let now = transaction.now.steady;
    let mut began = now;
    if let Some(id) = transaction.get(&keys::debounced(queue.id, &key))? {
        let replaced = Job::indexed(transaction.view(), id)?;
        began = replaced.burst.as_ref().map_or(now, |burst| burst.began);
        attempts::conclude(
            transaction,
            Some(queue),
            &replaced,
            replaced.clone(),
            Outcome::Cancelled,
        )?;
    }
    // Once the maximum has passed, the job is due in the past. So it keeps its place in a backlog,
    // however often it is replaced.
    let due = max.map_or(now.after(time), |max| began.after(max).min(now.after(time)));
    Ok((Burst { key, began }, due))
}
