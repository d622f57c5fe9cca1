//! Gathers a pack's rows in a few large blocks.
//!
//! A pack can have two small rows for each record. With an allocation for each key and each value,
//! making, sorting and freeing them would cost more than encoding them.

use std::ops::Range;

use anabranch_types::Result;
use bytes::Bytes;

use crate::schema::codec::{self, CHECKSUM_BYTES};

/// A store frees each block once it has taken its rows, so a pack is not held in memory twice.
const BLOCK_BYTES: usize = 256 << 10;

type Row = (Bytes, Option<Bytes>);

#[derive(Default)]
pub struct RowBuffer {
    rows: Vec<Row>,
    /// The keys of the open block. They lie apart from the values, so that a sort reads little memory.
    keys: Vec<u8>,
    values: Vec<u8>,
    /// Where each row of the open block lies. A delete has no value.
    places: Vec<(Range<usize>, Option<Range<usize>>)>,
}

impl RowBuffer {
    pub fn with_capacity(rows: usize) -> RowBuffer {
        RowBuffer { rows: Vec::with_capacity(rows), ..RowBuffer::default() }
    }

    /// Adds a row, with its checksum. `encode` adds the value, of about `bytes`, to the end of a vector.
    pub fn put(
        &mut self,
        key: &[u8],
        bytes: usize,
        encode: impl FnOnce(&mut Vec<u8>) -> Result<()>,
    ) -> Result<()> {
        let needed = bytes + CHECKSUM_BYTES;
        if self.values.capacity() - self.values.len() < needed {
            self.end_block();
            self.values.reserve_exact(needed.max(BLOCK_BYTES));
        }
        let start = self.values.len();
        encode(&mut self.values)?;
        self.values.extend(codec::checksum(key, &self.values[start..]));
        self.add(key, Some(start..self.values.len()));
        Ok(())
    }

    pub fn delete(&mut self, key: &[u8]) {
        self.add(key, None);
    }

    /// Gives the rows in the order they were added.
    pub fn finish(mut self) -> Vec<Row> {
        self.end_block();
        self.rows
    }

    fn add(&mut self, key: &[u8], value: Option<Range<usize>>) {
        let start = self.keys.len();
        self.keys.extend_from_slice(key);
        self.places.push((start..self.keys.len(), value));
    }

    fn end_block(&mut self) {
        let keys = Bytes::copy_from_slice(&self.keys);
        let values = Bytes::from(std::mem::take(&mut self.values));
        let places = self.places.drain(..);
        self.rows.extend(places.map(|(key, at)| (keys.slice(key), at.map(|at| values.slice(at)))));
        self.keys.clear();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_of_any_size_come_out_as_if_each_were_sealed_alone() {
        let sizes = [0, 7, BLOCK_BYTES - 20, 100, 3 * BLOCK_BYTES, 1, BLOCK_BYTES / 2];
        let (mut buffer, mut expected) = (RowBuffer::with_capacity(0), Vec::new());
        for (number, size) in (0..).zip(sizes) {
            let (key, deleted, value) = (vec![number; 3], vec![number; 5], vec![number; size]);
            // The size that is announced is only an estimate.
            buffer.put(&key, size / 2, |block| codec::encode_into(&value, block)).unwrap();
            buffer.delete(&deleted);
            let sealed = codec::seal(&key, &value).unwrap();
            expected.extend([(Bytes::from(key), Some(sealed)), (deleted.into(), None)]);
        }
        assert!(buffer.finish() == expected);
    }
}
