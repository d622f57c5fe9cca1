//! A batch's entries. A client sends them as a message each, or all encoded in one.

use anabranch_types::{Entries, Entry, EntryRef};
use bytes::Bytes;

use super::*;
use crate::bounds::{MAX_FIELDS, too_many_fields};
use crate::v1::{self, entry::Kind};

impl Wire<Vec<v1::Entry>> for Entries {
    fn encode(self) -> Vec<v1::Entry> {
        vec![v1::Entry { kind: Some(Kind::Encoded(self.into_bytes())) }]
    }

    fn decode(wire: Vec<v1::Entry>) -> Result<Self> {
        match &wire[..] {
            [v1::Entry { kind: Some(Kind::Encoded(encoded)) }] => copy_entries(encoded),
            _ => Vec::<Entry>::decode(wire).map(Entries::from),
        }
    }
}

/// Checks entries that a client has encoded. The engine keeps them in memory for a while, so they
/// are copied, or a small append would keep the whole of a large message there.
#[inline]
pub fn copy_entries(encoded: &[u8]) -> Result<Entries> {
    Entries::parse(Bytes::copy_from_slice(encoded))
}

/// Encoded entries pass the codec as one field, so their parts are counted before they are decoded.
pub fn decode_within_bounds(entries: &Entries) -> Result<Vec<Entry>> {
    let headers = |entry: EntryRef| entry.payload().map_or(0, |data| data.headers.len());
    if entries.len() + entries.iter().map(headers).sum::<usize>() > MAX_FIELDS {
        return Err(too_many_fields());
    }
    Ok(Entries::decode(entries).collect())
}
