//! The first rows of the indexes that are consumed from the front: ready jobs, the turns of groups,
//! leases, alarms and chores.
//!
//! What has been consumed leaves tombstones, and a scan from the start would step over all of
//! them each time. So the writer keeps the front of each index in memory, and scans on only from
//! where that ends. It is a cache, and can be dropped at any time.

use std::collections::BTreeMap;

use anabranch_types::Result;
use bytes::Bytes;
use foldhash::HashMap;

use super::view::View;
use crate::schema::{Key, RowBytes, keys, successor};
use crate::store::KeyRange;

const ROWS_PER_INDEX: usize = 512;
const MAX_INDEXES: usize = 512;

/// The key of the map is the prefix of an index.
#[derive(Default)]
pub struct FirstRows(HashMap<Bytes, Front>);

struct Front {
    /// Every row of the index that sorts before `unread`.
    rows: BTreeMap<RowBytes, RowBytes>,
    unread: KeyRange,
}

impl FirstRows {
    pub fn clear(&mut self) {
        self.0.clear();
    }

    pub(super) fn first<V>(
        &mut self,
        index: &Key<V>,
        view: View,
    ) -> Result<Option<(&RowBytes, &RowBytes)>> {
        self.front(index).map_or(Ok(None), |front| front.first(view))
    }

    /// The rows that are at hand of an index whose first has been asked for.
    pub(super) fn at_hand<V>(
        &self,
        index: &Key<V>,
    ) -> impl Iterator<Item = (&RowBytes, &RowBytes)> {
        self.0.get(index.as_bytes()).into_iter().flat_map(|front| &front.rows)
    }

    pub(super) fn note_empty<V>(&mut self, index: &Key<V>) {
        if let Some(front) = self.front(index) {
            front.unread.start = front.unread.end.clone();
        }
    }

    pub(super) fn observe(&mut self, key: &RowBytes, value: Option<&RowBytes>) {
        if let Some(front) = keys::consumed_index(key).and_then(|index| self.0.get_mut(index)) {
            front.observe(key, value);
        }
    }

    fn front<V>(&mut self, index: &Key<V>) -> Option<&mut Front> {
        if !self.0.contains_key(index.as_bytes()) {
            self.make_room();
            let front = Front { rows: BTreeMap::new(), unread: index.all().range };
            self.0.insert(index.clone().into_bytes(), front);
        }
        self.0.get_mut(index.as_bytes())
    }

    /// Forgets every second queue. The indexes of the whole store, whose prefix is a tag alone, are
    /// read in every commit, so they stay.
    fn make_room(&mut self) {
        if self.0.len() >= MAX_INDEXES {
            let mut keep = false;
            self.0.retain(|prefix, _| {
                keep = !keep;
                keep || prefix.len() == 1
            });
        }
    }
}

impl Front {
    fn first(&mut self, view: View) -> Result<Option<(&RowBytes, &RowBytes)>> {
        if self.rows.is_empty() && !self.unread.is_empty() {
            let rows = view.scan_encoded(self.unread.clone(), ROWS_PER_INDEX)?;
            self.unread.start = match rows.get(ROWS_PER_INDEX - 1) {
                Some((last, _)) => successor(last),
                None => self.unread.end.clone(),
            };
            self.rows = rows.into_iter().collect();
        }
        Ok(self.rows.first_key_value())
    }

    fn observe(&mut self, key: &RowBytes, value: Option<&RowBytes>) {
        if key[..] >= self.unread.start[..] {
            return;
        }
        match value {
            Some(value) => self.rows.insert(key.clone(), value.clone()),
            None => self.rows.remove(key),
        };
        if self.rows.len() > ROWS_PER_INDEX
            && let Some((evicted, _)) = self.rows.pop_last()
        {
            self.unread.start = evicted.to_bytes();
        }
    }
}
