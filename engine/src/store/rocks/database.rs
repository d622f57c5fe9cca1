//! One opening of RocksDB, and its tuning.

use std::fs;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

use anabranch_types::{Error, Result};
use bytes::Bytes;
use parking_lot::Mutex;
use rocksdb::{
    BlockBasedIndexType, BlockBasedOptions, BottommostLevelCompaction, Cache, CompactOptions, DB,
    DBCompressionType, LogLevel, Options, ReadOptions, WriteOptions,
};

use super::blob_files::{BlobFile, CacheLimit};
use super::priority;
use crate::store::{Budget, KeyRange, Rows, WriteBatch, every_key};

const MIB: u64 = 1 << 20;
/// Ranges with fewer keys are deleted key by key, as every read pays for each range tombstone.
const FEW_KEYS: usize = 16;
/// About what RocksDB adds to the key and value of a row.
const ROW_OVERHEAD_BYTES: usize = 16;
/// A pack has keys from all over, so each compaction of level 0 rewrites the level below it whole.
/// It therefore waits for this many files.
const LEVEL_0_FILES: i32 = 12;
/// Packs go on while that compaction runs. They are slowed down once it is this many files behind.
const LEVEL_0_BACKLOG_FILES: i32 = 12;
/// How fast packs may then be written. At RocksDB's own rate, one pack would hold up writers for two seconds.
const SLOWED_BYTES_PER_SECOND: u64 = 64 * MIB;
/// On one thread, that compaction would leave a core idle while packs are slowed down for it.
const THREADS_PER_COMPACTION: u32 = 2;
const TABLE_FILE_BYTES: u64 = 64 * MIB;
/// About the most that one compaction writes to table files.
const COMPACTION_BYTES: u64 = 768 * MIB;
/// A blob file takes a whole pack, unless the disk is too small to keep that much in reserve.
const BLOB_FILE_BYTES: u64 = 40 * MIB;
const BLOB_FILES_PER_DISK: u64 = 16;
/// A table file is compacted at once if this many rows in a window of it are tombstones, because
/// every scan over them has to step over each.
const TOMBSTONES: usize = 30_000;
const TOMBSTONE_WINDOW: usize = 32_768;

pub struct Database {
    db: DB,
    blob_file_bytes: u64,
    compacts_by_itself: AtomicBool,
    cache_limit: Mutex<CacheLimit>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Create,
    Write,
    /// Needs no free space, and opens in spite of damaged table files.
    Read,
}

impl Database {
    pub fn open(
        folder: &Path,
        mode: Mode,
        disk_bytes: u64,
        compacts_by_itself: bool,
    ) -> Result<Database> {
        let blob_file_bytes = match disk_bytes {
            0 => BLOB_FILE_BYTES,
            known => BLOB_FILE_BYTES.min(known / BLOB_FILES_PER_DISK),
        };
        let mut options = options()?;
        options.create_if_missing(mode == Mode::Create);
        options.set_paranoid_checks(mode != Mode::Read);
        options.set_blob_file_size(blob_file_bytes);
        options.set_disable_auto_compactions(!compacts_by_itself);
        let db = priority::open_with_yielding_compactions(|| match mode {
            Mode::Create | Mode::Write => DB::open(&options, folder).map_err(translate),
            Mode::Read => DB::open_for_read_only(&options, folder, false).map_err(translate),
        })?;
        let compacts_by_itself = compacts_by_itself.into();
        Ok(Database { db, blob_file_bytes, compacts_by_itself, cache_limit: Mutex::default() })
    }

    pub fn get(&self, keys: &[Bytes]) -> Result<Vec<Option<Bytes>>> {
        self.db
            .multi_get(keys)
            .into_iter()
            .map(|value| Ok(value.map_err(translate)?.map(Bytes::from)))
            .collect()
    }

    pub fn scan(&self, range: &KeyRange, mut budget: Budget) -> Result<Rows> {
        let mut found = Vec::new();
        self.visit(range, |key, value| {
            let has_room = budget.spend(value.len());
            found.push((key, value));
            Ok(has_room)
        })?;
        Ok(found)
    }

    pub fn scan_backwards(&self, range: &KeyRange, mut budget: Budget) -> Result<Rows> {
        let (mut options, mut found) = (ReadOptions::default(), Vec::new());
        options.set_iterate_lower_bound(range.start.to_vec());
        options.set_iterate_upper_bound(range.end.to_vec());
        let mut cursor = self.db.raw_iterator_opt(options);
        cursor.seek_to_last();
        while let Some((key, value)) = cursor.item() {
            found.push((Bytes::copy_from_slice(key), Bytes::copy_from_slice(value)));
            if !budget.spend(value.len()) {
                break;
            }
            cursor.prev();
        }
        cursor.status().map(|()| found).map_err(translate)
    }

    /// Shows the rows of one moment, until `visit` says to stop.
    pub fn visit(
        &self,
        range: &KeyRange,
        mut visit: impl FnMut(Bytes, Bytes) -> Result<bool>,
    ) -> Result<()> {
        let mut options = ReadOptions::default();
        options.set_iterate_upper_bound(range.end.to_vec());
        let mut cursor = self.db.raw_iterator_opt(options);
        cursor.seek(&range.start);
        while let Some((key, value)) = cursor.item()
            && visit(Bytes::copy_from_slice(key), Bytes::copy_from_slice(value))?
        {
            cursor.next();
        }
        cursor.status().map_err(translate)
    }

    /// About how much of the disk a batch takes.
    pub fn stored_bytes(batch: &WriteBatch) -> u64 {
        let rows = batch.rows.iter().map(|(key, value)| {
            key.len() + value.as_ref().map_or(0, Bytes::len) + ROW_OVERHEAD_BYTES
        });
        let ranges = batch.delete_ranges.iter();
        let ranges = ranges.map(|range| range.start.len() + range.end.len() + ROW_OVERHEAD_BYTES);
        rows.chain(ranges).sum::<usize>() as u64
    }

    /// Gives those of the deleted ranges that held any row.
    pub fn write(&self, batch: WriteBatch) -> Result<Vec<KeyRange>> {
        let bytes = Database::stored_bytes(&batch);
        let capacity = bytes as usize + ROW_OVERHEAD_BYTES;
        let mut write = rocksdb::WriteBatch::with_capacity_bytes(capacity);
        let deleted = self.add_deletions(batch.delete_ranges, &mut write);
        for (key, value) in batch.rows {
            match value {
                Some(value) => write.put(key, value),
                None => write.delete(key),
            }
        }
        // A pack is flushed straight into a table file, so a WAL would only write it twice.
        let mut options = WriteOptions::default();
        options.disable_wal(true);
        self.db.write_opt(write, &options).and_then(|()| self.db.flush()).map_err(translate)?;
        // On macOS a RocksDB that was built without `HAVE_FULLFSYNC` leaves the pack in the drive's
        // cache. Rust's own sync empties that cache, before the pack's journal can be reused.
        if cfg!(target_vendor = "apple") {
            let synced = fs::File::open(self.db.path()).and_then(|folder| folder.sync_all());
            synced.map_err(|error| Error::unavailable(format!("cannot sync a pack: {error}")))?;
        }
        self.cache_limit.lock().after_pack(self.db.path(), bytes);
        Ok(deleted)
    }

    /// A pack can carry tens of thousands of neighbouring ranges, so one cursor visits them all.
    fn add_deletions(
        &self,
        mut ranges: Vec<KeyRange>,
        write: &mut rocksdb::WriteBatch,
    ) -> Vec<KeyRange> {
        ranges.retain(|range| !range.is_empty());
        ranges.sort_by(|a, b| a.start.cmp(&b.start));
        let Some(last_end) = ranges.iter().map(|range| &range.end).max() else { return ranges };
        let mut options = ReadOptions::default();
        options.set_iterate_upper_bound(last_end.to_vec());
        let mut cursor = self.db.raw_iterator_opt(options);
        cursor.seek(&ranges[0].start);
        ranges.retain(|range| {
            if cursor.status().is_err() || cursor.key().is_some_and(|key| *key < range.start) {
                cursor.seek(&range.start);
            }
            let mut keys = Vec::new();
            while keys.len() < FEW_KEYS
                && let Some(key) = cursor.key().filter(|key| **key < range.end)
            {
                keys.push(key.to_vec());
                cursor.next();
            }
            if keys.len() == FEW_KEYS || cursor.status().is_err() {
                write.delete_range(&range.start, &range.end);
                return true;
            }
            keys.iter().for_each(|key| write.delete(key));
            !keys.is_empty()
        });
        ranges
    }

    /// Rewrites the table files that hold any of `range`, without the rows that were deleted.
    pub fn compact(&self, range: &KeyRange) -> Result<()> {
        let mut options = CompactOptions::default();
        options.set_bottommost_level_compaction(BottommostLevelCompaction::ForceOptimized);
        self.db.compact_range_opt(Some(&range.start), Some(&range.end), &options);
        if self.has_failed() {
            return Err(Error::unavailable("a compaction failed, and packed/LOG has the cause"));
        }
        Ok(())
    }

    /// Whether so little lies between two keys that compacting both would rewrite a file twice.
    pub fn may_share_a_file(&self, from: &[u8], to: &[u8]) -> bool {
        let between = self.db.get_approximate_sizes(&[rocksdb::Range::new(from, to)]);
        between.iter().sum::<u64>() < TABLE_FILE_BYTES
    }

    /// Turns RocksDB's own compactions on or off. If that fails, the next call tries again.
    pub fn compact_by_itself(&self, is_on: bool) {
        if self.compacts_by_itself.load(Ordering::Relaxed) != is_on
            && self.db.set_options(&[("disable_auto_compactions", &(!is_on).to_string())]).is_ok()
        {
            self.compacts_by_itself.store(is_on, Ordering::Relaxed);
        }
    }

    /// A range whose compaction merges level 0, if that is due and RocksDB will not see to it.
    pub fn overdue_range(&self) -> Option<KeyRange> {
        if self.compacts_by_itself.load(Ordering::Relaxed) {
            return None;
        }
        let mut files = self.db.live_files().ok()?;
        files.retain(|file| file.level == 0);
        let key = files.get(LEVEL_0_FILES as usize - 1)?.start_key.clone()?;
        Some(key.clone().into()..[key, vec![0]].concat().into())
    }

    /// How many of the oldest blob files fit in `room`, but at least one, and their size.
    pub fn oldest_blobs(&self, room: u64) -> (u64, u64) {
        let (mut count, mut bytes) = (0, 0);
        for size in BlobFile::list(self.db.path()).iter().filter_map(BlobFile::bytes) {
            if count > 0 && bytes + size > room {
                break;
            }
            (count, bytes) = (count + 1, bytes + size);
        }
        (count.max(1), bytes)
    }

    /// Moves the live values out of the oldest blob files. Their keys may be anywhere.
    pub fn rewrite_oldest_blobs(&self, files: u64) -> Result<()> {
        // RocksDB takes a share of the files, and rounds down.
        let share = ((files as f64 + 0.5) / self.blob_file_count() as f64).min(1.0).to_string();
        let collect = |is_on| {
            let cutoff = ("blob_garbage_collection_age_cutoff", share.as_str());
            let options = [("enable_blob_garbage_collection", is_on), cutoff];
            self.db.set_options(&options).map_err(translate)
        };
        let compacted = collect("true").and_then(|()| self.compact(&every_key()));
        compacted.and(collect("false"))
    }

    /// Ends any compaction. The database takes no more writes.
    pub fn interrupt(&self) {
        self.db.cancel_all_background_work(false);
    }

    /// Whether a flush or a compaction has failed since the database was opened.
    pub fn has_failed(&self) -> bool {
        self.property("background-errors") > 0
    }

    pub fn live_bytes(&self) -> u64 {
        let blobs = self.blob_bytes().saturating_sub(self.blob_garbage_bytes());
        self.property("live-sst-files-size") + blobs
    }

    /// The room that the smallest step of giving space back may need.
    pub fn compaction_bytes(&self) -> u64 {
        self.rewritten_table_bytes() + self.blob_bytes().min(self.blob_file_bytes)
    }

    /// The most that a compaction writes to table files before it removes any.
    pub fn rewritten_table_bytes(&self) -> u64 {
        self.property("live-sst-files-size").min(COMPACTION_BYTES)
    }

    pub fn blob_file_count(&self) -> u64 {
        self.property("num-blob-files")
    }

    pub fn blob_bytes(&self) -> u64 {
        self.property("live-blob-file-size")
    }

    pub fn blob_garbage_bytes(&self) -> u64 {
        self.property("live-blob-file-garbage-size")
    }

    /// The binding fails only on a property that is not a number, and all that are asked for are.
    fn property(&self, name: &str) -> u64 {
        let value = self.db.property_int_value(format!("rocksdb.{name}").as_str());
        value.ok().flatten().unwrap_or(0)
    }
}

fn options() -> Result<Options> {
    let mut table = BlockBasedOptions::default();
    // Every new stream, producer and unique key is first looked for, and not found.
    table.set_bloom_filter(10.0, false);
    // With indexes and filters partitioned and cached, memory does not grow with the data.
    table.set_block_cache(&Cache::new_lru_cache(32 * MIB as usize));
    table.set_cache_index_and_filter_blocks(true);
    table.set_index_type(BlockBasedIndexType::TwoLevelIndexSearch);
    table.set_partition_filters(true);
    table.set_pin_top_level_index_and_filter(true);

    // Space that RocksDB allocates ahead of its writes would be taken from the last of a full disk.
    let without_setters =
        format!("allow_fallocate=false;delayed_write_rate={SLOWED_BYTES_PER_SECOND}");
    let mut options =
        Options::default().get_options_from_string(without_setters).map_err(translate)?;
    options.set_block_based_table_factory(&table);
    // Any build of RocksDB can then read the files, whatever codecs it has.
    options.set_compression_type(DBCompressionType::None);
    options.set_log_level(LogLevel::Warn);
    options.set_keep_log_file_num(4);
    // Leaves most of a usual limit of 1,024 descriptors to connections.
    options.set_max_open_files(256);
    // A replay reads each stream's chunks in file order, which the kernel then reads ahead.
    options.set_advise_random_on_open(false);
    // The disk then writes a pack while the rest is being made, and its sync finds little left.
    options.set_bytes_per_sync(MIB);
    options.set_level_zero_file_num_compaction_trigger(LEVEL_0_FILES);
    options.set_level_zero_slowdown_writes_trigger(LEVEL_0_FILES + LEVEL_0_BACKLOG_FILES);
    options.set_max_subcompactions(THREADS_PER_COMPACTION);
    options.set_target_file_size_base(TABLE_FILE_BYTES);
    options.set_max_compaction_bytes(COMPACTION_BYTES);
    options.add_compact_on_deletion_collector_factory(TOMBSTONE_WINDOW, TOMBSTONES, 0.0);
    // Chunks go to blob files, so that compactions move keys and not records. Only
    // `rewrite_oldest_blobs` turns on their garbage collection.
    options.set_enable_blob_files(true);
    options.set_min_blob_size(2048);
    Ok(options)
}

fn translate(error: rocksdb::Error) -> Error {
    // A file that is gone will not come back with a retry. RocksDB tells of that only in its text.
    let is_missing = error.as_ref().contains("No such file or directory");
    if error.kind() == rocksdb::ErrorKind::Corruption || is_missing {
        return Error::corrupt(format!("the store is damaged: {error}"));
    }
    Error::unavailable(format!("the store failed: {error}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn key(tag: u8, number: u32) -> Bytes {
        [&[tag][..], &number.to_be_bytes()].concat().into()
    }

    fn write(database: &Database, tag: u8, rows: u32, value: Option<Bytes>) {
        let rows = (0..rows).map(|number| (key(tag, number), value.clone())).collect();
        database.write(WriteBatch { rows, ..WriteBatch::default() }).unwrap();
    }

    fn delete(database: &Database, delete_ranges: Vec<KeyRange>) -> Vec<KeyRange> {
        database.write(WriteBatch { delete_ranges, rows: Vec::new() }).unwrap()
    }

    fn create() -> (Database, tempfile::TempDir) {
        let folder = tempfile::tempdir().unwrap();
        (Database::open(folder.path(), Mode::Create, 0, true).unwrap(), folder)
    }

    #[test]
    fn ranges_of_any_size_delete_their_rows_and_no_other() {
        let (database, _folder) = create();
        write(&database, b'a', 100, Some(Bytes::new()));
        let numbers = [60..99, 0..2, 2..3, 10..26, 26..41, 45..45, 200..300];
        let ranges = numbers.clone().map(|range| key(b'a', range.start)..key(b'a', range.end));
        assert_eq!(delete(&database, ranges.into()).len(), 5);
        let kept = (0..100).filter(|number| !numbers.iter().any(|range| range.contains(number)));
        let found = database.scan(&every_key(), Budget::rows(100)).unwrap();
        assert!(found.into_iter().map(|(key, _)| key).eq(kept.map(|number| key(b'a', number))));
    }

    #[test]
    fn the_compaction_of_a_deleted_range_frees_its_files_and_rewrites_no_other() {
        let (database, _folder) = create();
        let tables = || database.db.live_files().unwrap().into_iter().map(|file| file.name);
        write(&database, b'z', 100, Some(vec![0; 3000].into()));
        let untouched: Vec<_> = tables().collect();
        write(&database, b'a', 100, Some(vec![0; 3000].into()));
        for range in delete(&database, vec![key(b'a', 0)..key(b'b', 0)]) {
            database.compact(&range).unwrap();
        }
        assert_eq!((tables().collect::<Vec<_>>(), database.blob_file_count()), (untouched, 1));
    }

    #[test]
    fn a_long_run_of_tombstones_is_compacted_away_unasked() {
        let (database, _folder) = create();
        write(&database, b'a', 40_000, Some(Bytes::new()));
        write(&database, b'a', 39_990, None);
        database.db.wait_for_compact(&rocksdb::WaitForCompactOptions::default()).unwrap();
        let files = database.db.live_files().unwrap();
        assert_eq!(files.iter().map(|file| file.num_entries).sum::<u64>(), 10);
    }
}
