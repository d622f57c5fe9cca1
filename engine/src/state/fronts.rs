//! The first rows of the indexes that are consumed from the front: ready jobs, leases and timers.
//!
//! What has been consumed leaves tombstones, and a scan from the start would step over all of
//! them each time. So the writer keeps the front of each index in memory, and scans on only from
//! where that ends. It is a cache, and can be dropped at any time.

use std::collections::BTreeMap;

use anabranch_types::Result;
use bytes::Bytes;
use foldhash::HashMap;

use super::{Short, View, keys};
use crate::store::KeyRange;

const FRONT_ROWS: usize = 512;
const MAX_FRONTS: usize = 512;

#[derive(Default)]
pub struct Fronts(HashMap<Bytes, Front>);

struct Front {
    /// Every row of the index that sorts before `unread`.
    rows: BTreeMap<Short, Short>,
    unread: KeyRange,
}

impl Fronts {
    pub(super) fn first<V>(
        &mut self,
        index: &keys::Key<V>,
        view: View,
    ) -> Result<Option<(Short, Short)>> {
        if !self.0.contains_key(index.as_bytes()) {
            self.make_room();
            let front = Front { rows: BTreeMap::new(), unread: index.all().range };
            self.0.insert(index.clone().into_bytes(), front);
        }
        self.0.get_mut(index.as_bytes()).map_or(Ok(None), |front| front.first(view))
    }

    fn make_room(&mut self) {
        if self.0.len() >= MAX_FRONTS {
            let mut keep = false;
            self.0.retain(|_, _| {
                keep = !keep;
                keep
            });
        }
    }

    pub(super) fn observe(&mut self, key: &Short, value: Option<&Short>) {
        let prefix = keys::front_prefix_len(key).and_then(|len| key.get(..len));
        if let Some(front) = prefix.and_then(|prefix| self.0.get_mut(prefix)) {
            front.observe(key, value);
        }
    }
}

impl Front {
    fn first(&mut self, view: View) -> Result<Option<(Short, Short)>> {
        if self.rows.is_empty() && !self.unread.is_empty() {
            let rows = view.scan_encoded(self.unread.clone(), FRONT_ROWS)?;
            self.unread.start = match rows.get(FRONT_ROWS - 1) {
                Some((last, _)) => keys::successor(last),
                None => self.unread.end.clone(),
            };
            self.rows = rows.into_iter().collect();
        }
        Ok(self.rows.first_key_value().map(|(key, value)| (key.clone(), value.clone())))
    }

    fn observe(&mut self, key: &Short, value: Option<&Short>) {
        if key[..] >= self.unread.start[..] {
            return;
        }
        match value {
            Some(value) => self.rows.insert(key.clone(), value.clone()),
            None => self.rows.remove(key),
        };
        if self.rows.len() > FRONT_ROWS
            && let Some((evicted, _)) = self.rows.pop_last()
        {
            self.unread.start = evicted.to_bytes();
        }
    }
}
