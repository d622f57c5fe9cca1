//! The packed space: a database that is opened to write only once that is needed, is opened anew
//! after a failure, and can be read throughout.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anabranch_types::{Error, Result};
use bytes::Bytes;
use parking_lot::{Mutex, RwLock};

use super::database::{Database, Mode};
use super::reclaimer::{Reclaimer, Shared};
use crate::store::{KeyRange, WriteBatch};

/// RocksDB writes a manifest, its options and a log as it opens.
const OPENING_BYTES: u64 = 2 << 20;
/// How often a database that cannot write, or whose compaction failed, is opened anew.
const REVIEW_INTERVAL: Duration = Duration::from_secs(1);

pub struct Packed {
    folder: PathBuf,
    shared: Arc<Shared>,
    opened: RwLock<Option<Opened>>,
    was_writable: AtomicBool,
    /// When the database was last looked over, and why it then could not be opened to write.
    review: Mutex<(Instant, Result<()>)>,
}

struct Opened {
    /// A database that is open only to read has none.
    reclaimer: Option<Reclaimer>,
    database: Arc<Database>,
}

impl Packed {
    pub fn open(folder: PathBuf, shared: Arc<Shared>, mode: Mode) -> Result<Packed> {
        let (opened, was_writable) = Default::default();
        let review = Mutex::new((Instant::now(), Ok(())));
        let packed = Packed { folder, shared, opened, was_writable, review };
        *packed.opened.write() = Some(packed.open_database(mode)?);
        Ok(packed)
    }

    fn open_database(&self, mode: Mode) -> Result<Opened> {
        let reserve = &self.shared.reserve;
        let _loan = (mode != Mode::Read).then(|| reserve.lend(OPENING_BYTES));
        let has_room = reserve.has_room_to_compact();
        let database = Arc::new(Database::open(&self.folder, mode, reserve.capacity, has_room)?);
        reserve.cover_compaction(database.compaction_bytes());
        if mode == Mode::Read {
            return Ok(Opened { reclaimer: None, database });
        }
        self.was_writable.store(true, Ordering::Release);
        let reclaimer = Reclaimer::start(database.clone(), self.shared.clone())?;
        Ok(Opened { reclaimer: Some(reclaimer), database })
    }

    /// Opens the database anew, to write. If that fails, reads go on all the same.
    pub fn reopen(&self) -> Result<()> {
        let mut opened = self.opened.write();
        *opened = None;
        let reopened = self.open_database(Mode::Write);
        let outcome = reopened.as_ref().map(drop).map_err(Error::clone);
        *opened = reopened.or_else(|_| self.open_database(Mode::Read)).ok();
        *self.review.lock() = (Instant::now(), outcome.clone());
        outcome
    }

    /// Fails while the database cannot be opened to write. No write tells of a failed compaction,
    /// after which RocksDB runs no other, so that too is mended here.
    pub fn check_writable(&self) -> Result<()> {
        let mut review = self.review.lock();
        if review.0.elapsed() < REVIEW_INTERVAL {
            return review.1.clone();
        }
        review.0 = Instant::now();
        let is_writable = review.1.is_ok();
        drop(review);
        if is_writable
            && !self.with(|database| Ok(database.has_failed() && !is_exported(database)))?
        {
            return Ok(());
        }
        self.reopen()
    }

    /// Whether all that can be read is known to be durable. Until the database has been opened to
    /// write, its last pack may be only in the page cache.
    pub fn is_settled(&self) -> bool {
        self.was_writable.load(Ordering::Acquire)
    }

    pub fn with<T>(&self, work: impl FnOnce(&Arc<Database>) -> Result<T>) -> Result<T> {
        let opened = self.opened.read();
        work(&opened.as_ref().ok_or_else(|| Error::unavailable("the store is not open"))?.database)
    }

    pub fn write(&self, batch: WriteBatch) -> Result<()> {
        if self.opened.read().as_ref().is_none_or(|opened| opened.reclaimer.is_none()) {
            self.review.lock().1.clone()?;
        }
        let Shared { reserve, deletions, .. } = &*self.shared;
        // On a full disk, even the space of single rows must come back at once.
        let mut deleted = if reserve.is_in_use() { deleted_runs(&batch.rows) } else { Vec::new() };
        let _loan = reserve.lend(Database::stored_bytes(&batch));
        deleted.extend(self.with(|database| database.write(batch))?);
        deletions.lock().note(deleted);
        Ok(())
    }

    pub fn close(&self) {
        *self.opened.write() = None;
    }
}

/// An export holds a reference beside the one of the store and the two of the reclaimer. RocksDB
/// cannot be opened anew until that is gone.
fn is_exported(database: &Arc<Database>) -> bool {
    Arc::strong_count(database) > 3
}

/// A range for each run of neighbouring rows that are deleted.
fn deleted_runs(rows: &[(Bytes, Option<Bytes>)]) -> Vec<KeyRange> {
    let runs = rows.split(|(_, value)| value.is_some());
    let range = |run: &[(Bytes, _)]| {
        Some(run.first()?.0.clone()..[&run.last()?.0[..], &[0]].concat().into())
    };
    runs.filter_map(range).collect()
}
