//! The blob files of a database, and how much of the page cache the newest may take.
//!
//! What a pack writes stays in the page cache, where a reader who catches up finds it. Under a bulk load
//! that would soon push out the table files, and the kernel would have to find and clear new memory for
//! all that is written. That can cost more than the rest of the pack does.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::Duration;

/// A load is a bulk one if it writes more than [`CACHED_BYTES`] in this time.
const BULK_PERIOD: Duration = Duration::from_secs(10);
/// How much of what a bulk load has written last stays cached.
const CACHED_BYTES: u64 = 256 << 20;
/// A large store has many thousands of files, so they are listed only each time that packs have added this much.
const BYTES_BETWEEN_LISTINGS: u64 = 32 << 20;

pub struct BlobFile {
    /// A later file has a higher number.
    number: u64,
    path: PathBuf,
}

impl BlobFile {
    /// Gives the files of a folder, oldest first. RocksDB may delete any of them at any time.
    pub fn list(folder: &Path) -> Vec<BlobFile> {
        let file = |entry: fs::DirEntry| {
            let number = entry.file_name().to_str()?.strip_suffix(".blob")?.parse().ok()?;
            Some(BlobFile { number, path: entry.path() })
        };
        let entries = fs::read_dir(folder).into_iter().flatten().flatten();
        let mut files: Vec<_> = entries.filter_map(file).collect();
        files.sort_unstable_by_key(|file| file.number);
        files
    }

    pub fn bytes(&self) -> Option<u64> {
        self.path.metadata().ok().map(|metadata| metadata.len())
    }

    fn is_recent(&self) -> bool {
        let written = self.path.metadata().and_then(|metadata| metadata.modified());
        written.is_ok_and(|time| time.elapsed().is_ok_and(|age| age < BULK_PERIOD))
    }
}

/// Takes the older files of a bulk load out of the page cache, so that its next packs reuse their pages.
#[derive(Default)]
pub struct CacheLimit {
    /// The number of the newest file that was evicted. None is evicted twice: if it is cached again, a
    /// reader wanted it.
    last_evicted: u64,
    bytes_since_listing: u64,
}

impl CacheLimit {
    /// Evicts what a pack has put over the limit. It only advises the kernel, so no failure matters.
    pub fn after_pack(&mut self, folder: &Path, pack_bytes: u64) {
        let files = self.take_excess(folder, pack_bytes);
        files.iter().flat_map(|file| File::open(&file.path)).for_each(evict);
    }

    /// Gives the files that are to leave the cache, newest first.
    fn take_excess(&mut self, folder: &Path, pack_bytes: u64) -> Vec<BlobFile> {
        self.bytes_since_listing += pack_bytes;
        if self.bytes_since_listing < BYTES_BETWEEN_LISTINGS {
            return Vec::new();
        }
        self.bytes_since_listing = 0;
        let (mut newer_bytes, mut excess) = (0, Vec::new());
        for file in BlobFile::list(folder).into_iter().rev() {
            if file.number <= self.last_evicted || !file.is_recent() {
                break;
            }
            match newer_bytes < CACHED_BYTES {
                true => newer_bytes += file.bytes().unwrap_or(0),
                false => excess.push(file),
            }
        }
        self.last_evicted = excess.first().map_or(self.last_evicted, |newest| newest.number);
        excess
    }
}

#[cfg(target_os = "linux")]
fn evict(file: File) {
    let _ = rustix::fs::fadvise(file, 0, None, rustix::fs::Advice::DontNeed);
}

/// macOS has no call that does this.
#[cfg(not(target_os = "linux"))]
fn evict(_: File) {}

#[cfg(test)]
mod tests {
    use std::time::SystemTime;

    use super::*;

    /// Adds a sparse file of a quarter of what may be cached, and gives the numbers of those that must go.
    fn pack(limit: &mut CacheLimit, folder: &Path, number: u64, age: Duration) -> Vec<u64> {
        let file = File::create(folder.join(format!("{number:06}.blob"))).unwrap();
        file.set_len(CACHED_BYTES / 4).unwrap();
        file.set_modified(SystemTime::now() - age).unwrap();
        limit.take_excess(folder, CACHED_BYTES / 4).iter().map(|file| file.number).collect()
    }

    #[test]
    fn only_a_bulk_load_loses_files_from_the_cache_and_each_only_once() {
        let (folder, mut limit) = (tempfile::tempdir().unwrap(), CacheLimit::default());
        let mut pack = |number, age| pack(&mut limit, folder.path(), number, age);
        let slow: Vec<_> = (1..=6).flat_map(|number| pack(number, 2 * BULK_PERIOD)).collect();
        assert_eq!(slow, [0; 0]);
        let bulk: Vec<_> = (7..=12).map(|number| pack(number, Duration::ZERO)).collect();
        assert_eq!(bulk, [vec![], vec![], vec![], vec![], vec![7], vec![8]]);
    }
}
