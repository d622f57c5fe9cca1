//! The journal space, as a ring of plain files.
//!
//! Its keys only rise and are deleted from the front, so it needs no tree. In RocksDB each value
//! would be copied into a memtable and flushed again just before it is deleted, and its WAL cannot
//! tell a torn last write from a damaged one.

use std::collections::VecDeque;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use anabranch_types::{Error, Result};
use bytes::Bytes;

use super::segment::Segment;
use crate::store::{Budget, KeyRange, WriteBatch};

const SEGMENT_BYTES: u64 = 8 << 20;

pub struct Journal {
    folder: PathBuf,
    /// Oldest first.
    segments: VecDeque<Segment>,
    /// Files whose keys have all been deleted. Overwriting one costs far less than filling a new one.
    spares: Vec<PathBuf>,
    /// A file whose header is damaged, so that nothing is known of what it held.
    unreadable: Option<PathBuf>,
}

impl Journal {
    /// A journal always has a file, so that one whose files were deleted is known to be damaged.
    pub fn create(folder: &Path) -> Result<()> {
        let first = || Segment::begin(folder.join("000001.log"), 1).map(drop);
        fs::create_dir_all(folder).map_err(|error| failed(folder, error))?;
        if Journal::open(folder)?.segments.is_empty() {
            first().map_err(|error| failed(folder, error))?;
        }
        Ok(())
    }

    pub fn open(folder: &Path) -> Result<Journal> {
        Journal::load(folder).map_err(|error| failed(folder, error))
    }

    fn load(folder: &Path) -> io::Result<Journal> {
        let (mut segments, mut unreadable) = (Vec::new(), None);
        for entry in fs::read_dir(folder)? {
            let path = entry?.path();
            if path.extension().is_some_and(|extension| extension == "log") {
                match Segment::load(&path)? {
                    Some(segment) => segments.push(segment),
                    None => unreadable = Some(path),
                }
            }
        }
        // The newest file's name may be only in the cache, if the process or a sync failed on it.
        fs::File::open(folder)?.sync_all()?;
        segments.sort_by_key(|segment| segment.ordinal);
        if let Some(last) = segments.last_mut().filter(|last| !last.damaged) {
            last.settle()?;
        }
        Ok(Journal {
            folder: folder.into(),
            segments: segments.into(),
            spares: Vec::new(),
            unreadable,
        })
    }

    /// Gives the rows before any damage. It fails only once there are none.
    pub fn scan(&self, range: &KeyRange, mut budget: Budget) -> Result<Vec<(Bytes, Bytes)>> {
        let begins_in_time =
            |segment: &Segment| segment.frames.first().is_some_and(|(key, _)| *key <= range.start);
        let first = self.segments.iter().rposition(begins_in_time).unwrap_or(0);
        let (mut found, mut damage) =
            (Vec::new(), self.unreadable.as_deref().map(|path| (path, 0)));
        for segment in self.segments.range(first..) {
            let skipped = segment.frames.partition_point(|(key, _)| *key < range.start);
            for (key, place) in
                segment.frames[skipped..].iter().take_while(|(key, _)| *key < range.end)
            {
                found.push((
                    key.clone(),
                    segment.read(place).map_err(|error| failed(&segment.path, error))?,
                ));
                if !budget.spend((place.end - place.start) as usize) {
                    return Ok(found);
                }
            }
            if segment.damaged {
                damage = Some((&segment.path, segment.end));
                break;
            }
        }
        match damage.filter(|_| found.is_empty()) {
            Some((path, offset)) => Err(Error::corrupt(format!(
                "the store is damaged: {} fails its checksum at byte {offset}",
                path.display()
            ))),
            None if self.segments.is_empty() => Err(Error::corrupt(format!(
                "the store is damaged: the files of {} are missing",
                self.folder.display()
            ))),
            None => Ok(found),
        }
    }

    /// Each row is atomic by itself, which is all that the engine asks of a journal. A range is
    /// deleted a whole file at a time, and may come back after a restart.
    pub fn write(&mut self, batch: WriteBatch) -> Result<()> {
        for range in &batch.delete_ranges {
            let is_deleted =
                |segment: &Segment| segment.frames.last().is_none_or(|(key, _)| *key < range.end);
            while self.segments.len() > 1
                && let Some(retired) = self.segments.pop_front_if(|segment| is_deleted(segment))
            {
                self.spares.push(retired.path);
            }
        }
        for (key, value) in batch.rows {
            let value = value.ok_or_else(|| Error::invalid("the journal deletes only ranges"))?;
            self.append(key, &value).map_err(|error| failed(&self.folder, error))?;
        }
        Ok(())
    }

    fn append(&mut self, key: Bytes, value: &[u8]) -> io::Result<()> {
        if let Some(last) = self.segments.back_mut().filter(|last| last.end < SEGMENT_BYTES) {
            return last.append(key, value);
        }
        let ordinal = self.segments.back().map_or(1, |last| last.ordinal + 1);
        let path =
            self.spares.pop().unwrap_or_else(|| self.folder.join(format!("{ordinal:06}.log")));
        self.segments.push_back(Segment::begin(path, ordinal)?);
        self.append(key, value)
    }

    /// The ordinal of the file being written, which tells whether the journal has been busy.
    pub fn ordinal(&self) -> u64 {
        self.segments.back().map_or(0, |last| last.ordinal)
    }

    pub fn take_spares(&mut self) -> Vec<PathBuf> {
        std::mem::take(&mut self.spares)
    }
}

fn failed(path: &Path, error: io::Error) -> Error {
    Error::unavailable(format!("the store failed: {}: {error}", path.display()))
}

#[cfg(test)]
mod tests {
    use anabranch_types::ErrorKind;

    use super::*;

    fn key(number: u8) -> Bytes {
        vec![number].into()
    }

    fn put(journal: &mut Journal, number: u8, size: usize, delete_before: u8) {
        let rows = vec![(key(number), Some(vec![number; size].into()))];
        journal
            .write(WriteBatch { delete_ranges: vec![key(0)..key(delete_before)], rows })
            .unwrap();
    }

    /// The keys from `first` on, as recovery would read them.
    fn recovered(folder: &Path, mut first: u8) -> Result<Vec<u8>> {
        let (journal, mut keys) = (Journal::open(folder)?, Vec::new());
        while let Some((key, value)) = journal.scan(&(key(first)..key(255)), Budget::rows(1))?.pop()
        {
            assert!(value.iter().all(|byte| *byte == key[0]));
            keys.push(key[0]);
            first = key[0] + 1;
        }
        Ok(keys)
    }

    /// A journal of three small frames: its folder, its file's path and bytes, and where each ends.
    fn three_frames() -> (tempfile::TempDir, PathBuf, Vec<u8>, Vec<usize>) {
        let folder = tempfile::tempdir().unwrap();
        let mut journal = Journal::open(folder.path()).unwrap();
        (1..=3).for_each(|number| put(&mut journal, number, 10, 0));
        let segment = &journal.segments[0];
        let ends = segment.frames.iter().map(|(_, place)| place.end as usize).collect();
        (folder, segment.path.clone(), fs::read(&segment.path).unwrap()[..256].to_vec(), ends)
    }

    #[test]
    fn a_flipped_bit_anywhere_in_what_was_acknowledged_is_refused() {
        let (folder, path, bytes, ends) = three_frames();
        for at in 0..ends[2] {
            let mut damaged = bytes.clone();
            damaged[at] ^= 1 << (at % 8);
            fs::write(&path, damaged).unwrap();
            assert_eq!(
                *recovered(folder.path(), 1).unwrap_err().kind(),
                ErrorKind::Corrupt,
                "byte {at}"
            );
        }
    }

    #[test]
    fn a_last_write_that_is_torn_anywhere_is_dropped_and_overwritten() {
        let (folder, path, bytes, ends) = three_frames();
        for at in ends[1]..ends[2] {
            let mut holed = bytes[..ends[2]].to_vec();
            holed[at] ^= 0xff;
            for torn in [&bytes[..at], &holed] {
                fs::write(&path, torn).unwrap();
                assert_eq!(recovered(folder.path(), 1).unwrap(), [1, 2], "byte {at}");
            }
        }
        put(&mut Journal::open(folder.path()).unwrap(), 3, 1, 0);
        assert_eq!(recovered(folder.path(), 1).unwrap(), [1, 2, 3]);
    }

    #[test]
    fn a_reused_file_shows_nothing_of_its_last_use() {
        let folder = tempfile::tempdir().unwrap();
        let mut journal = Journal::open(folder.path()).unwrap();
        for number in 1..=9u8 {
            put(&mut journal, number, SEGMENT_BYTES as usize / 2, number.saturating_sub(1));
        }
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 2);
        assert_eq!(recovered(folder.path(), 0).unwrap(), [7, 8, 9]);
    }
}
