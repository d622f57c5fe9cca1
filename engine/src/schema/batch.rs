//! A batch's entries on their way to the writer. They are encoded and hashed beforehand, so these
//! bytes hold nothing that the writer decides.

use anabranch_types::{Entries, Entry, EntryRef};
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_128;

/// A large batch is cut into frames of about this size, so reading one record never reads it all.
pub const FRAME_BYTES: usize = 32 * 1024;

/// A 128-bit XXH3 hash. It is compared only with that of one other batch under the same identity, so
/// forging a collision would fool no one but the forger.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Digest(#[serde(with = "serde_bytes")] [u8; 16]);

impl Digest {
    pub fn of(bytes: &[u8]) -> Digest {
        Digest(XxHash3_128::oneshot(bytes).to_le_bytes())
    }
}

/// What new entries are compared with earlier ones by. A resend may be made under another span, so the
/// trace headers of jobs do not count.
#[derive(Clone, Copy)]
pub struct Digests {
    pub stored: Digest,
    /// The digest of entries that have trace headers, with those. Release 0.1.0 stored this one.
    with_traces: Option<Digest>,
}

impl Digests {
    pub fn of(bytes: &[u8]) -> Digests {
        Digests { stored: Digest::of(bytes), with_traces: None }
    }

    pub fn of_entries(entries: &Entries, has_traces: bool) -> Digests {
        let whole = Digests::of(entries.bytes());
        if !has_traces {
            return whole;
        }
        Digests { stored: Digest::of(&entries.without_traces()), with_traces: Some(whole.stored) }
    }

    pub fn matches(&self, earlier: Digest) -> bool {
        self.stored == earlier || self.with_traces == Some(earlier)
    }
}

pub struct Batch {
    /// The encoded entries, one after another.
    pub bytes: Bytes,
    pub count: u32,
    /// How many entries and bytes go in each frame but the last.
    pub cuts: Vec<(u32, usize)>,
}

impl Batch {
    pub fn new(entries: Entries) -> Batch {
        let mut cuts = Vec::new();
        if entries.len() > 1 && entries.bytes().len() > FRAME_BYTES {
            let (mut count, mut bytes) = (0, 0);
            for entry in entries.iter() {
                if bytes >= FRAME_BYTES {
                    cuts.push((count, bytes));
                    (count, bytes) = (0, 0);
                }
                (count, bytes) = (count + 1, bytes + entry.encoded_len());
            }
        }
        Batch { count: entries.len() as u32, bytes: entries.into_bytes(), cuts }
    }

    pub fn of_one(entry: &Entry) -> Batch {
        Batch::of_ref(&entry.into())
    }

    pub fn of_ref(entry: &EntryRef) -> Batch {
        let mut bytes = Vec::with_capacity(entry.encoded_len());
        entry.encode_into(&mut bytes);
        Batch::of_encoded(bytes.into())
    }

    /// Takes exactly one entry.
    pub fn of_encoded(bytes: Bytes) -> Batch {
        Batch { bytes, count: 1, cuts: Vec::new() }
    }
}

#[cfg(test)]
mod tests {
    use anabranch_types::{Data, NewJob};

    use super::*;

    #[test]
    fn entries_with_a_trace_match_the_digest_that_the_first_release_stored() {
        let payload = Data::text("work").with_header("traceparent", "any");
        let job =
            NewJob { queue: "q".parse().unwrap(), payload, link: None, options: <_>::default() };
        let entries = Entries::new(&[Entry::Job(Box::new(job))]);
        let (digests, whole) = (Digests::of_entries(&entries, true), Digest::of(entries.bytes()));
        assert!(digests.matches(whole) && digests.stored != whole);
    }
}
