//! Does the chores that are due in one lane, for as long as a step has room.

use std::time::Duration;

use anabranch_types::{Error, Result};

use super::cascade::Walk;
use super::removal::{Pending, Progress};
use super::{age, expiry, removal, shares, sweep};
use crate::feed::tidy;
use crate::jobs::journal::{deadlocks, wakes};
use crate::jobs::{cancel, dismissal, groups};
use crate::log::prune;
use crate::schema::{Chore, Job, Lane, SweepId, SweepState, Work, keys};
use crate::state::Transaction;
use crate::state::paging::ROWS_PER_READ;

const DAMAGED_RETRY_INTERVAL: Duration = Duration::from_mins(10);

/// `first` is the key of the lane's first chore. Starting there spares a scan over the tombstones of
/// all the chores that are done. Gives the removals that wait for views to be checkpointed.
///
/// `damaged` has what the cleaner has met in its own work for some sweeps, and fails their steps.
pub fn step(
    transaction: &mut Transaction,
    lane: Lane,
    first: &[u8],
    damaged: &[(SweepId, Error)],
) -> Result<Vec<(SweepId, Pending)>> {
    let mut due =
        transaction.view().scan(keys::chores(lane).all().from(first), 2 * ROWS_PER_READ)?;
    due.retain(|(key, _)| keys::first_number(key) <= transaction.now.steady.0);
    prefetch(transaction, due.iter().map(|(_, chore)| chore));
    let mut waiting = Vec::new();
    for (key, chore) in due {
        let done = transaction.isolated(|transaction| {
            // A job's expiry is one of its indexes, so it goes or moves when the job changes.
            if !matches!(chore, Chore::ExpireJob(_)) {
                transaction.delete(&key);
            }
            match damaged
                .iter()
                .find(|(sweep, _)| matches!(chore, Chore::Sweep(id) if id == *sweep))
            {
                Some((_, damage)) => Err(damage.clone()),
                None => run(transaction, &key, chore.clone(), &mut waiting),
            }
        });
        match done {
            // A lost row can also show as a refusal, which no retry would ever get past.
            Err(error) if !error.is_retryable() => {
                transaction.delete(&key);
                set_aside(transaction, &chore, &error)?;
            }
            done => done?,
        }
        if transaction.is_step_full() {
            break;
        }
    }
    Ok(waiting)
}

fn prefetch<'a>(transaction: &Transaction, chores: impl Iterator<Item = &'a Chore> + Clone) {
    let job = |chore: &Chore| match chore {
        Chore::ExpireJob(id) | Chore::TimeOut(id, _) | Chore::FindDeadlock(id) => Some(*id),
        _ => None,
    };
    transaction.prefetch(chores.clone().filter_map(|chore| match chore {
        Chore::TimeOut(job, wait) => Some(keys::wait(*job, wait)),
        _ => None,
    }));
    Job::prefetch(transaction, chores.clone().filter_map(job));
    transaction.prefetch(chores.clone().filter_map(|chore| match chore {
        Chore::ForgetGroup(name) => Some(keys::group(name)),
        _ => None,
    }));
    transaction.prefetch_heads(chores.filter_map(|chore| match chore {
        Chore::ExpireStream(address, _) => Some(address),
        Chore::Prune(pass) => Some(&pass.address),
        Chore::Wake(pass) => Some(&pass.address),
        _ => None,
    }));
}

fn run(
    transaction: &mut Transaction,
    key: &[u8],
    chore: Chore,
    waiting: &mut Vec<(SweepId, Pending)>,
) -> Result<()> {
    match chore {
        Chore::ExpireJob(id) => match transaction.get(&keys::job(id))? {
            Some(job) if job.expires.is_some_and(|it| it.0 == keys::first_number(key)) => {
                expiry::expire_job(transaction, &job)
            }
            // An earlier chore of this step has changed the job, or else the row is a stray one.
            _ => {
                transaction.delete(key);
                Ok(())
            }
        },
        Chore::Sweep(id) => step_sweep(transaction, id, waiting),
        Chore::Release { stream, offsets, forced, records } => {
            dismissal::release(transaction, stream, offsets, forced, records)
        }
        Chore::ForgetReceipt(queue, key) => {
            transaction.delete(keys::enqueue_receipt(queue, &key));
            Ok(())
        }
        Chore::ForgetGroup(name) => groups::forget(transaction, &name),
        Chore::EnforceAgeLimit(id) => age::step(transaction, id),
        Chore::Wake(pass) => wakes::step(transaction, pass),
        Chore::TimeOut(job, wait) => wakes::time_out(transaction, job, &wait),
        Chore::FindDeadlock(job) => deadlocks::break_at(transaction, job),
        Chore::CancelSpawned(parts) => cancel::spawned(transaction, parts),
        Chore::DeleteChildren { job, forced, after } => {
            expiry::delete_children(transaction, job, forced, after)
        }
        Chore::TidyFeed(pass) => tidy::step(transaction, pass),
        Chore::Reclaim(pass) => shares::reclaim(transaction, pass),
        Chore::Prune(pass) => prune::step(transaction, pass),
        Chore::ExpireStream(address, id) => expiry::expire_stream(transaction, address, id),
    }
}

fn step_sweep(
    transaction: &mut Transaction,
    id: SweepId,
    waiting: &mut Vec<(SweepId, Pending)>,
) -> Result<()> {
    let unfinished = transaction.get(&keys::sweep(id))?.filter(|it| it.state != SweepState::Done);
    let Some(mut sweep) = unfinished else {
        transaction.delete(keys::sweep(id));
        return Ok(());
    };
    let namespace = &sweep.namespace;
    let is_done = match &mut sweep.work {
        Work::Cascade(cascade) => Walk { transaction, id, namespace, cascade }.step()?,
        Work::Removal(removal) => match removal::step(transaction, namespace, removal)? {
            Progress::Done => true,
            Progress::Unfinished => false,
            Progress::WaitsForViews(pending) => {
                waiting.push((id, pending));
                false
            }
        },
    };
    sweep.state = if is_done { SweepState::Done } else { SweepState::Running };
    sweep::save(transaction, &sweep)
}

/// One damaged row must not stop the chores behind it.
fn set_aside(transaction: &mut Transaction, chore: &Chore, damage: &Error) -> Result<()> {
    if !transaction.is_rehearsal() {
        tracing::error!(error = %damage, "a piece of background work is set aside until the store is repaired");
    }
    if let Chore::Sweep(id) = chore
        && let Ok(Some(mut sweep)) = transaction.get(&keys::sweep(*id))
    {
        sweep.state = SweepState::Stuck(damage.to_string());
        return sweep::save(transaction, &sweep);
    }
    match chore {
        // A repair indexes the job again, or drops it.
        Chore::ExpireJob(_) => Ok(()),
        _ => transaction.schedule(chore, DAMAGED_RETRY_INTERVAL),
    }
}
