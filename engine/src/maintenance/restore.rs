//! Writes a backup's pages into an empty store, and checks the rows on their way.

use std::sync::Arc;

use anabranch_types::{Error, Result};
use bytes::Bytes;

use super::closed;
use super::copy::load;
use super::findings::Findings;
use super::pages::{BackupCheck, Page};
use super::screen::{Feed, screen};
use super::verify::{audit_screened, verify};
use crate::commit;
use crate::schema::codec;
use crate::state::State;
use crate::store::{Budget, Space, Store, every_key};

/// Gives what [`verify`] would find in the restored store, which is migrated if the backup had an
/// older format. After an error the store must be thrown away.
pub fn restore(
    store: Arc<dyn Store>,
    pages: impl IntoIterator<Item = Result<impl AsRef<[u8]>>>,
) -> Result<Findings> {
    if !store.scan(Space::Packed, &every_key(), Budget::rows(1))?.is_empty() {
        return Err(Error::invalid("a backup can only be restored to an empty store"));
    }
    let mut check = BackupCheck::default();
    let mut pages = pages.into_iter().map(|page| check.open(page?.as_ref()));
    let screened = load(&*store, |loader| {
        let read = |feed: &mut Feed| feed_rows(&mut pages, feed);
        let (unfed, screened) = screen(read, |key, stored| loader.add(key, Some(stored)))?;
        let Some(unfed) = unfed else { return Ok(screened) };
        // The screen has not seen these pages, so the store is verified once it has them all.
        for page in std::iter::once(Ok(unfed)).chain(pages) {
            match page? {
                Page::Rows(rows) => {
                    rows.into_iter().try_for_each(|(key, stored)| loader.add(key, stored))?
                }
                Page::DeleteRanges(ranges) => loader.delete(ranges)?,
                Page::End => {}
            }
        }
        Ok(None)
    })?;
    check.finish()?;

    closed::migrate_if_older(&*store)?;
    let (_, checkpoint) = commit::open_store(&*store)?;
    match screened {
        Some(screened) => audit_screened(&State::new(store, checkpoint), &screened),
        None => verify(store, &|_| {}),
    }
}

/// Feeds the screen for as long as each page has only new and whole rows, in key order. Gives the
/// first page that has anything else.
fn feed_rows(
    pages: &mut impl Iterator<Item = Result<Page>>,
    feed: &mut Feed,
) -> Result<Option<Page>> {
    let mut last = Bytes::new();
    for page in pages {
        match page? {
            Page::Rows(rows) if are_whole_and_follow(&rows, &last) => {
                last = rows.last().map_or(last, |(key, _)| key.clone());
                for (key, stored) in rows {
                    feed.add(key, stored.unwrap_or_default())?;
                }
            }
            Page::End => {}
            other => return Ok(Some(other)),
        }
    }
    Ok(None)
}

fn are_whole_and_follow<'a>(rows: &'a [(Bytes, Option<Bytes>)], mut last: &'a Bytes) -> bool {
    rows.iter().all(|(key, stored)| {
        std::mem::replace(&mut last, key) < key
            && stored.as_ref().is_some_and(|stored| codec::unseal(key, stored).is_ok())
    })
}
