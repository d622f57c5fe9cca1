//! Ordered key-value storage, in calls coarse enough to cross a network.

mod memory;
#[cfg(feature = "rocksdb")]
mod rocks;

use std::ops::Range;
use std::sync::Arc;

use anabranch_types::{Error, Result};
use bytes::Bytes;
pub use memory::MemoryStore;
#[cfg(feature = "rocksdb")]
pub use rocks::RocksStore;

/// The two key spaces. No write spans both, so a store may keep them apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Space {
    /// One row at a time under rising keys, deleted from the front, and read only by scans.
    Journal,
    /// Large, sorted background writes, and every other read.
    Packed,
}

pub type KeyRange = Range<Bytes>;
pub type Rows = Vec<(Bytes, Bytes)>;

/// No key that the engine makes begins with the byte 255.
pub fn every_key() -> KeyRange {
    Bytes::new()..Bytes::from_static(&[u8::MAX])
}

/// Joins each of the sorted `ranges` to the one before it, if `joins` says so of the gap between.
pub fn join_ranges(ranges: &mut Vec<KeyRange>, mut joins: impl FnMut(&[u8], &[u8]) -> bool) {
    ranges.dedup_by(|next, last| {
        let is_joined = next.start <= last.end || joins(&last.end, &next.start);
        if is_joined && next.end > last.end {
            last.end = next.end.clone();
        }
        is_joined
    });
}

/// Which way a scan goes through its keys.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Ascending,
    Descending,
}

impl Direction {
    pub fn reversed(self) -> Direction {
        match self {
            Direction::Ascending => Direction::Descending,
            Direction::Descending => Direction::Ascending,
        }
    }
}

/// A scan stops with the row that reaches either bound.
#[derive(Clone, Copy, Debug)]
pub struct Budget {
    pub rows: usize,
    pub bytes: usize,
}

impl Budget {
    pub fn rows(rows: usize) -> Budget {
        Budget { rows, bytes: usize::MAX }
    }

    pub fn bytes(bytes: usize) -> Budget {
        Budget { rows: usize::MAX, bytes }
    }

    /// Counts one row, and says whether there is room for another.
    pub fn spend(&mut self, bytes: usize) -> bool {
        self.rows = self.rows.saturating_sub(1);
        self.bytes = self.bytes.saturating_sub(bytes);
        self.rows > 0 && self.bytes > 0
    }

    /// The first of `rows` that there is room for.
    fn take(mut self, rows: impl Iterator<Item = (Bytes, Bytes)>) -> Rows {
        let mut found = Vec::new();
        for (key, value) in rows {
            let has_room = self.spend(value.len());
            found.push((key, value));
            if !has_room {
                break;
            }
        }
        found
    }
}

/// No key is in more than one part of it.
#[derive(Clone, Debug, Default)]
pub struct WriteBatch {
    /// In the packed space, a store may delete these later, and show their rows until then. So they
    /// must be keys that the engine never reads or writes again.
    pub delete_ranges: Vec<KeyRange>,
    /// `None` deletes the key.
    pub rows: Vec<(Bytes, Option<Bytes>)>,
}

/// Every call may block, and the engine makes none on an async thread. Damage is reported as
/// `Corrupt`, and any other failure as `Unavailable`.
pub trait Store: Send + Sync + 'static {
    fn get(&self, space: Space, keys: &[Bytes]) -> Result<Vec<Option<Bytes>>>;

    fn scan(&self, space: Space, range: &KeyRange, budget: Budget) -> Result<Rows>;

    /// The last packed rows of a range, the very last first. The default reads the whole range to
    /// find them, so it suits only a small store.
    fn scan_backwards(&self, range: &KeyRange, budget: Budget) -> Result<Rows> {
        let all = self.scan(Space::Packed, range, Budget::rows(usize::MAX))?;
        Ok(budget.take(all.into_iter().rev()))
    }

    /// Atomic, and durable once it returns. After an error it may or may not have happened, and
    /// the space takes no write until [`Store::recover`] has succeeded.
    fn write(&self, space: Space, batch: WriteBatch) -> Result<()>;

    /// Settles a failed write: afterwards it is either durable and readable, or gone for good.
    fn recover(&self, space: Space) -> Result<()>;

    /// Lets go of files and locks, although the store may still be referenced.
    fn close(&self);

    /// Shows every packed row as of one moment, in order, while writes go on.
    fn export(&self, _take: &mut dyn FnMut(Bytes, Bytes) -> Result<()>) -> Result<()> {
        Err(Error::invalid("this store is backed up with its database's own tools"))
    }

    /// About how much the packed space holds, if that is known.
    fn packed_bytes(&self) -> Option<u64> {
        None
    }

    /// Tells the store that most of its rows have been replaced, so that it can give back the space
    /// of the old ones soon, as it does after a delete.
    fn note_rewritten(&self) {}

    /// How much more the store could take, if that is known.
    fn free_bytes(&self) -> Option<u64> {
        None
    }

    /// Fails, with the cause, while the store lives on its reserve of space. The engine then commits
    /// only what frees space. It asks before every commit, so this must be cheap.
    fn check_room(&self) -> Result<()> {
        Ok(())
    }

    /// The same store through connections of its own, if it has any. The writer looks rows up
    /// through it, so that a commit never queues behind a replay.
    fn for_commits(&self) -> Option<Arc<dyn Store>> {
        None
    }
}
