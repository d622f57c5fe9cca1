//! Copies what is left of a damaged store, and makes the copy consistent.

use std::sync::Arc;

use anabranch_types::Result;

use super::audit::{self, Lost};
use super::closed::{self, without_checkpoint};
use super::copy::{load, read_around_damage};
use super::findings::Findings;
use super::journals;
use super::screen::{Feed, Screened, screen};
use super::verify::screen_store;
use crate::commit::{self, pack};
use crate::state::{Layer, State, rebuild_feed_index, rebuild_run_index};
use crate::store::{Space, Store, WriteBatch};

/// Leaves `damaged` as it is, and fills the empty store `repaired` from it, in the current format.
/// `progress` is told of bytes as they are copied.
pub fn repair(
    damaged: Arc<dyn Store>,
    repaired: Arc<dyn Store>,
    progress: &dyn Fn(u64),
) -> Result<Findings> {
    let (journal, replayed) = closed::unpacked(&damaged).map_err(without_checkpoint)?;
    let read = |feed: &mut Feed| {
        read_around_damage(&*damaged, journal, progress, |key, stored| feed.add(key, stored))
    };
    let (damage, screened) =
        load(&*repaired, |loader| screen(read, |key, stored| loader.add(key, Some(stored))))?;
    closed::migrate_if_older(&*repaired)?;
    let screen_again = || screen_store(&*repaired, WriteBatch::default(), &|_| {}).map(|it| it.1);
    let mut screened = screened.map_or_else(screen_again, Ok)?;

    let lost = replayed.err().map(|error| error.to_string());
    let undecodable = drop_undecodable(&*repaired, &mut screened)?;
    let problems = lost.into_iter().chain(damage).chain(undecodable).collect();
    let mut findings = Findings { problems, ..Findings::default() };

    let mut kept = u64::MAX;
    loop {
        // The records come first: which jobs can stay depends on them. Stand-ins for the end of a
        // chunk replace all of it, so its beginning takes a second turn.
        for _ in 0..2 {
            if !mend(&repaired, |it| audit::streams(it, &screened, &mut findings, Lost::StandIn))? {
                break;
            }
            drop(screened);
            screened = screen_again()?;
        }
        // A job that is dropped takes with it the records of the jobs that it enqueued.
        let has_changed = mend(&repaired, |it| audit::jobs(it, &screened, &mut findings))?;
        if has_changed {
            drop(screened);
            screened = screen_again()?;
        }
        if !has_changed || findings.jobs >= std::mem::replace(&mut kept, findings.jobs) {
            break;
        }
    }
    findings.problems.extend(screened.journals.problems());
    mend(&repaired, |it| journals::mend(it, &screened.journals, &mut findings.problems))?;
    if let Some(problem) = screened.feed_problem() {
        findings.problems.push(problem);
        rebuild_feed_index(&*repaired)?;
    }
    if let Some(problem) = screened.run_problem() {
        findings.problems.push(problem);
        rebuild_run_index(&*repaired)?;
    }
    Ok(findings)
}

/// Deletes the rows that pass their checksum and cannot be decoded, and gives a problem for each.
fn drop_undecodable(store: &dyn Store, screened: &mut Screened) -> Result<Vec<String>> {
    let undecodable = screened.undecodable.drain(..);
    let (rows, problems): (Vec<_>, _) =
        undecodable.map(|(key, error)| ((key, None), error.to_string())).unzip();
    if !rows.is_empty() {
        store.write(Space::Packed, WriteBatch { rows, ..WriteBatch::default() })?;
    }
    Ok(problems)
}

/// Writes the changes that `audit` calls for. Gives false if there are none.
fn mend(
    store: &Arc<dyn Store>,
    audit: impl FnOnce(&State) -> Result<Option<Layer>>,
) -> Result<bool> {
    let (_, checkpoint) = commit::open_store(&**store)?;
    let Some(mut fixes) = audit(&State::new(store.clone(), checkpoint))? else { return Ok(false) };
    fixes.progress.group = checkpoint.group;
    store.write(Space::Packed, pack(&fixes, &**store)?).map(|()| true)
}
