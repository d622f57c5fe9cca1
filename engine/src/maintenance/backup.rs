//! Writes a backup: the packed rows of one moment, with the journal that was ahead of them merged
//! in. So a restore gets each row once and in order, and can check it as it loads it.

use std::cell::OnceCell;
use std::sync::Arc;

use anabranch_types::{Error, Result};
use bytes::Bytes;

use super::closed;
use super::overlay::Overlay;
use super::pages::PageWriter;
use crate::commit::{self, pack};
use crate::schema::{Progress, codec, keys, successor};
use crate::state::paging::PAGE_BYTES;
use crate::state::{Layer, RunEdits, State};
use crate::store::{Budget, MemoryStore, Rows, Space, Store, WriteBatch};

/// Hands `take` a backup of a store that no engine has open. The store stays as it is, and the
/// backup has the store's format, so the release that wrote an older store can restore it.
pub fn backup_closed(store: Arc<dyn Store>, take: impl FnMut(Bytes) -> Result<()>) -> Result<()> {
    let (mut journal, is_whole) = closed::unpacked(&store)?;
    is_whole?;
    export(&*store, |_| Ok((std::mem::take(&mut journal), RunEdits::default())), take)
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
    let ahead = OnceCell::new();
    let journal_after = |checkpoint| {
        let layer = groups_after(checkpoint, std::mem::take(&mut journal), acknowledged)?;
        let layer = ahead.get_or_init(|| layer);
        // The store's index of runs may be newer than the exported one by now. So the pack is made as
        // if there were none, and each block that the export does have is edited as it goes by.
        Ok((pack(layer, &MemoryStore::default())?, RunEdits::of(layer)))
    };
    export(&*state.store, journal_after, |page| {
        state.watchers.check_open().and_then(|()| take(page))
    })
}

/// The groups of `journal` that come after a checkpoint, as one layer.
fn groups_after(checkpoint: Progress, journal: Rows, acknowledged: u64) -> Result<Layer> {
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
    Ok(ahead)
}

/// `journal_after` is given the checkpoint of the exported rows, which is the first of them. It gives
/// the pack to lay over them, and the edits to their index of runs that this pack has not allowed for.
fn export<'a>(
    store: &dyn Store,
    mut journal_after: impl FnMut(Progress) -> Result<(WriteBatch, RunEdits<'a>)>,
    take: impl FnMut(Bytes) -> Result<()>,
) -> Result<()> {
    let (mut pages, mut overlay) = (PageWriter::new(take), Overlay::new(WriteBatch::default()));
    let mut write = |key, stored| pages.add(key, stored);
    let (checkpoint, mut edits) = (keys::checkpoint().into_bytes(), RunEdits::default());
    store.export(&mut |key, stored| {
        let encoded = codec::unseal(&key, &stored)?;
        if key == checkpoint {
            let journal;
            (journal, edits) = journal_after(codec::decode(&key, encoded)?)?;
            overlay = Overlay::new(journal);
        }
        if let Some((key, edited)) = edits.applied_to(&key, &stored)? {
            overlay.replace(&key, edited);
        }
        overlay.add(key, stored, &mut write)
    })?;
    overlay.finish(&mut write)?;
    pages.finish()
}
