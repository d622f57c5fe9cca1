//! A frame is a batch, or part of a large one, with what the writer decided about it.

use anabranch_types::{Author, Name, Offset, Record, Result, StreamId, Timestamp};
use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::entries::Stored;
use super::{Digest, codec};
use crate::clock::Stamp;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Frame<Entries = Bytes> {
    pub first: Offset,
    pub count: u32,
    /// The frames of one batch share it.
    pub stamp: Stamp,
    pub time: Timestamp,
    pub origin: Option<Origin>,
    /// One for each OPEN and job among the entries.
    pub targets: Vec<Target>,
    pub entries: Entries,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Origin {
    pub producer: Name,
    pub attempt: u32,
    /// On the first frame of a batch that the producer sent.
    pub sent: Option<Sent>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Sent {
    pub sequence: u64,
    pub digest: Digest,
    /// In the whole batch.
    pub count: u32,
}

/// The stream that an OPEN or a job record meant when it was committed.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Target {
    pub id: StreamId,
    pub from: Offset,
}

/// A record, with what only the engine needs to know of it.
#[derive(Clone, Debug)]
pub struct Logged {
    pub record: Record,
    pub stamp: Stamp,
    pub target: Option<StreamId>,
    /// Roughly what it takes in memory or in a reply.
    pub size: usize,
}

impl Frame {
    pub fn next(&self) -> Offset {
        self.first.saturating_add(self.count.into())
    }

    /// Its records' share of memory, and so of a reader's budget.
    pub fn size(&self) -> usize {
        self.entries.len() + self.count as usize * size_of::<Logged>()
    }

    /// The frames of a chunk, which go on sharing its buffer.
    pub fn decode_chunk(key: &[u8], stored: &Bytes) -> Result<impl Iterator<Item = Frame>> {
        let frames: Vec<Frame<&[u8]>> = codec::decode(codec::unseal(key, stored)?)?;
        Ok(frames.into_iter().map(
            |Frame { first, count, stamp, time, origin, targets, entries }| Frame {
                first,
                count,
                stamp,
                time,
                origin,
                targets,
                entries: stored.slice_ref(entries),
            },
        ))
    }

    /// Adds those of its records that lie within `offsets`.
    pub fn decode_into(
        &self,
        offsets: &std::ops::Range<Offset>,
        records: &mut Vec<Logged>,
    ) -> Result<()> {
        let author = self
            .origin
            .as_ref()
            .map(|origin| Author { producer: origin.producer.clone(), attempt: origin.attempt });
        let overhead =
            size_of::<Logged>() + author.as_ref().map_or(0, |author| author.producer.len());
        let (mut rest, mut targets) = (&self.entries[..], self.targets.iter().copied());
        for offset in self.first..self.next().min(offsets.end) {
            let before = rest.len();
            let entry: Stored = codec::take(&mut rest)?;
            let target = if entry.has_target() { targets.next() } else { None };
            if offset >= offsets.start {
                let body = entry.into_body(&self.entries, target)?;
                records.push(Logged {
                    record: Record { offset, time: self.time, author: author.clone(), body },
                    stamp: self.stamp,
                    target: target.map(|target| target.id),
                    size: before - rest.len() + overhead,
                });
            }
        }
        Ok(())
    }
}
