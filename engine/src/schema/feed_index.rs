//! Makes the rows of one namespace's feed index.

use anabranch_types::{Name, Result, Timestamp};
use bytes::Bytes;

use super::feed::{IndexRow, IndexedChunk};
use super::keys;
use crate::clock::Stamp;

/// A row is then about 10 KiB, and its heads are fetched in one call.
pub const CHUNKS_PER_ROW: usize = 256;

type Rows = Vec<(Bytes, Option<Bytes>)>;

pub struct IndexWriter {
    pub namespace: Name,
    row: Option<IndexRow>,
    latest: Stamp,
    /// Rows can share their latest stamp, so each key ends in a number.
    rows_made: u64,
}

impl IndexWriter {
    pub fn new(namespace: Name) -> IndexWriter {
        IndexWriter { namespace, row: None, latest: Stamp::default(), rows_made: 0 }
    }

    /// Takes the chunks [in order](IndexedChunk::order), each with the time of its first record.
    pub fn add(&mut self, time: Timestamp, chunk: IndexedChunk, rows: &mut Rows) -> Result<()> {
        self.latest = self.latest.max(chunk.last_stamp());
        let began = (chunk.first_stamp, time);
        let row = self.row.get_or_insert_with(|| IndexRow { began, chunks: Vec::new() });
        row.chunks.push(chunk);
        if row.chunks.len() >= CHUNKS_PER_ROW { self.end_row(rows) } else { Ok(()) }
    }

    pub fn end_row(&mut self, rows: &mut Rows) -> Result<()> {
        let Some(row) = self.row.take() else { return Ok(()) };
        let key = keys::feed_index(&self.namespace).number(self.latest.0).number(self.rows_made);
        self.rows_made += 1;
        key.row(&row).map(|row| rows.push(row))
    }
}
