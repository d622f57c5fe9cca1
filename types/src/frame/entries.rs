//! A batch's entries, encoded.

use std::fmt;

use bytes::Bytes;

use super::entry_ref::EntryRef;
use crate::{Entry, Error, Result};

/// Encoded entries, one after another. They are well formed, and spelled in the one way that
/// [`Entries::new`] spells them, so equal entries have equal bytes on every transport.
#[derive(Clone, Default, PartialEq)]
pub struct Entries {
    bytes: Bytes,
    count: usize,
}

impl Entries {
    pub fn new(entries: &[Entry]) -> Entries {
        let encoded_len = entries.iter().map(|entry| EntryRef::from(entry).encoded_len()).sum();
        let mut bytes = Vec::with_capacity(encoded_len);
        entries.iter().for_each(|entry| EntryRef::from(entry).encode_into(&mut bytes));
        Entries { bytes: bytes.into(), count: entries.len() }
    }

    /// Checks entries that a client has encoded. The engine keeps `bytes` in memory for a while,
    /// so they should not be a small part of a large buffer.
    pub fn parse(bytes: Bytes) -> Result<Entries> {
        let (mut rest, mut count) = (&bytes[..], 0);
        while !rest.is_empty() {
            let refuse = |why: &dyn fmt::Display| Error::invalid(format!("entry {count}: {why}"));
            let before = rest.len();
            let entry = EntryRef::take(&mut rest).map_err(|error| refuse(&error))?;
            // Data has no names to check.
            if !matches!(entry, EntryRef::Data(_)) {
                let checked = entry.to_entry(&bytes).map_err(|error| refuse(&error))?;
                if let (Entry::Open(link), EntryRef::Open { stream, .. }) = (&checked, &entry)
                    && link.stream.as_str() != *stream
                {
                    return Err(refuse(&format_args!(
                        "its stream must be written {}",
                        link.stream
                    )));
                }
            }
            if entry.encoded_len() != before - rest.len() {
                return Err(refuse(&"a number in it is not in its shortest form"));
            }
            count += 1;
        }
        Ok(Entries { bytes, count })
    }

    pub fn len(&self) -> usize {
        self.count
    }

    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    pub fn bytes(&self) -> &Bytes {
        &self.bytes
    }

    pub fn into_bytes(self) -> Bytes {
        self.bytes
    }

    pub fn iter(&self) -> impl Iterator<Item = EntryRef<'_>> {
        let mut rest = &self.bytes[..];
        (0..self.count).map_while(move |_| EntryRef::take(&mut rest).ok())
    }

    /// The payloads share these bytes, and are not copied.
    pub fn decode(&self) -> impl Iterator<Item = Entry> {
        self.iter().map_while(|entry| entry.to_entry(&self.bytes).ok())
    }
}

impl From<Vec<Entry>> for Entries {
    fn from(entries: Vec<Entry>) -> Entries {
        Entries::new(&entries)
    }
}

impl fmt::Debug for Entries {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.decode()).finish()
    }
}
