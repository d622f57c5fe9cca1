//! A backup is a run of pages that write a packed store: the rows of one moment, then a pack of
//! the journal that was ahead of them, then a last page that says it is whole. Each page has its
//! number and a checksum, so one that is lost, moved or damaged is noticed.

use std::sync::Arc;

use anabranch_types::{Error, Result};
use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::closed;
use super::copy::Loader;
use crate::commit::{self, pack};
use crate::schema::{Progress, codec, keys, successor};
use crate::state::paging::PAGE_BYTES;
use crate::state::{Layer, State};
use crate::store::{Budget, KeyRange, Space, Store, WriteBatch, every_key};

#[derive(Serialize, Deserialize)]
enum Page {
    Rows(Vec<(Bytes, Option<Bytes>)>),
    DeleteRanges(Vec<KeyRange>),
    End,
}

/// Hands `take` a backup of a store that no engine has open. The store stays as it is, and the
/// backup has the store's format, so the release that wrote an older store can restore it.
pub fn backup_closed(store: Arc<dyn Store>, take: impl FnMut(Bytes) -> Result<()>) -> Result<()> {
    let (journal, is_whole) = closed::unpacked(&store)?;
    is_whole?;
    let mut pages = Pages::new(take);
    store.export(&mut |key, stored| {
        codec::unseal(&key, &stored)?;
        pages.add(key, Some(stored))
    })?;
    pages.finish(journal)
}

/// Hands `take` a backup of all that an engine has acknowledged, while its writes go on.
pub fn backup_open(state: &State, take: impl FnMut(Bytes) -> Result<()>) -> Result<()> {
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

    let (mut pages, mut checkpoint) = (Pages::new(take), Progress::default());
    let checkpoint_key = keys::checkpoint().into_bytes();
    state.store.export(&mut |key, stored| {
        state.watchers.check_open()?;
        let value = codec::unseal(&key, &stored)?;
        if key == checkpoint_key {
            checkpoint = codec::decode(&key, value)?;
        }
        pages.add(key, Some(stored))
    })?;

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
    pages.finish(pack(&ahead)?)
}

struct Pages<F> {
    take: F,
    count: u64,
    rows: Vec<(Bytes, Option<Bytes>)>,
    bytes: usize,
}

impl<F: FnMut(Bytes) -> Result<()>> Pages<F> {
    fn new(take: F) -> Pages<F> {
        Pages { take, count: 0, rows: Vec::new(), bytes: 0 }
    }

    /// Ends the backup with the pack of the journal.
    fn finish(mut self, journal: WriteBatch) -> Result<()> {
        self.send(&Page::DeleteRanges(journal.delete_ranges))?;
        journal.rows.into_iter().try_for_each(|(key, value)| self.add(key, value))?;
        self.send(&Page::End)
    }

    fn add(&mut self, key: Bytes, value: Option<Bytes>) -> Result<()> {
        self.bytes += key.len() + value.as_ref().map_or(0, Bytes::len);
        self.rows.push((key, value));
        if self.bytes >= PAGE_BYTES { self.send_rows() } else { Ok(()) }
    }

    fn send_rows(&mut self) -> Result<()> {
        self.bytes = 0;
        let rows = std::mem::take(&mut self.rows);
        self.seal(&Page::Rows(rows))
    }

    fn send(&mut self, page: &Page) -> Result<()> {
        self.send_rows()?;
        self.seal(page)
    }

    fn seal(&mut self, page: &Page) -> Result<()> {
        self.count += 1;
        (self.take)(codec::seal(&self.count.to_be_bytes(), page)?)
    }
}

/// Checks a backup's pages, and stores nothing.
#[derive(Default)]
pub struct BackupCheck {
    count: u64,
    ended: bool,
}

impl BackupCheck {
    pub fn add(&mut self, page: &[u8]) -> Result<()> {
        self.open(page).map(drop)
    }

    fn open(&mut self, page: &[u8]) -> Result<Page> {
        self.count += 1;
        let damaged = |_| {
            Error::corrupt(format!("the backup is damaged: page {} fails its checksum", self.count))
        };
        let page = codec::open(&self.count.to_be_bytes(), page).map_err(damaged)?;
        self.ended = matches!(page, Page::End);
        Ok(page)
    }

    pub fn finish(self) -> Result<()> {
        let incomplete = format!("the backup is incomplete: it stops after page {}", self.count);
        self.ended.then_some(()).ok_or(Error::corrupt(incomplete))
    }
}

/// Writes a backup's pages into an empty store. Unless it finishes, that store must be thrown away.
pub struct Restore<'a> {
    store: &'a dyn Store,
    loader: Loader<'a>,
    check: BackupCheck,
}

impl<'a> Restore<'a> {
    pub fn to(store: &'a dyn Store) -> Result<Restore<'a>> {
        if !store.scan(Space::Packed, &every_key(), Budget::rows(1))?.is_empty() {
            return Err(Error::invalid("a backup can only be restored to an empty store"));
        }
        Ok(Restore { store, loader: Loader::new(store), check: BackupCheck::default() })
    }

    pub fn add(&mut self, page: &[u8]) -> Result<()> {
        match self.check.open(page)? {
            Page::Rows(rows) => {
                rows.into_iter().try_for_each(|(key, value)| self.loader.add(key, value))
            }
            Page::DeleteRanges(ranges) => self.loader.delete(ranges),
            Page::End => self.loader.flush(),
        }
    }

    /// Also migrates the store, if the backup had an older format.
    pub fn finish(self) -> Result<()> {
        self.check.finish()?;
        closed::migrate_if_older(self.store)?;
        commit::open_store(self.store).map(drop)
    }
}
