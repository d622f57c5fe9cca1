//! Works out which streams of format 1 are runs, once all rows have been rewritten, and indexes them.

use anabranch_types::Result;
use foldhash::HashSet;

use crate::schema::{Head, Key, Reference, codec, keys};
use crate::state::bulk::{for_each_page, write};
use crate::state::rebuild_run_index;
use crate::store::Store;

/// A head was rewritten as a run unless its own fields ruled that out. Only the links and job records
/// of other streams say which of those are children. If this is stopped, it can start over.
pub fn index_runs(store: &dyn Store) -> Result<()> {
    let mut children = HashSet::default();
    for_each_page(store, keys::all_references().all().range, |rows| {
        children.extend(rows.iter().filter_map(|(key, stored)| {
            let link: Reference = codec::open(key, stored).ok()?;
            let is_of_another = link.id.0 != keys::first_number(key);
            (is_of_another && (link.linked || link.owns_job)).then_some(link.id)
        }));
        Ok(())
    })?;
    for heads in keys::all_heads() {
        for_each_page(store, heads.all().range, |rows| {
            let unlisted = rows.into_iter().filter_map(|(key, stored)| {
                let head: Head = codec::open(&key, &stored).ok()?;
                let is_child = head.is_run && children.contains(&head.id);
                is_child.then(|| Key::from_scan(&key).row(&Head { is_run: false, ..head }))
            });
            write(store, unlisted.collect::<Result<_>>()?)
        })?;
    }
    rebuild_run_index(store)
}
