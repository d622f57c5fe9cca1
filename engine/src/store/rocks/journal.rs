//! The journal space, as a ring of plain files.
//!
//! Its keys only rise and are deleted from the front, so it needs no tree. In RocksDB each value
//! would be copied into a memtable and flushed again just before it is deleted, and its WAL cannot
//! tell a torn last write from a damaged one.

use std::collections::VecDeque;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::thread;

use anabranch_types::{Error, Result};
use bytes::Bytes;

use super::end_record::EndRecord;
use super::journal_file::JournalFile;
use crate::store::{Budget, KeyRange, WriteBatch};

const FILE_BYTES: u64 = 8 << 20;

pub struct Journal {
    folder: PathBuf,
    /// Oldest first.
    files: VecDeque<JournalFile>,
    /// Files whose keys have all been deleted. Overwriting one costs far less than filling a new one.
    spares: Vec<PathBuf>,
    /// Damage that lies beyond every frame that can be read: a bad header, or a lost end.
    loss: Option<String>,
    /// What the record of the journal's end holds, once this opening has written it.
    recorded: Option<EndRecord>,
    /// Whether the newest file is known to be durable up to its end.
    is_settled: bool,
    /// The keys before this one have been deleted, although their file may still be in use.
    first_key: Bytes,
}

impl Journal {
    /// A journal always has a file, so that one whose files were deleted is known to be damaged.
    pub fn create(folder: &Path) -> Result<()> {
        let first = || JournalFile::begin(folder.join("000001.log"), 1).map(drop);
        fs::create_dir_all(folder).map_err(|error| failed(folder, error))?;
        if Journal::open(folder)?.files.is_empty() {
            first().map_err(|error| failed(folder, error))?;
        }
        Ok(())
    }

    /// Only reads the folder.
    pub fn open(folder: &Path) -> Result<Journal> {
        Journal::load(folder).map_err(|error| failed(folder, error))
    }

    fn load(folder: &Path) -> io::Result<Journal> {
        let (mut files, mut loss) = (Vec::new(), None);
        let entries = if folder.try_exists()? { Some(fs::read_dir(folder)?) } else { None };
        for entry in entries.into_iter().flatten() {
            let path = entry?.path();
            if path.extension().is_some_and(|extension| extension == "log") {
                match JournalFile::load(&path)? {
                    Some(file) => files.push(file),
                    None => loss = Some(bad_checksum(&path, 0)),
                }
            }
        }
        files.sort_by_key(|file| file.ordinal);
        let record = EndRecord::read(folder)?;
        let loss = loss.or_else(|| match (files.last(), record) {
            (Some(newest), _) if newest.damaged => Some(bad_checksum(&newest.path, newest.end)),
            (Some(newest), record) => record?.loss(folder, newest),
            (None, None) => Some(format!("the files of {} are missing", folder.display())),
            (None, Some(record)) => Some(record.missing(folder)),
        });
        Ok(Journal {
            folder: folder.into(),
            files: files.into(),
            spares: Vec::new(),
            loss,
            recorded: None,
            is_settled: false,
            first_key: Bytes::new(),
        })
    }

    /// Makes all that can be read durable. A damaged journal is left as it was found.
    pub fn settle(&mut self) -> Result<()> {
        if let Some(newest) = self.files.back_mut().filter(|_| self.loss.is_none()) {
            // The newest file's name may be only in the cache, if the process or a sync failed.
            let named = fs::File::open(&self.folder).and_then(|folder| folder.sync_all());
            named.and_then(|()| newest.settle()).map_err(|error| failed(&self.folder, error))?;
            self.is_settled = true;
        }
        Ok(())
    }

    /// Gives the rows before any damage. It fails only once there are none.
    pub fn scan(&self, range: &KeyRange, mut budget: Budget) -> Result<Vec<(Bytes, Bytes)>> {
        let begins_in_time =
            |file: &JournalFile| file.frames.first().is_some_and(|(key, _)| *key <= range.start);
        let first = self.files.iter().rposition(begins_in_time).unwrap_or(0);
        let (mut found, mut damage) = (Vec::new(), self.loss.clone());
        for file in self.files.range(first..) {
            let skipped = file.frames.partition_point(|(key, _)| *key < range.start);
            for (key, place) in
                file.frames[skipped..].iter().take_while(|(key, _)| *key < range.end)
            {
                found.push((
                    key.clone(),
                    file.read(place).map_err(|error| failed(&file.path, error))?,
                ));
                if !budget.spend((place.end - place.start) as usize) {
                    return Ok(found);
                }
            }
            if file.damaged {
                damage = Some(bad_checksum(&file.path, file.end));
                break;
            }
        }
        match damage.filter(|_| found.is_empty()) {
            Some(damage) => Err(damaged(&damage)),
            None => Ok(found),
        }
    }

    /// Each row is atomic by itself, which is all that the engine asks of a journal. A range is
    /// deleted a whole file at a time, and may come back after a restart.
    pub fn write(&mut self, batch: WriteBatch) -> Result<()> {
        if let Some(loss) = &self.loss {
            return Err(damaged(loss));
        }
        if !self.is_settled {
            self.settle()?;
        }
        for range in &batch.delete_ranges {
            self.first_key = range.end.clone();
            let is_deleted =
                |file: &JournalFile| file.frames.last().is_none_or(|(key, _)| *key < range.end);
            while self.files.len() > 1
                && let Some(retired) = self.files.pop_front_if(|file| is_deleted(file))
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
        let Some(newest) = self.files.back_mut().filter(|last| last.end < FILE_BYTES) else {
            let ordinal = self.ordinal() + 1;
            let path =
                self.spares.pop().unwrap_or_else(|| self.folder.join(format!("{ordinal:06}.log")));
            self.files.push_back(JournalFile::begin(path, ordinal)?);
            return self.append(key, value);
        };
        if self.recorded.as_ref().is_some_and(|record| record.ordinal == newest.ordinal) {
            return newest.append(key, value);
        }
        // A file is recorded before any commit in it is acknowledged. The record is synced beside
        // the first of them, so that no commit waits for one sync after another.
        let (record, is_first) = (EndRecord::of(newest), self.recorded.is_none());
        thread::scope(|scope| {
            let write = || record.write(&self.folder, is_first);
            let recording = thread::Builder::new().spawn_scoped(scope, write)?;
            let appended = newest.append(key, value);
            appended.and(recording.join().unwrap_or_else(|_| Err(io::ErrorKind::Other.into())))
        })?;
        self.recorded = Some(record);
        Ok(())
    }

    /// Records the last commit, so that the loss of any before it is noticed.
    pub fn record_end(&self) -> Result<()> {
        let Some(newest) = self.files.back().filter(|_| self.is_settled) else { return Ok(()) };
        let written = EndRecord::of(newest).write(&self.folder, self.recorded.is_none());
        written.map_err(|error| failed(&self.folder, error))
    }

    /// The size of the rows that have not been deleted, which is about what their pack will take.
    pub fn live_bytes(&self) -> u64 {
        let live = |file: &JournalFile| {
            let deleted = file.frames.partition_point(|(key, _)| *key < self.first_key);
            file.frames.get(deleted).map_or(0, |(_, place)| file.end - place.start)
        };
        self.files.iter().map(live).sum()
    }

    /// The ordinal of the file being written, which tells whether the journal has been busy.
    pub fn ordinal(&self) -> u64 {
        self.files.back().map_or(0, |last| last.ordinal)
    }

    pub fn take_spares(&mut self) -> Vec<PathBuf> {
        std::mem::take(&mut self.spares)
    }
}

fn bad_checksum(path: &Path, offset: u64) -> String {
    format!("{} fails its checksum at byte {offset}", path.display())
}

fn damaged(how: &str) -> Error {
    Error::corrupt(format!("the store is damaged: {how}"))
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

    fn create(folder: &Path) -> Journal {
        Journal::create(folder).and_then(|()| Journal::open(folder)).unwrap()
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
        let mut journal = create(folder.path());
        (1..=3).for_each(|number| put(&mut journal, number, 10, 0));
        let file = &journal.files[0];
        let ends = file.frames.iter().map(|(_, place)| place.end as usize).collect();
        (folder, file.path.clone(), fs::read(&file.path).unwrap()[..256].to_vec(), ends)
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
        let mut journal = create(folder.path());
        for number in 1..=9u8 {
            put(&mut journal, number, FILE_BYTES as usize / 2, number.saturating_sub(1));
        }
        assert!(!folder.path().join("000003.log").exists());
        assert_eq!(recovered(folder.path(), 0).unwrap(), [7, 8, 9]);
    }

    #[test]
    fn after_a_clean_stop_a_file_that_is_cut_short_anywhere_is_refused_by_name() {
        let (folder, path, bytes, ends) = three_frames();
        let mut journal = Journal::open(folder.path()).unwrap();
        journal.settle().and_then(|()| journal.record_end()).unwrap();
        for length in 0..ends[2] {
            fs::write(&path, &bytes[..length]).unwrap();
            let error = recovered(folder.path(), 1).unwrap_err();
            assert!(error.message().contains("000001.log"), "{length} bytes: {error}");
        }
        fs::write(&path, &bytes[..ends[2]]).unwrap();
        assert_eq!(recovered(folder.path(), 1).unwrap(), [1, 2, 3]);
    }

    #[test]
    fn the_loss_of_a_newest_file_that_was_reused_is_refused_by_its_name_even_after_a_crash() {
        let folder = tempfile::tempdir().unwrap();
        let mut journal = create(folder.path());
        (1..=3).for_each(|number| put(&mut journal, number, FILE_BYTES as usize, number - 1));
        fs::remove_file(folder.path().join("000001.log")).unwrap();
        let error = recovered(folder.path(), 2).unwrap_err();
        assert!(error.message().contains("000001.log, is missing"), "{error}");
    }

    #[test]
    fn a_record_that_is_stale_torn_or_absent_raises_no_alarm() {
        let (folder, ..) = three_frames();
        let record = folder.path().join("END");
        let mut journal = Journal::open(folder.path()).unwrap();
        journal.settle().and_then(|()| journal.record_end()).unwrap();
        let stale = fs::read(&record).unwrap();
        // A release that does not know the record leaves it behind like this.
        for number in 4..=5 {
            put(&mut journal, number, FILE_BYTES as usize, 0);
            fs::write(&record, &stale).unwrap();
            assert_eq!(recovered(folder.path(), number).unwrap(), [number]);
        }
        fs::write(&record, &stale[..stale.len() / 2]).unwrap();
        assert_eq!(recovered(folder.path(), 5).unwrap(), [5]);
        fs::remove_file(record).unwrap();
        assert_eq!(recovered(folder.path(), 5).unwrap(), [5]);
    }
}
