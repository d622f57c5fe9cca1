//! A data folder: RocksDB in `packed`, and the journal's own files in `journal`. Apart, a pack
//! never queues in front of a commit, and a failed journal can be reopened while reads go on.

mod database;
mod journal;
mod rebuild;
mod reclaimer;
mod segment;

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anabranch_types::{Error, ErrorKind, Result};
use bytes::Bytes;
use parking_lot::{Mutex, RwLock};

use self::database::{Database, Mode};
use self::journal::Journal;
use self::reclaimer::Reclaimer;
use super::{Budget, KeyRange, Rows, Space, Store, WriteBatch, every_key};

/// Once this file exists, a missing journal or database is damage and must not be made anew.
const CREATED: &str = "CREATED";
/// The free space that ends an outage. With less, health would pass and the next write fail.
const PROBE_BYTES: usize = 1 << 20;

pub struct RocksStore {
    folder: PathBuf,
    journal: Arc<Mutex<Option<Journal>>>,
    packed: RwLock<Option<Packed>>,
    lock: Mutex<Option<File>>,
}

struct Packed {
    /// A database that is open only to read has none.
    reclaimer: Option<Reclaimer>,
    database: Arc<Database>,
}

impl RocksStore {
    /// Creates the folder if need be, and locks it.
    pub fn open(folder: &Path) -> Result<RocksStore> {
        fs::create_dir_all(folder).map_err(unusable(folder))?;
        let store = RocksStore::locked(folder)?;
        let create = !folder.join(CREATED).try_exists().map_err(unusable(folder))?;
        if create {
            rebuild::check_none_was_begun(folder).map_err(unusable(folder))?;
            Journal::create(&folder.join("journal"))?;
        }
        store.reopen_journal()?;
        *store.packed.write() =
            Some(store.open_packed(if create { Mode::Create } else { Mode::Write })?);
        if create {
            mark_created(folder).map_err(unusable(folder))?;
        }
        Ok(store)
    }

    /// Opens a store that exists, damaged or not, to verify it or to copy from it.
    pub fn inspect(folder: &Path) -> Result<RocksStore> {
        fs::metadata(folder.join(CREATED))
            .map_err(|_| unusable(folder)(io::Error::other("it holds no store")))?;
        let store = RocksStore::locked(folder)?;
        // A missing journal is then damage like any other, and is reported with what it costs.
        fs::create_dir_all(folder.join("journal")).map_err(unusable(folder))?;
        store.reopen_journal()?;
        *store.packed.write() = Some(store.open_packed(Mode::Read)?);
        Ok(store)
    }

    fn locked(folder: &Path) -> Result<RocksStore> {
        let lock = File::create(folder.join("LOCK")).map_err(unusable(folder))?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => {
                unusable(folder)(io::Error::other("it is in use by another server or program"))
            }
            TryLockError::Error(error) => unusable(folder)(error),
        })?;
        rebuild::take_over(folder).map_err(unusable(folder))?;
        Ok(RocksStore {
            folder: folder.into(),
            journal: Arc::default(),
            packed: RwLock::default(),
            lock: Mutex::new(Some(lock)),
        })
    }

    fn reopen_journal(&self) -> Result<()> {
        let mut journal = self.journal.lock();
        *journal = None;
        *journal = Some(Journal::open(&self.folder.join("journal"))?);
        Ok(())
    }

    /// Fails while the disk is full or cannot sync, for far less than a reopening costs.
    fn probe(&self) -> Result<()> {
        let path = self.folder.join("PROBE");
        let written = File::create(&path)
            .and_then(|mut file| file.write_all(&vec![1; PROBE_BYTES]).and(file.sync_data()));
        written.and(fs::remove_file(&path)).map_err(|error| {
            Error::unavailable(format!("cannot write in {}: {error}", self.folder.display()))
        })
    }

    fn open_packed(&self, mode: Mode) -> Result<Packed> {
        let database = Arc::new(Database::open(&self.folder.join("packed"), mode)?);
        let start = || {
            Reclaimer::start(database.clone(), self.journal.clone(), self.folder.join("RECLAIM"))
        };
        Ok(Packed { reclaimer: (mode != Mode::Read).then(start).transpose()?, database })
    }

    fn with_packed<T>(&self, work: impl FnOnce(&Packed) -> Result<T>) -> Result<T> {
        work(
            self.packed
                .read()
                .as_ref()
                .ok_or_else(|| Error::unavailable("the store is not open"))?,
        )
    }

    fn with_journal<T>(&self, work: impl FnOnce(&mut Journal) -> Result<T>) -> Result<T> {
        work(
            self.journal
                .lock()
                .as_mut()
                .ok_or_else(|| Error::unavailable("the store's journal is not open"))?,
        )
    }
}

impl Store for RocksStore {
    fn get(&self, space: Space, keys: &[Bytes]) -> Result<Vec<Option<Bytes>>> {
        match space {
            Space::Journal => Err(Error::invalid("the journal is only ever scanned")),
            Space::Packed => self.with_packed(|packed| packed.database.get(keys)),
        }
    }

    fn scan(&self, space: Space, range: &KeyRange, budget: Budget) -> Result<Rows> {
        match space {
            Space::Journal => self.with_journal(|journal| journal.scan(range, budget)),
            Space::Packed => self.with_packed(|packed| packed.database.scan(range, budget)),
        }
    }

    fn write(&self, space: Space, batch: WriteBatch) -> Result<()> {
        match space {
            Space::Journal => self.with_journal(|journal| journal.write(batch)),
            Space::Packed => self.with_packed(|packed| {
                let deletes = !batch.delete_ranges.is_empty();
                packed.database.write(batch)?;
                packed.reclaimer.iter().filter(|_| deletes).for_each(Reclaimer::note_deletions);
                Ok(())
            }),
        }
    }

    fn recover(&self, space: Space) -> Result<()> {
        if space == Space::Journal {
            return self.probe().and_then(|()| self.reopen_journal());
        }
        let mut packed = self.packed.write();
        *packed = None;
        let reopened = self.open_packed(Mode::Write);
        let outcome = reopened.as_ref().map(drop).map_err(Error::clone);
        // Opening to write needs free space. Reads must go on without it.
        *packed = reopened.or_else(|_| self.open_packed(Mode::Read)).ok();
        outcome
    }

    fn close(&self) {
        *self.packed.write() = None;
        *self.journal.lock() = None;
        *self.lock.lock() = None;
    }

    fn export(&self, take: &mut dyn FnMut(Bytes, Bytes) -> Result<()>) -> Result<()> {
        // Not under the lock: a slow backup must not keep the store from closing.
        let database = self.with_packed(|packed| Ok(packed.database.clone()))?;
        database.visit(&every_key(), |key, value| take(key, value).map(|()| true))
    }

    fn packed_bytes(&self) -> Option<u64> {
        self.with_packed(|packed| packed.database.live_bytes()).ok()
    }
}

fn unusable(folder: &Path) -> impl Fn(io::Error) -> Error {
    move |cause| {
        Error::new(
            ErrorKind::Unusable,
            format!("cannot use the data folder {}: {cause}", folder.display()),
        )
    }
}

/// Syncs the folder and its parent too: after a power loss, synced files must still have a path.
fn mark_created(folder: &Path) -> io::Result<()> {
    File::open(folder)?.sync_all()?;
    File::create(folder.join(CREATED))?.sync_all()?;
    File::open(folder)?.sync_all()?;
    File::open(folder.join(".."))?.sync_all()
}
