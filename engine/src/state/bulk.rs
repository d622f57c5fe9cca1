//! Reads and writes the packed rows of a store that no engine has open, to rebuild an index.

use anabranch_types::Result;
use bytes::Bytes;

use crate::schema::successor;
use crate::store::{Budget, KeyRange, Rows, Space, Store, WriteBatch};

pub const SCAN_BUDGET: Budget = Budget { rows: 1_024, bytes: 1 << 20 };

pub fn for_each_page(
    store: &dyn Store,
    mut rest: KeyRange,
    mut take: impl FnMut(Rows) -> Result<()>,
) -> Result<()> {
    while let rows = store.scan(Space::Packed, &rest, SCAN_BUDGET)?
        && let Some((last, _)) = rows.last()
    {
        rest.start = successor(last);
        take(rows)?;
    }
    Ok(())
}

pub fn write(store: &dyn Store, mut rows: Vec<(Bytes, Option<Bytes>)>) -> Result<()> {
    if rows.is_empty() {
        return Ok(());
    }
    rows.sort_by(|a, b| a.0.cmp(&b.0));
    store.write(Space::Packed, WriteBatch { rows, ..WriteBatch::default() })
}
