//! A walk over all the rows of one kind, for the audits.

use anabranch_types::Result;
use bytes::Bytes;
use serde::de::DeserializeOwned;

use crate::schema::Key;
use crate::state::View;

pub const ROWS_PER_SCAN: usize = 4_096;

pub fn for_each<V: DeserializeOwned>(
    view: View,
    index: Key<V>,
    mut visit: impl FnMut(Bytes, V) -> Result<()>,
) -> Result<()> {
    let mut after = Bytes::new();
    while let rows = view.scan(index.all().after(&after), ROWS_PER_SCAN)?
        && let Some((last, _)) = rows.last()
    {
        after = last.clone();
        rows.into_iter().try_for_each(|(key, value)| visit(key, value))?;
    }
    Ok(())
}
