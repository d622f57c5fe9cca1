//! A data folder: RocksDB in `packed`, and the journal's own files in `journal`. Apart, a pack
//! never queues in front of a commit, and a failed journal can be reopened while reads go on.
//!
//! Opening a store, reading its packed space and closing it change nothing in the folder, so one
//! of a newer format is left as it was. Any other call first takes the folder into use.

mod blob_files;
mod database;
mod deletions;
mod end_record;
mod folder;
mod journal;
mod journal_file;
mod packed;
mod priority;
mod rebuild;
mod reclaimer;
mod reserve;

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anabranch_types::{Error, Result};
use bytes::Bytes;
use parking_lot::Mutex;

use self::database::{Database, Mode};
use self::deletions::Deletions;
use self::folder::{CREATED, check_none_was_begun, lock, mark_created, unusable};
use self::journal::Journal;
use self::packed::Packed;
use self::reclaimer::Shared;
use self::reserve::Reserve;
use super::{Budget, KeyRange, Rows, Space, Store, WriteBatch, every_key};

/// The free space that ends an outage. With less, health would pass and the next write fail.
const PROBE_BYTES: usize = 1 << 20;

pub struct RocksStore {
    folder: PathBuf,
    shared: Arc<Shared>,
    packed: Packed,
    stage: Mutex<Stage>,
    lock: Mutex<Option<File>>,
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    /// The store is only ever read.
    Inspected,
    /// Nothing in the folder has been changed yet.
    Untouched,
    InUse,
    Closed,
}

impl RocksStore {
    /// Creates the folder if need be, and locks it.
    pub fn open(folder: &Path) -> Result<RocksStore> {
        fs::create_dir_all(folder).map_err(unusable(folder))?;
        let (lock, journal) = (lock(folder)?, folder.join("journal"));
        if folder.join(CREATED).try_exists().map_err(unusable(folder))? {
            if !journal.try_exists().map_err(unusable(folder))? {
                let missing = format!("the store is damaged: {} is missing", journal.display());
                return Err(Error::corrupt(missing));
            }
            return RocksStore::new(folder, lock, Mode::Read, Stage::Untouched);
        }
        check_none_was_begun(folder).map_err(unusable(folder))?;
        Journal::create(&journal)?;
        let store = RocksStore::new(folder, lock, Mode::Create, Stage::Untouched)?;
        mark_created(folder).map_err(unusable(folder))?;
        Ok(store)
    }

    /// Opens a store that exists, damaged or not, to verify it or to copy from it.
    pub fn inspect(folder: &Path) -> Result<RocksStore> {
        fs::metadata(folder.join(CREATED))
            .map_err(|_| unusable(folder)(io::Error::other("it holds no store")))?;
        let store = RocksStore::new(folder, lock(folder)?, Mode::Read, Stage::Inspected)?;
        *store.shared.journal.lock() = Some(Journal::open(&folder.join("journal"))?);
        Ok(store)
    }

    fn new(folder: &Path, lock: File, mode: Mode, stage: Stage) -> Result<RocksStore> {
        let reserve = Reserve::of(folder).map_err(unusable(folder))?;
        let shared = Arc::new(Shared::new(reserve, Deletions::load(folder)));
        let packed = Packed::open(folder.join("packed"), shared.clone(), mode)?;
        let (stage, lock) = (Mutex::new(stage), Mutex::new(Some(lock)));
        Ok(RocksStore { folder: folder.into(), shared, packed, stage, lock })
    }

    /// Readies the folder for writes, unless that has been done or the store is only inspected.
    fn take_into_use(&self) -> Result<Stage> {
        let mut stage = self.stage.lock();
        match *stage {
            Stage::Closed => return Err(Error::unavailable("the store is not open")),
            Stage::Inspected | Stage::InUse => return Ok(*stage),
            Stage::Untouched => {}
        }
        self.reopen_journal()?;
        // A disk with no room even to open RocksDB still serves reads, and `check_room` tries again.
        if !self.packed.is_settled()
            && let Err(error) = self.packed.reopen()
            && !error.is_retryable()
        {
            return Err(error);
        }
        *stage = Stage::InUse;
        Ok(*stage)
    }

    fn reopen_journal(&self) -> Result<()> {
        let mut journal = self.shared.journal.lock();
        *journal = None;
        let mut reopened = Journal::open(&self.folder.join("journal"))?;
        // A file system that copies on write needs space even to overwrite.
        let _loan = self.shared.reserve.lend(PROBE_BYTES as u64);
        reopened.settle()?;
        self.shared.reserve.cover_unpacked(reopened.live_bytes());
        *journal = Some(reopened);
        Ok(())
    }

    /// Fails while the disk is full or cannot sync, for far less than a reopening costs.
    fn probe(&self) -> Result<()> {
        let (path, _loan) =
            (self.folder.join("PROBE"), self.shared.reserve.lend(PROBE_BYTES as u64));
        let written = File::create(&path)
            .and_then(|mut file| file.write_all(&vec![1; PROBE_BYTES]).and(file.sync_data()));
        written.and(fs::remove_file(&path)).map_err(|error| {
            Error::unavailable(format!("cannot write in {}: {error}", self.folder.display()))
        })
    }

    fn with_journal<T>(&self, work: impl FnOnce(&mut Journal) -> Result<T>) -> Result<T> {
        let mut journal = self.shared.journal.lock();
        work(
            journal
                .as_mut()
                .ok_or_else(|| Error::unavailable("the store's journal is not open"))?,
        )
    }

    fn write_journal(&self, mut batch: WriteBatch) -> Result<()> {
        if !self.packed.is_settled() {
            batch.delete_ranges.clear();
        }
        // Until the reserve is in use the writes are ordinary ones, which must not eat it.
        let reserve = &self.shared.reserve;
        let loan = reserve.is_in_use().then(|| reserve.lend(Database::stored_bytes(&batch)));
        self.with_journal(|journal| {
            journal.write(batch).map(|()| reserve.cover_unpacked(journal.live_bytes()))
        })?;
        if loan.is_some() {
            self.shared.release_spare_space();
        }
        Ok(())
    }

    /// Closes all but the lock.
    fn close_files(&self) {
        let stage = std::mem::replace(&mut *self.stage.lock(), Stage::Closed);
        self.packed.close();
        if stage == Stage::InUse {
            self.shared.release_spare_space();
        }
        if let Some(Err(error)) = self.shared.journal.lock().take().map(|it| it.record_end()) {
            tracing::warn!(%error, "the end of the journal could not be recorded");
        }
    }
}

impl Store for RocksStore {
    fn get(&self, space: Space, keys: &[Bytes]) -> Result<Vec<Option<Bytes>>> {
        match space {
            Space::Journal => Err(Error::invalid("the journal is only ever scanned")),
            Space::Packed => self.packed.with(|database| database.get(keys)),
        }
    }

    fn scan(&self, space: Space, range: &KeyRange, budget: Budget) -> Result<Rows> {
        match space {
            Space::Journal => {
                self.take_into_use()?;
                self.with_journal(|journal| journal.scan(range, budget))
            }
            Space::Packed => self.packed.with(|database| database.scan(range, budget)),
        }
    }

    fn scan_backwards(&self, range: &KeyRange, budget: Budget) -> Result<Rows> {
        self.packed.with(|database| database.scan_backwards(range, budget))
    }

    fn write(&self, space: Space, batch: WriteBatch) -> Result<()> {
        self.take_into_use()?;
        match space {
            Space::Journal => self.write_journal(batch),
            Space::Packed => self.packed.write(batch),
        }
    }

    fn recover(&self, space: Space) -> Result<()> {
        self.take_into_use()?;
        match space {
            Space::Journal => self.probe().and_then(|()| self.reopen_journal()),
            Space::Packed => self.packed.reopen(),
        }
    }

    fn close(&self) {
        self.close_files();
        *self.lock.lock() = None;
    }

    fn export(&self, take: &mut dyn FnMut(Bytes, Bytes) -> Result<()>) -> Result<()> {
        // Not under the lock: a slow backup must not keep the store from closing.
        let database = self.packed.with(|database| Ok(database.clone()))?;
        database.visit(&every_key(), |key, value| take(key, value).map(|()| true))
    }

    fn packed_bytes(&self) -> Option<u64> {
        self.packed.with(|database| Ok(database.live_bytes())).ok()
    }

    fn note_rewritten(&self) {
        self.shared.deletions.lock().note(vec![every_key()]);
    }

    fn free_bytes(&self) -> Option<u64> {
        self.shared.reserve.free_bytes()
    }

    fn check_room(&self) -> Result<()> {
        if self.take_into_use()? == Stage::Inspected {
            return Ok(());
        }
        self.shared.reserve.check().and(self.packed.check_writable())
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;
    use std::time::SystemTime;

    use super::*;

    fn files(folder: &Path) -> BTreeMap<PathBuf, (SystemTime, Vec<u8>)> {
        let mut found = BTreeMap::new();
        for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
            if path.is_dir() {
                found.extend(files(&path));
            }
            let modified = path.metadata().unwrap().modified().unwrap();
            found.insert(path.clone(), (modified, fs::read(path).unwrap_or_default()));
        }
        found
    }

    #[test]
    fn opening_a_store_reading_its_packed_rows_and_closing_it_change_nothing() {
        let (key, value) = (Bytes::from("key"), Some(Bytes::from(vec![1; 5000])));
        for stops_cleanly in [true, false] {
            let folder = tempfile::tempdir().unwrap();
            let store = RocksStore::open(folder.path()).unwrap();
            for space in [Space::Packed, Space::Journal] {
                let rows = vec![(key.clone(), value.clone())];
                store.write(space, WriteBatch { rows, ..WriteBatch::default() }).unwrap();
            }
            if stops_cleanly {
                store.close();
            }
            drop(store);

            let before = files(folder.path());
            for open in [RocksStore::open, RocksStore::inspect] {
                let store = open(folder.path()).unwrap();
                let found = store.get(Space::Packed, std::slice::from_ref(&key)).unwrap();
                assert_eq!(found, std::slice::from_ref(&value));
                assert_eq!(
                    store.scan(Space::Packed, &every_key(), Budget::rows(9)).unwrap().len(),
                    1
                );
                store.close();
                assert!(files(folder.path()) == before);
            }
        }
    }
}
