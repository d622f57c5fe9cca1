//! Cancels a job, and with it all that it spawned.

use anabranch_types::{Error, ErrorKind, JobId, Name, Outcome, Result};

use super::attempts;
use crate::schema::{Chore, Job, Spawned, Spawns, keys};
use crate::state::Transaction;
use crate::state::paging::ROWS_PER_READ;

pub fn job(transaction: &mut Transaction, namespace: &Name, id: JobId) -> Result<()> {
    let job = Job::find(transaction.view(), namespace, id)?;
    if job.state().is_final() {
        let message = format!("a finished job cannot be cancelled: {}", job.describe());
        return Err(Error::new(ErrorKind::Conflict, message));
    }
    attempts::end(transaction, &job, Outcome::Cancelled)?;
    match spawns_of(&job) {
        Some(all) if transaction.is_step_full() => {
            transaction.schedule_now(&Chore::CancelSpawned(vec![all]))
        }
        all => spawned(transaction, Vec::from_iter(all)),
    }
}

/// Cancels the jobs that these parts of journals spawned, and what those spawned, at any depth. The last
/// part comes first. What does not fit in the step is left to a chore.
pub fn spawned(transaction: &mut Transaction, mut parts: Vec<Spawns>) -> Result<()> {
    while let Some(Spawns { home, entries }) = parts.pop() {
        let rest = keys::journal_entries(home).numbers(entries.clone());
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
            below.extend(spawns_of(&child));
            if transaction.is_step_overfull() {
                resume = Some(key);
                break;
            }
        }
        let rest = resume.map(|key| keys::last_number(key).saturating_add(1)..entries.end);
        parts.extend(rest.map(|entries| Spawns { home, entries }).into_iter().chain(below));
        if !parts.is_empty() && transaction.is_step_full() {
            return transaction.schedule_now(&Chore::CancelSpawned(parts));
        }
    }
    Ok(())
}

fn spawns_of(job: &Job) -> Option<Spawns> {
    let journal = job.journal.as_ref().filter(|journal| journal.has_spawned)?;
    Some(Spawns { home: journal.home, entries: 0..journal.entries })
}
