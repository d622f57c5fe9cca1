//! Works out which streams of format 1 are runs, once all rows have been rewritten, and indexes them.

use anabranch_types::Result;
use foldhash::HashSet;

use crate::schema::{Head, Key, Reference, codec, keys};
use crate::state::bulk::{for_each_page, write};
use crate::state::rebuild_run_index;
use crate::store::{Budget, Space, Store};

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
            let mut changed = Vec::new();
            for (key, stored) in rows {
                let Ok(head) = codec::open::<Head>(&key, &stored) else { continue };
                let is_child = children.contains(&head.id);
                if head.is_run && is_child {
                    changed.push(Key::from_scan(&key).row(&Head { is_run: false, ..head })?);
                } else if !head.is_run
                    && !is_child
                    && !head.is_closed()
                    && !is_linked(store, &head)?
                {
                    // A plain job that nothing links becomes a run with its first output.
                    changed.push(Key::from_scan(&key).row(&Head { links: 0, ..head })?);
                }
            }
            write(store, changed)
        })?;
    }
    rebuild_run_index(store)
}

/// A backlink outlasts the trim of its link, for the views that are still reading the target.
fn is_linked(store: &dyn Store, head: &Head) -> Result<bool> {
    let backlinks = keys::backlinks(head.id).all().range;
    Ok(!store.scan(Space::Packed, &backlinks, Budget::rows(1))?.is_empty())
}
