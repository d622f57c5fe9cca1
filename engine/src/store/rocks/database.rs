//! The packed space, in RocksDB.

use std::path::Path;

use anabranch_types::{Error, Result};
use bytes::Bytes;
use rocksdb::{
    BlockBasedIndexType, BlockBasedOptions, BottommostLevelCompaction, Cache, CompactOptions, DB,
    DBCompressionType, LogLevel, Options, ReadOptions, WriteOptions,
};

use crate::store::{Budget, KeyRange, Rows, WriteBatch};

const MIB: usize = 1 << 20;
/// Ranges with fewer keys are deleted key by key, as every read pays for each range tombstone.
const FEW_KEYS: usize = 16;
/// Blob files are rewritten once one part in this many is garbage.
const GARBAGE_SHARE: u64 = 5;

pub struct Database(DB);

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Create,
    Write,
    /// Needs no free space, and opens in spite of damaged table files.
    Read,
}

impl Database {
    pub fn open(folder: &Path, mode: Mode) -> Result<Database> {
        let mut options = options();
        options.create_if_missing(mode == Mode::Create);
        options.set_paranoid_checks(mode != Mode::Read);
        let opened = match mode {
            Mode::Create | Mode::Write => DB::open(&options, folder),
            Mode::Read => DB::open_for_read_only(&options, folder, false),
        };
        opened.map(Database).map_err(translate)
    }

    pub fn get(&self, keys: &[Bytes]) -> Result<Vec<Option<Bytes>>> {
        self.0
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

    /// Shows the rows of one moment, until `visit` says to stop.
    pub fn visit(
        &self,
        range: &KeyRange,
        mut visit: impl FnMut(Bytes, Bytes) -> Result<bool>,
    ) -> Result<()> {
        let mut options = ReadOptions::default();
        options.set_iterate_upper_bound(range.end.to_vec());
        let mut cursor = self.0.raw_iterator_opt(options);
        cursor.seek(&range.start);
        while let Some((key, value)) = cursor.item()
            && visit(Bytes::copy_from_slice(key), Bytes::copy_from_slice(value))?
        {
            cursor.next();
        }
        cursor.status().map_err(translate)
    }

    pub fn write(&self, batch: WriteBatch) -> Result<()> {
        let size = |(key, value): &(Bytes, Option<Bytes>)| {
            key.len() + value.as_ref().map_or(0, Bytes::len) + 16
        };
        let mut write = rocksdb::WriteBatch::with_capacity_bytes(
            batch.rows.iter().map(size).sum::<usize>() + 64,
        );
        for range in &batch.delete_ranges {
            match self.scan(range, Budget::rows(FEW_KEYS)) {
                Ok(rows) if rows.len() < FEW_KEYS => {
                    rows.iter().for_each(|(key, _)| write.delete(key))
                }
                _ => write.delete_range(&range.start, &range.end),
            }
        }
        for (key, value) in batch.rows {
            match value {
                Some(value) => write.put(key, value),
                None => write.delete(key),
            }
        }
        // A pack is flushed straight into a table file, so a WAL would only write it twice.
        let mut options = WriteOptions::default();
        options.disable_wal(true);
        self.0.write_opt(write, &options).and_then(|()| self.0.flush()).map_err(translate)
    }

    /// Gives back the space of what has been deleted. Compacting the keys frees the blob files
    /// that are all garbage, and shows whether the others are worth rewriting.
    pub fn reclaim(&self) -> Result<()> {
        self.compact();
        if self.property("live-blob-file-garbage-size")? * GARBAGE_SHARE
            > self.property("live-blob-file-size")?
        {
            let collect = |on| {
                self.0.set_options(&[("enable_blob_garbage_collection", on)]).map_err(translate)
            };
            collect("true")?;
            self.compact();
            collect("false")?;
        }
        Ok(())
    }

    fn compact(&self) {
        let mut options = CompactOptions::default();
        options.set_bottommost_level_compaction(BottommostLevelCompaction::ForceOptimized);
        self.0.compact_range_opt(None::<&[u8]>, None::<&[u8]>, &options);
    }

    /// Ends any compaction. The database takes no more writes.
    pub fn interrupt(&self) {
        self.0.cancel_all_background_work(false);
    }

    pub fn live_bytes(&self) -> Result<u64> {
        let blobs = self
            .property("live-blob-file-size")?
            .saturating_sub(self.property("live-blob-file-garbage-size")?);
        Ok(self.property("live-sst-files-size")? + blobs)
    }

    fn property(&self, name: &str) -> Result<u64> {
        Ok(self
            .0
            .property_int_value(format!("rocksdb.{name}").as_str())
            .map_err(translate)?
            .unwrap_or(0))
    }
}

fn options() -> Options {
    let mut table = BlockBasedOptions::default();
    // Every new stream, producer and unique key is first looked for, and not found.
    table.set_bloom_filter(10.0, false);
    // With indexes and filters partitioned and cached, memory does not grow with the data.
    table.set_block_cache(&Cache::new_lru_cache(32 * MIB));
    table.set_cache_index_and_filter_blocks(true);
    table.set_index_type(BlockBasedIndexType::TwoLevelIndexSearch);
    table.set_partition_filters(true);
    table.set_pin_top_level_index_and_filter(true);

    let mut options = Options::default();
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
    options.set_bytes_per_sync(MIB as u64);
    // A pack has keys from all over, so each compaction of level 0 rewrites the level below it whole.
    options.set_level_zero_file_num_compaction_trigger(8);
    // Chunks go to blob files, so that compactions move keys and not records. Only `reclaim`
    // turns on their garbage collection.
    options.set_enable_blob_files(true);
    options.set_min_blob_size(2048);
    options.set_blob_gc_age_cutoff(1.0);
    options
}

fn translate(error: rocksdb::Error) -> Error {
    // A file that is gone will not come back with a retry. RocksDB tells of that only in its text.
    let is_missing = error.as_ref().contains("No such file or directory");
    if error.kind() == rocksdb::ErrorKind::Corruption || is_missing {
        return Error::corrupt(format!("the store is damaged: {error}"));
    }
    Error::unavailable(format!("the store failed: {error}"))
}
