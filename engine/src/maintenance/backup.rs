//! Writes a backup: the packed rows of one moment, with the journal that was ahead of them merged
//! in. So a restore gets each row once and in order, and can check it as it loads it.

use std::sync::Arc;

use anabranch_types::{Error, Result};
use bytes::Bytes;

use super::closed;
use super::overlay::Overlay;
use super::pages::PageWriter;
use crate::commit::{self, pack};
use crate::schema::{Progress, codec, keys, successor};
use crate::state::paging::PAGE_BYTES;
use crate::state::{Layer, State};
use crate::store::{Budget, Rows, Space, Store, WriteBatch};

/// Hands `take` a backup of a store that no engine has open. The store stays as it is, and the
/// backup has the store's format, so the release that wrote an older store can restore it.
pub fn backup_closed(store: Arc<dyn Store>, take: impl FnMut(Bytes) -> Result<()>) -> Result<()> {
    let (mut journal, is_whole) = closed::unpacked(&store)?;
    is_whole?;
    export(&*store, |_| Ok(std::mem::take(&mut journal)), take)
}

/// Hands `take` a backup of all that an engine has acknowledged, while its writes go on.
pub fn backup_open(state: &State, mut take: impl FnMut(Bytes) -> Result<()>) -> Result<()> {
    // The journal is read first. Whatever it has dropped by now is in the rows that are read later.
    let (acknowledged, mut journal) = (state.progress().group, Vec::new());
    let packed = commit::open_store(&*state.store)?.1.group.min(acknowledged);
    let mut rest = keys::journal().numbers(packed + 1..acknowledged + 1).range;
    while !rest.is_empty()
        && let groups = state.store.scan(Space::Journal, &rest, Budget::bytes(PAGE_BYTES))?
        && let Some((last, _)) = groups.last()
    {
        rest.start = successor(last);
        journal.extend(groups);
    }
    export(
        &*state.store,
        |checkpoint| pack_after(checkpoint, std::mem::take(&mut journal), acknowledged),
        |page| state.watchers.check_open().and_then(|()| take(page)),
    )
}

/// Packs the groups of `journal` that come after a checkpoint.
fn pack_after(checkpoint: Progress, journal: Rows, acknowledged: u64) -> Result<WriteBatch> {
    let mut ahead = Layer::after(checkpoint);
    let first = keys::journal().number(checkpoint.group + 1).into_bytes();
    for (key, stored) in journal.into_iter().filter(|(key, _)| *key >= first) {
        ahead.absorb(commit::next_group(ahead.progress, &key, &stored)?, 0);
    }
    if ahead.progress.group < acknowledged {
        return Err(Error::corrupt(
            "the store is damaged: its journal ends before what was acknowledged",
        ));
    }
    pack(&ahead)
}

/// `journal_after` is given the checkpoint of the exported rows, which is the first of them.
fn export(
    store: &dyn Store,
    mut journal_after: impl FnMut(Progress) -> Result<WriteBatch>,
    take: impl FnMut(Bytes) -> Result<()>,
) -> Result<()> {
    let (mut pages, mut overlay) = (PageWriter::new(take), Overlay::new(WriteBatch::default()));
    let mut write = |key, stored| pages.add(key, stored);
    let checkpoint = keys::checkpoint().into_bytes();
    store.export(&mut |key, stored| {
        let encoded = codec::unseal(&key, &stored)?;
        if key == checkpoint {
            overlay = Overlay::new(journal_after(codec::decode(&key, encoded)?)?);
        }
        overlay.add(key, stored, &mut write)
    })?;
    overlay.finish(&mut write)?;
    pages.finish()
}
