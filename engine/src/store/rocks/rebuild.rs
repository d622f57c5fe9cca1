//! Fills a new store inside a data folder, and then has it take over. Wherever a crash falls, the
//! folder is as it was before or as it is after, and a half-filled store is never served.

use std::fs;
use std::io;
use std::path::Path;
use std::sync::Arc;

use anabranch_types::Result;

use super::RocksStore;
use super::folder::{BUILDING, BUILT, CREATED, PARTS, REPLACED, lock, take_over, unusable};
use crate::store::Store;

impl RocksStore {
    /// Where [`RocksStore::replace_with`] leaves the old store's files.
    pub const REPLACED: &str = REPLACED;

    /// Makes a store of what `fill` writes, in a folder that holds none.
    pub fn create_with<T>(
        folder: &Path,
        fill: impl FnOnce(Arc<RocksStore>) -> Result<T>,
    ) -> Result<T> {
        fs::create_dir_all(folder).map_err(unusable(folder))?;
        let _lock = lock(folder)?;
        if PARTS.iter().chain(&[CREATED]).any(|name| folder.join(name).exists()) {
            return Err(unusable(folder)(io::Error::other("it holds a store already")));
        }
        let filled = build(folder, fill)?;
        switch(folder).map(|()| filled)
    }

    /// Replaces this store, which can be read meanwhile and is closed afterwards.
    pub fn replace_with<T>(&self, fill: impl FnOnce(Arc<RocksStore>) -> Result<T>) -> Result<T> {
        let filled = build(&self.folder, fill)?;
        self.close_files();
        let switched = switch(&self.folder);
        self.close();
        switched.map(|()| filled)
    }
}

fn build<T>(folder: &Path, fill: impl FnOnce(Arc<RocksStore>) -> Result<T>) -> Result<T> {
    let building = folder.join(BUILDING);
    make_way(folder).map_err(unusable(folder))?;
    let filled = RocksStore::open(&building).map(Arc::new).and_then(|new| {
        let filled = fill(new.clone());
        new.close();
        filled
    });
    filled.inspect_err(|_| drop(fs::remove_dir_all(&building)))
}

fn switch(folder: &Path) -> Result<()> {
    let renamed = fs::rename(folder.join(BUILDING), folder.join(BUILT));
    renamed.and_then(|()| take_over(folder)).map_err(unusable(folder))
}

fn make_way(folder: &Path) -> io::Result<()> {
    let (building, replaced) = (folder.join(BUILDING), folder.join(REPLACED));
    if replaced.try_exists()? {
        let path = replaced.display();
        return Err(io::Error::other(format!(
            "move or delete {path}, which an earlier repair left"
        )));
    }
    if building.try_exists()? { fs::remove_dir_all(building) } else { Ok(()) }
}
