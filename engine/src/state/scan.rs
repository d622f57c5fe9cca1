//! Ordered scans over the layers and the store.

use std::collections::BTreeMap;

use anabranch_types::Result;
use bytes::Bytes;
use serde::de::DeserializeOwned;

use super::layer::Layer;
use super::view::View;
use crate::clock::Stamp;
use crate::schema::{Address, Head, Keys, RowBytes, codec, keys, successor};
use crate::store::{Budget, Direction, KeyRange};

/// The most that one round of a scan copies from each source.
const MAX_STRIDE: usize = 4096;

/// A source's first rows in a range, deletions included.
type Rows<T> = Vec<(RowBytes, Option<T>)>;

impl View<'_> {
    /// The first `limit` rows of a range.
    pub fn scan<V: DeserializeOwned>(
        &self,
        keys: Keys<V>,
        limit: usize,
    ) -> Result<Vec<(Bytes, V)>> {
        decode_all(self.scan_encoded(keys.range, limit)?)
    }

    /// Does the same from either end of the range.
    pub fn scan_towards<V: DeserializeOwned>(
        &self,
        direction: Direction,
        keys: Keys<V>,
        limit: usize,
    ) -> Result<Vec<(Bytes, V)>> {
        decode_all(self.scan_encoded_towards(direction, keys.range, limit)?)
    }

    /// Does what [`View::scan`] does, for rows that were all written at `stamp` or later. If that is since the last
    /// pack, it does not need the store.
    pub fn scan_written_since<V: DeserializeOwned>(
        &self,
        stamp: Stamp,
        keys: Keys<V>,
        limit: usize,
    ) -> Result<Vec<(Bytes, V)>> {
        if stamp > self.packed_through() {
            let no_store = |_: &KeyRange, _| Ok(Vec::new());
            let rows =
                self.merge(Direction::Ascending, keys.range.clone(), limit, first_rows, no_store)?;
            // A layer may have been packed and let go of meanwhile.
            if stamp > self.packed_through() {
                return decode_all(rows);
            }
        }
        self.scan(keys, limit)
    }

    /// Everything up to this stamp is in the store.
    pub fn packed_through(&self) -> Stamp {
        let mut oldest = Stamp::default();
        self.for_unpacked_layers(|layer| oldest = layer.begins_after);
        oldest
    }

    pub fn first<V: DeserializeOwned>(&self, keys: Keys<V>) -> Result<Option<V>> {
        Ok(self.scan(keys, 1)?.pop().map(|(_, value)| value))
    }

    /// Every value of a range, for those that the caller needs whole.
    pub fn all<V: DeserializeOwned>(&self, keys: Keys<V>) -> Result<Vec<V>> {
        Ok(self.scan(keys, usize::MAX)?.into_iter().map(|(_, value)| value).collect())
    }

    pub(super) fn scan_encoded(
        &self,
        range: KeyRange,
        limit: usize,
    ) -> Result<Vec<(RowBytes, RowBytes)>> {
        self.scan_encoded_towards(Direction::Ascending, range, limit)
    }

    fn scan_encoded_towards(
        &self,
        direction: Direction,
        range: KeyRange,
        limit: usize,
    ) -> Result<Vec<(RowBytes, RowBytes)>> {
        self.check_may_block()?;
        let recent = if direction == Direction::Ascending { first_rows } else { last_rows };
        self.merge(
            direction,
            range,
            limit,
            recent,
            self.packed(direction, |_, value| Ok(value.into())),
        )
    }

    pub fn scan_heads(
        &self,
        keys: Keys<Head>,
        limit: usize,
    ) -> Result<Vec<(Bytes, (Address, Head))>> {
        self.check_may_block()?;
        let packed = self.packed(Direction::Ascending, |key, value| codec::decode(key, value));
        let heads = self.merge(Direction::Ascending, keys.range, limit, first_heads, packed)?;
        let named = |(key, head): (RowBytes, Head)| {
            let address = keys::address_of_head(&key)
                .ok_or_else(|| codec::damaged(&key, "has no stream's name"))?;
            Ok((key.to_bytes(), (address, head)))
        };
        heads.into_iter().map(named).collect()
    }

    /// The store, as a source for [`View::merge`].
    fn packed<T>(
        &self,
        direction: Direction,
        decode: impl Fn(&[u8], &[u8]) -> Result<T>,
    ) -> impl Fn(&KeyRange, usize) -> Result<Rows<T>> {
        move |range, stride| {
            let open = |(key, stored): (Bytes, Bytes)| {
                Ok((key[..].into(), Some(decode(&key, codec::unseal(&key, &stored)?)?)))
            };
            self.scan_packed_towards(direction, range, Budget::rows(stride))?
                .into_iter()
                .map(open)
                .collect()
        }
    }

    /// Takes a stride of rows from each source, and trusts the merge up to where the first of them
    /// was cut short. The stride doubles for as long as deleted rows get in the way.
    fn merge<T>(
        &self,
        direction: Direction,
        mut range: KeyRange,
        limit: usize,
        recent: impl Fn(&Layer, &KeyRange, usize) -> Rows<T>,
        packed: impl Fn(&KeyRange, usize) -> Result<Rows<T>>,
    ) -> Result<Vec<(RowBytes, T)>> {
        let (mut found, mut stride) = (Vec::new(), limit.min(MAX_STRIDE));
        while found.len() < limit && range.start < range.end {
            let mut round =
                Round { rows: BTreeMap::new(), known: range.clone(), stride, direction };
            self.for_unpacked_layers(|layer| round.lay_under(recent(layer, &round.known, stride)));
            round.lay_under(packed(&round.known, stride)?);

            let Round { rows, known, .. } = round;
            let (rows, room) = (rows.into_iter(), limit - found.len());
            let unless_deleted = |(key, value): (RowBytes, Option<T>)| Some((key, value?));
            if direction == Direction::Ascending {
                let rows = rows.take_while(|(key, _)| key[..] < known.end[..]);
                found.extend(rows.filter_map(unless_deleted).take(room));
                range.start = known.end;
            } else {
                let rows = rows.rev().take_while(|(key, _)| key[..] >= known.start[..]);
                found.extend(rows.filter_map(unless_deleted).take(room));
                range.end = known.start;
            }
            stride = (stride * 2).min(MAX_STRIDE);
        }
        Ok(found)
    }
}

fn decode_all<V: DeserializeOwned>(rows: Vec<(RowBytes, RowBytes)>) -> Result<Vec<(Bytes, V)>> {
    rows.into_iter()
        .map(|(key, value)| Ok((key.to_bytes(), codec::decode(&key, &value)?)))
        .collect()
}

fn first_rows(layer: &Layer, range: &KeyRange, stride: usize) -> Rows<RowBytes> {
    let rows = layer.rows.range(RowBytes::from(&range.start[..])..range.end[..].into());
    rows.take(stride).map(|(key, change)| (key.clone(), change.value.clone())).collect()
}

fn last_rows(layer: &Layer, range: &KeyRange, stride: usize) -> Rows<RowBytes> {
    let rows = layer.rows.range(RowBytes::from(&range.start[..])..range.end[..].into());
    rows.rev().take(stride).map(|(key, change)| (key.clone(), change.value.clone())).collect()
}

/// Heads are hashed, so a layer is searched whole. That is bounded by the size of a pack, and
/// appends far outnumber scans.
fn first_heads(layer: &Layer, range: &KeyRange, stride: usize) -> Rows<Head> {
    let mut key = Vec::new();
    let is_in_range = |(address, _): &(&Address, _)| {
        keys::write_head(&mut key, address);
        (&range.start[..]..&range.end[..]).contains(&&key[..])
    };
    let mut heads: Vec<_> = layer.heads.iter().filter(is_in_range).collect();
    if heads.len() > stride {
        heads.select_nth_unstable_by_key(stride, |(address, _)| keys::head_order(address));
        heads.truncate(stride);
    }
    heads
        .into_iter()
        .map(|(address, head)| (keys::head(address).into_row_bytes(), head.as_deref().cloned()))
        .collect()
}

struct Round<T> {
    rows: BTreeMap<RowBytes, Option<T>>,
    /// The range in which every source so far has been read in full.
    known: KeyRange,
    stride: usize,
    direction: Direction,
}

impl<T> Round<T> {
    fn lay_under(&mut self, older: Rows<T>) {
        // A source that gave a whole stride may have more.
        let keys = older.iter().map(|(key, _)| key).filter(|_| older.len() == self.stride);
        match self.direction {
            Direction::Ascending => {
                if let Some(last) = keys.max() {
                    self.known.end = successor(last);
                }
            }
            Direction::Descending => {
                if let Some(last) = keys.min() {
                    self.known.start = last.to_bytes();
                }
            }
        }
        for (key, value) in older {
            self.rows.entry(key).or_insert(value);
        }
    }
}
