//! Verifies a store, or copies what is left of a damaged one and makes the copy consistent.

use std::sync::Arc;

use anabranch_types::{Error, ErrorKind, Result};
use bytes::Bytes;

use super::audit::{self, Lost};
use super::closed;
use super::copy::{Loader, read_around_damage};
use super::findings::Findings;
use crate::commit::{self, pack};
use crate::state::{Layer, State};
use crate::store::{Space, Store};

/// Checks every checksum, that each stream has all its records, and that the indexes and counts of
/// jobs are true. `progress` is told of bytes as they are read: about twice the store's size.
pub fn verify(store: Arc<dyn Store>, progress: &dyn Fn(u64)) -> Result<Findings> {
    let (state, replayed) = closed::replay(store.clone()).map_err(without_checkpoint)?;
    let mut findings = salvage(&*store, replayed, progress, |_, _| Ok(()))?;
    // Around unreadable rows the audit would only trip over the same damage.
    if findings.problems.is_empty() {
        audit::streams(&state, &mut findings, Lost::Report, progress)?;
        audit::jobs(&state, &mut findings)?;
    }
    Ok(findings)
}

/// Leaves `damaged` as it is, and fills the empty store `repaired` from it, in the current format.
pub fn repair(
    damaged: Arc<dyn Store>,
    repaired: Arc<dyn Store>,
    progress: &dyn Fn(u64),
) -> Result<Findings> {
    let (journal, replayed) = closed::unpacked(&damaged).map_err(without_checkpoint)?;
    let mut loader = Loader::new(&*repaired);
    let mut findings =
        salvage(&*damaged, replayed, progress, |key, value| loader.add(key, Some(value)))?;
    loader.flush()?;
    repaired.write(Space::Packed, journal)?;
    closed::migrate_if_older(&*repaired)?;

    // The records come first: which jobs can stay depends on them.
    mend(&repaired, |state| audit::streams(state, &mut findings, Lost::StandIn, progress))?;
    // A job that is dropped takes with it the records of the jobs that it enqueued.
    let mut kept = u64::MAX;
    while mend(&repaired, |state| audit::jobs(state, &mut findings))? && findings.jobs < kept {
        kept = findings.jobs;
    }
    Ok(findings)
}

/// Writes the changes that `audit` calls for. Gives false if there are none.
fn mend(
    store: &Arc<dyn Store>,
    audit: impl FnOnce(&State) -> Result<Option<Layer>>,
) -> Result<bool> {
    let (_, checkpoint) = commit::open_store(&**store)?;
    let Some(mut fixes) = audit(&State::new(store.clone(), checkpoint))? else { return Ok(false) };
    fixes.progress.group = checkpoint.group;
    store.write(Space::Packed, pack(&fixes)?).map(|()| true)
}

/// Hands `take` all packed rows that can be read. `replayed` is what came of reading the journal.
fn salvage(
    store: &dyn Store,
    replayed: Result<()>,
    progress: &dyn Fn(u64),
    mut take: impl FnMut(Bytes, Bytes) -> Result<()>,
) -> Result<Findings> {
    let lost = replayed.err().map(|error| error.to_string());
    let damage = read_around_damage(store, |key, value| {
        progress(value.len() as u64);
        take(key, value)
    })?;
    Ok(Findings { problems: lost.into_iter().chain(damage).collect(), ..Findings::default() })
}

fn without_checkpoint(error: Error) -> Error {
    match error.kind() {
        ErrorKind::Corrupt => Error::corrupt(format!(
            "{error}; without its checkpoint it can only be restored from a backup"
        )),
        _ => error,
    }
}
