use std::collections::BTreeMap;

use anabranch_types::Result;
use bytes::Bytes;
use parking_lot::RwLock;

use super::{Budget, KeyRange, Rows, Space, Store, WriteBatch};

/// Keeps everything for as long as it lives, so one engine after another can open it.
#[derive(Default)]
pub struct MemoryStore {
    spaces: [RwLock<BTreeMap<Bytes, Bytes>>; 2],
}

impl Store for MemoryStore {
    fn get(&self, space: Space, keys: &[Bytes]) -> Result<Vec<Option<Bytes>>> {
        let rows = self.spaces[space as usize].read();
        Ok(keys.iter().map(|key| rows.get(key).cloned()).collect())
    }

    fn scan(&self, space: Space, range: &KeyRange, budget: Budget) -> Result<Rows> {
        let rows = self.spaces[space as usize].read();
        let rows = rows.range(range.start.clone()..).take_while(|(key, _)| **key < range.end);
        Ok(budget.take(rows.map(|(key, value)| (key.clone(), value.clone()))))
    }

    fn scan_backwards(&self, range: &KeyRange, budget: Budget) -> Result<Rows> {
        let rows = self.spaces[Space::Packed as usize].read();
        let rows =
            rows.range(..range.end.clone()).rev().take_while(|(key, _)| **key >= range.start);
        Ok(budget.take(rows.map(|(key, value)| (key.clone(), value.clone()))))
    }

    fn write(&self, space: Space, batch: WriteBatch) -> Result<()> {
        let mut rows = self.spaces[space as usize].write();
        for range in batch.delete_ranges {
            rows.extract_if(range, |_, _| true).for_each(drop);
        }
        for (key, value) in batch.rows {
            match value {
                // A pack's rows share their blocks, and one that stays must not keep a whole block.
                Some(value) => {
                    rows.insert(Bytes::copy_from_slice(&key), Bytes::copy_from_slice(&value))
                }
                None => rows.remove(&key),
            };
        }
        Ok(())
    }

    fn recover(&self, _: Space) -> Result<()> {
        Ok(())
    }

    fn close(&self) {}

    fn export(&self, take: &mut dyn FnMut(Bytes, Bytes) -> Result<()>) -> Result<()> {
        let rows = self.spaces[Space::Packed as usize].read().clone();
        rows.into_iter().try_for_each(|(key, value)| take(key, value))
    }
}
