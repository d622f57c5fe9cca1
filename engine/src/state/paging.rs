//! Pages of a listing. A page's token is the key of its last row. It is only ever used as a lower
//! bound within the listing's own range, so a made-up one reaches nothing else.

use anabranch_types::{Error, Page, PageRequest, Result};
use base64::Engine as _;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use bytes::Bytes;

pub const DEFAULT_ROWS: u32 = 100;
pub const MAX_ROWS: u32 = 1_000;
/// A reply ends with the item that takes it past this size.
pub const PAGE_BYTES: usize = 1 << 20;
/// How many rows of an index a long task reads at a time. One step has room for about two such reads.
pub const ROWS_PER_READ: usize = 256;

#[derive(Clone)]
pub struct Paging {
    pub after: Vec<u8>,
    pub limit: usize,
}

impl Paging {
    pub fn new(request: &PageRequest) -> Result<Paging> {
        let after = URL_SAFE_NO_PAD.decode(request.after.as_deref().unwrap_or_default());
        Ok(Paging {
            after: after.map_err(|_| bad_token())?,
            limit: row_limit(request.limit, DEFAULT_ROWS, MAX_ROWS)?,
        })
    }

    /// Makes a page of the rows that a scan with this limit gave.
    pub fn page<V, T>(
        &self,
        rows: Vec<(Bytes, V)>,
        item: impl FnMut(V) -> Result<T>,
    ) -> Result<Page<T>> {
        let next = rows.get(self.limit - 1).map(|(key, _)| token(key));
        Ok(Page {
            items: rows.into_iter().map(|(_, row)| row).map(item).collect::<Result<_>>()?,
            next,
        })
    }
}

pub fn row_limit(asked: Option<u32>, default: u32, most: u32) -> Result<usize> {
    match asked.unwrap_or(default) {
        0 => Err(Error::invalid("a limit must be at least 1")),
        limit => Ok(limit.min(most) as usize),
    }
}

pub fn token(key: &[u8]) -> String {
    URL_SAFE_NO_PAD.encode(key)
}

pub fn bad_token() -> Error {
    Error::invalid("`after` is not the `next` of an earlier page")
}
