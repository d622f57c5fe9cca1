//! A backup is a run of pages: the rows of a packed store in key order, and then a last page that
//! says it is whole. Each page has its number and a checksum, so one that is lost, moved or damaged
//! is noticed.

use anabranch_types::{Error, Result};
use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::schema::codec;
use crate::state::paging::PAGE_BYTES;
use crate::store::KeyRange;

#[derive(Serialize, Deserialize)]
pub enum Page {
    Rows(Vec<(Bytes, Option<Bytes>)>),
    /// Only the first release wrote this. It comes after the store's rows and begins the pack of the
    /// journal, whose rows replace or delete earlier ones.
    DeleteRanges(Vec<KeyRange>),
    End,
}

pub struct PageWriter<F> {
    take: F,
    count: u64,
    rows: Vec<(Bytes, Option<Bytes>)>,
    bytes: usize,
}

impl<F: FnMut(Bytes) -> Result<()>> PageWriter<F> {
    pub fn new(take: F) -> PageWriter<F> {
        PageWriter { take, count: 0, rows: Vec::new(), bytes: 0 }
    }

    pub fn add(&mut self, key: Bytes, stored: Bytes) -> Result<()> {
        self.bytes += key.len() + stored.len();
        self.rows.push((key, Some(stored)));
        if self.bytes >= PAGE_BYTES { self.send_rows() } else { Ok(()) }
    }

    pub fn finish(mut self) -> Result<()> {
        self.send_rows()?;
        self.send(&Page::End)
    }

    fn send_rows(&mut self) -> Result<()> {
        self.bytes = 0;
        let rows = std::mem::take(&mut self.rows);
        self.send(&Page::Rows(rows))
    }

    fn send(&mut self, page: &Page) -> Result<()> {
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

    pub(super) fn open(&mut self, page: &[u8]) -> Result<Page> {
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
