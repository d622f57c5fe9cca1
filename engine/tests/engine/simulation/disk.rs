//! A store that does all that its contract allows. Its reads fail, its writes fail and land or not,
//! it runs short of room, and it may delete ranges late. It also lets the writer and the packer run
//! in the middle of another's read.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use anabranch_engine::store::{Budget, KeyRange, Rows, Space, WriteBatch};
use anabranch_engine::{MemoryStore, Stepper, Store};
use anabranch_types::{Error, Result};
use bytes::Bytes;
use parking_lot::Mutex;

use super::dice::Dice;
use super::flaw::Flaw;

pub const NO_ROOM: &str = "the disk is full";

pub struct Disk {
    /// One call in this many fails. None does at 0.
    pub odds: AtomicUsize,
    pub stepper: Mutex<Option<Stepper>>,
    /// Sizes decide when a pack begins, so they too must follow from the seed.
    pub bytes_written: AtomicUsize,
    pub groups_landed: AtomicUsize,
    /// What has landed, for checks that must meet no fault.
    pub rows: Arc<MemoryStore>,
    dice: Arc<Dice>,
    flaw: Option<Flaw>,
    /// For each space, a write that failed and whose fate is still open.
    in_doubt: [Mutex<Option<WriteBatch>>; 2],
    last_group: Mutex<Option<Bytes>>,
    /// How often the disk has filled up or got room again. It is odd while the disk is full.
    room_changes: AtomicUsize,
    /// Whether packed ranges stay for a while after their delete, as they do in PostgreSQL.
    deletes_late: bool,
    dropped: Mutex<Dropped>,
}

/// The packed ranges that the engine has deleted, in order.
#[derive(Default)]
struct Dropped {
    ranges: Vec<KeyRange>,
    /// The rows of this many are gone.
    reclaimed: usize,
}

impl Disk {
    pub fn new(dice: Arc<Dice>, flaw: Option<Flaw>, rows: MemoryStore) -> Disk {
        Disk {
            odds: AtomicUsize::default(),
            stepper: Mutex::default(),
            bytes_written: AtomicUsize::default(),
            groups_landed: AtomicUsize::default(),
            rows: Arc::new(rows),
            deletes_late: dice.one_in(2),
            dice,
            flaw,
            in_doubt: Default::default(),
            last_group: Mutex::default(),
            room_changes: AtomicUsize::default(),
            dropped: Mutex::default(),
        }
    }

    pub fn crash(&self) {
        self.stepper.lock().take();
        [Space::Journal, Space::Packed].into_iter().for_each(|space| self.settle(space));
        let last_group = self.last_group.lock().take();
        if let Some(key) = last_group.filter(|_| self.flaw == Some(Flaw::LosesLastWrite)) {
            let lost = WriteBatch { rows: vec![(key, None)], ..WriteBatch::default() };
            self.rows.write(Space::Journal, lost).unwrap();
        }
    }

    /// While the disk is full, gives a number that tells this shortage from every other.
    pub fn shortage(&self) -> Option<usize> {
        Some(self.room_changes.load(Ordering::Relaxed)).filter(|changes| changes % 2 == 1)
    }

    pub fn set_full(&self, is_full: bool) {
        let is_change = is_full != self.shortage().is_some();
        self.room_changes.fetch_add(is_change.into(), Ordering::Relaxed);
    }

    /// Deletes the rows of the next range that has been dropped. Gives false if there is none.
    pub fn reclaim(&self) -> bool {
        let mut dropped = self.dropped.lock();
        let Some(range) = dropped.ranges.get(dropped.reclaimed).cloned() else { return false };
        dropped.reclaimed += 1;
        let batch = WriteBatch { delete_ranges: vec![range], ..WriteBatch::default() };
        self.rows.write(Space::Packed, batch).unwrap();
        true
    }

    fn settle(&self, space: Space) {
        if let Some(batch) = self.in_doubt[space as usize].lock().take()
            && self.dice.one_in(2)
        {
            self.land(space, batch);
        }
    }

    fn land(&self, space: Space, mut batch: WriteBatch) {
        if space == Space::Packed {
            let ranges = &mut self.dropped.lock().ranges;
            ranges.append(&mut batch.delete_ranges);
            for (key, _) in batch.rows.iter().filter(|(_, value)| value.is_some()) {
                let is_dropped = ranges.iter().any(|range| range.contains(key));
                assert!(!is_dropped, "{key:?} was written after its range was deleted");
            }
            batch.rows.retain(|(key, value)| match self.flaw {
                Some(Flaw::LosesRows(tag)) => key[0] != tag || value.is_none(),
                Some(Flaw::KeepsRows(tag)) => key[0] != tag || value.is_some(),
                _ => true,
            });
        }
        let is_group = space == Space::Journal && batch.rows.iter().any(|(_, it)| it.is_some());
        self.groups_landed.fetch_add(is_group.into(), Ordering::Relaxed);
        self.rows.write(space, batch).unwrap();
        while !self.deletes_late && self.reclaim() {}
    }

    fn may_fail(&self) -> Result<()> {
        match self.odds.load(Ordering::Relaxed) {
            odds if odds > 0 && self.dice.one_in(odds) => Err(Error::unavailable("a fault")),
            _ => Ok(()),
        }
    }

    fn read<T>(&self, read: impl FnOnce() -> Result<T>) -> Result<T> {
        self.may_fail()?;
        self.race();
        let found = read();
        self.race();
        found
    }

    fn race(&self) {
        if self.deletes_late && self.dice.one_in(100) {
            self.reclaim();
        }
        // The lock is taken already if it is the writer that reads.
        if let Some(stepper) = self.stepper.try_lock().as_deref_mut().and_then(Option::as_mut) {
            while self.dice.one_in(4) {
                stepper.commit(usize::MAX);
                stepper.pack();
            }
        }
    }
}

impl Store for Disk {
    fn get(&self, space: Space, keys: &[Bytes]) -> Result<Vec<Option<Bytes>>> {
        self.read(|| self.rows.get(space, keys))
    }

    fn scan(&self, space: Space, range: &KeyRange, budget: Budget) -> Result<Rows> {
        self.read(|| self.rows.scan(space, range, budget))
    }

    fn write(&self, space: Space, batch: WriteBatch) -> Result<()> {
        let mut in_doubt = self.in_doubt[space as usize].lock();
        assert!(in_doubt.is_none(), "a write came after a failure and before recovery");
        if self.flaw == Some(Flaw::FailsWhenFull) {
            self.check_room()?;
        }
        let values = batch.rows.iter().filter_map(|(_, value)| value.as_ref());
        self.bytes_written.fetch_add(values.map(Bytes::len).sum(), Ordering::Relaxed);
        let result = self.may_fail();
        if result.is_err() {
            // Either it is in place already, or that is decided later.
            if !self.dice.one_in(3) {
                *in_doubt = Some(batch);
                return result;
            }
            *in_doubt = Some(WriteBatch::default());
        }
        if space == Space::Journal {
            *self.last_group.lock() = batch.rows.first().map(|(key, _)| key.clone());
        }
        self.land(space, batch);
        result
    }

    fn recover(&self, space: Space) -> Result<()> {
        self.may_fail()?;
        self.settle(space);
        Ok(())
    }

    fn close(&self) {}

    fn check_room(&self) -> Result<()> {
        if self.shortage().is_some() && self.flaw != Some(Flaw::HidesShortage) {
            return Err(Error::unavailable(NO_ROOM));
        }
        Ok(())
    }
}
