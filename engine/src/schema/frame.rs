//! A frame is a batch, or part of a large one, in an envelope of what the writer decided about it.

use std::ops::Range;

use anabranch_types::{Author, EntryRef, Error, Name, Offset, Result, StreamId, Timestamp};
use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::batch::Digest;
use super::logged::Logged;
use crate::clock::Stamp;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Frame {
    pub first: Offset,
    pub count: u32,
    /// The frames of one batch share a stamp.
    pub stamp: Stamp,
    pub time: Timestamp,
    pub origin: Option<Origin>,
    /// There is one for each OPEN and each job among the entries.
    pub targets: Vec<Target>,
    /// The entries as their producer encoded them.
    pub entries: Bytes,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Origin {
    pub producer: Name,
    pub attempt: u32,
    /// This is set on the first frame of each batch that the producer sent.
    pub sent: Option<Sent>,
}

/// What it takes to know a batch when it is sent again.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sent {
    pub sequence: u64,
    /// The number of entries in the whole batch.
    pub count: u32,
    /// A digest does not compress, so it is left out whenever the frame's own entries give it.
    pub digest: Option<Digest>,
}

/// The stream that an OPEN or a job record meant when it was committed.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Target {
    pub id: StreamId,
    pub from: Offset,
}

impl Frame {
    pub fn next(&self) -> Offset {
        self.first.saturating_add(self.count.into())
    }

    /// What its records take in memory, and so of a reader's budget.
    pub fn size(&self) -> usize {
        self.entries.len() + self.count as usize * size_of::<Logged>()
    }

    /// The digest of the batch that this frame begins.
    pub fn digest(&self, sent: &Sent) -> Digest {
        sent.digest.unwrap_or_else(|| Digest::of(&self.entries))
    }

    /// Adds those of its records that lie within `offsets`. They share the frame's buffer.
    #[inline(always)]
    pub fn split_into(self, offsets: &Range<Offset>, records: &mut Vec<Logged>) -> Result<()> {
        let end = self.next().min(offsets.end);
        let Frame { first, count, stamp, time, origin, targets, mut entries } = self;
        let mut author = origin.map(|it| Author { producer: it.producer, attempt: it.attempt });
        let mut targets = targets.into_iter();
        for offset in first..end {
            let is_last = offset - first + 1 == u64::from(count);
            let entry = if is_last {
                std::mem::take(&mut entries)
            } else {
                next_entry(&mut entries, offset)?
            };
            let author = if is_last { author.take() } else { author.clone() };
            let mut logged = Logged { offset, stamp, time, author, entry, structure: None };
            if !EntryRef::is_data(&logged.entry) {
                logged.decode_structure(|| targets.next().map(|it| (it.id, it.from)))?;
            }
            if offset >= offsets.start {
                records.push(logged);
            }
        }
        Ok(())
    }
}

fn next_entry(entries: &mut Bytes, offset: Offset) -> Result<Bytes> {
    let mut rest = &entries[..];
    EntryRef::take(&mut rest).map_err(|error| {
        Error::corrupt(format!("the record at offset {offset} cannot be decoded: {error}"))
    })?;
    Ok(entries.split_to(entries.len() - rest.len()))
}
