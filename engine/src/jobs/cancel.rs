//! Cancels a job, and with it all that it spawned.

use anabranch_types::{Error, ErrorKind, JobId, Name, Outcome, Result};

use super::attempts;
use crate::schema::{Address, Chore, Job, Lane, Spawned, Spawns, keys};
use crate::state::Transaction;
use crate::state::paging::ROWS_PER_READ;

pub fn job(transaction: &mut Transaction, namespace: &Name, id: JobId) -> Result<()> {
    let job = Job::find(transaction.view(), namespace, id)?;
    if job.state().is_final() {
        let message = format!("a finished job cannot be cancelled: {}", job.describe());
        return Err(Error::new(ErrorKind::Conflict, message));
    }
    attempts::end(transaction, &job, Outcome::Cancelled)?;
    match begin_part(transaction, &job)? {
        Some(all) if transaction.is_step_full() => {
            transaction.schedule_now(&Chore::CancelSpawned(vec![all]))
        }
        all => spawned(transaction, Vec::from_iter(all)),
    }
}

/// Cancels the jobs that these parts of journals spawned, and what those spawned, at any depth. The last
/// part comes first. What does not fit in the step is left to a chore.
pub fn spawned(transaction: &mut Transaction, mut parts: Vec<Spawns>) -> Result<()> {
    while let Some(mut part) = parts.pop() {
        let rest = keys::journal_entries(part.home).numbers(part.entries.clone());
        let rows = transaction.view().scan(rest, ROWS_PER_READ)?;
        transaction.count_examined(rows.len());
        let (mut resume, mut below) = (rows.get(ROWS_PER_READ - 1).map(|(key, _)| key), Vec::new());
        let spawned = rows.iter().filter_map(|(key, row)| Some((key, row.spawned?)));
        Job::prefetch(transaction, spawned.clone().map(|(_, it)| it.job));
        for (key, Spawned { job, by }) in spawned {
            let is_own = |child: &Job| child.source.as_ref().is_some_and(|it| it.id.0 == by.0);
            let Some(child) = transaction.get(&keys::job(job))?.filter(is_own) else { continue };
            let child = child.latest(transaction.view())?;
            if !child.state().is_final() {
                attempts::end(transaction, &child, Outcome::Cancelled)?;
            }
            below.extend(begin_part(transaction, &child)?);
            if transaction.is_step_overfull() {
                resume = Some(key);
                break;
            }
        }
        match resume {
            Some(key) => {
                part.entries.start = keys::last_number(key).saturating_add(1);
                parts.push(part);
            }
            None => count_in_heads(transaction, &part, -1)?,
        }
        parts.extend(below);
        if !parts.is_empty() && transaction.is_step_full() {
            return transaction.schedule_now(&Chore::CancelSpawned(parts));
        }
    }
    Ok(())
}

/// Gives all that a job spawned, and keeps the streams that lead there until [`spawned`] has been over it.
fn begin_part(transaction: &mut Transaction, job: &Job) -> Result<Option<Spawns>> {
    let Some(journal) = job.journal.as_ref().filter(|journal| journal.has_spawned) else {
        return Ok(None);
    };
    let (home, mut jobs) = (journal.home, vec![job.id]);
    if home != job.id {
        jobs = Job::chain(transaction.view(), home)?.iter().map(|job| job.id).collect();
    }
    let part = Spawns { home, entries: 0..journal.entries, namespace: job.namespace.clone(), jobs };
    count_in_heads(transaction, &part, 1).map(|()| Some(part))
}

fn count_in_heads(transaction: &mut Transaction, part: &Spawns, change: i32) -> Result<()> {
    let mut streams = part.jobs.iter().map(|job| Address::of_job(&part.namespace, *job));
    streams.try_for_each(|stream| count_in_head(transaction, &stream, change))
}

/// A closed stream can expire at any moment, and its links with it. So its head counts the cancels that
/// have yet to follow them.
pub fn count_in_head(transaction: &mut Transaction, address: &Address, change: i32) -> Result<()> {
    if let Some(mut head) = transaction.head(address)? {
        head.cascades = head.cascades.saturating_add_signed(change);
        transaction.put_head(address.clone(), head);
    }
    Ok(())
}

/// Whether a chore may still be cancelling what some job spawned. One that is set aside for damage is not.
pub fn is_under_way(transaction: &Transaction) -> Result<bool> {
    let mut due = transaction.view().scan(keys::chores(Lane::Sweeps).all(), ROWS_PER_READ)?;
    transaction.count_examined(due.len());
    due.retain(|(key, _)| keys::first_number(key) <= transaction.now.steady.0);
    let is_cancel = |(_, chore): &(_, Chore)| matches!(chore, Chore::CancelSpawned(_));
    Ok(due.len() == ROWS_PER_READ || due.iter().any(is_cancel))
}
