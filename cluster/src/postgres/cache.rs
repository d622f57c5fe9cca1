//! The packed rows that were last looked up, missing ones included. The engine keeps only what has
//! changed, so without this a row that every job of a batch consults would cost a round trip each.

use std::collections::HashMap;

use anabranch_types::Result;
use bytes::Bytes;
use parking_lot::Mutex;

const CACHE_BYTES: usize = 2 << 20;
const ROW_OVERHEAD_BYTES: usize = 128;

#[derive(Default)]
pub struct Cache(Mutex<Rows>);

#[derive(Default)]
struct Rows {
    values: HashMap<Bytes, Option<Bytes>>,
    bytes: usize,
    /// Keeps out the answer to a lookup that a write has overtaken.
    writes: u64,
}

impl Cache {
    pub fn get(
        &self,
        keys: &[Bytes],
        fetch: impl FnOnce() -> Result<Vec<Option<Bytes>>>,
    ) -> Result<Vec<Option<Bytes>>> {
        let rows = self.0.lock();
        if let Some(values) = keys.iter().map(|key| rows.values.get(key).cloned()).collect() {
            return Ok(values);
        }
        let writes = rows.writes;
        drop(rows);
        let values = fetch()?;
        let mut rows = self.0.lock();
        if rows.writes == writes {
            keys.iter().zip(&values).for_each(|(key, value)| rows.insert(key, value));
        }
        Ok(values)
    }

    /// Comes after each write, before that returns.
    pub fn clear(&self) {
        let mut rows = self.0.lock();
        *rows = Rows { writes: rows.writes + 1, ..Rows::default() };
    }
}

impl Rows {
    fn insert(&mut self, key: &Bytes, value: &Option<Bytes>) {
        if self.bytes >= CACHE_BYTES {
            *self = Rows { writes: self.writes, ..Rows::default() };
        }
        self.bytes += key.len() + value.as_ref().map_or(0, Bytes::len) + ROW_OVERHEAD_BYTES;
        self.values.insert(key.clone(), value.clone());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_answer_is_kept_unless_a_write_overtook_it() {
        let (cache, keys) = (Cache::default(), [Bytes::from("key")]);
        let value = |text: &'static str| Ok(vec![Some(Bytes::from(text))]);
        let overtaken = || {
            cache.clear();
            value("old")
        };
        assert_eq!(cache.get(&keys, overtaken), value("old"));
        assert_eq!(cache.get(&keys, || value("new")), value("new"));
        assert_eq!(cache.get(&keys, || value("not asked for")), value("new"));
    }
}
