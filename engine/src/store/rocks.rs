//! A data folder with one RocksDB for each space. Apart, a pack never queues in front of a
//! commit, and a failed journal can be reopened while reads go on.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};

use anabranch_types::{Error, ErrorKind, Result};
use bytes::Bytes;
use parking_lot::{MappedRwLockReadGuard, Mutex, RwLock, RwLockReadGuard};
use rocksdb::{
    BlockBasedIndexType, BlockBasedOptions, Cache, DB, DBCompressionType, DBRecoveryMode, LogLevel,
    Options, ReadOptions, WriteOptions,
};

use super::{Budget, KeyRange, Space, Store, WriteBatch};

const MIB: usize = 1 << 20;
/// Ranges with fewer keys are deleted key by key, as every read pays for each range tombstone.
const FEW_KEYS: usize = 16;

pub struct RocksStore {
    folder: PathBuf,
    spaces: [RwLock<Option<DB>>; 2],
    lock: Mutex<Option<File>>,
}

impl RocksStore {
    /// Creates the folder if need be, and locks it.
    pub fn open(folder: &Path) -> Result<RocksStore> {
        let unusable = |cause: io::Error| {
            let message = format!("cannot use the data folder {}: {cause}", folder.display());
            Error::new(ErrorKind::Unusable, message)
        };
        let lock = Mutex::new(Some(lock_folder(folder).map_err(unusable)?));
        let store = RocksStore { folder: folder.into(), spaces: Default::default(), lock };

        // Once the marker exists, a missing database is damage and must not be made anew.
        let marker = folder.join("CREATED");
        let create = !marker.try_exists().map_err(unusable)?;
        for space in [Space::Journal, Space::Packed] {
            *store.spaces[space as usize].write() = Some(store.open_space(space, create)?);
        }
        if create {
            mark_created(folder, &marker).map_err(unusable)?;
        }
        Ok(store)
    }

    fn open_space(&self, space: Space, create: bool) -> Result<DB> {
        let (name, mut options) = match space {
            Space::Journal => ("journal", journal_options()),
            Space::Packed => ("packed", packed_options()),
        };
        options.create_if_missing(create);
        DB::open(&options, self.folder.join(name)).map_err(translate)
    }

    fn database(&self, space: Space) -> Result<MappedRwLockReadGuard<'_, DB>> {
        RwLockReadGuard::try_map(self.spaces[space as usize].read(), Option::as_ref)
            .map_err(|_| Error::unavailable("the store is closed"))
    }
}

impl Store for RocksStore {
    fn get(&self, space: Space, keys: &[Bytes]) -> Result<Vec<Option<Bytes>>> {
        let values = self.database(space)?.multi_get(keys);
        values.into_iter().map(|value| Ok(value.map_err(translate)?.map(Bytes::from))).collect()
    }

    fn scan(
        &self,
        space: Space,
        range: &KeyRange,
        mut budget: Budget,
    ) -> Result<Vec<(Bytes, Bytes)>> {
        let database = self.database(space)?;
        let mut options = ReadOptions::default();
        options.set_iterate_upper_bound(range.end.to_vec());
        let mut cursor = database.raw_iterator_opt(options);
        cursor.seek(&range.start);
        let mut found = Vec::new();
        while let Some((key, value)) = cursor.item() {
            found.push((Bytes::copy_from_slice(key), Bytes::copy_from_slice(value)));
            if !budget.spend(value.len()) {
                break;
            }
            cursor.next();
        }
        cursor.status().map_err(translate)?;
        Ok(found)
    }

    fn write(&self, space: Space, batch: WriteBatch) -> Result<()> {
        let size = |(key, value): &(Bytes, Option<Bytes>)| {
            key.len() + value.as_ref().map_or(0, Bytes::len) + 16
        };
        let mut write = rocksdb::WriteBatch::with_capacity_bytes(
            batch.rows.iter().map(size).sum::<usize>() + 64,
        );
        for range in &batch.delete_ranges {
            let few =
                (space == Space::Packed).then(|| self.scan(space, range, Budget::rows(FEW_KEYS)));
            match few {
                Some(Ok(rows)) if rows.len() < FEW_KEYS => {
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

        let database = self.database(space)?;
        let mut options = WriteOptions::default();
        options.set_sync(space == Space::Journal);
        // A pack is flushed straight into a table file, so a WAL would only write it twice.
        options.disable_wal(space == Space::Packed);
        database.write_opt(write, &options).map_err(translate)?;
        match space {
            Space::Journal => Ok(()),
            Space::Packed => database.flush().map_err(translate),
        }
    }

    fn recover(&self, space: Space) -> Result<()> {
        let mut slot = self.spaces[space as usize].write();
        *slot = None;
        match self.open_space(space, false) {
            Ok(database) => *slot = Some(database),
            Err(error) => {
                // Opening to write needs free space. Reads must go on without it.
                if space == Space::Packed {
                    let folder = self.folder.join("packed");
                    *slot = DB::open_for_read_only(&packed_options(), folder, false).ok();
                }
                return Err(error);
            }
        }
        Ok(())
    }

    fn close(&self) {
        self.spaces.iter().for_each(|space| *space.write() = None);
        *self.lock.lock() = None;
    }
}

fn lock_folder(folder: &Path) -> io::Result<File> {
    fs::create_dir_all(folder)?;
    let lock = File::create(folder.join("LOCK"))?;
    match lock.try_lock() {
        Ok(()) => Ok(lock),
        Err(TryLockError::WouldBlock) => {
            Err(io::Error::other("it is in use by another server or program"))
        }
        Err(TryLockError::Error(error)) => Err(error),
    }
}

/// Syncs the folder and its parent too: after a power loss, synced files must still have a path.
fn mark_created(folder: &Path, marker: &Path) -> io::Result<()> {
    File::open(folder)?.sync_all()?;
    File::create(marker)?.sync_all()?;
    File::open(folder)?.sync_all()?;
    File::open(folder.join(".."))?.sync_all()
}

fn common_options() -> Options {
    let mut options = Options::default();
    // Any build of RocksDB can then read the files, whatever codecs it has.
    options.set_compression_type(DBCompressionType::None);
    options.set_log_level(LogLevel::Warn);
    options.set_keep_log_file_num(4);
    // Leaves most of a usual limit of 1,024 descriptors to connections.
    options.set_max_open_files(256);
    options
}

fn journal_options() -> Options {
    let mut options = common_options();
    // The default mode silently drops everything after a damaged record.
    options.set_wal_recovery_mode(DBRecoveryMode::TolerateCorruptedTailRecords);
    options.set_write_buffer_size(32 * MIB);
    options
}

fn packed_options() -> Options {
    let mut table = BlockBasedOptions::default();
    // Every new stream, producer and unique key is first looked for, and not found.
    table.set_bloom_filter(10.0, false);
    // With indexes and filters partitioned and cached, memory does not grow with the data.
    table.set_block_cache(&Cache::new_lru_cache(32 * MIB));
    table.set_cache_index_and_filter_blocks(true);
    table.set_index_type(BlockBasedIndexType::TwoLevelIndexSearch);
    table.set_partition_filters(true);
    table.set_pin_top_level_index_and_filter(true);

    let mut options = common_options();
    options.set_block_based_table_factory(&table);
    // Chunks go to blob files, so that compactions move keys and not records.
    options.set_enable_blob_files(true);
    options.set_min_blob_size(2048);
    options.set_enable_blob_gc(true);
    options
}

fn translate(error: rocksdb::Error) -> Error {
    match error.kind() {
        rocksdb::ErrorKind::Corruption => Error::corrupt(format!("the store is damaged: {error}")),
        _ => Error::unavailable(format!("the store failed: {error}")),
    }
}
