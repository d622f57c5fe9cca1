//! Space that is kept back, so that a full disk can still be emptied.
//!
//! A delete frees nothing until it has been journalled, packed and compacted, and each of those
//! steps needs space first. The reserve is a file, because free space can be taken by any program.
//! It is allocated and never written, and a step is lent only as much of it as the disk lacks.

use std::fs::{File, OpenOptions};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anabranch_types::{Error, Result};
use parking_lot::Mutex;
use rustix::fs::{FallocateFlags, fallocate, fstatvfs};

const FILE_NAME: &str = "RESERVE";
const MIB: u64 = 1 << 20;
/// The size of the reserve at rest, unless that is more than a quarter of the disk.
const RESTING_BYTES: u64 = 24 * MIB;
/// Room for the journal to take deletes, on top of what their pack and compaction need.
const DELETES_BYTES: u64 = 8 * MIB;
/// The reserve grows in steps of this size, so that few commits pay for growing it.
const STEP_BYTES: u64 = 4 * MIB;
/// Ordinary writes stop when less than this is free, and resume when twice as much is.
const FLOOR_BYTES: u64 = 4 * MIB;
/// The reserve leaves this much free for small files, such as RocksDB's manifest.
const SLACK_BYTES: u64 = MIB;
/// Room for a compaction is held in the file only once less than this is free.
const TIGHT_BYTES: u64 = 2048 * MIB;

pub struct Reserve {
    path: PathBuf,
    folder: File,
    /// The size of the whole disk.
    pub capacity: u64,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Opened when it is first needed, so that a store that is only read gains no file.
    file: Option<File>,
    held: u64,
    /// What the running steps said that they may write.
    lent: u64,
    unpacked: u64,
    compaction: u64,
    shortfall: u64,
}

/// While this lives, the reserve does not take back the space that it lent.
pub struct Loan<'a> {
    reserve: &'a Reserve,
    bytes: u64,
}

impl Reserve {
    pub fn of(folder: &Path) -> io::Result<Reserve> {
        let (path, folder) = (folder.join(FILE_NAME), File::open(folder)?);
        let disk = fstatvfs(&folder)?;
        let capacity = disk.f_blocks.saturating_mul(disk.f_frsize);
        Ok(Reserve { path, folder, capacity, state: Mutex::default() })
    }

    /// The free space outside the reserve. Some file systems report no size at all.
    pub fn free_bytes(&self) -> Option<u64> {
        let disk = fstatvfs(&self.folder).ok().filter(|disk| disk.f_blocks > 0)?;
        Some(disk.f_bavail.saturating_mul(disk.f_frsize))
    }

    /// Makes the reserve cover a pack of this many bytes.
    pub fn cover_unpacked(&self, bytes: u64) {
        self.state.lock().unpacked = bytes;
    }

    /// Makes the reserve cover a compaction that writes this many bytes.
    pub fn cover_compaction(&self, bytes: u64) {
        self.state.lock().compaction = bytes;
    }

    /// Grows the reserve as far as it should and can. Fails if too little is then free.
    pub fn check(&self) -> Result<()> {
        let mut state = self.state.lock();
        let Some(free) = self.free_bytes() else { return Ok(()) };
        self.open(&mut state);
        let total = free.saturating_add(state.held);
        let wanted = self.wanted(&state, total);
        let floor = if state.shortfall > 0 { 2 * FLOOR_BYTES } else { FLOOR_BYTES };
        state.shortfall = (wanted + floor).saturating_sub(total);
        let affordable = wanted.min(total.saturating_sub(state.lent + SLACK_BYTES));
        if affordable > state.held {
            state.resize(affordable);
        } else if wanted < state.held && free < wanted + floor {
            state.resize(wanted);
        }
        if state.shortfall == 0 {
            return Ok(());
        }
        Err(Error::unavailable(format!(
            "No space left on device, but for the reserve {}: delete or trim streams, or free {} \
             MiB of that disk",
            self.path.display(),
            state.shortfall.div_ceil(MIB)
        )))
    }

    /// How much had to be freed, at the last check, for ordinary writes to resume.
    pub fn shortfall(&self) -> u64 {
        self.state.lock().shortfall
    }

    pub fn is_in_use(&self) -> bool {
        self.shortfall() > 0
    }

    /// The most that a step could be lent and still leave room for deletes.
    pub fn lendable(&self) -> u64 {
        let state = self.state.lock();
        let total = self.free_bytes().unwrap_or(u64::MAX).saturating_add(state.held);
        total.saturating_sub(state.lent + state.unpacked + DELETES_BYTES)
    }

    /// Whether a compaction and a pack fit side by side without a loan.
    pub fn has_room_to_compact(&self) -> bool {
        let state = self.state.lock();
        let needed = state.compaction + state.unpacked + FLOOR_BYTES;
        state.shortfall == 0 && self.free_bytes().is_none_or(|free| free >= needed)
    }

    /// Sees to it that `bytes` are free, as far as the reserve goes.
    pub fn lend(&self, bytes: u64) -> Loan<'_> {
        let mut state = self.state.lock();
        state.lent += bytes;
        let free = self.free_bytes().unwrap_or(u64::MAX);
        let lacking = (state.lent + SLACK_BYTES).saturating_sub(free);
        if lacking > 0 {
            self.open(&mut state);
            let rest = state.held.saturating_sub(lacking);
            state.resize(rest);
        }
        Loan { reserve: self, bytes }
    }

    /// Gives up what the reserve grew by under a load that has passed.
    pub fn shrink(&self) {
        let mut state = self.state.lock();
        let total = self.free_bytes().unwrap_or(u64::MAX).saturating_add(state.held);
        let wanted = self.wanted(&state, total);
        if wanted < state.held {
            state.resize(wanted);
        }
    }

    /// The right size for the reserve, when it and the free space make up `total`.
    fn wanted(&self, state: &State, total: u64) -> u64 {
        let compaction = if total < TIGHT_BYTES { state.compaction } else { 0 };
        let needed = (DELETES_BYTES + state.unpacked + compaction).next_multiple_of(STEP_BYTES);
        needed.max(RESTING_BYTES.min(self.capacity / 4))
    }

    fn open(&self, state: &mut State) {
        if state.file.is_none() {
            let file = OpenOptions::new().write(true).create(true).truncate(false).open(&self.path);
            state.file = file.ok();
            state.measure();
        }
    }
}

impl State {
    /// A failure is not reported. Where a file system cannot allocate, the space stays free
    /// instead, and [`Reserve::check`] keeps ordinary writes out of it all the same.
    fn resize(&mut self, bytes: u64) {
        let Some(file) = &self.file else { return };
        let _ = if bytes > self.held {
            fallocate(file, FallocateFlags::empty(), 0, bytes).map_err(io::Error::from)
        } else {
            file.set_len(bytes)
        };
        self.measure();
    }

    /// Counts blocks, because a copy of the folder may have a hole in place of the reserve.
    fn measure(&mut self) {
        let metadata = self.file.as_ref().and_then(|file| file.metadata().ok());
        self.held = metadata.map_or(0, |metadata| metadata.len().min(metadata.blocks() * 512));
    }
}

impl Drop for Loan<'_> {
    fn drop(&mut self) {
        self.reserve.state.lock().lent -= self.bytes;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_reserve_grows_with_what_is_unpacked_and_returns_to_its_resting_size() {
        let folder = tempfile::tempdir().unwrap();
        let reserve = Reserve::of(folder.path()).unwrap();
        let size = || folder.path().join(FILE_NAME).metadata().unwrap().len();
        reserve.check().unwrap();
        assert_eq!(size(), RESTING_BYTES);
        reserve.cover_unpacked(64 * MIB);
        reserve.check().unwrap();
        assert_eq!(size(), 64 * MIB + DELETES_BYTES);
        reserve.cover_unpacked(0);
        reserve.shrink();
        assert_eq!(size(), RESTING_BYTES);
    }
}
