//! The rows of the index of runs.
//!
//! A store's cost is per key, so a row lists all the runs of one kind and state whose ids lie in one
//! block. Ids keep up with the wall clock's microseconds, so a block is about a millisecond. A busy
//! server then writes one row for hundreds of runs, and a quiet one a small row for each.

use anabranch_types::{Name, RunKind, StreamId, StreamRef, StreamState};
use serde::{Deserialize, Serialize};

const IDS_PER_BLOCK: u64 = 1_024;

/// The runs of one block, in the order of their ids. A block with no runs has no row.
pub type RunBlock = Vec<ListedRun>;

#[derive(Clone, Serialize, Deserialize)]
pub struct ListedRun {
    pub id: StreamId,
    pub stream: StreamRef,
}

/// A run that has been deleted or linked, so that the next pack must take it out of the index.
#[derive(Serialize, Deserialize)]
pub struct FormerRun {
    pub namespace: Name,
    pub run: ListedRun,
    /// The index has it under this state, or else still as open.
    pub state: StreamState,
}

/// One of a namespace's lists of runs.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct RunListName<'a> {
    pub namespace: &'a Name,
    pub kind: RunKind,
    pub state: StreamState,
}

impl<'a> RunListName<'a> {
    pub fn of(namespace: &'a Name, stream: &StreamRef, state: StreamState) -> RunListName<'a> {
        RunListName { namespace, kind: RunKind::of(stream), state }
    }
}

pub fn block_of(id: StreamId) -> u64 {
    id.0 / IDS_PER_BLOCK
}

/// The lowest and the highest id that a block can have.
pub fn ids_in(block: u64) -> (StreamId, StreamId) {
    let first = block.saturating_mul(IDS_PER_BLOCK);
    (StreamId(first), StreamId(first.saturating_add(IDS_PER_BLOCK - 1)))
}
