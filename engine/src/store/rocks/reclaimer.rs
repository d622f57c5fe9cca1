//! Gives disk space back, on a thread of its own.

use std::fs;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anabranch_types::{Error, Result};
use parking_lot::Mutex;

use super::database::Database;
use super::deletions::Deletions;
use super::journal::Journal;
use super::reserve::Reserve;
use crate::store::{KeyRange, join_ranges};

const TICK: Duration = Duration::from_secs(1);
/// The journal counts as idle once it has stayed in one file for this long.
const IDLE_TIME: Duration = Duration::from_secs(5);
/// A compaction is followed by a rest this many times as long, which bounds its share of the disk.
const REST_FACTOR: u32 = 10;
const SHORTEST_REST: Duration = Duration::from_secs(5);
/// The longer part of a rest ends once the store has grown by one part in this many. Under steady appends and
/// trims, its size then follows from what it retains, and not from how fast that is replaced.
const GROWTH_SHARE: u64 = 3;
/// Blob files are rewritten once one part in this many is garbage.
const GARBAGE_SHARE: u64 = 5;

/// What the store shares with the reclaimer. It outlives each opening of the database.
pub struct Shared {
    pub journal: Mutex<Option<Journal>>,
    pub reserve: Reserve,
    pub deletions: Mutex<Deletions>,
    rest: Mutex<Rest>,
}

#[derive(Clone, Copy)]
struct Rest {
    began: Instant,
    length: Duration,
    /// The size of the store when the rest began.
    store_bytes: u64,
    /// On a full disk, only the rest after a failure is kept.
    follows_failure: bool,
}

impl Rest {
    fn after(compaction: Duration, store_bytes: u64, follows_failure: bool) -> Rest {
        let length = SHORTEST_REST.max(compaction * REST_FACTOR);
        Rest { began: Instant::now(), length, store_bytes, follows_failure }
    }

    fn is_over(&self, now: Instant, store_bytes: u64) -> bool {
        let has_grown = store_bytes > self.store_bytes + self.store_bytes / GROWTH_SHARE;
        let length = if has_grown && !self.follows_failure { SHORTEST_REST } else { self.length };
        now >= self.began + length
    }
}

/// Dropping it interrupts the database.
pub struct Reclaimer {
    database: Arc<Database>,
    thread: Option<(mpsc::Sender<()>, JoinHandle<()>)>,
}

struct Work {
    database: Arc<Database>,
    shared: Arc<Shared>,
    stopped: Receiver<()>,
}

impl Shared {
    pub fn new(reserve: Reserve, deletions: Deletions) -> Shared {
        let rest = Rest::after(Duration::ZERO, 0, false);
        Shared {
            journal: Mutex::new(None),
            reserve,
            deletions: deletions.into(),
            rest: rest.into(),
        }
    }

    /// Gives up the space that only a busy store has a use for.
    pub fn release_spare_space(&self) {
        let spares = self.journal.lock().as_mut().map(Journal::take_spares);
        for spare in spares.unwrap_or_default() {
            let _ = fs::remove_file(spare);
        }
        self.reserve.shrink();
    }
}

impl Reclaimer {
    pub fn start(database: Arc<Database>, shared: Arc<Shared>) -> Result<Reclaimer> {
        let (stop, stopped) = mpsc::channel();
        let work = Work { database: database.clone(), shared, stopped };
        let thread = thread::Builder::new()
            .name("anabranch-reclaim".into())
            .spawn(move || work.run())
            .map_err(|error| Error::unavailable(format!("cannot start a thread: {error}")))?;
        Ok(Reclaimer { database, thread: Some((stop, thread)) })
    }
}

impl Drop for Reclaimer {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.thread.take() {
            drop(stop);
            self.database.interrupt();
            let _ = thread.join();
        }
    }
}

impl Work {
    fn run(&self) {
        let Shared { journal, reserve, rest, .. } = &*self.shared;
        let (mut ordinal, mut in_file_since) = (None, Instant::now());
        while self.stopped.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
            reserve.cover_compaction(self.database.compaction_bytes());
            let is_full = reserve.check().is_err();
            let newest = journal.lock().as_ref().map(Journal::ordinal);
            if newest != ordinal {
                (ordinal, in_file_since) = (newest, Instant::now());
            }
            if is_full || in_file_since.elapsed() >= IDLE_TIME {
                self.shared.release_spare_space();
            }

            // RocksDB's own compactions cannot borrow from the reserve, so without room they are
            // turned off, and level 0 is merged from here.
            self.database.compact_by_itself(reserve.has_room_to_compact());
            let overdue = self.database.overdue_range();
            let rest = *rest.lock();
            let is_urgent = (is_full || overdue.is_some()) && !rest.follows_failure;
            if is_urgent || rest.is_over(Instant::now(), self.store_bytes()) {
                self.reclaim(overdue);
            }
        }
    }

    fn reclaim(&self, overdue: Option<KeyRange>) {
        let Shared { reserve, deletions, rest, .. } = &*self.shared;
        deletions.lock().note(overdue.into_iter().collect());
        let ranges = deletions.lock().begin();
        if ranges.is_empty() && !(reserve.is_in_use() && self.is_worth_collecting()) {
            return;
        }
        let began = Instant::now();
        let outcome = self.compact(ranges).and_then(|()| self.collect_garbage());
        if self.is_stopped() {
            return;
        }
        if let Err(error) = &outcome {
            tracing::warn!(%error, "the space of deleted records has not come back");
        }
        // A failure on a disk with room may be damage, which each new try would only meet again.
        if outcome.is_ok() || reserve.has_room_to_compact() {
            deletions.lock().finish();
        }
        *rest.lock() = Rest::after(began.elapsed(), self.store_bytes(), outcome.is_err());
    }

    fn store_bytes(&self) -> u64 {
        self.database.live_bytes() + self.database.blob_garbage_bytes()
    }

    /// Drops the deleted keys, and with them the blob files that are all garbage.
    fn compact(&self, mut ranges: Vec<KeyRange>) -> Result<()> {
        join_ranges(&mut ranges, |from, to| self.database.may_share_a_file(from, to));
        ranges.iter().try_for_each(|range| {
            let _loan = self.shared.reserve.lend(self.database.rewritten_table_bytes());
            self.database.compact(range)
        })
    }

    /// Rewrites the blob files without their garbage, oldest first.
    ///
    /// Trims leave the oldest files all garbage but for a row or two of some index. So the first step
    /// takes only as many bytes as there is garbage, which spares the live records behind them, and each
    /// later step takes twice that. No step takes more than there is room for.
    fn collect_garbage(&self) -> Result<()> {
        let (database, reserve) = (&self.database, &self.shared.reserve);
        let mut files_left = database.blob_file_count();
        let mut step_bytes = database.blob_garbage_bytes();
        while files_left > 0 && self.is_worth_collecting() && !self.is_stopped() {
            let table_bytes = database.rewritten_table_bytes();
            let room = reserve.lendable().saturating_sub(table_bytes);
            let (files, bytes) = database.oldest_blobs(step_bytes.min(room));
            let _loan = reserve.lend(table_bytes + bytes);
            database.rewrite_oldest_blobs(files)?;
            files_left = files_left.saturating_sub(files);
            step_bytes = step_bytes.saturating_mul(2);
        }
        Ok(())
    }

    /// On a full disk a smaller share is worth it too, if that lets writes resume.
    fn is_worth_collecting(&self) -> bool {
        let (garbage, reserve) = (self.database.blob_garbage_bytes(), &self.shared.reserve);
        let would_mend = reserve.check().is_err() && garbage >= reserve.shortfall();
        would_mend || garbage * GARBAGE_SHARE > self.database.blob_bytes()
    }

    fn is_stopped(&self) -> bool {
        self.stopped.try_recv() != Err(mpsc::TryRecvError::Empty)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;
    use std::ffi::OsString;

    use bytes::Bytes;

    use super::super::database::Mode;
    use super::*;
    use crate::store::{Budget, WriteBatch, every_key};

    const PACKS: u8 = 10;
    const RECORDS: u8 = 50;
    const INDEX: u8 = b'i';

    /// Deletes the records of some packs, each of which also has a row of an index that stays. Gives how
    /// many of the blob files were left as they were.
    fn files_spared(deleted: std::ops::Range<u8>) -> usize {
        let temporary = tempfile::tempdir().unwrap();
        let folder = temporary.path();
        let blob_files = || -> BTreeSet<OsString> {
            let names = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().file_name());
            names.filter(|name| name.to_string_lossy().ends_with(".blob")).collect()
        };
        let database = Arc::new(Database::open(folder, Mode::Create, 0, true).unwrap());
        for pack in 0..PACKS {
            let keys = (0..RECORDS).map(|record| [pack, record]).chain([[INDEX, pack]]);
            let rows = keys.map(|key| (key.to_vec().into(), Some(vec![0; 3000].into()))).collect();
            database.write(WriteBatch { rows, ..WriteBatch::default() }).unwrap();
        }
        let before = blob_files();
        let range = Bytes::from(vec![deleted.start])..Bytes::from(vec![deleted.end]);
        let ranges = database.write(WriteBatch { delete_ranges: vec![range], rows: Vec::new() });

        let shared = Arc::new(Shared::new(Reserve::of(folder).unwrap(), Deletions::load(folder)));
        shared.deletions.lock().note(ranges.unwrap());
        let (_running, stopped) = mpsc::channel();
        Work { database: database.clone(), shared, stopped }.reclaim(None);

        assert!(database.blob_garbage_bytes() * GARBAGE_SHARE <= database.blob_bytes());
        let kept = usize::from(RECORDS + 1) * usize::from(PACKS);
        let rows = database.scan(&every_key(), Budget::rows(kept)).unwrap();
        assert_eq!(rows.len(), kept - usize::from(RECORDS) * deleted.len());
        blob_files().intersection(&before).count()
    }

    #[test]
    fn a_long_rest_is_cut_short_by_growth_unless_it_follows_a_failure() {
        let is_over = |seconds, store_bytes, failed| {
            let rest = Rest::after(Duration::from_secs(3), 900, failed);
            rest.is_over(rest.began + Duration::from_secs(seconds), store_bytes)
        };
        assert!(!is_over(29, 1_200, false) && is_over(30, 1_200, false));
        assert!(!is_over(4, 1_201, false) && is_over(5, 1_201, false));
        assert!(!is_over(29, 9_000, true));
    }

    #[test]
    fn a_trims_space_comes_back_without_a_rewrite_of_the_records_behind_it() {
        assert!(files_spared(0..4) >= 6);
    }

    #[test]
    fn garbage_in_the_newest_files_is_reached_too() {
        assert!(files_spared(6..10) < 6);
    }
}
