//! Moves packed rows from one store to another in large batches, around any that cannot be read.

use std::sync::mpsc::{Receiver, SyncSender};

use anabranch_types::{ErrorKind, Result};
use bytes::Bytes;

use super::overlay::{Overlay, TakeRow};
use super::pipe::{pipe, send};
use crate::schema::{codec, successor};
use crate::store::{Budget, KeyRange, Space, Store, WriteBatch, every_key};

const BATCH_BYTES: usize = 32 << 20;
const SCAN_BUDGET: Budget = Budget { rows: 8_192, bytes: 1 << 20 };
/// How many bytes of a key the search for the end of damage narrows down.
const SEARCHED_KEY_BYTES: usize = 64;

/// Lets `fill` add rows to a store. One batch is written while the next is gathered.
pub fn load<T>(store: &dyn Store, fill: impl FnOnce(&mut Loader) -> Result<T>) -> Result<T> {
    let gather = |batches| {
        let mut loader = Loader { batches, rows: Vec::new(), bytes: 0 };
        let filled = fill(&mut loader)?;
        loader.flush().map(|()| filled)
    };
    let write = |batches: Receiver<_>| {
        batches.into_iter().try_for_each(|batch| store.write(Space::Packed, batch))
    };
    pipe(0, gather, write).map(|(filled, ())| filled)
}

pub struct Loader {
    batches: SyncSender<WriteBatch>,
    rows: Vec<(Bytes, Option<Bytes>)>,
    bytes: usize,
}

impl Loader {
    /// A later row replaces an earlier one with the same key, and `None` deletes it.
    pub fn add(&mut self, key: Bytes, stored: Option<Bytes>) -> Result<()> {
        if self.bytes >= BATCH_BYTES || self.rows.last().is_some_and(|(last, _)| *last >= key) {
            self.flush()?;
        }
        self.bytes +=
            key.len() + stored.as_ref().map_or(0, Bytes::len) + size_of::<(Bytes, Bytes)>();
        self.rows.push((key, stored));
        Ok(())
    }

    pub fn delete(&mut self, delete_ranges: Vec<KeyRange>) -> Result<()> {
        self.flush()?;
        send(&self.batches, WriteBatch { delete_ranges, rows: Vec::new() })
    }

    fn flush(&mut self) -> Result<()> {
        self.bytes = 0;
        let rows = std::mem::take(&mut self.rows);
        send(&self.batches, WriteBatch { rows, delete_ranges: Vec::new() })
    }
}

/// Shows `take` every packed row that is whole, with the pack of the `journal` merged in, and says
/// what is not whole. `progress` is told of bytes as they are read.
pub fn read_around_damage(
    store: &dyn Store,
    journal: WriteBatch,
    progress: &dyn Fn(u64),
    mut take: impl TakeRow,
) -> Result<Vec<String>> {
    let (mut rest, mut overlay, mut damage) = (every_key(), Overlay::new(journal), Vec::new());
    while !rest.is_empty() {
        let scan = |budget| store.scan(Space::Packed, &rest, budget);
        match scan(SCAN_BUDGET).or_else(|_| scan(Budget::rows(1))) {
            Ok(rows) => {
                rest.start = rows.last().map_or(rest.end.clone(), |(key, _)| successor(key));
                progress(rows.iter().map(|(key, stored)| (key.len() + stored.len()) as u64).sum());
                for (key, stored) in rows {
                    match codec::unseal(&key, &stored) {
                        Ok(_) => overlay.add(key, stored, &mut take)?,
                        Err(error) => damage.push(error.to_string()),
                    }
                }
            }
            // A failure of the disk or the system says nothing about the data, so none is given up.
            Err(error) if *error.kind() != ErrorKind::Corrupt => return Err(error),
            Err(error) => {
                let next = next_readable(store, &rest);
                damage.push(format!("{error} (the rows after key {})", rest.start.escape_ascii()));
                rest.start = next;
            }
        }
    }
    overlay.finish(&mut take).map(|()| damage)
}

/// Damage hides its own keys, so its end is found by trying: in ever longer strides until a read
/// succeeds, and then by bisecting the last stride, a byte at a time.
fn next_readable(store: &dyn Store, rest: &KeyRange) -> Bytes {
    let is_readable = |key: &[u8]| {
        store
            .scan(Space::Packed, &(Bytes::copy_from_slice(key)..rest.end.clone()), Budget::rows(1))
            .is_ok()
    };
    let mut bad = rest.start.to_vec();
    bad.resize(bad.len().max(SEARCHED_KEY_BYTES), 0);
    let raised = |key: &[u8], at: usize, byte: u8| [&key[..at], &[byte]].concat();
    let mut strides =
        (0..bad.len()).rev().flat_map(|at| (bad[at]..u8::MAX).map(move |byte| (at, byte + 1)));
    let Some((at, byte)) = strides.find(|(at, byte)| is_readable(&raised(&bad, *at, *byte))) else {
        return rest.end.clone();
    };
    let mut good = raised(&bad, at, byte);
    let mut prefix = raised(&bad, at, byte - 1);
    while prefix.len() < SEARCHED_KEY_BYTES {
        let bytes: Vec<u8> = (1..=u8::MAX).collect();
        let key = |byte: u8| raised(&prefix, prefix.len(), byte);
        let unreadable =
            bytes.partition_point(|byte| key(*byte) <= rest.start || !is_readable(&key(*byte)));
        good = bytes.get(unreadable).map_or(good, |byte| key(*byte));
        prefix.push(unreadable as u8);
    }
    good.into()
}
