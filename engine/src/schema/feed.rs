//! The rows of a namespace's feed: an index of its chunks, a log of its removals, and its consumers.

use std::cmp::Ordering;
use std::ops::Range;

use anabranch_types::{FeedScope, Name, Offset, StreamId, StreamRef, Timestamp};
use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::batch::Digest;
use super::codec::growable;
use super::frame::Frame;
use crate::clock::{Stamp, SteadyTime};

/// Some of a namespace's chunks, in the order of their first records. The rows go on in that order.
/// A row's key is the latest stamp in it or in any row before it, so a seek to a stamp passes over
/// no chunk that reaches that stamp.
#[derive(Serialize, Deserialize)]
pub struct IndexRow {
    /// The stamp and the time of the first record that the row ever stood for.
    pub began: (Stamp, Timestamp),
    pub chunks: Vec<IndexedChunk>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct IndexedChunk {
    pub stream: StreamRef,
    pub id: StreamId,
    pub first: Offset,
    count: u32,
    /// What its records take in memory.
    pub bytes: u32,
    pub first_stamp: Stamp,
    /// How much later the last record's stamp is. This is shorter to store than that stamp.
    stamp_span: u64,
}

impl IndexedChunk {
    /// Describes the chunk of these frames, and gives the time of its first record with it.
    pub fn of(stream: &StreamRef, id: StreamId, frames: &[Frame]) -> Option<(Timestamp, Self)> {
        let (first, last) = (frames.first()?, frames.last()?);
        let chunk = IndexedChunk {
            stream: stream.clone(),
            id,
            first: first.first,
            count: u32::try_from(last.next().checked_sub(first.first)?).ok()?,
            bytes: frames.iter().map(Frame::size).sum::<usize>() as u32,
            first_stamp: first.stamp,
            stamp_span: last.stamp.0.saturating_sub(first.stamp.0),
        };
        Some((first.time, chunk))
    }

    pub fn next(&self) -> Offset {
        self.first.saturating_add(self.count.into())
    }

    pub fn last_stamp(&self) -> Stamp {
        Stamp(self.first_stamp.0.saturating_add(self.stamp_span))
    }

    /// Sorts as its first record does in the feed.
    pub fn order(&self) -> (Stamp, Offset) {
        (self.first_stamp, self.first)
    }
}

/// A trim or a delete that dropped records. Its key is a stamp of its own.
#[derive(Clone, Serialize, Deserialize)]
pub struct Removed {
    /// [`StreamRef::FEED`] stands for all the removals up to this one that have been forgotten.
    pub stream: StreamRef,
    pub is_delete: bool,
    /// The stamp and the offset of the newest record that was dropped.
    pub newest: (Stamp, Offset),
    pub at: SteadyTime,
    /// For a job's stream, this decides which tokens are told. The job's own row is gone by then.
    pub job: Option<JobOrigin>,
    /// Other streams may be covered through this job, so its origin also has a row of its own.
    pub has_descendants: bool,
}

/// A job's queue, and the stream that enqueued it.
pub type JobOrigin = (Name, Option<StreamRef>);

/// A pass that drops what is outdated from a namespace's index and from its log of removals.
#[derive(Clone, Serialize, Deserialize)]
pub struct TidyFeed {
    pub namespace: Name,
    /// Tells this pass's chore from that of one which a repair has replaced.
    pub id: u64,
    /// The key that the pass goes on from. It is empty between two passes.
    pub from: Bytes,
    /// The index holds nothing that a removal up to this stamp dropped.
    pub tidied: Stamp,
    /// How many chunks the index has been found to need.
    pub kept: u64,
}

impl TidyFeed {
    pub fn new(namespace: Name, id: u64) -> TidyFeed {
        TidyFeed { namespace, id, from: Bytes::new(), tidied: Stamp::default(), kept: 0 }
    }
}

#[derive(Serialize, Deserialize)]
pub struct FeedConsumer {
    pub name: Name,
    #[serde(with = "growable")]
    pub scope: FeedScope,
    pub point: FeedPoint,
    pub position: String,
    /// The digest of the position as the client wrote it, by which a repeated save is known.
    pub digest: Digest,
    pub version: u64,
    pub saved: Timestamp,
}

/// A point in the commit order: after every batch with an earlier stamp, and part of the way
/// through the batch that has this one.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct FeedPoint {
    pub stamp: Stamp,
    pub passed: Passed,
}

/// How much of a batch lies before a [`FeedPoint`].
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Passed {
    All,
    Below(Offset),
    /// The same, for an offset of which only the [low bits](Passed::LOW_BITS) are known. They are
    /// enough in a short batch, and they are all that an item's mark has room for.
    BelowLowBits(u16),
}

impl Passed {
    pub const LOW_BITS: u32 = 10;

    /// The offset with these low bits that is nearest to `near`.
    pub fn widen(low_bits: u16, near: Offset) -> Offset {
        let unknown = Offset::BITS - Passed::LOW_BITS;
        let distance = (Offset::from(low_bits).wrapping_sub(near) << unknown).cast_signed();
        near.saturating_add_signed(distance >> unknown)
    }
}

impl FeedPoint {
    pub fn after(stamp: Stamp) -> FeedPoint {
        FeedPoint { stamp, passed: Passed::All }
    }

    pub fn before(stamp: Stamp, offset: Offset) -> FeedPoint {
        FeedPoint { stamp, passed: Passed::Below(offset) }
    }

    /// The earliest stamp that anything ahead of the point can have.
    pub fn first_ahead(self) -> Stamp {
        if self.passed == Passed::All { self.stamp.next() } else { self.stamp }
    }

    /// Those of a batch's `offsets` that lie ahead of the point.
    pub fn ahead(self, stamp: Stamp, offsets: Range<Offset>) -> Range<Offset> {
        let first = match (stamp.cmp(&self.stamp), self.passed) {
            (Ordering::Greater, _) => offsets.start,
            (Ordering::Less, _) | (_, Passed::All) => offsets.end,
            (_, Passed::Below(offset)) => offset,
            (_, Passed::BelowLowBits(low_bits)) => Passed::widen(low_bits, offsets.start),
        };
        first.max(offsets.start)..offsets.end
    }

    pub fn has_passed(self, stamp: Stamp, offset: Offset) -> bool {
        self.ahead(stamp, offset..offset.saturating_add(1)).is_empty()
    }
}
