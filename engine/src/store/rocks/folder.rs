//! The data folder itself: its lock, the mark that it holds a store, and the taking over of a store
//! that was built inside it.

use std::fs::{self, File, OpenOptions, TryLockError};
use std::io;
use std::path::Path;

use anabranch_types::{Error, ErrorKind, Result};

/// Once this file exists, a missing journal or database is damage and must not be made anew.
pub const CREATED: &str = "CREATED";
/// The parts of a store that was replaced are moved here.
pub const REPLACED: &str = "damaged";
pub const BUILDING: &str = "building";
/// The rename to this is the moment at which the new store counts.
pub const BUILT: &str = "built";
pub const PARTS: [&str; 2] = ["journal", "packed"];

/// Locks the folder, and finishes a restore or a repair that was cut off while it took over.
pub fn lock(folder: &Path) -> Result<File> {
    let lock =
        OpenOptions::new().write(true).create(true).truncate(false).open(folder.join("LOCK"));
    let lock = lock.map_err(unusable(folder))?;
    lock.try_lock().map_err(|error| match error {
        TryLockError::WouldBlock => {
            unusable(folder)(io::Error::other("it is in use by another server or program"))
        }
        TryLockError::Error(error) => unusable(folder)(error),
    })?;
    take_over(folder).map_err(unusable(folder))?;
    Ok(lock)
}

pub fn unusable(folder: &Path) -> impl Fn(io::Error) -> Error {
    move |cause| {
        Error::new(
            ErrorKind::Unusable,
            format!("cannot use the data folder {}: {cause}", folder.display()),
        )
    }
}

/// Syncs the folder and its parent too: after a power loss, synced files must still have a path.
pub fn mark_created(folder: &Path) -> io::Result<()> {
    File::open(folder)?.sync_all()?;
    File::create(folder.join(CREATED))?.sync_all()?;
    File::open(folder)?.sync_all()?;
    File::open(folder.join(".."))?.sync_all()
}

/// An empty store in its place would look like a restore that had lost everything.
pub fn check_none_was_begun(folder: &Path) -> io::Result<()> {
    if folder.join(BUILDING).try_exists()? {
        return Err(io::Error::other("a restore into it did not finish; run that again"));
    }
    Ok(())
}

/// Moves a store that has been built into place, if there is one. Safe to repeat.
pub fn take_over(folder: &Path) -> io::Result<()> {
    let (built, replaced) = (folder.join(BUILT), folder.join(REPLACED));
    if !built.try_exists()? {
        return Ok(());
    }
    File::open(folder)?.sync_all()?;
    for part in PARTS {
        if !built.join(part).try_exists()? {
            continue;
        }
        if folder.join(part).try_exists()? {
            fs::create_dir_all(&replaced)?;
            fs::rename(folder.join(part), replaced.join(part))?;
            File::open(&replaced)?.sync_all()?;
        }
        fs::rename(built.join(part), folder.join(part))?;
    }
    mark_created(folder)?;
    fs::remove_dir_all(built)?;
    File::open(folder)?.sync_all()
}
