//! What one transaction has read from the store.
//!
//! It serves two ends. A rule can fetch many rows in one call before it needs them one by one. And a
//! rule can be rehearsed on another thread, so that the writer then runs it with no call at all.

use std::cell::{Cell, RefCell};

use anabranch_types::{Result, StreamId};
use bytes::Bytes;
use foldhash::HashMap;

use crate::schema::Hold;
use crate::store::{Budget, KeyRange, Rows, Space, Store};

/// Past this, what is read is no longer kept.
const MAX_BYTES: usize = 16 << 20;
/// Reading this much counts as much work as changing one row.
const BYTES_PER_WORK: usize = 2 << 10;
/// A call to the store may cross a network. The writer counts this much work for each that it makes.
const WORK_PER_CALL: u64 = 40;

/// It stays true until the next layer is sealed: until then, all that has changed since it was read
/// is in the layers that a view reads first.
#[derive(Default)]
pub struct Fetched {
    /// How many layers had been sealed before the first read.
    pub(super) seals: u64,
    rows: RefCell<HashMap<Bytes, Option<Bytes>>>,
    scans: RefCell<HashMap<(KeyRange, usize, usize), Rows>>,
    /// What searches that are too long for the writer have found. It stays of use whatever has been sealed.
    pub(super) holds: RefCell<HashMap<StreamId, Result<Option<Hold>>>>,
    /// The writer has come to such a search, which its rehearsal had not made.
    pub(super) lacks_search: Cell<bool>,
    bytes: Cell<usize>,
    work: Cell<u64>,
    calls: Cell<u64>,
}

impl Fetched {
    pub(super) fn new(seals: u64) -> Fetched {
        Fetched { seals, ..Fetched::default() }
    }

    /// A measure of the scans that have been asked for. It is the same whether or not they were at
    /// hand, so that a rehearsal and the run that follows it stop at the same place.
    pub(super) fn work(&self) -> u64 {
        self.work.get()
    }

    /// The work of the calls that did go to the store.
    pub(super) fn work_of_calls(&self) -> u64 {
        self.calls.get() * WORK_PER_CALL
    }

    pub(super) fn extend(&mut self, other: Fetched) {
        self.rows.get_mut().extend(other.rows.into_inner());
        self.scans.get_mut().extend(other.scans.into_inner());
    }

    /// Gives `None` if the row has not been fetched.
    pub(super) fn at_hand(&self, key: &[u8]) -> Option<Option<Bytes>> {
        self.rows.borrow().get(key).cloned()
    }

    /// Fetches these rows in one call.
    pub(super) fn fetch(&self, store: &dyn Store, keys: Vec<Bytes>) -> Result<Vec<Option<Bytes>>> {
        self.calls.update(|calls| calls + 1);
        let values = store.get(Space::Packed, &keys)?;
        if self.has_room_for(values.iter().flatten().map(Bytes::len).sum()) {
            self.rows.borrow_mut().extend(keys.into_iter().zip(values.iter().cloned()));
        }
        Ok(values)
    }

    pub(super) fn scan(&self, store: &dyn Store, range: &KeyRange, budget: Budget) -> Result<Rows> {
        let scan = (range.clone(), budget.rows, budget.bytes);
        let known = self.scans.borrow().get(&scan).cloned();
        let is_new = known.is_none();
        self.calls.update(|calls| calls + u64::from(is_new));
        let rows = known.map_or_else(|| store.scan(Space::Packed, range, budget), Ok)?;
        let bytes: usize = rows.iter().map(|(key, value)| key.len() + value.len()).sum();
        self.count_bytes(BYTES_PER_WORK + bytes);
        if is_new && self.has_room_for(bytes) {
            self.scans.borrow_mut().insert(scan, rows.clone());
        }
        Ok(rows)
    }

    /// Counts the work of reading or decompressing this much.
    pub(super) fn count_bytes(&self, bytes: usize) {
        self.work.update(|work| work + (bytes / BYTES_PER_WORK) as u64);
    }

    pub(super) fn count_rows(&self, rows: usize) {
        self.work.update(|work| work + rows as u64);
    }

    fn has_room_for(&self, bytes: usize) -> bool {
        self.bytes.update(|kept| kept + bytes);
        self.bytes.get() <= MAX_BYTES
    }
}
