//! A batch's entries, encoded.

use std::fmt;

use bytes::Bytes;

use super::entry_ref::EntryRef;
use crate::{Entry, Error, Result, is_trace_header};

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
        let (mut rest, mut count, mut scratch) = (&bytes[..], 0, Vec::new());
        while !rest.is_empty() {
            take_checked(&mut rest, &bytes, &mut scratch)
                .map_err(|cause| Error::invalid(format!("entry {count}: {cause}")))?;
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

    /// The bytes that these entries would have if their jobs were in no trace.
    pub fn without_traces(&self) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(self.bytes.len());
        for mut entry in self.iter() {
            if let EntryRef::Job { payload, .. } | EntryRef::ExtendedJob { payload, .. } =
                &mut entry
            {
                payload.headers.retain(|(name, _)| !is_trace_header(name));
            }
            entry.encode_into(&mut bytes);
        }
        bytes
    }

    /// For a check that has nothing to say of data, which most entries are.
    pub fn decode_except_data(&self) -> impl Iterator<Item = Entry> {
        let others = self.iter().filter(|entry| !matches!(entry, EntryRef::Data(_)));
        others.map_while(|entry| entry.to_entry(&self.bytes).ok())
    }
}

/// Moves `rest`, which is the end of `owner`, past its first entry if that is valid and has its one
/// spelling.
#[inline]
fn take_checked(rest: &mut &[u8], owner: &Bytes, scratch: &mut Vec<u8>) -> Result<()> {
    let before = *rest;
    let entry = EntryRef::take(rest)
        .map_err(|error| Error::invalid(format!("it cannot be decoded: {error}")))?;
    let written = &before[..before.len() - rest.len()];
    let is_canonical = match entry {
        // Data has no names, and only a padded length could spell it in another way.
        EntryRef::Data(_) => entry.encoded_len() == written.len(),
        _ => {
            scratch.clear();
            EntryRef::from(&entry.to_entry(owner)?).encode_into(scratch);
            scratch == written
        }
    };
    if !is_canonical {
        return Err(Error::invalid(
            "it must have each number in its shortest form, each time with under a second of \
             nanoseconds, and a stream's name as replies write it",
        ));
    }
    Ok(())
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
