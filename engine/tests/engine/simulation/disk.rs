//! A store whose reads fail, whose writes fail in every way that the contract allows, and which
//! lets the writer and the packer run in the middle of another's read.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use anabranch_engine::store::{Budget, KeyRange, Rows, Space, WriteBatch};
use anabranch_engine::{MemoryStore, Stepper, Store};
use anabranch_types::{Error, Result};
use bytes::Bytes;
use parking_lot::Mutex;

use super::dice::Dice;

/// A breach of the store's contract, to show that the checker notices.
#[derive(Clone, Copy, PartialEq)]
pub enum Flaw {
    LosesLastWrite,
}

pub struct Disk {
    /// One call in this many fails. None does at 0.
    pub odds: AtomicUsize,
    pub stepper: Mutex<Option<Stepper>>,
    /// Sizes decide when a pack begins, so they too must follow from the seed.
    pub bytes_written: AtomicUsize,
    dice: Arc<Dice>,
    flaw: Option<Flaw>,
    rows: MemoryStore,
    /// For each space, a write that failed and whose fate is still open.
    in_doubt: [Mutex<Option<WriteBatch>>; 2],
    last_group: Mutex<Option<Bytes>>,
}

impl Disk {
    pub fn new(dice: Arc<Dice>, flaw: Option<Flaw>) -> Disk {
        let (odds, stepper, bytes_written, rows, in_doubt, last_group) = Default::default();
        Disk { odds, stepper, bytes_written, dice, flaw, rows, in_doubt, last_group }
    }

    pub fn crash(&self) {
        self.stepper.lock().take();
        [Space::Journal, Space::Packed].into_iter().for_each(|space| self.settle(space));
        if let Some(key) = self.last_group.lock().take().filter(|_| self.flaw.is_some()) {
            let lost = WriteBatch { rows: vec![(key, None)], ..WriteBatch::default() };
            self.rows.write(Space::Journal, lost).unwrap();
        }
    }

    fn settle(&self, space: Space) {
        if let Some(batch) = self.in_doubt[space as usize].lock().take()
            && self.dice.one_in(2)
        {
            self.rows.write(space, batch).unwrap();
        }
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

    /// The lock is taken already if it is the writer that reads.
    fn race(&self) {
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
        self.rows.write(space, batch).and(result)
    }

    fn recover(&self, space: Space) -> Result<()> {
        self.may_fail()?;
        self.settle(space);
        Ok(())
    }

    fn close(&self) {}
}
