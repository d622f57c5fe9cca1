//! The packed rows that were last looked up, missing ones included. The engine keeps only what has
//! changed, so without this a row that every job of a batch consults would cost a round trip each.

use std::sync::atomic::{AtomicU64, Ordering};

use anabranch_types::Result;
use bytes::Bytes;
use quick_cache::Weighter;

const CACHE_BYTES: u64 = 2 << 20;
const ROW_OVERHEAD_BYTES: usize = 128;

pub struct Cache {
    /// A row is filed under the number of writes that had ended when its look-up began. So an
    /// answer that a write has overtaken is never found again.
    rows: quick_cache::sync::Cache<(u64, Bytes), Option<Bytes>, RowBytes>,
    writes: AtomicU64,
}

#[derive(Clone)]
struct RowBytes;

impl Weighter<(u64, Bytes), Option<Bytes>> for RowBytes {
    fn weight(&self, (_, key): &(u64, Bytes), value: &Option<Bytes>) -> u64 {
        (key.len() + value.as_ref().map_or(0, Bytes::len) + ROW_OVERHEAD_BYTES) as u64
    }
}

impl Default for Cache {
    fn default() -> Cache {
        let most_rows = CACHE_BYTES as usize / ROW_OVERHEAD_BYTES;
        let rows = quick_cache::sync::Cache::with_weighter(most_rows, CACHE_BYTES, RowBytes);
        Cache { rows, writes: AtomicU64::new(0) }
    }
}

impl Cache {
    /// One miss fetches all the keys, so that the values are those of one moment.
    pub fn get(
        &self,
        keys: &[Bytes],
        fetch: impl FnOnce() -> Result<Vec<Option<Bytes>>>,
    ) -> Result<Vec<Option<Bytes>>> {
        let writes = self.writes.load(Ordering::SeqCst);
        if let Some(values) = keys.iter().map(|key| self.rows.get(&(writes, key.clone()))).collect()
        {
            return Ok(values);
        }
        let values = fetch()?;
        for (key, value) in keys.iter().zip(&values) {
            self.rows.insert((writes, key.clone()), value.clone());
        }
        Ok(values)
    }

    /// The store calls this after each packed write, before that write returns.
    pub fn clear(&self) {
        self.writes.fetch_add(1, Ordering::SeqCst);
        self.rows.clear();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_answer_is_kept_until_the_next_write_unless_a_write_overtook_it() {
        let (cache, keys) = (Cache::default(), [Bytes::from("key")]);
        let value = |text: &'static str| Ok(vec![Some(Bytes::from(text))]);
        let overtaken = || {
            cache.clear();
            value("old")
        };
        assert_eq!(cache.get(&keys, overtaken), value("old"));
        assert_eq!(cache.get(&keys, || value("new")), value("new"));
        assert_eq!(cache.get(&keys, || value("not asked for")), value("new"));
        cache.clear();
        assert_eq!(cache.get(&keys, || value("newest")), value("newest"));
    }
}
