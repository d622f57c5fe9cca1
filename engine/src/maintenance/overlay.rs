//! Lays the pack of a journal over a store's packed rows as they go by. What comes out is the rows
//! that the store would have with that pack written, in key order.

use anabranch_types::Result;
use bytes::Bytes;

use crate::store::{WriteBatch, every_key};

/// Takes a key and its stored value.
pub trait TakeRow: FnMut(Bytes, Bytes) -> Result<()> {}

impl<F: FnMut(Bytes, Bytes) -> Result<()>> TakeRow for F {}

pub struct Overlay {
    /// Its rows and its ranges are sorted.
    pack: WriteBatch,
    next_row: usize,
    next_range: usize,
}

impl Overlay {
    pub fn new(pack: WriteBatch) -> Overlay {
        Overlay { pack, next_row: 0, next_range: 0 }
    }

    /// Begins a new pass at this key.
    pub fn seek(&mut self, start: &[u8]) {
        self.next_row = self.pack.rows.partition_point(|(key, _)| key < start);
        self.next_range = 0;
    }

    /// Changes a row of the pack that has not been handed over yet.
    pub fn replace(&mut self, key: &Bytes, stored: Option<Bytes>) {
        if let Ok(at) = self.pack.rows.binary_search_by(|(other, _)| other.cmp(key)) {
            self.pack.rows[at].1 = stored;
        }
    }

    /// Takes the store's next row, and hands `take` all rows up to its key.
    pub fn add(&mut self, key: Bytes, stored: Bytes, take: &mut impl TakeRow) -> Result<()> {
        self.finish_before(&key, take)?;
        let WriteBatch { rows, delete_ranges } = &self.pack;
        while delete_ranges.get(self.next_range).is_some_and(|range| range.end <= key) {
            self.next_range += 1;
        }
        let is_outdated = rows.get(self.next_row).is_some_and(|(recent, _)| *recent == key)
            || delete_ranges.get(self.next_range).is_some_and(|range| range.start <= key);
        if is_outdated { Ok(()) } else { take(key, stored) }
    }

    /// Hands `take` the rest of the pack, once the store has no more rows.
    pub fn finish(&mut self, take: &mut impl TakeRow) -> Result<()> {
        self.finish_before(&every_key().end, take)
    }

    pub fn finish_before(&mut self, end: &[u8], take: &mut impl TakeRow) -> Result<()> {
        while let Some((key, stored)) = self.pack.rows.get(self.next_row)
            && key < end
        {
            self.next_row += 1;
            if let Some(stored) = stored {
                take(key.clone(), stored.clone())?;
            }
        }
        Ok(())
    }
}
