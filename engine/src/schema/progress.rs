//! The rows that say what a store is, and how far it has come.

use std::time::Duration;

use anabranch_types::{Error, Result};
use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::clock::{Stamp, SteadyTime};
use crate::store::KeyRange;

pub const FORMAT_VERSION: u32 = 2;

/// How far the log has come. Each commit group carries this, and each pack stores it as the
/// checkpoint.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Progress {
    /// Commit groups are numbered from 1, without gaps.
    pub group: u64,
    /// Every later batch has a later stamp than this.
    pub watermark: Stamp,
    pub next_id: u64,
    pub steady: SteadyTime,
    /// How far steady time was ahead of the wall clock.
    pub lead: Duration,
}

/// Refuses a commit group from the journal unless it is the one after `last`.
pub fn check_follows(last: u64, found: u64) -> Result<()> {
    let expected = last.saturating_add(1);
    if found != expected || found == last {
        return Err(Error::corrupt(format!(
            "the store is damaged: its journal lacks commit group {expected}, and goes on at {found}"
        )));
    }
    Ok(())
}

/// Adds what is lost to the error of a journal that could be read only up to the group `last`.
pub fn lost_after(last: u64, damage: Error) -> Error {
    Error::corrupt(format!("{damage}; all that was written after commit group {last} is lost"))
}

/// How far the migration from format 1 has come.
#[derive(Serialize, Deserialize)]
pub struct Migration {
    /// The rows up to this key have been rewritten.
    pub after: Bytes,
    /// The later ranges that the old journal deleted, in order. A store may still show their rows,
    /// and one that was rewritten just as it went would stay for good.
    pub dropped: Vec<KeyRange>,
}
