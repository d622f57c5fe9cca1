//! The key ranges that have been deleted and not yet compacted.

use std::cmp::Reverse;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use crate::store::{KeyRange, every_key, join_ranges};

const FILE_NAME: &str = "RECLAIM";
/// Past this many ranges, the closest neighbours are joined.
const MOST_RANGES: usize = 64;

/// They are also kept in a file, so that a restart does not forget them. That file is never
/// synced: without it the space still comes back, with RocksDB's own compactions.
pub struct Deletions {
    path: PathBuf,
    waiting: Vec<KeyRange>,
    /// The ranges of a compaction that has begun, and has not been seen to end well.
    begun: Vec<KeyRange>,
}

impl Deletions {
    /// A file that does not say what was deleted, such as the empty one of format 1, means any key.
    pub fn load(folder: &Path) -> Deletions {
        let path = folder.join(FILE_NAME);
        let waiting = match fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
            bytes => postcard::from_bytes(&bytes.unwrap_or_default())
                .unwrap_or_else(|_| vec![every_key()]),
        };
        Deletions { path, waiting, begun: Vec::new() }
    }

    pub fn note(&mut self, mut ranges: Vec<KeyRange>) {
        if !ranges.is_empty() {
            ranges.append(&mut self.waiting);
            self.waiting = coalesce(ranges);
            self.save();
        }
    }

    /// Gives the ranges to compact, in order. They are remembered until [`Deletions::finish`].
    pub fn begin(&mut self) -> Vec<KeyRange> {
        self.begun = coalesce(self.begun.drain(..).chain(self.waiting.drain(..)).collect());
        self.begun.clone()
    }

    pub fn finish(&mut self) {
        self.begun.clear();
        self.save();
    }

    fn save(&self) {
        let ranges = [&self.begun[..], &self.waiting].concat();
        let _ = if ranges.is_empty() {
            fs::remove_file(&self.path)
        } else {
            fs::write(&self.path, postcard::to_stdvec(&ranges).unwrap_or_default())
        };
    }
}

/// Covers `ranges` with at most [`MOST_RANGES`] that are sorted, and leaves the widest gaps open.
fn coalesce(mut ranges: Vec<KeyRange>) -> Vec<KeyRange> {
    ranges.retain(|range| !range.is_empty());
    ranges.sort_by(|a, b| a.start.cmp(&b.start));
    join_ranges(&mut ranges, |_, _| false);
    let mut gaps: Vec<_> = ranges.windows(2).map(|two| width(&two[0].end, &two[1].start)).collect();
    if let Some(too_many) = gaps.len().checked_sub(MOST_RANGES) {
        let widest_to_close = *gaps.select_nth_unstable(too_many).1;
        join_ranges(&mut ranges, |from, to| width(from, to) <= widest_to_close);
    }
    ranges
}

/// Orders gaps by how early their keys differ, and then by how much.
fn width(from: &[u8], to: &[u8]) -> (Reverse<usize>, u8) {
    let shared = from.iter().zip(to).take_while(|(a, b)| a == b).count();
    let next_byte = |key: &[u8]| key.get(shared).copied().unwrap_or(0);
    (Reverse(shared), next_byte(to).abs_diff(next_byte(from)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn streams(first: u64, next: u64) -> KeyRange {
        let key = |id: u64| [&b"s"[..], &id.to_be_bytes()].concat().into();
        key(first)..key(next)
    }

    #[test]
    fn many_neighbouring_ranges_become_one_and_distant_ones_stay_apart() {
        let (near, far) = ((0..25_000).map(|id| 2 * id), 1 << 40);
        let ranges = near.chain([far]).map(|id| streams(id, id + 1)).collect();
        assert_eq!(coalesce(ranges), [streams(0, 49_999), streams(far, far + 1)]);
    }

    #[test]
    fn a_range_is_remembered_across_restarts_until_its_compaction_has_ended() {
        let folder = tempfile::tempdir().unwrap();
        let after_restart = || Deletions::load(folder.path()).begin();
        let mut deletions = Deletions::load(folder.path());
        deletions.note(vec![streams(1, 2)]);
        deletions.begin();
        deletions.note(vec![streams(5, 6)]);
        assert_eq!(after_restart(), [streams(1, 2), streams(5, 6)]);
        deletions.finish();
        assert_eq!(after_restart(), [streams(5, 6)]);
        deletions.begin();
        deletions.finish();
        assert_eq!(after_restart(), []);

        fs::write(folder.path().join(FILE_NAME), "").unwrap();
        assert_eq!(after_restart(), [every_key()]);
    }
}
