//! Verifies a store, or copies what is left of a damaged one and makes the copy consistent.

use std::sync::Arc;

use anabranch_types::{Error, ErrorKind, Result};
use bytes::Bytes;

use super::audit::{self, Lost};
use super::copy::{Loader, read_around_damage};
use crate::Store;
use crate::commit::{self, pack};
use crate::state::{Layer, State};
use crate::store::Space;

#[derive(Debug, Default, PartialEq)]
pub struct Findings {
    pub streams: u64,
    pub records: u64,
    pub jobs: u64,
    /// Their targets are sealed under a key that is not in the store.
    pub push_queues: u64,
    /// What is wrong. After a repair, what was dropped or changed.
    pub problems: Vec<String>,
}

/// Checks every checksum, that each stream has all its records, and that the indexes and counts of
/// jobs are true. `progress` is told of bytes as they are read: about twice the store's size.
pub fn verify(store: Arc<dyn Store>, progress: &dyn Fn(u64)) -> Result<Findings> {
    let (state, mut findings) = salvage(store, progress, |_, _| Ok(()))?;
    // Around unreadable rows the audit would only trip over the same damage.
    if findings.problems.is_empty() {
        audit::streams(&state, &mut findings, Lost::Report, progress)?;
        audit::jobs(&state, &mut findings)?;
    }
    Ok(findings)
}

/// Leaves `damaged` as it is, and fills the empty store `repaired` from it.
pub fn repair(
    damaged: Arc<dyn Store>,
    repaired: Arc<dyn Store>,
    progress: &dyn Fn(u64),
) -> Result<Findings> {
    let mut loader = Loader::new(&*repaired);
    let (state, mut findings) =
        salvage(damaged, progress, |key, value| loader.add(key, Some(value)))?;
    loader.flush()?;
    repaired.write(Space::Packed, pack(&state.seal().0)?)?;

    // The records come first: which jobs can stay depends on them.
    mend(&repaired, |state| audit::streams(state, &mut findings, Lost::StandIn, progress))?;
    // A job that is dropped takes with it the records of the jobs that it enqueued.
    let mut kept = u64::MAX;
    while mend(&repaired, |state| audit::jobs(state, &mut findings))? && findings.jobs < kept {
        kept = findings.jobs;
    }
    Ok(findings)
}

/// Writes the changes that `audit` calls for. False if there are none.
fn mend(
    store: &Arc<dyn Store>,
    audit: impl FnOnce(&State) -> Result<Option<Layer>>,
) -> Result<bool> {
    let (_, checkpoint) = commit::open_store(&**store)?;
    let Some(mut fixes) = audit(&State::new(store.clone(), checkpoint))? else { return Ok(false) };
    fixes.progress.group = checkpoint.group;
    store.write(Space::Packed, pack(&fixes)?).map(|()| true)
}

/// Reads all that can be read: the journal into the state, and the packed rows into `take`.
fn salvage(
    store: Arc<dyn Store>,
    progress: &dyn Fn(u64),
    mut take: impl FnMut(Bytes, Bytes) -> Result<()>,
) -> Result<(State, Findings)> {
    let (_, checkpoint) = commit::open_store(&*store).map_err(|error| match error.kind() {
        ErrorKind::Corrupt => Error::corrupt(format!(
            "{error}; without its checkpoint it can only be restored from a backup"
        )),
        _ => error,
    })?;
    let state = State::new(store.clone(), checkpoint);
    let mut problems = Vec::new();
    if let Err(error) = commit::replay(&state) {
        // A failure of the disk or the system says nothing about the data, so none is given up.
        if error.is_retryable() {
            return Err(error);
        }
        problems.push(format!(
            "{error}; all that was written after commit group {} is lost",
            state.progress().group
        ));
    }
    problems.extend(read_around_damage(&*store, |key, value| {
        progress(value.len() as u64);
        take(key, value)
    })?);
    Ok((state, Findings { problems, ..Findings::default() }))
}
