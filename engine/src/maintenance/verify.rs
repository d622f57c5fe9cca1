//! Says what is wrong with a store, and changes nothing.

use std::sync::Arc;

use anabranch_types::{Error, Result};

use super::audit::{self, Lost};
use super::closed::{self, without_checkpoint};
use super::copy::read_around_damage;
use super::findings::Findings;
use super::screen::{Screened, Suspects, screen};
use crate::commit::pack;
use crate::schema::Frame;
use crate::state::State;
use crate::store::{Store, WriteBatch};

/// Checks every checksum, that each stream has all its records and the feed finds them, that its
/// links have their rows, that the indexes of runs and jobs and the counts of jobs are true, that their
/// journals are whole and their waits can end, and that nothing waits for a chore that is lost.
/// `progress` is told of bytes as they are read: about the store's size.
pub fn verify(store: Arc<dyn Store>, progress: &dyn Fn(u64)) -> Result<Findings> {
    verify_with(store, progress, |_| {})
}

/// Audits every stream and job, suspect or not, which is slow. Tests hold [`verify`] to its result.
#[doc(hidden)]
pub fn verify_by_look_ups(store: Arc<dyn Store>) -> Result<Findings> {
    verify_with(store, &|_| {}, Suspects::add_everything)
}

fn verify_with(
    store: Arc<dyn Store>,
    progress: &dyn Fn(u64),
    add_suspects: impl FnOnce(&mut Suspects),
) -> Result<Findings> {
    let (state, replayed) = closed::replay(store.clone()).map_err(without_checkpoint)?;
    let journal = state.seal().0;
    let (damage, mut screened) = screen_store(&*store, pack(&journal, &*store)?, progress)?;
    let lost = replayed.err().map(|error| error.to_string());
    let problems: Vec<_> = lost.into_iter().chain(damage).collect();
    // Around unreadable rows the audit would only trip over the same damage.
    if !problems.is_empty() {
        return Ok(Findings { problems, ..Findings::default() });
    }
    // A chunk keeps only its first offset, so the screen cannot see a gap between the journal's frames.
    let is_unbroken = |run: &Vec<Frame>| run.is_sorted_by(|one, next| one.next() == next.first);
    if !journal.frames.values().all(is_unbroken) {
        screened.suspects.add_everything();
    }
    add_suspects(&mut screened.suspects);
    audit_screened(&state, &screened)
}

/// Screens a store of the current format, with the pack of its journal. Also gives the rows that
/// could not be read.
pub fn screen_store(
    store: &dyn Store,
    journal: WriteBatch,
    progress: &dyn Fn(u64),
) -> Result<(Vec<String>, Screened)> {
    let (damage, screened) = screen(
        |feed| read_around_damage(store, journal, progress, |key, stored| feed.add(key, stored)),
        |_, _| Ok(()),
    )?;
    let older = || Error::corrupt("the store is damaged: its rows do not all have its format");
    Ok((damage, screened.ok_or_else(older)?))
}

pub fn audit_screened(state: &State, screened: &Screened) -> Result<Findings> {
    let problems = screened.undecodable.iter().map(|(_, error)| error.to_string()).collect();
    let mut findings = Findings { problems, ..Findings::default() };
    if findings.problems.is_empty() {
        audit::streams(state, screened, &mut findings, Lost::Report)?;
        audit::jobs(state, screened, &mut findings)?;
        findings.problems.extend(screened.journals.problems());
        findings.problems.extend(screened.feed_problem());
        findings.problems.extend(screened.run_problem());
    }
    Ok(findings)
}
